#include "src/cpu/products/bf16_pairs.h"

#include <gtest/gtest.h>

#include <vector>

#include "src/device/float16.h"
#include "tests/src/cpu/strided.h"

#ifdef __x86_64__
namespace nmt {
namespace {

// A matrix whose sums are exact in fp32 but mostly not in bf16. NaN follows each row.
template <class T>
struct WholeNumbers {
  WholeNumbers(int64_t rows, int64_t cols, uint64_t key) : values(rows * (cols + 3), T(NAN)) {
    view = {&buffer, reinterpret_cast<std::byte*>(values.data()), 0, rows, cols, cols + 3};
    if constexpr (std::is_same_v<T, Bfloat16>) view.type = DataType::kBfloat16;
    for (int64_t i = 0; i < rows * cols; ++i)
      view.row<T>(i / cols)[i % cols] = T(std::round(uniform(key, i) * 40 - 20));
  }

  [[nodiscard]] float at(int64_t row, int64_t col, bool transposed = false) const {
    return transposed ? view.row<T>(col)[row] : view.row<T>(row)[col];
  }

  std::vector<T> values;
  Buffer buffer;
  Tensor view;
};

template <class T>
void expect_exact_sums_rounded_once(int rows, int cols, int depth, int flags) {
  SCOPED_TRACE(testing::Message() << rows << " x " << cols << " x " << depth << ", flags "
                                  << flags);
  const bool across = flags & 1, down = flags & 2, accumulate = flags & 4;
  const WholeNumbers<Bfloat16> left(across ? depth : rows, across ? rows : depth, 1);
  const WholeNumbers<Bfloat16> right(down ? cols : depth, down ? depth : cols, 2);
  const WholeNumbers<T> before(rows, cols, 3), out(rows, cols, 3);
  cpu::Arena arena;
  cpu::multiply_pairs({out.view, left.view, right.view, across, down, accumulate}, arena);
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) {
      float sum = accumulate ? before.at(row, col) : 0;
      for (int term = 0; term < depth; ++term)
        sum += left.at(row, term, across) * right.at(term, col, down);
      ASSERT_EQ(out.at(row, col), static_cast<float>(T(sum))) << "at " << row << ", " << col;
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
      expect_exact_sums_rounded_once<float>(rows, cols, depth, flags);
      expect_exact_sums_rounded_once<Bfloat16>(rows, cols, depth, flags);
    }
  }
}

}  // namespace
}  // namespace nmt
#endif
