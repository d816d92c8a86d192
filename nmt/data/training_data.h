// Prepares the tokenizer, the corpus and the validation sets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nmt/data/corpus.h"
#include "nmt/document/profile.h"
#include "nmt/io/parallel_text.h"
#include "nmt/text/ids.h"
#include "nmt/text/tokenizer.h"

namespace nmt {

constexpr int kMaxSentenceLength = 10'000;
constexpr int kMaxValidationPairs = 1'000'000;

struct DataOptions {
  CorpusFiles train;
  CorpusFiles valid;
  int valid_size = 0;                    // Training pairs to hold out, in place of `valid`.
  int max_length = 100;                  // Tokens a side, not counting </s>.
  std::optional<int> max_source_length;  // In place of `max_length`.
  std::optional<int> max_target_length;
  std::vector<double> corpus_weights;  // One for each training file, or none.
  double max_unknown_rate = 0.5;
  Path cache_dir;  // Created if need be. If empty, nothing is left on disk.
  int threads = 1;
  TokenizerOptions tokenizer;
  bool grows_tokenizer = false;  // One that is passed in gains what it lacks of this text.

  [[nodiscard]] int source_limit() const { return max_source_length.value_or(max_length); }
  [[nodiscard]] int target_limit() const { return max_target_length.value_or(max_length); }
};

// The validation pairs of one file or pair of files, or those held out.
struct ValidationSet {
  std::string name;
  size_t first = 0;
  size_t size = 0;
};

struct ValidationData {
  std::vector<SentencePair> pairs;      // Cropped to the maximum length.
  std::vector<std::string> sources;     // Each pair's whole source as written.
  std::vector<std::string> references;  // Each pair's whole target as written, BPE undone.
  std::vector<ValidationSet> sets;      // None is empty.
};

struct TrainingData {
  Tokenizer tokenizer;
  Corpus corpus;
  std::vector<double> corpus_weights;
  ValidationData validation;  // Empty if the options ask for none.

  [[nodiscard]] TrainingLengths lengths() const;
};

// The files of a run. A pipe can be opened only once.
struct DataFiles {
  explicit DataFiles(const DataOptions& options);  // Throws InputError.

  ParallelText train;
  std::optional<ParallelText> valid;
};

// Checks the options and the files (throwing InputError), tokenises the corpus or finds it in the
// cache, and logs the data report. Pass a checkpoint's tokenizer to use it in place of
// `options.tokenizer`.
TrainingData prepare_data(DataFiles& files, const DataOptions& options,
                          std::optional<Tokenizer> tokenizer = std::nullopt);

}  // namespace nmt
