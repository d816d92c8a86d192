// Scalar functions, as exact as a result of type T needs. On the CPU they have no branches or
// calls, so loops over them vectorise.
#pragma once

#include <cmath>
#include <cstdint>

#include "src/device/float16.h"

namespace nmt::math {

#ifdef __CUDA_ARCH__

// For 16 bits, one instruction of the special function unit each.
template <class T = float>
NMT_HOST_DEVICE float exp(float x) {
  return sizeof(T) == 2 ? __expf(x) : expf(x);
}

template <class T = float>
NMT_HOST_DEVICE float tanh(float x) {
#if __CUDA_ARCH__ >= 750
  if (sizeof(T) == 2) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));  // within 2^-11
    return x;
  }
#endif
  return tanhf(x);
}

template <class T = float>
NMT_HOST_DEVICE float sigmoid(float x) {
  return sizeof(T) == 2 ? __fdividef(1, 1 + __expf(-x)) : 1 / (1 + expf(-x));
}

#else

// The coefficients are minimax fits. With rounding, exp and tanh are within 4e-7 of the true value,
// relatively, and NaN passes through.
NMT_HOST_DEVICE float exp_within_87(float x) {
  // Adding this leaves the nearest integer in the low bits, with the bias of an exponent.
  constexpr float kRounder = 0x1.8p23F + 127;
  const float rounded = x * 1.44269504F + kRounder;
  const float n = rounded - kRounder;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;  // x - n ln 2, in two exact parts
  const float series = 0.499992311F + r * (0.166671142F + r * (0.0418901481F + r * 8.31252243e-3F));
  return float_of(bits_of(rounded) << 23) * (1 + r * (1 + r * series));
}

template <class T = float>
NMT_HOST_DEVICE float exp(float x) {
  return exp_within_87(std::abs(x) > 87 ? std::copysign(87.0F, x) : x);
}

template <class T = float>
NMT_HOST_DEVICE float tanh(float x) {
  const float s = x * x;
  const float numerator =
      1 + s * (0.134467915F + s * (3.57430801e-3F + s * (2.19390313e-5F + s * 1.52923203e-8F)));
  const float denominator =
      1 + s * (0.467801213F + s * (0.0261747837F + s * (3.41570965e-4F + s * 8.54763925e-7F)));
  return s > 64 ? std::copysign(1.0F, x) : x * numerator / denominator;
}

template <class T = float>
NMT_HOST_DEVICE float sigmoid(float x) {
  return 1 / (1 + exp(-x));
}

#endif

}  // namespace nmt::math
