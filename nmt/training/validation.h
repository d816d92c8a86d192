#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "nmt/config.h"
#include "nmt/data/training_data.h"

namespace nmt {

class DistributedEngine;

struct Scores {
  double perplexity = 0;
  double bleu = 0;
  std::optional<double> chrf;  // only where it is the best metric

  double score(BestMetric metric) const;
};

struct SetResult {
  std::string name;
  Scores scores;
  std::string samples;  // a few translations, the same sentences every time, as indented lines
};

struct Validation {
  Scores scores;  // of all the sets together
  std::vector<SetResult> sets;
};

bool is_better(double score, double best, BestMetric metric);

// Gives up, with no result, on a stop signal.
std::optional<Validation> validate(DistributedEngine& engine, const TrainingData& data,
                                   const TrainConfig& config);

// Differs if the pairs or the best metric do.
std::string validation_fingerprint(const ValidationData& valid, const TrainConfig& config);

}  // namespace nmt
