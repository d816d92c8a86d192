// A first layer's inputs are embeddings, and a few tokens make up most of any text. This keeps the
// products of recent input rows, which are bit for bit what multiplying again would give.
#pragma once

#include "src/cpu/packed_weight.h"

namespace nmt::cpu {

class ProductCache {
 public:
  static constexpr int64_t kRows = 1024;  // When they are used up, it starts afresh.

  static int64_t bytes(const Tensor& weight) {
    return kRows * (weight.rows + weight.cols) * int64_t{sizeof(float)};
  }
  // `room` has that many bytes.
  ProductCache(const Tensor& weight, std::byte* room);

  // As weight.multiply(op), which must not accumulate.
  void multiply(const Matmul& op, const PackedWeight& weight);

 private:
  // Multiplies the rows that are new, until it is full. Returns the places of the rows that it
  // took.
  std::vector<int32_t> take_rows(const Tensor& left, const PackedWeight& weight);

  Tensor inputs_, products_;     // [kRows, E] and [kRows, GH]
  int32_t used_ = 0;             // rows
  std::vector<int32_t> places_;  // by a hash of the input; they may be out of date
};

}  // namespace nmt::cpu
