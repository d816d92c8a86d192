#include "src/cpu/fused_top_k.h"

#include <algorithm>
#include <bit>
#include <span>

#include "src/cpu/softmax.h"

namespace nmt::cpu {
namespace {

struct Candidate {
  uint32_t key = 0;  // sort_key(logit); zero in an empty place
  int32_t column = 0;
  float logit = 0;
};

// `best` is sorted, the likeliest first, and has only earlier columns than these.
void offer(std::span<Candidate> best, const float* logits, Range columns) {
  constexpr int kBlock = 16;
  for (int first = 0; first < columns.size(); first += kBlock) {
    const int count = std::min<int>(kBlock, static_cast<int>(columns.size()) - first);
    // A comparison of floats, which NaN passes, rules out most.
    const float least = best.back().key == 0 ? NAN : best.back().logit;
    uint32_t contenders = 0;  // a bit for each
#pragma omp simd reduction(| : contenders)
    for (int i = 0; i < count; ++i)
      contenders |= static_cast<uint32_t>(!(logits[first + i] <= least)) << i;
    for (; contenders != 0; contenders &= contenders - 1) {
      const int i = first + std::countr_zero(contenders);
      const uint32_t key = sort_key(logits[i]);
      if (key <= best.back().key) continue;
      size_t place = best.size() - 1;
      for (; place > 0 && best[place - 1].key < key; --place) best[place] = best[place - 1];
      best[place] = {key, static_cast<int32_t>(columns.begin + i), logits[i]};
    }
  }
}

using Statistics = std::array<float, kStatisticCount>;

Statistics joined(std::span<const Statistics> panels) {
  Statistics all{};
  all[kMaximum] = -INFINITY;
  for (const Statistics& panel : panels) all[kMaximum] = std::max(all[kMaximum], panel[kMaximum]);
  for (const Statistics& panel : panels) {
    all[kSumOfExp] += panel[kSumOfExp] * math::exp(panel[kMaximum] - all[kMaximum]);
    all[kSumOfLogits] += panel[kSumOfLogits];
  }
  return all;
}

}  // namespace

void fused_top_k(const TopK& op, const PackedWeight& weight) {
  const int64_t rows = op.tokens.rows;
  const int64_t k = op.out.ids.cols;
  const int64_t panels = weight.panels();
  const int64_t shares = omp_get_max_threads();
  std::vector<Statistics> statistics(panels * rows);
  std::vector<Candidate> candidates(shares * rows * k);
  const auto best_of = [&](int64_t share, int64_t row) {
    return std::span(candidates).subspan((share * rows + row) * k, k);
  };

  weight.for_each_piece(op.tokens, [&](int share, int64_t row, int64_t panel, const float* logits) {
    const Range columns = weight.columns_of(panel);
    const int64_t count = columns.size();
    const float* bias = op.bias.row() + columns.begin;
    Statistics& found = statistics[panel * rows + row];
    find_statistics(logits, bias, count, found.data());
    const std::span<Candidate> best = best_of(share, row);
    // The maximum may miss a NaN, but the sum does not.
    if (sort_key(found[kMaximum]) <= best.back().key && !std::isnan(found[kSumOfExp])) return;
    float biased[PackedWeight::kTileCols];
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) biased[i] = logits[i] + bias[i];
    op.block(row, biased, columns.begin, count);
    offer(best, biased, columns);
  });

  parallel_for(rows, 8 * (panels + shares * k), [&](Range own) {
    std::vector<Statistics> parts(panels);
    std::vector<Candidate> all(shares * k);
    for (int64_t row = own.begin; row < own.end; ++row) {
      for (int64_t panel = 0; panel < panels; ++panel)
        parts[panel] = statistics[panel * rows + row];
      std::ranges::copy(joined(parts), op.statistics.row(row));
      for (int64_t share = 0; share < shares; ++share)
        std::ranges::copy(best_of(share, row), &all[share * k]);
      std::ranges::sort(all, [](const Candidate& a, const Candidate& b) {
        return a.key != b.key ? a.key > b.key : a.column < b.column;
      });
      std::ranges::sort(all.begin(), all.begin() + k, {}, &Candidate::column);
      for (int slot = 0; slot < k; ++slot) op.keep(row, slot, all[slot].column, all[slot].logit);
    }
  });
}

}  // namespace nmt::cpu
