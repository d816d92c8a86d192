// Weights in 8-bit integers. Each row of a weight and of a left factor has a scale of its own and
// the sums are exact, so a row's result depends on neither its neighbours nor the threads, nor on
// which kernel runs.
#pragma once

#include <optional>
#include <span>

#include "src/cpu/products/int8_kernel.h"
#include "src/cpu/products/panels.h"
#include "src/cpu/threads/thread_pool.h"
#include "src/ops/elementwise.h"

namespace nmt::cpu {

// Without VNNI, two products of an unsigned and a signed byte are added in 16 bits. With weights up
// to this, they cannot saturate.
constexpr int kLargestInt8Weight = 64;
constexpr int kLargestInt8Input = 127;

// A view of a kPackedInt8 tensor, which holds its panels, then each row's scale, and then each
// row's sum with inputs of zero.
class Int8Weight {
 public:
  explicit Int8Weight(const Tensor& weight);

  [[nodiscard]] int64_t bytes() const { return sums_start() + 4 * panels_.cols; }
  void pack(Range rows, const Tensor& in, ThreadPool& pool) const;

  void set_left(const Tensor& left, std::span<const int32_t> rows, Scratch& scratch,
                ThreadPool& pool);
  // The tile has memory for kInt8TileRows rows, without gaps.
  void multiply(const Tensor& tile, int64_t first_row, int64_t panel, Scratch& scratch) const;

 private:
  [[nodiscard]] int64_t scales_start() const { return panels_.count * panel_bytes_; }
  [[nodiscard]] int64_t sums_start() const { return scales_start() + 4 * panels_.cols; }
  [[nodiscard]] Int8Kernel& kernel_of(int64_t panel) const;

  std::byte* memory_;
  int64_t depth_;
  Panels panels_;
  int64_t panel_bytes_;
  uint8_t* left_ = nullptr;  // [rows, depth]
  float* left_scales_ = nullptr;
};

// Rounds a row to bytes from -largest to largest as the kernels do, and returns its largest
// magnitude. Rounding the widened values again gives the same.
float round_to_int8(std::span<const float> row, int largest, int8_t* bytes);
inline float widened(float byte, int largest, float magnitude) {
  return byte / static_cast<float>(largest) * magnitude;
}

// A kInt8Rows table has each row's largest magnitude, and its bytes as a product would round them.
// So a product with such rows is bit for bit that with the exact ones.
inline int64_t int8_row_bytes(int64_t cols) { return 4 + round_up(cols, 4); }
void pack_int8_rows(const Tensor& table, int64_t first_row, const Tensor& in, ThreadPool& pool);
void gather_int8_rows(const GatherRows& op, ThreadPool& pool);

}  // namespace nmt::cpu
