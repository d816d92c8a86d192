#include "nmt/metrics/metrics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "nmt/io/unicode.h"
#include "nmt/metrics/edits.h"
#include "src/base/random.h"

namespace nmt {
namespace {

// Every run of n words of a line from tokenize_for_bleu().
std::vector<std::string_view> ngrams(std::string_view line, size_t n) {
  const std::vector<std::string_view> words = split_words(line);
  std::vector<std::string_view> runs;
  for (size_t i = 0; i + n <= words.size(); ++i) {
    const std::string_view last = words[i + n - 1];
    runs.emplace_back(words[i].data(), last.data() + last.size());
  }
  return runs;
}

using Counts = std::unordered_map<std::string_view, int>;

Counts count_each(const std::vector<std::string_view>& ngrams) {
  Counts counts;
  for (const std::string_view ngram : ngrams) ++counts[ngram];
  return counts;
}

int64_t count_matches(const std::vector<std::string_view>& hypothesis, Counts unmatched) {
  return std::ranges::count_if(hypothesis,
                               [&](std::string_view ngram) { return unmatched[ngram]-- > 0; });
}

// An n-gram matches as often as any one reference has it.
std::array<Overlap, 4> compare_words(const std::string& hypothesis,
                                     const std::vector<std::string>& references) {
  std::array<Overlap, 4> overlaps;
  for (size_t n = 1; n <= overlaps.size(); ++n) {
    Counts most;
    for (const std::string& reference : references) {
      for (const auto& [ngram, count] : count_each(ngrams(reference, n)))
        most[ngram] = std::max(most[ngram], count);
    }
    const auto own = ngrams(hypothesis, n);
    overlaps[n - 1] = {.hypothesis = std::ssize(own),
                       .matches = count_matches(own, std::move(most))};
  }
  std::vector<int64_t> lengths(references.size());
  std::ranges::transform(references, lengths.begin(),
                         [](const auto& line) { return std::ssize(split_words(line)); });
  overlaps[0].reference = std::ranges::min(lengths, {}, [&](int64_t length) {
    return std::pair(std::abs(length - overlaps[0].hypothesis), length);
  });
  return overlaps;
}

// An order that the reference is too short for is not held against the hypothesis.
std::array<Overlap, 6> compare_characters(const std::string& hypothesis,
                                          const std::string& reference) {
  std::array<Overlap, 6> overlaps;
  for (size_t n = 1; n <= overlaps.size(); ++n) {
    const auto own = ngrams(hypothesis, n);
    const auto wanted = ngrams(reference, n);
    if (!wanted.empty())
      overlaps[n - 1] = {std::ssize(own), std::ssize(wanted),
                         count_matches(own, count_each(wanted))};
  }
  return overlaps;
}

void add(std::span<Overlap> totals, std::span<const Overlap> more) {
  for (size_t n = 0; n < totals.size(); ++n) {
    totals[n].hypothesis += more[n].hypothesis;
    totals[n].reference += more[n].reference;
    totals[n].matches += more[n].matches;
  }
}

Errors fewest_errors(std::string_view hypothesis, std::span<const std::string> references,
                     Errors (*errors_of)(std::string_view, std::string_view)) {
  Errors fewest{.edits = NAN};
  for (const std::string& reference : references) {
    const Errors errors = errors_of(hypothesis, reference);
    if (std::isnan(fewest.edits) || errors.edits < fewest.edits) fewest = errors;
  }
  return fewest;
}

double ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

double Errors::percent() const {
  return 100 * edits / static_cast<double>(std::max<int64_t>(length, 1));
}

Statistics& Statistics::operator+=(const Statistics& other) {
  add(words, other.words);
  add(characters, other.characters);
  for (const auto errors : {&Statistics::word_errors, &Statistics::character_errors}) {
    (this->*errors).edits += (other.*errors).edits;
    (this->*errors).length += (other.*errors).length;
  }
  sentences += other.sentences;
  exact += other.exact;
  return *this;
}

Statistics compare(std::string_view hypothesis, std::span<const std::string> references,
                   BleuTokenizer tokenizer) {
  const std::string characters = tokenize_for_bleu(hypothesis, BleuTokenizer::kChar);
  Statistics best;
  std::vector<std::string> words;
  for (const std::string& reference : references) {
    const Statistics one{.characters = compare_characters(
                             characters, tokenize_for_bleu(reference, BleuTokenizer::kChar))};
    if (words.empty() || chrf_of(one) > chrf_of(best)) best = one;
    words.push_back(tokenize_for_bleu(reference, tokenizer));
  }
  best.words = compare_words(tokenize_for_bleu(hypothesis, tokenizer), words);
  best.word_errors = fewest_errors(hypothesis, references, word_errors);
  best.character_errors = fewest_errors(hypothesis, references, character_errors);
  best.sentences = 1;
  best.exact = best.character_errors.edits == 0 ? 1 : 0;
  return best;
}

Statistics sum(std::span<const Statistics> sentences) {
  Statistics total;
  for (const Statistics& sentence : sentences) total += sentence;
  return total;
}

Bleu bleu_of(const Statistics& statistics) {
  const auto& overlaps = statistics.words;
  Bleu bleu;
  bleu.hypothesis_length = overlaps[0].hypothesis;
  bleu.reference_length = overlaps[0].reference;
  if (bleu.hypothesis_length >= bleu.reference_length) {
    bleu.brevity_penalty = 1;
  } else if (bleu.hypothesis_length > 0) {
    bleu.brevity_penalty = std::exp(1 - ratio(bleu.reference_length, bleu.hypothesis_length));
  }
  if (overlaps[0].matches == 0) return bleu;

  double product = 1;
  int64_t smoothing = 1;  // An order without a match is given half of one, the next a quarter.
  for (size_t n = 0; n < overlaps.size(); ++n) {
    const Overlap& overlap = overlaps[n];
    if (overlap.hypothesis == 0) return bleu;
    if (overlap.matches == 0) smoothing *= 2;
    bleu.precisions[n] = 100 * (overlap.matches > 0 ? ratio(overlap.matches, overlap.hypothesis)
                                                    : ratio(1, smoothing * overlap.hypothesis));
    product *= bleu.precisions[n];
  }
  bleu.score = bleu.brevity_penalty * std::sqrt(std::sqrt(product));
  return bleu;
}

double chrf_of(const Statistics& statistics) {
  constexpr double kBetaSquared = 4;
  double precision = 0;
  double recall = 0;
  int orders = 0;
  for (const Overlap& overlap : statistics.characters) {
    if (overlap.hypothesis == 0) continue;
    precision += ratio(overlap.matches, overlap.hypothesis);
    recall += ratio(overlap.matches, overlap.reference);
    ++orders;
  }
  if (precision == 0) return 0;
  return 100 * (1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall) /
         orders;
}

double accuracy_of(const Statistics& statistics) {
  return 100 * ratio(statistics.exact, statistics.sentences);
}

bool suits_bleu(std::span<const std::string> references, BleuTokenizer tokenizer) {
  return std::ranges::any_of(references, [&](const std::string& line) {
    return !ngrams(tokenize_for_bleu(line, tokenizer), 4).empty();
  });
}

double p_value(std::span<const Statistics> system, std::span<const Statistics> baseline,
               double (*score)(const Statistics&)) {
  std::vector<double> gaps;
  for (int sample = 0; sample < kBootstrapSamples; ++sample) {
    Statistics ours;
    Statistics theirs;
    for (size_t draw = 0; draw < system.size(); ++draw) {
      const size_t sentence = derive_key(derive_key(sample, "bootstrap"), draw) % system.size();
      ours += system[sentence];
      theirs += baseline[sentence];
    }
    gaps.push_back(std::abs(score(ours) - score(theirs)));
  }
  // Less their mean, the gaps are those that chance would give.
  const double mean = std::reduce(gaps.begin(), gaps.end()) / kBootstrapSamples;
  const double found = std::abs(score(sum(system)) - score(sum(baseline)));
  const auto as_large =
      std::ranges::count_if(gaps, [&](double gap) { return gap - mean >= found; });
  return ratio(as_large + 1, kBootstrapSamples + 1);
}

double distinct_ngrams(std::span<const std::string> lines, int n, BleuTokenizer tokenizer) {
  std::unordered_set<std::string> different;
  int64_t total = 0;
  for (const std::string& line : lines) {
    const std::string words = tokenize_for_bleu(line, tokenizer);
    for (const std::string_view ngram : ngrams(words, n)) {
      different.emplace(ngram);
      ++total;
    }
  }
  return total == 0 ? 0 : ratio(std::ssize(different), total);
}

}  // namespace nmt
