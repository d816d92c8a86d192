#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "src/cpu/products/int8.h"
#include "tests/src/cpu/strided.h"

namespace nmt {
namespace {

// Each row has a size of its own. Some rows repeat, and some only begin alike.
auto noise(uint64_t key) {
  return [key](int64_t row, int64_t col) {
    if (row % 3 == 2 || col == 0) row %= 8;
    return (uniform(derive_key(key, row), col) - 0.5F) * static_cast<float>(1 + row % 5 * 10);
  };
}

std::vector<double> rounded_row(const Tensor& matrix, int64_t row, int largest) {
  const std::span<const float> values(matrix.row(row), matrix.cols);
  const float scale = std::abs(std::ranges::max(values, {}, fabsf)) / static_cast<float>(largest);
  std::vector<double> rounded;
  for (const float value : values)
    rounded.push_back(std::rint(double{value} * (1 / scale)) * scale);
  return rounded;
}

void multiply_in_int8(const Strided& out, const Tensor& left, const Strided& weight,
                      bool accumulate = false) {
  multiply(
      {out.view, left, Packed(weight, WeightLayout::kPackedInt8).view, false, true, accumulate});
}

TEST(Int8Weight, GivesTheProductOfTheRoundedFactors) {
  for (const auto [rows, cols, depth] : {std::array{1, 1, 1},
                                         {5, 17, 7},
                                         {9, 512, 64},
                                         {48, 513, 3},
                                         {107, 1030, 130},
                                         {3, 2100, 5}}) {
    for (const bool accumulate : {false, true}) {
      const Strided left(rows, depth, noise(1)), weight(cols, depth, noise(2));
      const Strided out(rows, cols, noise(3));
      multiply_in_int8(out, left.view, weight, accumulate);
      for (int64_t row = 0; row < rows; row += 4) {
        const auto in = rounded_row(left.view, row, cpu::kLargestInt8Input);
        for (int64_t col = 0; col < cols; ++col) {
          const auto by = rounded_row(weight.view, col, cpu::kLargestInt8Weight);
          const double sum = std::inner_product(in.begin(), in.end(), by.begin(), 0.0);
          ASSERT_NEAR(out.view.row(row)[col], sum + (accumulate ? noise(3)(row, col) : 0), 2e-3)
              << row << ", " << col << " of " << rows << " x " << cols;
        }
        EXPECT_EQ(out.view.row(row)[cols], 0);
      }
    }
  }
}

// oneDNN has other code for each height of a tile.
TEST(Int8Weight, ARowsResultIsTheSameAmongAnyNumberOfRows) {
  const auto distinct = [](int64_t row, int64_t col) {
    return uniform(derive_key(1, row), col) - 0.5F;
  };
  const Strided left(33, 64, distinct), weight(600, 64, noise(2)), all(33, 600, noise(3));
  multiply_in_int8(all, left.view, weight);
  for (int64_t rows = 1; rows < left.view.rows; ++rows) {
    const Strided some(rows, 600, noise(3));
    multiply_in_int8(some, left.view.slice_rows(0, rows), weight);
    EXPECT_TRUE(std::equal(some.values.begin(), some.values.end(), all.values.begin())) << rows;
  }
}

TEST(Int8Weight, TheLargestFactorsDoNotSaturate) {
  const auto signs = [](int64_t row, int64_t) { return row == 0 ? 1.0F : -1.0F; };
  const Strided left(2, 512, signs), weight(2, 512, signs), out(2, 2, signs);
  multiply_in_int8(out, left.view, weight);
  for (const int i : {0, 1, 2, 3})
    EXPECT_FLOAT_EQ(out.view.row(i / 2)[i % 2], i / 2 == i % 2 ? 512 : -512);
}

TEST(Int8Weight, ZerosStayZeroAndNotANumberStaysSo) {
  const auto rows = [](int64_t row, int64_t col) {
    return std::array{0.0F, 1.0F, col == 5 ? NAN : 1.0F}[row];
  };
  const Strided left(3, 40, rows), weight(3, 40, rows), out(3, 3, noise(1));
  multiply_in_int8(out, left.view, weight);
  EXPECT_EQ(out.view.row(0)[1], 0);
  EXPECT_EQ(out.view.row(1)[0], 0);
  EXPECT_FLOAT_EQ(out.view.row(1)[1], 40);
  EXPECT_TRUE(std::isnan(out.view.row(2)[1]));
  EXPECT_TRUE(std::isnan(out.view.row(1)[2]));
}

TEST(Int8Weight, RowsOfAnInt8TableGiveTheBitsOfTheExactOnes) {
  const Strided table(1100, 37, noise(1)), weight(70, 37, noise(2));
  const Strided ids(1, 1101, [](int64_t, int64_t i) { return float_of(i < 1100 ? i : ~0U); });
  const Strided rows(1101, 37, noise(3)), found(1100, 70, noise(4)), expected(1100, 70, noise(4));
  cpu::ThreadPool pool(2);
  cpu::gather_int8_rows({rows.view, Packed(table, WeightLayout::kInt8Rows).view, ids.view}, pool);
  multiply_in_int8(found, rows.view.slice_rows(0, 1100), weight);
  multiply_in_int8(expected, table.view, weight);
  EXPECT_TRUE(found.values == expected.values);
  EXPECT_EQ(std::count(rows.view.row(1100), rows.view.row(1100) + 37, 0), 37);
}

TEST(PackedWeight, AddsEachElementOnceHoweverThreadsShareTheTiles) {
  for (const auto [threads, rows, cols] :
       {std::array{2, 300, 1030}, {2, 107, 4100}, {3, 70, 1600}, {8, 300, 600}, {8, 5, 1030}}) {
    const Strided left(rows, 9, whole(1)), weight(cols, 9, whole(2));
    const Strided found(rows, cols, whole(3)), expected(rows, cols, whole(3));
    multiply({expected.view, left.view, weight.view, false, true, true});
    multiply({found.view, left.view, Packed(weight, WeightLayout::kPacked).view, false, true, true},
             threads);
    EXPECT_TRUE(found.values == expected.values) << threads << " threads, " << rows << " rows";
  }
}

}  // namespace
}  // namespace nmt
