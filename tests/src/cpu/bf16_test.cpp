// The operation cases reach all of the primitive's uses only on a CPU with AMX. In fp32 its
// layouts, sums and packing can be tried on any.
#include "src/cpu/products/bf16.h"

#include <gtest/gtest.h>

#include <vector>

#include "tests/src/cpu/strided.h"

namespace nmt {
namespace {

// Small whole numbers, so that any order of the sums gives the same bits.
struct Matrix {
  Matrix(int64_t rows, int64_t cols, int64_t gap) : values(rows * (cols + gap)) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 7) - 3;
    view = {&buffer, reinterpret_cast<std::byte*>(values.data()), 0, rows, cols, cols + gap};
  }

  std::vector<float> values;
  Buffer buffer;
  Tensor view;
};

TEST(Bf16Product, AgreesWithThePlainProductPackedOrNot) {
  if (!cpu::instructions().onednn) GTEST_SKIP() << "this CPU's products do not use oneDNN";
  for (const auto [rows, cols, depth] :
       {std::array{1, 1, 1}, {1, 17, 5}, {17, 1, 5}, {7, 13, 1}, {37, 67, 300}}) {
    for (int flags = 0; flags < 32; ++flags) {
      const bool across = flags & 1, down = flags & 2, accumulate = flags & 4, packed = flags & 8;
      const int gap = flags & 16 ? 3 : 0;
      const Matrix left(across ? depth : rows, across ? rows : depth, gap);
      const Matrix right(down ? cols : depth, down ? depth : cols, gap);
      const Matrix expected(rows, cols, gap), found(rows, cols, gap);
      multiply({expected.view, left.view, right.view, across, down, accumulate});
      const Matmul op{found.view, left.view, right.view, across, down, accumulate};
      cpu::Arena arena;
      if (cpu::Scratch scratch(arena); packed) {
        cpu::Bf16Product(op, scratch).multiply(op, arena);
      } else {
        cpu::multiply_bf16(op, arena);
      }
      EXPECT_EQ(found.values, expected.values) << rows << " x " << cols << ", flags " << flags;
    }
  }
}

}  // namespace
}  // namespace nmt
