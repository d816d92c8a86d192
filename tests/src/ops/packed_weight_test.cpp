#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "src/base/random.h"
#include "src/cpu/fused_top_k.h"
#include "src/cpu/int8_weight.h"
#include "src/cpu/kernels.h"

namespace nmt {
namespace {

using cpu::Int8Kernel;

// With a gap after each row.
struct Strided {
  Strided(int64_t rows, int64_t cols, const auto& value) : values(rows * (cols + 3)) {
    view = {&buffer, reinterpret_cast<std::byte*>(values.data()), 0, rows, cols, cols + 3};
    for (int64_t i = 0; i < rows * cols; ++i)
      view.row(i / cols)[i % cols] = value(i / cols, i % cols);
  }

  std::vector<float> values;  // or the bits of integers
  Buffer buffer;
  Tensor view;
};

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

void multiply_in_int8(const Matmul& op, Int8Kernel kernel) {
  const auto weight = cpu::int8_weight(op.right, kernel);
  std::vector<float> room;
  weight->pack(op.right,
               reinterpret_cast<std::byte*>(cpu::aligned_room(room, weight->bytes() / 4)));
  weight->multiply(op);
}

class Int8Weight : public testing::TestWithParam<Int8Kernel> {};
INSTANTIATE_TEST_SUITE_P(Kernels, Int8Weight,
                         testing::Values(Int8Kernel::kMatmul, Int8Kernel::kConvolution));

TEST_P(Int8Weight, GivesTheProductOfTheRoundedFactors) {
  for (const auto [rows, cols, depth] :
       {std::array{1, 1, 1}, {5, 17, 7}, {9, 512, 64}, {48, 513, 3}, {107, 1030, 130}}) {
    for (const bool accumulate : {false, true}) {
      const Strided left(rows, depth, noise(1)), weight(cols, depth, noise(2));
      const Strided out(rows, cols, noise(3));
      multiply_in_int8({out.view, left.view, weight.view, false, true, accumulate}, GetParam());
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
TEST_P(Int8Weight, ARowsResultIsTheSameAmongAnyNumberOfRows) {
  const auto distinct = [](int64_t row, int64_t col) {
    return uniform(derive_key(1, row), col) - 0.5F;
  };
  const Strided left(33, 64, distinct), weight(600, 64, noise(2)), all(33, 600, noise(3));
  multiply_in_int8({all.view, left.view, weight.view, false, true}, GetParam());
  for (int64_t rows = 1; rows < left.view.rows; ++rows) {
    const Strided some(rows, 600, noise(3));
    multiply_in_int8({some.view, left.view.slice_rows(0, rows), weight.view, false, true},
                     GetParam());
    EXPECT_TRUE(std::equal(some.values.begin(), some.values.end(), all.values.begin())) << rows;
  }
}

TEST_P(Int8Weight, TheLargestFactorsDoNotSaturate) {
  const auto signs = [](int64_t row, int64_t) { return row == 0 ? 1.0F : -1.0F; };
  const Strided left(2, 512, signs), weight(2, 512, signs), out(2, 2, signs);
  multiply_in_int8({out.view, left.view, weight.view, false, true}, GetParam());
  for (const int i : {0, 1, 2, 3})
    EXPECT_FLOAT_EQ(out.view.row(i / 2)[i % 2], i / 2 == i % 2 ? 512 : -512);
}

TEST_P(Int8Weight, ZerosStayZeroAndNotANumberStaysSo) {
  const auto rows = [](int64_t row, int64_t col) {
    return std::array{0.0F, 1.0F, col == 5 ? NAN : 1.0F}[row];
  };
  const Strided left(3, 40, rows), weight(3, 40, rows), out(3, 3, noise(1));
  multiply_in_int8({out.view, left.view, weight.view, false, true}, GetParam());
  EXPECT_EQ(out.view.row(0)[1], 0);
  EXPECT_EQ(out.view.row(1)[0], 0);
  EXPECT_FLOAT_EQ(out.view.row(1)[1], 40);
  EXPECT_TRUE(std::isnan(out.view.row(2)[1]));
  EXPECT_TRUE(std::isnan(out.view.row(1)[2]));
}

// Small whole numbers multiply exactly, and give many ties.
auto whole(uint64_t key) {
  return [key](int64_t row, int64_t col) {
    return std::round(uniform(derive_key(key, row), col) * 4 - 2);
  };
}

TEST(PackedWeight, AddsEachElementOnceHoweverThreadsShareTheTiles) {
  const int usual = omp_get_max_threads();
  for (const auto [threads, rows, cols] :
       {std::array{2, 300, 1030}, {2, 107, 4100}, {3, 70, 1600}, {8, 300, 600}, {8, 5, 1030}}) {
    const Strided left(rows, 9, whole(1)), weight(cols, 9, whole(2));
    const Strided found(rows, cols, whole(3)), expected(rows, cols, whole(3));
    cpu::run(Matmul{expected.view, left.view, weight.view, false, true, true});
    const auto packed = cpu::fp32_weight(weight.view);
    std::vector<float> room;
    packed->pack(weight.view,
                 reinterpret_cast<std::byte*>(cpu::aligned_room(room, packed->bytes() / 4)));
    omp_set_num_threads(threads);
    packed->multiply({found.view, left.view, weight.view, false, true, true});
    omp_set_num_threads(usual);
    EXPECT_TRUE(found.values == expected.values) << threads << " threads, " << rows << " rows";
  }
}

TEST(FusedTopK, ChoosesAsTheSeparateStepsDo) {
  constexpr int kFirstId = 10;
  for (const auto [rows, cols, k] : {std::array{1, 1, 1},
                                     {5, 700, 7},
                                     {50, 513, cpu::kMostFusedCandidates},
                                     {107, 9000, 3},
                                     {40, 1030, 16}}) {
    const Strided tokens(
        rows, 9, [](int64_t row, int64_t col) { return row == 4 ? NAN : whole(1)(row, col); });
    const Strided weight(cols, 9, whole(2)), bias(1, cols, whole(3));
    const Strided blocked(rows, 300, [cols = cols](int64_t row, int64_t col) {
      return float_of(derive_key(row, col) % (cols + 2 * kFirstId));
    });
    const Strided forced(1, rows, [cols = cols](int64_t, int64_t row) {
      return float_of(row % 5 == 1 ? kFirstId + cols - 1 : row % 5 == 2 ? 0 : UINT32_MAX);
    });
    struct Result {
      Result(int64_t count, int64_t kept)
          : logits(count, kept, whole(4)),
            ids(count, kept, whole(5)),
            statistics(count, kStatisticCount, whole(6)) {}
      Strided logits, ids, statistics;
    };
    const auto choose = [&, rows = rows, cols = cols, k = k](bool fused) {
      auto result = std::make_unique<Result>(rows, k);
      const Strided room(rows, cols, [](int64_t, int64_t) { return 0.5F; });
      std::vector<float> memory;
      cpu::PackedWeights packed;
      if (fused) {
        packed.add({&weight.view, 1}, Precision::kFp32, [&](int64_t bytes) {
          return reinterpret_cast<std::byte*>(cpu::aligned_room(memory, bytes / 4));
        });
      }
      cpu::run(TopK{.out = {result->logits.view, result->ids.view},
                    .logits = room.view,
                    .bias = bias.view,
                    .first_id = kFirstId,
                    .blocked = blocked.view,
                    .forced = forced.view,
                    .statistics = result->statistics.view,
                    .tokens = tokens.view,
                    .weight = weight.view},
               packed);
      EXPECT_EQ(room.values[0] == 0.5F, fused);
      return result;
    };
    const auto found = choose(true), expected = choose(false);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t slot = 0; slot < k; ++slot) {
        ASSERT_EQ(found->ids.view.row<int32_t>(row)[slot],
                  expected->ids.view.row<int32_t>(row)[slot])
            << row;
        ASSERT_EQ(sort_key(found->logits.view.row(row)[slot]),
                  sort_key(expected->logits.view.row(row)[slot]));
      }
      const float* statistics = found->statistics.view.row(row);
      EXPECT_EQ(std::isnan(statistics[kSumOfExp]), row == 4);
      for (int column = 0; row != 4 && column < kStatisticCount; ++column) {
        const float wanted = expected->statistics.view.row(row)[column];
        EXPECT_NEAR(statistics[column], wanted, 1e-5 * std::abs(wanted));
      }
    }
  }
}

}  // namespace
}  // namespace nmt
