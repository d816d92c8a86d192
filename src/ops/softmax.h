// Vocabulary-parallel cross-entropy, for N tokens. A shard holds the logits of ids `first_id`
// onward, and only four numbers a token ever leave it. Statistics, losses and scales are fp32.
#pragma once

#include "src/ops/operand.h"

namespace nmt {

// The columns of a shard's statistics.
enum Statistic : uint8_t {
  kMaximum,     // the largest logit
  kSumOfExp,    // of exp(logit - maximum)
  kLabelLogit,  // zero if the label is in another shard
  kSumOfLogits,
  kStatisticCount
};

// The columns of a token's losses.
enum LossColumn : uint8_t { kLogNormalizer, kSmoothedLoss, kNegativeLogLikelihood, kLossColumns };

struct SoftmaxStatistics {
  Tensor logits;      // [N, V] without the bias; of its type, or fp32
  Tensor bias;        // [1, V]
  Tensor labels;      // [1, N] integers, optional
  Tensor statistics;  // [N, kStatisticCount]
  int32_t first_id = 0;

  auto reads() { return std::array{&logits, &bias, &labels}; }
  auto writes() { return std::array{&statistics}; }
};

// How many words each token's label is smoothed over.
struct Classes {
  int32_t count = 0;
  Tensor extra;  // [1, N] integers, optional: 1 for a token that has one more, else 0

  NMT_HOST_DEVICE float of(int64_t token) const {
    return static_cast<float>(count + (extra ? extra.id(token) : 0));
  }
};

struct SoftmaxLosses {
  Tensor losses;      // [N, kLossColumns]
  Tensor statistics;  // [shards * N, kStatisticCount]
  float smoothing = 0;
  Classes classes;

  auto reads() { return std::array{&statistics, &classes.extra}; }
  auto writes() { return std::array{&losses}; }
  Tensor domain() const { return losses.slice_cols(0, 1); }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& /*visit*/) const {
    combine(r);
  }

  NMT_HOST_DEVICE void combine(int64_t r) const {
    float maximum = -INFINITY;
    for (int64_t i = r; i < statistics.rows; i += losses.rows) {
      maximum = fmaxf(maximum, statistics.row(i)[kMaximum]);
    }
    float sum_of_exp = 0;
    float label_logit = 0;
    float sum_of_logits = 0;
    for (int64_t i = r; i < statistics.rows; i += losses.rows) {
      const float* shard = statistics.row(i);
      sum_of_exp += shard[kSumOfExp] * math::exp(shard[kMaximum] - maximum);
      label_logit += shard[kLabelLogit];
      sum_of_logits += shard[kSumOfLogits];
    }
    const float normalizer = maximum + logf(sum_of_exp);
    const float mean_logit = sum_of_logits / classes.of(r);
    float* out = losses.row(r);
    out[kLogNormalizer] = normalizer;
    out[kSmoothedLoss] = normalizer - (1 - smoothing) * label_logit - smoothing * mean_logit;
    out[kNegativeLogLikelihood] = normalizer - label_logit;
  }
};

struct SoftmaxGradient {
  Tensor logits;  // [N, V] in: without the bias; out: d(scale * loss) / d(logit)
  Tensor bias;    // [1, V]
  Tensor losses;  // [N, kLossColumns]
  Tensor labels;  // [1, N] integers
  Tensor scales;  // [1, N]
  int32_t first_id = 0;
  Classes classes;
  float smoothing = 0;

  auto reads() { return std::array{&bias, &losses, &labels, &scales, &classes.extra}; }
  auto writes() { return std::array{&logits}; }
  const Tensor& domain() const { return logits; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    const float other_target = smoothing / classes.of(r);
    visit(
        [normalizer = losses.row(r)[kLogNormalizer], scale = scales.row()[r],
         label = labels.id(r) - first_id, label_target = 1 - smoothing + other_target,
         other_target](int c, float& x, float b) {
          x = scale *
              (math::exp<T>(x + b - normalizer) - (c == label ? label_target : other_target));
        },
        updating<T>(logits, r), reading<T>(bias, 0));
  }
};

