// What follows from a config: the defaults that depend on other options, and each part's settings.
#pragma once

#include "nmt/config.h"
#include "nmt/data/training_data.h"
#include "nmt/planning/comparison.h"

namespace nmt {

// `joint`: whether an id means the same on both sides.
ModelConfig model_config(JobConfig config, int source_vocabulary, int target_vocabulary,
                         bool joint = true);
BatchSize batch_size(const JobConfig& config);
double usual_rate(const JobConfig& config);                       // without --learning-rate
TokenizerSettings tokenizer_settings(const TrainConfig& config);  // "auto" stands for subwords.
void check_training_precision(const JobConfig& config);
PlanRequest plan_request(const JobConfig& config);
Cluster described_cluster(const JobConfig& config);                 // by --hosts
std::vector<Hardware> described_hardware(const JobConfig& config);  // none without --hardware
DataOptions data_options(const TrainConfig& config);

// `counts` says how often each target id occurs. Null for the full softmax.
std::shared_ptr<const WordSampler> word_sampler(const JobConfig& config,
                                                const std::vector<int64_t>& counts);
// All its batches have one shape.
Workload synthetic_workload(const PlanConfig& config);

// Those of step 1 at the peak learning rate.
StepSettings step_settings(const JobConfig& config);
double learning_rate(const JobConfig& config, int64_t step,
                     int64_t last_step);  // Steps count from 1.
// The last step of a run that has `taken` steps and reads on from `position`.
int64_t last_step(const JobConfig& config, int64_t taken, DataPosition position,
                  int64_t batches_per_epoch);

}  // namespace nmt
