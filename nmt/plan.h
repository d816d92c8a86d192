#pragma once

#include <string>

#include "nmt/config.h"

namespace nmt {

struct PlanResult {
  double step_seconds = 0;
  double tokens_per_sec = 0;
  std::string text;                   // the report that `nmt_train plan` prints
  std::string json;                   // and what it prints with --json
  std::function<std::string()> draw;  // the predicted step as SVG, with a row for each device
};

// Places a model on present or described hardware, and predicts its memory and speed.
PlanResult plan(const PlanConfig& config, Logger logger = {});

}  // namespace nmt
