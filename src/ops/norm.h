// RMS normalisation without a gain, fused with the residual sum and the dropout that follow it.
#pragma once

#include "src/ops/dropout.h"

namespace nmt {

// One tensor, or two of one shape that stand side by side.
struct Halves {
  Tensor first;
  Tensor second;  // optional

  NMT_HOST_DEVICE int cols() const {
    return static_cast<int>(second ? 2 * first.cols : first.cols);
  }
  NMT_HOST_DEVICE const Tensor& from_column(int c) const { return c == 0 ? first : second; }

  template <class T>
  NMT_HOST_DEVICE float inverse_rms(int64_t r, const auto& visit) const {
    constexpr float kEpsilon = 1e-6F;
    const float squares = visit.sum([](int, float a, float b) { return a * a + b * b; },
                                    reading<T>(first, r), reading<T>(second, r));
    return 1 / sqrtf(squares / static_cast<float>(cols()) + kEpsilon);
  }
};

// out = in / sqrt(mean(in^2) + 1e-6) + addend, and dropped = drop(out).
struct RmsNorm {
  Tensor out;
  Tensor dropped;  // optional
  Halves in;
  Tensor addend;  // optional
  DropoutMask mask;

  auto reads() { return std::array{&in.first, &in.second, &addend, &mask.key}; }
  auto writes() { return std::array{&out, &dropped}; }
  const Tensor& row_domain() const { return in.first; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    const float scale = in.inverse_rms<T>(r, visit);
    const auto factor = mask.factors(r);
    for (int first = 0; first < in.cols(); first += static_cast<int>(in.first.cols)) {
      visit(
          [=](int c, float& y, float& y_dropped, float x, float extra) {
            y = x * scale + extra;
            y_dropped = y * factor(first + c);
          },
          writing<T>(out, r, first), writing<T>(dropped, r, first),
          reading<T>(in.from_column(first), r), reading<T>(addend, r, first));
    }
  }
};

// Its tensors are named after RmsNorm's. Only `d_in` and `in` are always there.
struct RmsNormBackward {
  Halves d_in;
  Tensor d_addend;
  Halves in;
  Tensor d_out, d_dropped;
  DropoutMask mask;

  auto reads() { return std::array{&in.first, &in.second, &d_out, &d_dropped, &mask.key}; }
  auto writes() { return std::array{&d_in.first, &d_in.second, &d_addend}; }
  const Tensor& row_domain() const { return in.first; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    const float scale = in.inverse_rms<T>(r, visit);
    const auto factor = mask.factors(r);
    const auto half = static_cast<int>(in.first.cols);
    float along = 0;  // the part of the gradient that would only lengthen `in`, for each unit of it
    for (int first = 0; first < in.cols(); first += half) {
      along +=
          visit.sum([=](int c, float x, float d_y,
                        float d_y_dropped) { return x * (d_y + d_y_dropped * factor(first + c)); },
                    reading<T>(in.from_column(first), r), reading<T>(d_out, r, first),
                    reading<T>(d_dropped, r, first));
    }
    along *= scale * scale / static_cast<float>(in.cols());
    for (int first = 0; first < in.cols(); first += half) {
      visit(
          [=](int c, float& d_x, float& d_sum, float x, float d_y, float d_y_dropped) {
            d_sum = d_y + d_y_dropped * factor(first + c);
            d_x = (d_sum - x * along) * scale;
          },
          writing<T>(d_in.from_column(first), r), writing<T>(d_addend, r, first),
          reading<T>(in.from_column(first), r), reading<T>(d_out, r, first),
          reading<T>(d_dropped, r, first));
    }
  }
};

}  // namespace nmt
