// The right factor of many products, laid out once in the order in which they read it. oneDNN does
// that anew in each call, or else reads the factor in strides.
#pragma once

#include <vector>

#include "src/ops/linear.h"

namespace nmt::cpu {

class PackedFactor {
 public:
  // Of a copy in its own memory, which is outside the pool. More would not stay in the cache.
  static constexpr int64_t kMostElements = 4 << 20;

  static int64_t floats(int64_t result_cols, int64_t depth);

  // Into `room`, which has that many floats, or else into memory of its own.
  void pack(const Matmul& op, float* room = nullptr);
  // Of an untransposed left factor with the right one that was packed last.
  void multiply(const Matmul& op) const;

  struct Operands {
    const float* left;
    int64_t left_stride;
    float* out;
    int64_t out_stride;
    int64_t rows;
    bool accumulate = false;
  };
  // Some columns of that, on this thread. They begin at a multiple of 64, and `out` at the first.
  void multiply(const Operands& operands, Range columns) const;

 private:
  std::vector<float> room_;
  float* panels_ = nullptr;  // [panel][term][column], with zeros past the last column
  int64_t depth_ = 0;
};

// Any fp32 product, by packing a block of its right factor at a time. Call it in a thread's share.
void multiply_in_blocks(const Matmul& op);

}  // namespace nmt::cpu
