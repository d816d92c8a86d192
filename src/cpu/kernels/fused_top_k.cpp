#include "src/cpu/kernels/fused_top_k.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>

#include "src/cpu/kernels/softmax.h"
#include "src/cpu/products/tiles.h"

namespace nmt::cpu {
namespace {

// Larger for a larger logit, then for a lower column. Zero is an empty place.
using Candidate = uint64_t;

Candidate candidate(float logit, int64_t column) {
  return Candidate{sort_key(logit)} << 32 | ~static_cast<uint32_t>(column);
}
int32_t column_of(Candidate one) { return static_cast<int32_t>(~one); }
float logit_of(Candidate one) {  // NaN for an empty place
  const auto key = static_cast<uint32_t>(one >> 32);
  return float_of(key > INT32_MAX ? key & INT32_MAX : ~key);
}

// `best` is sorted, the likeliest first.
void insert(std::span<Candidate> best, Candidate offered) {
  if (offered < best.back()) return;
  for (Candidate& place : best) {
    const Candidate held = place;
    place = std::max(held, offered);
    offered = std::min(held, offered);
  }
}

// A row's logits in one panel, filled up with -infinity. They are searched down the lanes.
constexpr int kLanes = 16;
using Panel = std::array<float, Panels::kWidest>;
constexpr int kBlocks = Panels::kWidest / kLanes;
static_assert(kBlocks <= 32, "a lane's contenders are the bits of one word");

// A value that k of the logits reach, or NaN.
float lower_bound(const Panel& logits, size_t k) {
  if (k > kLanes) return NAN;
  std::array<float, kLanes> maxima;
#pragma omp simd
  for (int i = 0; i < kLanes; ++i) {
    float maximum = -INFINITY;
#pragma GCC unroll 32
    for (int block = 0; block < kBlocks; ++block)
      maximum = std::max(maximum, logits[block * kLanes + i]);
    maxima[i] = maximum;
  }
  float bound = -INFINITY;
  for (const float maximum : maxima) {
    unsigned reaching = 0;
#pragma omp simd reduction(+ : reaching)
    for (int i = 0; i < kLanes; ++i) reaching += maxima[i] >= maximum ? 1 : 0;
    bound = std::max(bound, reaching >= k ? maximum : -INFINITY);
  }
  return bound;
}

// A comparison with `least`, which NaN passes, rules out most.
void offer(std::span<Candidate> best, const Panel& logits, Range columns, float least) {
  std::array<uint32_t, kLanes> contenders{};
#pragma omp simd
  for (int i = 0; i < kLanes; ++i) {
#pragma GCC unroll 32
    for (int block = 0; block < kBlocks; ++block)
      contenders[i] |= static_cast<uint32_t>(!(logits[block * kLanes + i] < least)) << block;
  }
  uint32_t lanes = 0;
#pragma omp simd reduction(| : lanes)
  for (int i = 0; i < kLanes; ++i) lanes |= static_cast<uint32_t>(contenders[i] != 0) << i;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    for (uint32_t blocks = contenders[lane]; blocks != 0; blocks &= blocks - 1) {
      const int i = std::countr_zero(blocks) * kLanes + lane;
      if (i < columns.size()) insert(best, candidate(logits[i], columns.begin + i));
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

void fused_top_k(const TopK& op, ThreadPool& pool) {
  const TiledProduct product(op.tokens, op.weight, pool);
  const int64_t rows = op.tokens.rows;
  const int64_t k = op.out.ids.cols;
  const int64_t panels = product.panels.count;
  const int64_t threads = pool.size();
  std::vector<Statistics> statistics(panels * rows);
  std::vector<Candidate> candidates(threads * rows * k);
  // By row: a logit that k of its candidates reach. Any thread's will do, so updates may be lost.
  std::vector<float> bounds(rows, -INFINITY);
  const auto best_of = [&](int64_t thread, int64_t row) {
    return std::span(candidates).subspan((thread * rows + row) * k, k);
  };

  const auto search = [&](int thread, int64_t row, int64_t panel, const float* logits) {
    const Range columns = product.panels.columns_of(panel);
    const int64_t count = columns.size();
    const float* bias = op.bias.row() + columns.begin;
    Statistics& found = statistics[panel * rows + row];
    find_statistics(logits, bias, count, found.data());
    const std::atomic_ref bound(bounds[row]);
    const float least = bound.load(std::memory_order_relaxed);
    // The maximum may miss a NaN, but the sum does not.
    if (found[kMaximum] < least && !std::isnan(found[kSumOfExp])) return;
    alignas(64) Panel biased;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) biased[i] = logits[i] + bias[i];
    std::fill(biased.begin() + count, biased.end(), -INFINITY);
    op.block(row, biased.data(), columns.begin, count);
    const std::span<Candidate> best = best_of(thread, row);
    offer(best, biased, columns, least == -INFINITY ? lower_bound(biased, k) : least);
    if (const float last = logit_of(best.back()); last > least)
      bound.store(last, std::memory_order_relaxed);
  };
  product.for_each_piece(search);

  parallel_for(pool, rows, 8 * (panels + threads * k), [&](Range own) {
    std::vector<Statistics> parts(panels);
    for (int64_t row = own.begin; row < own.end; ++row) {
      for (int64_t panel = 0; panel < panels; ++panel)
        parts[panel] = statistics[panel * rows + row];
      std::ranges::copy(joined(parts), op.statistics.row(row));
      const std::span<Candidate> best = best_of(0, row);
      for (int64_t thread = 1; thread < threads; ++thread) {
        for (const Candidate other : best_of(thread, row)) insert(best, other);
      }
      std::ranges::sort(best, {}, column_of);
      for (int slot = 0; slot < k; ++slot)
        op.keep(row, slot, column_of(best[slot]), logit_of(best[slot]));
    }
  });
}

}  // namespace nmt::cpu