// For an ensemble: log_sum = log(softmax(logits + bias)), or with `accumulate` the logarithm of
// exp(log_sum) plus that softmax. Both terms may be far too small for a float.
struct AddProbabilities {
  Tensor log_sum, logits;  // [N, V] fp32
  Tensor bias;             // [1, V]
  Tensor losses;           // [N, kLossColumns]
  bool accumulate = false;

  auto reads() { return std::array{&logits, &bias, &losses}; }
  auto writes() { return std::array{&log_sum}; }
  Tensor domain() const { return {.rows = logits.rows, .cols = logits.cols, .type = bias.type}; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    visit(
        [normalizer = losses.row(r)[kLogNormalizer], adds = accumulate](int, float& y, float before,
                                                                        float x, float b) {
          y = x + b - normalizer;
          if (adds) y = (y > before ? y : before) + logf(1 + math::exp(-fabsf(y - before)));
        },
        writing<float>(log_sum, r), reading<float>(log_sum, accumulate ? r : -1),
        reading<float>(logits, r), reading<T>(bias, 0));
  }
};

// SoftmaxStatistics, SoftmaxLosses and SoftmaxGradient in one pass over memory, when no other
// device holds logits.
struct CrossEntropy {
  SoftmaxGradient gradient;  // whose losses it writes
  Tensor statistics;         // [shards * N, kStatisticCount]; it writes the first N rows

  auto reads() { return gradient.reads(); }
  auto writes() { return std::array{&gradient.logits, &gradient.losses, &statistics}; }

  SoftmaxStatistics first_part() const {
    return {gradient.logits, gradient.bias, gradient.labels,
            statistics.slice_rows(0, gradient.logits.rows), gradient.first_id};
  }
  SoftmaxLosses second_part() const {
    return {gradient.losses, statistics, gradient.smoothing, gradient.classes};
  }
};

// A sampled softmax's labels that are not among its candidates, each as a shard of one word. Those
// are the tokens with an extra class; for the others the shard is empty.
struct LabelStatistics {
  Tensor statistics;       // [N, kStatisticCount]
  Tensor tokens, weights;  // [N, E]
  Tensor biases;           // [N, 1]
  Classes classes;

  auto reads() { return std::array{&tokens, &weights, &biases, &classes.extra}; }
  auto writes() { return std::array{&statistics}; }
  const Tensor& domain() const { return biases; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& /*visit*/) const {
    const bool present = classes.extra.id(r) != 0;
    const T* x = tokens.row<T>(r);
    const T* w = weights.row<T>(r);
    float logit = *biases.row<T>(r);
    for (int64_t i = 0; present && i < tokens.cols; ++i) logit += x[i] * w[i];
    float* out = statistics.row(r);
    out[kMaximum] = present ? logit : -INFINITY;
    out[kSumOfExp] = present ? 1 : 0;
    out[kLabelLogit] = out[kSumOfLogits] = present ? logit : 0;
  }
};

struct LabelGradient {
  Tensor tokens;    // [N, E]
  Tensor d_tokens;  // [N, E] added to
  Tensor weights;   // [N, E] in: as LabelStatistics had them; out: their gradient
  Tensor d_biases;  // [N, 1] fp32, overwritten
  Tensor losses;    // [N, kLossColumns]
  Tensor scales;    // [1, N]
  Classes classes;
  float smoothing = 0;

  auto reads() { return std::array{&tokens, &losses, &scales, &classes.extra}; }
  auto writes() { return std::array{&d_tokens, &weights, &d_biases}; }
  const Tensor& domain() const { return tokens; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    const float probability = math::exp(-losses.row(r)[kNegativeLogLikelihood]);
    const float target = 1 - smoothing + smoothing / classes.of(r);
    visit(
        [d_logit = classes.extra.id(r) != 0 ? scales.row()[r] * (probability - target) : 0.0F,
         d_bias = d_biases.row(r)](int c, float x, float& d_x, float& w) {
          d_x += d_logit * w;
          w = d_logit * x;
          if (c == 0) *d_bias = d_logit;
        },
        reading<T>(tokens, r), updating<T>(d_tokens, r), updating<T>(weights, r));
  }
};

}  // namespace nmt
