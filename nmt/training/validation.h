#pragma once

#include <optional>
#include <string>

#include "nmt/text/training_data.h"
#include "nmt/training/settings.h"

namespace nmt {

class Team;

struct Validation {
  double perplexity = 0;
  double bleu = 0;
  std::optional<double> chrf;  // only where it is the best metric

  double score(BestMetric metric) const;
};

bool is_better(double score, double best, BestMetric metric);

// Gives up, with no result, on a stop signal.
std::optional<Validation> validate(Team& team, const TrainingData& data,
                                   const ValidationSettings& settings);

// Differs if the pairs or the best metric do.
std::string validation_fingerprint(const ValidationSet& set, const ValidationSettings& settings);

}  // namespace nmt
