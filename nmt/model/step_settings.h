#pragma once

#include <cstdint>

#include "nmt/types.h"

namespace nmt {

// All that a training step depends on besides the weights and the batch.
struct StepSettings {
  uint64_t seed = 1;
  int64_t step = 1;  // from 1
  float learning_rate = 0;
  float dropout = 0;
  float word_dropout = 0;
  float label_smoothing = 0;
  float clip_norm = 0;  // 0: no clipping
  float weight_decay = 0;
  double beta1 = 0.9, beta2 = 0.999;  // Adam's, as is epsilon
  float epsilon = 1e-8F;
  LossNormalization normalization = LossNormalization::kTokens;
};

// What is kept for each parameter: its weights, and each of the optimiser's slots.
enum class ParameterState : uint8_t { kWeights };
constexpr ParameterState slot_state(size_t slot) { return static_cast<ParameterState>(slot + 1); }

}  // namespace nmt
