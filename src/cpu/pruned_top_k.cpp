#include "src/cpu/pruned_top_k.h"

#include <algorithm>
#include <cmath>

#include "src/cpu/fused_top_k.h"

namespace nmt::cpu {
namespace {

// A pass reads the whole weight again, so it must have this many rows, and leave a third as many.
constexpr int64_t kPassRows = 96;

// Rows by their place in their beam.
std::vector<std::vector<int64_t>> rows_by_rank(const Tensor& sentences) {
  std::vector<std::vector<int64_t>> ranks;
  size_t rank = 0;
  for (int64_t row = 0; row < sentences.cols; ++row) {
    rank = row > 0 && sentences.id(row) == sentences.id(row - 1) ? rank + 1 : 0;
    if (rank == ranks.size()) ranks.emplace_back();
    ranks[rank].push_back(row);
  }
  return ranks;
}

// How many extensions of the `rivals` are likelier than that row, in ExtendBeams' arithmetic.
int count_likelier(const TopK& op, Range rivals, int64_t row) {
  const auto own = from_halves<double>(op.beams.totals, row);
  int count = 0;
  for (int64_t rival = rivals.begin; rival < rivals.end; ++rival) {
    const auto total = from_halves<double>(op.beams.totals, rival);
    const float* statistics = op.statistics.row(rival);
    const float normalizer = statistics[kMaximum] + std::log(statistics[kSumOfExp]);
    for (const float logit : std::span(op.out.logits.row(rival), op.out.logits.cols))
      count += total + (logit - normalizer) > own ? 1 : 0;
  }
  return count;
}

void leave_out(const TopK& op, int64_t row) {
  std::fill_n(op.statistics.row(row), kStatisticCount, 1.0F);
  for (int slot = 0; slot < op.out.ids.cols; ++slot) op.keep(row, slot, slot, -INFINITY);
}

}  // namespace

void pruned_top_k(const TopK& op, const PackedWeight& weight) {
  int64_t later_rows = op.tokens.rows;
  if (!op.beams.totals || later_rows <= kPassRows) return fused_top_k(op, weight);
  const std::vector<std::vector<int64_t>> ranks = rows_by_rank(op.beams.sentences);
  int64_t ranks_done = 0;
  std::vector<int64_t> pass;
  for (int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    for (const int64_t row : ranks[rank]) {
      const Range rivals{row - rank, row - rank + ranks_done};
      count_likelier(op, rivals, row) >= op.beams.size ? leave_out(op, row) : pass.push_back(row);
    }
    later_rows -= std::ssize(ranks[rank]);
    if (std::ssize(pass) < kPassRows || later_rows < kPassRows / 3) continue;
    fused_top_k(op, weight, {pass});
    pass.clear();
    ranks_done = rank + 1;
  }
  if (!pass.empty()) fused_top_k(op, weight, {pass});
}

}  // namespace nmt::cpu
