// Scores of generated text. BLEU and chrF are sacreBLEU's, with its defaults; the error rates are
// jiwer's.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nmt/metrics/bleu_tokenizers.h"

namespace nmt {

// The n-grams of one order.
struct Overlap {
  int64_t hypothesis = 0;
  int64_t reference = 0;
  int64_t matches = 0;
};

// The edits that make a hypothesis its nearest reference, and that reference's length.
struct Errors {
  double edits = 0;  // NaN if the lines are too long to compare
  int64_t length = 0;

  [[nodiscard]] double percent() const;
};

// What the scores need to know of a sentence. A corpus's are the sum of its sentences'.
struct Statistics {
  std::array<Overlap, 4> words;  // for BLEU; only order 1 has a `reference`, the nearest length
  std::array<Overlap, 6> characters;  // for chrF, with the reference that gives the best
  Errors word_errors, character_errors;
  int64_t sentences = 0;
  int64_t exact = 0;  // They equal a reference, but for spaces at the ends.

  Statistics& operator+=(const Statistics& other);
};

Statistics compare(std::string_view hypothesis, std::span<const std::string> references,
                   BleuTokenizer tokenizer);
Statistics sum(std::span<const Statistics> sentences);

struct Bleu {
  double score = 0;                    // 0 to 100
  std::array<double, 4> precisions{};  // 0 to 100, for 1-grams to 4-grams
  double brevity_penalty = 0;
  int64_t hypothesis_length = 0;
  int64_t reference_length = 0;
};

Bleu bleu_of(const Statistics& statistics);  // With exponential smoothing.
// 0 to 100: character 6-grams, no word n-grams, beta 2, white space ignored.
double chrf_of(const Statistics& statistics);

double accuracy_of(const Statistics& statistics);  // 0 to 100
// BLEU needs 4-grams: it is 0 even for the references themselves if none has four words.
bool suits_bleu(std::span<const std::string> references, BleuTokenizer tokenizer);

constexpr int kBootstrapSamples = 1000;

// By paired bootstrap resampling of the same sentences: how often chance alone would make two
// systems' scores differ as much as they do.
double p_value(std::span<const Statistics> system, std::span<const Statistics> baseline,
               double (*score)(const Statistics&));

// 0 to 1: different n-grams over all n-grams of the lines' words.
double distinct_ngrams(std::span<const std::string> lines, int n,
                       BleuTokenizer tokenizer = BleuTokenizer::kNone);

}  // namespace nmt
