// The right factor of many products, laid out once in the order in which they read it. oneDNN does
// that anew in each call, or else reads the factor in strides.
#pragma once

#include <vector>

#include "src/ops/linear.h"

namespace nmt::cpu {

class PackedFactor {
 public:
  // The copy lies outside the pool, and a larger one would not stay in the cache anyway.
  static constexpr int64_t kMostElements = 4 << 20;

  void pack(const Matmul& op);
  // Of an untransposed left factor with the right one that was packed last.
  void multiply(const Matmul& op) const;

 private:
  std::vector<float> room_;
  float* panels_ = nullptr;  // [panel][term][column], with zeros past the last column
};

}  // namespace nmt::cpu
