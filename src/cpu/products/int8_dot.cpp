// Sums of products of signed bytes, as loops that the compiler turns into dot-product instructions.
#include <cstring>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "src/cpu/products/int8_kernel.h"

namespace nmt::cpu {
namespace {

struct Operands {
  const int8_t* inputs;   // [rows, depth]
  const int8_t* weights;  // [cols, depth]
  float* sums;            // [rows, cols]
  int64_t rows, cols, depth;
};

// The sums of a block of the result stay in registers, a vector for each.
constexpr int kBlockRows = 4;
constexpr int kBlockCols = 4;

template <int kRows>
void multiply_block(const Operands& all, int64_t first_row, int64_t first_col) {
  const int8_t* inputs = all.inputs + first_row * all.depth;
  const int8_t* weights = all.weights + first_col * all.depth;
  int32_t sums[kRows][kBlockCols] = {};
  for (int64_t term = 0; term < all.depth; ++term) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int col = 0; col < kBlockCols; ++col)
        sums[row][col] += inputs[row * all.depth + term] * weights[col * all.depth + term];
    }
  }
  const int64_t cols = std::min<int64_t>(kBlockCols, all.cols - first_col);
  for (int row = 0; row < kRows; ++row) {
    float* out = all.sums + (first_row + row) * all.cols + first_col;
    if (cols == kBlockCols) {  // A known size makes it one store.
      std::memcpy(out, sums[row], sizeof sums[row]);
    } else {
      std::memcpy(out, sums[row], cols * sizeof(int32_t));
    }
  }
}

void multiply_blocks(const Operands& all) {
  for (int64_t col = 0; col < all.cols; col += kBlockCols) {
    int64_t row = 0;
    for (; row + kBlockRows <= all.rows; row += kBlockRows)
      multiply_block<kBlockRows>(all, row, col);
    for (; row < all.rows; ++row) multiply_block<1>(all, row, col);
  }
}

#ifdef __aarch64__
[[gnu::flatten, gnu::target("arch=armv8.2-a+dotprod")]] void with_sdot(const Operands& all) {
  multiply_blocks(all);
}
#endif

class DotKernel final : public Int8Kernel {
 public:
  DotKernel(int64_t cols, int64_t depth) : cols_(cols), depth_(depth) {}

  [[nodiscard]] int input_zero() const override { return 0; }
  [[nodiscard]] int64_t panel_bytes() const override {
    return round_up(cols_, kBlockCols) * depth_;
  }

  void pack(const int8_t* weights, std::byte* panel) const override {
    std::memcpy(panel, weights, cols_ * depth_);
    std::memset(panel + cols_ * depth_, 0, panel_bytes() - cols_ * depth_);
  }

  void multiply(const uint8_t* inputs, int64_t rows, const std::byte* panel, float* sums,
                Scratch&) override {
    const Operands all{.inputs = reinterpret_cast<const int8_t*>(inputs),
                       .weights = reinterpret_cast<const int8_t*>(panel),
                       .sums = sums,
                       .rows = rows,
                       .cols = cols_,
                       .depth = depth_};
#ifdef __aarch64__
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return with_sdot(all);
#endif
    multiply_blocks(all);
  }

 private:
  int64_t cols_, depth_;
};

}  // namespace

std::unique_ptr<Int8Kernel> dot_kernel(int64_t cols, int64_t depth) {
  return std::make_unique<DotKernel>(cols, depth);
}

}  // namespace nmt::cpu
