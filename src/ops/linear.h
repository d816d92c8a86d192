// Matrix products and plain sums.
#pragma once

#include <array>

#include "src/device/tensor.h"

namespace nmt {

// out = left . right, each optionally transposed; with `accumulate`, out += that. On a device
// that computes in bf16, the program mostly replaces both factors with bf16 copies; their type
// tells.
struct Matmul {
  Tensor out, left, right;
  bool transpose_left = false;
  bool transpose_right = false;
  bool accumulate = false;

  int64_t depth() const { return transpose_left ? left.rows : left.cols; }
  auto reads() { return std::array{&left, &right}; }
  auto writes() { return std::array{&out}; }
};

// out[0, c] += the sum of column c of `in`.
struct AddColumnSums {
  Tensor out, in;

  auto reads() { return std::array{&in}; }
  auto writes() { return std::array{&out}; }
};

// out[p, 0] = the sum of squares of the p-th stretch of kStretch elements of `in`.
struct SumSquares {
  static constexpr int64_t kStretch = 1 << 16;

  Tensor out;  // [ceil(n / kStretch), 1]
  Tensor in;   // [1, n]

  auto reads() { return std::array{&in}; }
  auto writes() { return std::array{&out}; }
};

}  // namespace nmt
