// The integer sums of an int8 weight's product, a panel at a time.
#pragma once

#include <memory>

#include "src/cpu/int8_weight.h"

namespace nmt::cpu {

constexpr int64_t kInt8TileRows = 32;  // AMX takes twice as long for any more.

// For panels of one shape, [cols, depth].
class Int8Product {
 public:
  virtual ~Int8Product() = default;

  [[nodiscard]] virtual int input_zero() const = 0;  // the byte that stands for an input of 0
  [[nodiscard]] virtual int64_t panel_bytes() const = 0;
  virtual void pack(const int8_t* weights, std::byte* panel) const = 0;
  // sums = inputs . weights^T, as [rows, cols] 32-bit integers in the floats' bits. The inputs are
  // [rows, depth]. Both have room for kInt8TileRows rows, which may all be used.
  virtual void multiply(const uint8_t* inputs, int64_t rows, const std::byte* panel,
                        float* sums) const = 0;
};

Int8Kernel fastest_onednn_kernel();
std::unique_ptr<Int8Product> onednn_product(Int8Kernel kernel, int64_t cols, int64_t depth);
std::unique_ptr<Int8Product> dot_product(int64_t cols, int64_t depth);

}  // namespace nmt::cpu
