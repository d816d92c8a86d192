#include "src/cpu/product_cache.h"

#include <cstring>

#include "src/base/random.h"
#include "src/device/float16.h"

namespace nmt::cpu {

ProductCache::ProductCache(const Tensor& weight, std::byte* room)
    : inputs_{weight.buffer, room, kRows * weight.rows, kRows, weight.cols, weight.cols},
      products_{weight.buffer, room, 0, kRows, weight.rows, weight.rows},
      places_(16 * kRows, kRows) {}

void ProductCache::multiply(const Matmul& op, const PackedWeight& weight) {
  for (int64_t first = 0; first < op.left.rows;) {
    const std::vector<int32_t> places =
        take_rows(op.left.slice_rows(first, op.left.rows - first), weight);
    const Tensor out = op.out.slice_rows(first, std::ssize(places));
    for_each_row(
        out, [&](int64_t row) { std::copy_n(products_.row(places[row]), out.cols, out.row(row)); });
    first += out.rows;
    if (used_ == kRows) used_ = 0;
  }
}

std::vector<int32_t> ProductCache::take_rows(const Tensor& left, const PackedWeight& weight) {
  std::vector<int32_t> places;
  places.reserve(left.rows);
  const size_t row_bytes = left.cols * sizeof(float);
  int32_t end = used_;
  for (int64_t row = 0; row < left.rows && end < kRows; ++row) {
    const float* input = left.row(row);
    int32_t& place = places_[derive_key(0, bits_of(input[0])) % places_.size()];
    if (place >= end || std::memcmp(inputs_.row(place), input, row_bytes) != 0) {
      place = end++;
      std::memcpy(inputs_.row(place), input, row_bytes);
    }
    places.push_back(place);
  }
  if (const int64_t added = end - used_; added > 0) {
    weight.multiply(
        {.out = products_.slice_rows(used_, added), .left = inputs_.slice_rows(used_, added)});
  }
  used_ = end;
  return places;
}

}  // namespace nmt::cpu
