#include "nmt/config/defaults.h"

#include <algorithm>

namespace nmt {
namespace {

// A normalised layer's input cannot shrink as the weights grow, so without decay its gates and the
// output's tanh saturate. Decay also makes the weights forget. Beyond kDecayPairs it therefore
// weakens with the corpus, so that at the default rate and batch they remember about two epochs.
constexpr double kWeightDecay = 0.4;
constexpr double kDecayPairs = 30'000;

}  // namespace

void choose_defaults(JobConfig& config, size_t pairs) {
  if (*config.norm == NormKind::kNone || *config.optimizer != Optimizer::kAdam) return;
  if (!config.weight_decay.given())
    config.weight_decay = kWeightDecay * std::min(1.0, kDecayPairs / static_cast<double>(pairs));
  if (!config.adam_betas.given()) config.adam_betas = std::vector{0.9, 0.98};
}

}  // namespace nmt
