#include "src/cpu/fused_top_k.h"

#include <gtest/gtest.h>

#include <bit>
#include <numeric>

#include "src/cpu/kernels.h"
#include "src/cpu/pruned_top_k.h"
#include "tests/src/ops/strided.h"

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
      std::vector<float> memory;
      cpu::PackedWeights packed;
      if (fused) {
        packed.add({&weight.view, 1}, Precision::kFp32,
                   [&](int64_t bytes) { return bytes_in(memory, bytes); });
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

// The parameter is the number of rows in a full beam.
class PrunedTopK : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Beams, PrunedTopK, testing::Values(2, 5, 12));

TEST_P(PrunedTopK, LeavesOutOnlyRowsThatTheSearchWouldDrop) {
  constexpr int kSentences = 130, kWords = 40;
  const int size = GetParam();
  std::vector<int32_t> owners, firsts{0};
  for (int sentence = 0; sentence < kSentences; ++sentence) {
    owners.resize(owners.size() + (sentence % 4 == 0 ? sentence % size : size), sentence);
    firsts.push_back(static_cast<int32_t>(owners.size()));
  }
  const int64_t rows = std::ssize(owners);
  const auto integers = [](const std::vector<int32_t>& values) {
    return Strided(1, std::ssize(values), [&](int64_t, int64_t i) { return float_of(values[i]); });
  };
  const Strided sentences = integers(owners), starts = integers(firsts);
  // A forced token is often so unlikely that its row's extension loses.
  const Strided forced(1, rows, [](int64_t, int64_t row) { return float_of(row % 7 ? ~0U : 3); });
  const Strided totals(rows, 2, [&](int64_t row, int64_t half) {
    const auto rank = static_cast<double>(row - firsts[owners[row]]);
    const double total = -rank * (owners[row] % 16) / size * 0.5 - uniform(1, row);
    return std::bit_cast<std::array<float, 2>>(total)[half];
  });
  const Strided tokens(rows, 2, whole(1)), weight(kWords, 2, whole(2)), bias(1, kWords, whole(3));
  const auto packed = cpu::fp32_weight(weight.view);
  std::vector<float> room;
  packed->pack(weight.view, bytes_in(room, packed->bytes()));

  // Returns what is chosen, and the number of rows that were left out.
  const auto search = [&](const Beams& beams) {
    const Result found(rows, size + 2);
    const Candidates candidates{found.logits.view, found.ids.view};
    cpu::pruned_top_k({.out = candidates,
                       .bias = bias.view,
                       .forced = forced.view,
                       .statistics = found.statistics.view,
                       .tokens = tokens.view,
                       .weight = weight.view,
                       .beams = beams},
                      *packed);
    const Strided losses(rows, kLossColumns, whole(4)), chosen(3L * kSentences, size, whole(5));
    int left_out = 0;
    for (int64_t row = 0; row < rows; ++row) {
      SoftmaxLosses{.losses = losses.view, .statistics = found.statistics.view}.combine(row);
      left_out += std::ranges::max(std::span(found.logits.view.row(row), size + 2)) == -INFINITY;
    }
    const auto third = [&](int64_t i) {
      return chosen.view.slice_rows(i * kSentences, kSentences);
    };
    cpu::run(ExtendBeams{
        {third(0), third(1), third(2)}, candidates, losses.view, totals.view, starts.view});
    std::vector<uint32_t> bits;
    std::ranges::transform(chosen.values, std::back_inserter(bits), bits_of);
    return std::pair(bits, left_out);
  };
  const auto [expected, none] = search({});
  const auto [found, left_out] = search({totals.view, sentences.view, size});
  EXPECT_TRUE(found == expected);
  EXPECT_EQ(none, 0);
  EXPECT_GT(left_out, rows / 10);
}

}  // namespace
}  // namespace nmt
