// What config.json and state.json hold, and their text. docs/checkpoints.md describes the format.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "nmt/config.h"
#include "nmt/data/batches.h"
#include "nmt/document/profile.h"
#include "nmt/model/config.h"
#include "nmt/model/loss_scale.h"
#include "nmt/text/tokenizer.h"
#include "src/base/errors.h"

namespace nmt {

// The one that is written. All earlier ones are read.
constexpr int kFormatVersion = 3;

// Not damage, so no older checkpoint may be used in its place.
class NewerFormat : public InputError {
 public:
  using InputError::InputError;
};

struct ConfigRecord {
  ModelConfig model;
  std::optional<TokenizerSettings> tokenizer;  // absent: the defaults for the files that are there
  std::map<std::string, uint32_t> checksums;   // of the tokenizer's files
  DecodeConfig decoding;  // its own defaults; a dialogue model's have context-turns
  TrainingLengths lengths;
  std::optional<SourceProfile> profile;
  bool int8 = false;
};

// How far a run has come.
struct Progress {
  struct Best {
    int64_t step = 0;
    double score = 0;
    double perplexity = INFINITY;  // It breaks a tie. Earlier releases did not record it.
  };

  int64_t step = 0;  // Steps taken.
  DataPosition position;
  double loss_sum = 0;  // Since the last line of the log.
  int64_t loss_tokens = 0;
  int64_t skipped_in_a_row = 0;
  std::optional<LossScale> loss_scale;  // Once it has trained in fp16.
  bool validation_due = false;          // At this step, and not yet done.
  std::optional<Best> best;
  int64_t validations_without_gain = 0;
  std::set<int64_t> pinned;  // The last and the best step before each change of training options.
};

// What a run started from.
struct Origin {
  Path model;  // of --init-from, absolute; empty for random weights
  uint32_t weights_checksum = 0;
};

struct RunState {
  Progress progress;
  TrainConfig config;
  std::string corpus;      // A fingerprint of the training text,
  std::string validation;  // and one of the validation set.
  uint32_t config_checksum = 0;
  std::optional<Origin> origin;  // Earlier releases did not record it.
  bool by_early_rules = false;   // as CorpusFiles has it
};

std::string config_text(const ConfigRecord& config);
std::string state_text(const RunState& state);

// These throw InputError, without the file's name.
ConfigRecord parse_config(std::string_view text);
RunState parse_state(std::string_view text);

}  // namespace nmt
