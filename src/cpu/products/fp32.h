// The project's own fp32 product. Its right factor is packed: laid out in the order in which it is
// read, with the terms of column c, a multiple of kColumnGrain, from element c * depth on.
#pragma once

#include "src/cpu/threads/scratch.h"
#include "src/ops/linear.h"

namespace nmt::cpu {

constexpr int64_t kColumnGrain = 64;

inline int64_t packed_floats(int64_t cols, int64_t depth) {
  return round_up(cols, kColumnGrain) * depth;
}
inline Range columns_in(Range grains, int64_t cols) {
  return {std::min(grains.begin * kColumnGrain, cols), std::min(grains.end * kColumnGrain, cols)};
}

// These run on the calling thread.
void pack_fp32(float* packed, const Tensor& right, bool transposed, Range grains);
void multiply_packed(const Tensor& out, const Tensor& left, const float* packed, bool accumulate);
// Any fp32 product, by packing a block of its right factor at a time.
void multiply_in_blocks(const Matmul& op, Arena& arena);

}  // namespace nmt::cpu
