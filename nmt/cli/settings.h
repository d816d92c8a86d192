// From options to the plain settings that the rest of the program takes.
#pragma once

#include "nmt/cli/options.h"
#include "nmt/engine/planning.h"
#include "nmt/engine/search.h"
#include "nmt/text/training_data.h"
#include "nmt/training/settings.h"
#include "src/device/selection.h"

namespace nmt {

DeviceOptions device_options(const Options& options);
PlanRequest plan_request(const Options& options);

struct TeamOptions;
TeamOptions team_options(const Options& options);
std::optional<AllReduce> all_reduce(const Options& options);
// `counts` says how often each target id occurs. Null for the full softmax.
std::shared_ptr<const WordSampler> word_sampler(const Options& options,
                                                const std::vector<int64_t>& counts);

struct VocabularySizes {
  int source = 0;
  int target = 0;
  bool joint = true;  // Whether an id means the same on both sides.
};

ModelConfig model_config(const Options& options, const VocabularySizes& vocabulary);
BatchSize batch_size(const Options& options);
// The job that `plan` and `bench` take from options alone: all its batches have one shape.
Job workload(const Options& options);
double peak_rate(const Options& options);
// Those of step 1 at the peak learning rate. The optimiser is options.get<Optimizer>("optimizer").
StepSettings step_settings(const Options& options);

// The options that ask for a model of this shape, with such a tokenizer.
OptionValues options_for(const ModelConfig& model, const TokenizerSettings& tokenizer);

TokenizerOptions tokenizer_options(const Options& options);
DataOptions data_options(const Options& options);
TrainingSettings training_settings(const Options& options);
SearchOptions search_options(const Options& options);  // Without sampling, as validation has it.
Sampling sampling(const Options& options);
// Throws InputError if --replace-unk is on, and the tokens are not words.
bool replaces_unknowns(const Options& options, TokenizerKind kind);

}  // namespace nmt
