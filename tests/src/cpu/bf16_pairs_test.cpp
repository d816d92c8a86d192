#include "src/cpu/products/bf16_pairs.h"

#include <gtest/gtest.h>

#include "src/device/float16.h"
#include "tests/src/cpu/strided.h"

#ifdef __x86_64__
namespace nmt {
namespace {

void expect_exact_sums_rounded_once(DataType type, int rows, int cols, int depth, int flags) {
  SCOPED_TRACE(testing::Message() << rows << " x " << cols << " x " << depth << ", flags "
                                  << flags);
  const bool across = flags & 1, down = flags & 2, accumulate = flags & 4;
  constexpr float kLargest = 20;  // Sums are then exact in fp32, but mostly not in bf16.
  const Storage factor{.type = DataType::kBfloat16, .filler = NAN},
      result{.type = type, .filler = NAN};
  const Strided left(across ? depth : rows, across ? rows : depth, whole(1, kLargest), factor);
  const Strided right(down ? cols : depth, down ? depth : cols, whole(2, kLargest), factor);
  const Strided before(rows, cols, whole(3, kLargest), result);
  const Strided out(rows, cols, whole(3, kLargest), result);
  cpu::Arena arena;
  cpu::multiply_pairs({out.view, left.view, right.view, across, down, accumulate}, arena);
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) {
      float sum = accumulate ? before.at(row, col) : 0;
      for (int term = 0; term < depth; ++term)
        sum += left.at(row, term, across) * right.at(term, col, down);
      if (type == DataType::kBfloat16) sum = Bfloat16(sum);
      ASSERT_EQ(out.at(row, col), sum) << "at " << row << ", " << col;
    }
    ASSERT_TRUE(std::isnan(out.at(row, cols))) << "after row " << row;
  }
}

TEST(Bf16Pairs, GiveExactSumsRoundedOnceAtEveryEdge) {
  if (!cpu::instructions().bf16) GTEST_SKIP() << "this CPU has no AVX512-BF16";
  // Each height of a tile; then more than a block's columns, terms and rows.
  for (const auto [rows, cols, depth] : {std::array{1, 1, 1},
                                         {2, 17, 2},
                                         {3, 64, 33},
                                         {4, 65, 32},
                                         {101, 15, 70},
                                         {12, 1030, 6},
                                         {7, 400, 2051},
                                         {2053, 3, 1026}}) {
    for (int flags = 0; flags < 8; ++flags) {
      expect_exact_sums_rounded_once(DataType::kFloat32, rows, cols, depth, flags);
      expect_exact_sums_rounded_once(DataType::kBfloat16, rows, cols, depth, flags);
    }
  }
}

}  // namespace
}  // namespace nmt
#endif
