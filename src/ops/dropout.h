// Inverted dropout, fused with its neighbours. No mask is stored: the backward pass draws it again.
#pragma once

#include "src/base/random.h"
#include "src/ops/operand.h"

namespace nmt {

// Where a tensor lies in the global batch, which alone decides what is dropped from it.
struct DropoutMask {
  Tensor key;  // [1, 2] integers: the low and high half of the key of the seed, step and site
  float rate = 0;
  int32_t batch = 1;  // sentences in the tensor
  int32_t first_sentence = 0;
  int32_t first_time = 0;
  int32_t first_unit = 0;

  // Returns the function from a column of row r to its factor.
  NMT_HOST_DEVICE auto factors(int32_t r) const {
    const uint64_t site =
        uint64_t{static_cast<uint32_t>(key.id(1))} << 32 | static_cast<uint32_t>(key.id(0));
    const uint64_t sentence = derive_key(site, first_sentence + r % batch);
    return [row_key = derive_key(sentence, first_time + r / batch), first = first_unit,
            threshold = rate, scale = 1 / (1 - rate)](int c) {
      return threshold == 0 || uniform(row_key, first + c) >= threshold ? scale : 0.0F;
    };
  }
};

// out = drop(scale * in) + addend. It is its own backward pass, and `out` may be either input.
struct Dropout {
  Tensor out, in;
  Tensor addend;  // optional
  Tensor rows;    // optional: reads `in` as GatherRows does
  DropoutMask mask;
  float scale = 1;

  auto reads() { return std::array{&in, &addend, &rows, &mask.key}; }
  auto writes() { return std::array{&out}; }
  const Tensor& domain() const { return out; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    visit([factor = mask.factors(r), gain = scale](
              int c, float& y, float x, float extra) { y = gain * x * factor(c) + extra; },
          writing<T>(out, r), reading<T>(in, rows ? rows.id(r) : r), reading<T>(addend, r));
  }
};

// out[n] = drop(tanh(in + bias))[rows[n]]. A negative row gives zeros.
struct TanhDropout {
  Tensor out, in;
  Tensor bias;  // [1, cols]
  Tensor rows;  // [1, out.rows] integers
  DropoutMask mask;

  auto reads() { return std::array{&in, &bias, &rows, &mask.key}; }
  auto writes() { return std::array{&out}; }
  const Tensor& domain() const { return out; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t n, const auto& visit) const {
    const int32_t r = rows.id(n);
    visit([factor = mask.factors(r)](int c, float& y, float x,
                                     float b) { y = math::tanh<T>(x + b) * factor(c); },
          writing<T>(out, n), reading<T>(in, r), reading<T>(bias, r < 0 ? -1 : 0));
  }
};

struct TanhDropoutBackward {
  Tensor values;  // in: TanhDropout's input; out: its gradient
  Tensor d_out;
  Tensor bias;      // [1, cols]
  Tensor out_rows;  // [1, values.rows] integers: where each row went, or negative for nowhere
  DropoutMask mask;

  auto reads() { return std::array{&d_out, &bias, &out_rows, &mask.key}; }
  auto writes() { return std::array{&values}; }
  const Tensor& domain() const { return values; }
  template <class T>
  NMT_HOST_DEVICE void row(int64_t r, const auto& visit) const {
    visit(
        [factor = mask.factors(r)](int c, float& x, float d_y, float b) {
          const float squashed = math::tanh<T>(x + b);
          x = d_y * factor(c) * (1 - squashed * squashed);
        },
        updating<T>(values, r), reading<T>(d_out, out_rows.id(r)), reading<T>(bias, 0));
  }
};

}  // namespace nmt
