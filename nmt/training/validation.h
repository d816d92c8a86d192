#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nmt/training/run.h"

namespace nmt {

class DistributedEngine;

// Perplexity and BLEU always; the others where they suit the task or pick the best.
using Scores = std::map<BestMetric, double>;

struct SetResult {
  std::string name;
  Scores scores;
  std::string samples;  // a few translations, the same sentences every time, as indented lines
};

struct Validation {
  Scores scores;  // of all the sets together
  std::vector<SetResult> sets;
};

// A tie falls to the perplexity.
bool is_better(const Scores& scores, const Progress::Best& best, BestMetric metric);

// Gives up, with no result, on a stop signal.
std::optional<Validation> validate(DistributedEngine& engine, const Run& run);

// Differs if the pairs or the best metric do.
std::string validation_fingerprint(const ValidationData& valid, const TrainConfig& config);

}  // namespace nmt
