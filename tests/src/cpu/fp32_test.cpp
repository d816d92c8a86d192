#include "src/cpu/products/fp32.h"

#include <gtest/gtest.h>

#include "tests/src/cpu/strided.h"

namespace nmt {
namespace {

void multiply_plainly(const Matmul& op) {
  const int64_t left_step = op.transpose_left ? op.left.stride : 1;
  const int64_t right_step = op.transpose_right ? 1 : op.right.stride;
  for (int64_t row = 0; row < op.out.rows; ++row) {
    for (int64_t col = 0; col < op.out.cols; ++col) {
      const float* left = op.transpose_left ? op.left.row() + row : op.left.row(row);
      const float* right = op.transpose_right ? op.right.row(col) : op.right.row() + col;
      float sum = op.accumulate ? op.out.row(row)[col] : 0;
      for (int64_t term = 0, depth = op.depth(); term < depth; ++term)
        sum += left[term * left_step] * right[term * right_step];
      op.out.row(row)[col] = sum;
    }
  }
}

TEST(Fp32Product, MultipliesAnyProductInBlocks) {
  for (const auto [rows, cols, depth] :
       {std::array{1, 1, 1}, {7, 13, 5}, {200, 17, 3}, {2, 530, 3}, {3, 2, 530}, {97, 257, 257}}) {
    for (int flags = 0; flags < 8; ++flags) {
      const bool across = flags & 1, down = flags & 2, accumulate = flags & 4;
      const Strided left(across ? depth : rows, across ? rows : depth, whole(1));
      const Strided right(down ? cols : depth, down ? depth : cols, whole(2));
      const Strided expected(rows, cols, whole(3)), found(rows, cols, whole(3));
      multiply_plainly({expected.view, left.view, right.view, across, down, accumulate});
      cpu::Arena arena;
      cpu::multiply_in_blocks({found.view, left.view, right.view, across, down, accumulate}, arena);
      EXPECT_TRUE(found.values == expected.values) << rows << " x " << cols << ", flags " << flags;
    }
  }
}

}  // namespace
}  // namespace nmt
