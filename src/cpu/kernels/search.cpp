#include <functional>

#include "src/cpu/kernels/elementwise.h"
#include "src/cpu/kernels/fused_top_k.h"
#include "src/cpu/kernels/kernels.h"
#include "src/cpu/kernels/softmax.h"
#include "src/cpu/products/products.h"

namespace nmt::cpu {
namespace {

// Calls keep(slot, i) for the k of `count` items that have the largest keys, in order of i. On a
// tie the earlier is kept. No key is zero. The time is linear in `count`, whatever k.
void select(int count, int k, const auto& key_of, const auto& keep) {
  if (k >= count) {
    for (int i = 0; i < count; ++i) keep(i, i);
    return;
  }
  using Key = decltype(key_of(0));
  constexpr int kBlock = 64;
  // The first `held` are the contenders so far.
  std::vector<Key> keys(2 * k + kBlock);
  std::vector<int> items(keys.size());
  int held = 0;
  const auto hold_if = [&](bool wanted, Key key, int item) {
    keys[held] = key;
    items[held] = item;
    held += wanted;
  };
  Key threshold = 0;
  std::vector<Key> ranked;
  const auto prune = [&] {
    ranked.assign(keys.begin(), keys.begin() + held);
    std::nth_element(ranked.begin(), ranked.begin() + k - 1, ranked.end(), std::greater());
    threshold = ranked[k - 1];
    auto ties = std::count(ranked.begin(), ranked.begin() + k, threshold);
    held = 0;
    for (size_t i = 0; i < ranked.size(); ++i)
      hold_if(keys[i] == threshold ? ties-- > 0 : keys[i] > threshold, keys[i], items[i]);
  };
  for (int first = 0; first < count; first += kBlock) {
    // Few blocks hold a contender, and a vectorised count finds them.
    const int size = std::min(kBlock, count - first);
    Key block[kBlock];
    int contenders = 0;
    for (int i = 0; i < size; ++i) {
      block[i] = key_of(first + i);
      contenders += block[i] > threshold;
    }
    if (contenders == 0) continue;
    for (int i = 0; i < size; ++i) hold_if(block[i] > threshold, block[i], first + i);
    if (held >= 2 * k) prune();
  }
  prune();
  for (int slot = 0; slot < k; ++slot) keep(slot, items[slot]);
}

}  // namespace

void run(const TopK& op, ThreadPool& pool) {
  if (op.weight.layout != WeightLayout::kPlain && op.out.ids.cols <= kMostFusedCandidates)
    return fused_top_k(op, pool);
  if (op.weight) run(op.projection(), pool);
  // A row stays in the cache from its statistics to its choice.
  const SoftmaxStatistics softmax = op.softmax();
  with_cpu_type(op.bias.type, [&]<class Bias>(Bias) {
    for_each_row(pool, op.logits, [&](int64_t row) {
      if (op.statistics) find_statistics<float, Bias>(softmax, row);
      op.block(row, op.logits.row(row), 0, op.logits.cols);
      const auto value = op.values<Bias>(row);
      select(
          op.logits.cols, op.out.ids.cols, [value](int column) { return sort_key(value(column)); },
          [&](int slot, int column) { op.keep(row, slot, column, value(column)); });
    });
  });
}

void run(const ExtendBeams& op, ThreadPool& pool) {
  parallel_for(pool, op.out.ids.rows, op.in.ids.size() / op.out.ids.rows, [&](Range sentences) {
    for (int64_t sentence = sentences.begin; sentence < sentences.end; ++sentence) {
      const ExtendBeams::Extensions all = op.extensions(sentence);
      all.fill_rest(0, 1);
      select(
          all.count, op.out.ids.cols, [&](int i) { return all.key(i); },
          [&](int slot, int i) { all.keep(slot, i); });
    }
  });
}

void run(const Sample& op, ThreadPool& pool) {
  for_each_row(pool, op.in.logits,
               [&](int64_t row) { op.draw(row, 0, 1, std::identity(), std::identity()); });
}

}  // namespace nmt::cpu
