#pragma once

#include "src/cpu/kernels/reduce.h"
#include "src/ops/softmax.h"

namespace nmt::cpu {

// Of `count` logits, without a label. Call these inside a vectorised loop.
template <class Logit, class Bias>
void find_statistics(const Logit* logits, const Bias* bias, int64_t count, float* statistics) {
  const auto logit = [&](int i) { return logits[i] + bias[i]; };
  const float maximum = maximum_of(count, logit);
  // Raising lower logits to this keeps the exponent at -64 or above, even if the difference is
  // rounded. What they then add to a sum of at least 1 does not change the normalizer.
  const float least = maximum - 32;
  statistics[kMaximum] = maximum;
  statistics[kSumOfExp] = sum_of(count, [&](int i) {
    return math::exp_within_87((least > logit(i) ? least : logit(i)) - maximum);
  });
  statistics[kSumOfLogits] = sum_of(count, logit);
  statistics[kLabelLogit] = 0;
}

template <class Logit, class Bias>
void find_statistics(const SoftmaxStatistics& op, int64_t row) {
  const Logit* logits = op.logits.row<Logit>(row);
  const Bias* bias = op.bias.row<Bias>();
  find_statistics(logits, bias, op.logits.cols, op.statistics.row(row));
  const int64_t label = op.labels ? op.labels.id(row) - op.first_id : -1;
  if (label >= 0 && label < op.logits.cols)
    op.statistics.row(row)[kLabelLogit] = logits[label] + bias[label];
}

}  // namespace nmt::cpu
