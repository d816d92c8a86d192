// Timing real training steps.
#pragma once

#include <map>

#include "nmt/engine/team.h"

namespace nmt {

struct BenchmarkSettings {
  StepSettings step;
  int steps = 10;
  TeamOptions team;
  std::optional<std::filesystem::path> trace;
};

struct Benchmark {
  StepFigures step;  // the median, with the pools' measured peaks
  double fastest_seconds = 0;
  double slowest_seconds = 0;
  double predicted_seconds = 0;
  double matrix_flops = 0;                      // in one step, in the first process
  std::map<std::string, double> layer_seconds;  // in one step, over all devices; sending is apart
};

// Trains on the job's typical batch of random ids, as `train` would but for reading data.
Benchmark run_benchmark(const Placement& placement, const BenchmarkSettings& settings);

}  // namespace nmt
