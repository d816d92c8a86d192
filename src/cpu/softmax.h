#pragma once

#include "src/ops/softmax.h"

namespace nmt::cpu {

// Of `count` logits, without a label. Call these inside a vectorised loop.
template <class Logit, class Bias>
void find_statistics(const Logit* logits, const Bias* bias, int64_t count, float* statistics) {
  float maximum = -INFINITY;
  float sum_of_logits = 0;
#pragma omp simd reduction(max : maximum) reduction(+ : sum_of_logits)
  for (int64_t i = 0; i < count; ++i) {
    const float logit = logits[i] + bias[i];
    maximum = maximum > logit ? maximum : logit;
    sum_of_logits += logit;
  }
  float sum_of_exp = 0;
  const float shift = maximum;
#pragma omp simd reduction(+ : sum_of_exp)
  for (int64_t i = 0; i < count; ++i) sum_of_exp += math::exp(logits[i] + bias[i] - shift);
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
