// A training run, and what follows from its options and its data.
#pragma once

#include "nmt/checkpoint/checkpoint.h"
#include "nmt/data/training_data.h"
#include "nmt/decoding/search.h"
#include "nmt/planning/planning.h"

namespace nmt {

constexpr Period kSaveEvery{.seconds = 30 * 60, .epoch = true};

// All that a run is, apart from its devices and its folder.
struct Run {
  TrainConfig config;
  TrainingData data;
  ModelInfo model;
  RunState state;
};

SearchOptions search_of(const Run& run);  // in validation

// What the run's plan must have room for.
Workload training_workload(const Run& run, const Batcher& batcher);

// The training pairs on which weights are tried before they are saved.
std::vector<size_t> probe_slots(const Mixture& mixture);

int64_t last_step_of(const Run& run, const Batcher& batcher);
Course course_of(const Run& run, const Batcher& batcher);
bool out_of_patience(const Run& run);
bool is_finished(const Run& run, const Batcher& batcher);
// Says so if the learning rate's schedule does not suit the run's length.
void check_schedule(const Run& run, const Batcher& batcher);

}  // namespace nmt
