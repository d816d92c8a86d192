#pragma once

#include "src/ops/softmax.h"

namespace nmt::cpu {

// Of `count` logits, without a label. Call these inside a vectorised loop.
template <class Logit, class Bias>
void find_statistics(const Logit* logits, const Bias* bias, int64_t count, float* statistics) {
  float maximum = -INFINITY;
#pragma omp simd reduction(max : maximum)
  for (int64_t i = 0; i < count; ++i) {
    const float logit = logits[i] + bias[i];
    maximum = maximum > logit ? maximum : logit;
  }
  // Raising lower logits to this keeps the exponent at -64 or above, even if the difference is
  // rounded. What they then add to a sum of at least 1 does not change the normalizer.
  const float least = maximum - 32;
  const float shift = maximum;
  float sum_of_exp = 0;
  float sum_of_logits = 0;
#pragma omp simd reduction(+ : sum_of_exp, sum_of_logits)
  for (int64_t i = 0; i < count; ++i) {
    const float logit = logits[i] + bias[i];
    sum_of_exp += math::exp_within_87((least > logit ? least : logit) - shift);
    sum_of_logits += logit;
  }
  statistics[kMaximum] = maximum;
  statistics[kSumOfExp] = sum_of_exp;
  statistics[kSumOfLogits] = sum_of_logits;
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
