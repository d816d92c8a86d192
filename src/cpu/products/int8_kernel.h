// The integer sums of an int8 weight's product, a panel at a time.
#pragma once

#include <memory>

#include "src/cpu/threads/scratch.h"

namespace nmt::cpu {

constexpr int64_t kInt8TileRows = 32;  // AMX takes twice as long for any more.

// For panels of one shape, [cols, depth].
class Int8Kernel {
 public:
  virtual ~Int8Kernel() = default;

  [[nodiscard]] virtual int input_zero() const = 0;  // the byte that stands for an input of 0
  [[nodiscard]] virtual int64_t panel_bytes() const = 0;
  virtual void pack(const int8_t* weights, std::byte* panel) const = 0;
  // sums = inputs . weights^T, as [rows, cols] 32-bit integers in the floats' bits. The inputs are
  // [rows, depth]. Both have memory for kInt8TileRows rows, which may all be used.
  virtual void multiply(const uint8_t* inputs, int64_t rows, const std::byte* panel, float* sums,
                        Scratch& scratch) = 0;
};

std::unique_ptr<Int8Kernel> onednn_kernel(int64_t cols, int64_t depth);
std::unique_ptr<Int8Kernel> dot_kernel(int64_t cols, int64_t depth);  // the project's own

}  // namespace nmt::cpu
