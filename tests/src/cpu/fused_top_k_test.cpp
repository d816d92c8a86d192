#include "src/cpu/kernels/fused_top_k.h"

#include <gtest/gtest.h>

#include <numeric>

#include "src/cpu/kernels/kernels.h"
#include "src/device/float16.h"
#include "tests/src/cpu/strided.h"

namespace nmt {
namespace {

struct Result {
  Result(int64_t count, int64_t kept)
      : logits(count, kept, whole(4)),
        ids(count, kept, whole(5)),
        statistics(count, kStatisticCount, whole(6)) {}
  Strided logits, ids, statistics;
};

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
    const auto choose = [&, rows = rows, cols = cols, k = k](bool fused) {
      auto result = std::make_unique<Result>(rows, k);
      const Strided room(rows, cols, [](int64_t, int64_t) { return 0.5F; });
      const Packed packed(weight, WeightLayout::kPacked);
      cpu::ThreadPool pool(3);
      cpu::run(TopK{.out = {result->logits.view, result->ids.view},
                    .logits = room.view,
                    .bias = bias.view,
                    .first_id = kFirstId,
                    .blocked = blocked.view,
                    .forced = forced.view,
                    .statistics = result->statistics.view,
                    .tokens = tokens.view,
                    .weight = fused ? packed.view : weight.view},
               pool);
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
      // A whole row's fp32 sum is too coarse where a sanitizer keeps the loop scalar.
      float* separate = expected->statistics.view.row(row);
      const float* token = tokens.view.row(row);
      double sum_of_exp = 0;
      for (int64_t col = 0; col < cols; ++col) {
        sum_of_exp += std::exp(std::inner_product(token, token + 9, weight.view.row(col),
                                                  double{bias.view.row()[col]}) -
                               separate[kMaximum]);
      }
      separate[kSumOfExp] = static_cast<float>(sum_of_exp);
      const float* statistics = found->statistics.view.row(row);
      EXPECT_EQ(std::isnan(statistics[kSumOfExp]), row == 4);
      for (int column = 0; row != 4 && column < kStatisticCount; ++column) {
        const float wanted = separate[column];
        EXPECT_NEAR(statistics[column], wanted, 1e-5 * std::abs(wanted));
      }
    }
  }
}

}  // namespace
}  // namespace nmt
