// Optimiser steps. One pass unscales and clips the gradient, updates the fp32 master weights, and
// writes the weights that products read. When the global norm is not finite, no value changes.
#pragma once

#include "src/ops/operand.h"

namespace nmt {

// The columns of what changes from step to step.
enum UpdateScalar : uint8_t {
  kStepSize,        // the learning rate; for Adam, divided by 1 - beta1^step
  kDeviationScale,  // for Adam, 1 / sqrt(1 - beta2^step)
  kInverseLossScale,
  kShrinkage,  // the weights' factor: 1 - learning rate * weight decay
  kUpdateScalars
};

// What every optimiser takes.
struct UpdateInputs {
  Tensor master, gradients;  // fp32
  Tensor weights;            // the master weights as products read them; absent if they read those
  Tensor squared_norm;       // [1, 1], of the whole model's gradient with its loss scale
  Tensor scalars;            // [1, kUpdateScalars]
  float max_norm = 0;        // 0: no clipping

  const Tensor& domain() const { return weights ? weights : master; }
  NMT_HOST_DEVICE bool finite() const { return *squared_norm.row() < INFINITY; }
  NMT_HOST_DEVICE float gradient_scale() const {
    const float unscale = scalars.row()[kInverseLossScale];
    const float norm = sqrtf(*squared_norm.row()) * unscale + 1e-6F;
    return unscale * (max_norm > 0 && norm > max_norm ? max_norm / norm : 1);
  }
  // A skipped update still writes `weights`, which on the host is a buffer for many tensors.
  template <class T>
  NMT_HOST_DEVICE void skip(int64_t r, const auto& visit) const {
    visit([](int, float w, float& rounded) { rounded = w; }, reading<float>(master, r),
          writing<T>(weights, r));
  }
};

struct SgdUpdate {
  UpdateInputs in;

  auto reads() { return std::array{&in.gradients, &in.squared_norm, &in.scalars}; }
  auto writes() { return std::array{&in.master, &in.weights}; }
  const Tensor& domain() const { return in.domain(); }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    if (!in.finite()) return in.skip<T>(r, visit);
    visit([rate = in.scalars.row()[kStepSize] * in.gradient_scale(),
           shrinkage = in.scalars.row()[kShrinkage]](
              int, float& w, float g, float& rounded) { rounded = w = shrinkage * w - rate * g; },
          updating<float>(in.master, r), reading<float>(in.gradients, r),
          writing<T>(in.weights, r));
  }
};

struct AdamUpdate {
  UpdateInputs in;
  Tensor mean, variance;                   // fp32
  float mean_rate = 0, variance_rate = 0;  // 1 - beta1 and 1 - beta2
  float epsilon = 0;

  auto reads() { return std::array{&in.gradients, &in.squared_norm, &in.scalars}; }
  auto writes() { return std::array{&in.master, &in.weights, &mean, &variance}; }
  const Tensor& domain() const { return in.domain(); }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    if (!in.finite()) return in.skip<T>(r, visit);
    visit(
        [scale = in.gradient_scale(), rate = in.scalars.row()[kStepSize],
         correction = in.scalars.row()[kDeviationScale], shrinkage = in.scalars.row()[kShrinkage],
         m_rate = mean_rate, v_rate = variance_rate,
         floor = epsilon](int, float& w, float g, float& m, float& v, float& rounded) {
          const float clipped = g * scale;
          m += m_rate * (clipped - m);
          v += v_rate * (clipped * clipped - v);
          rounded = w = shrinkage * w - rate * m / (sqrtf(v) * correction + floor);
        },
        updating<float>(in.master, r), reading<float>(in.gradients, r), updating<float>(mean, r),
        updating<float>(variance, r), writing<T>(in.weights, r));
  }
};

}  // namespace nmt
