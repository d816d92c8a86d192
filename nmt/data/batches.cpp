#include "nmt/data/batches.h"

#include <algorithm>
#include <numeric>

#include "src/base/errors.h"
#include "src/base/random.h"

namespace nmt {
namespace {

constexpr int64_t kBatchesPerPool = 100;
constexpr double kShapeSlack = 1.25;  // How far a worst shape may exceed a batch's tokens.

int longest(PairLengths lengths) { return std::max(lengths.source, lengths.target); }

BatchShape elementwise_max(const BatchShape& a, const BatchShape& b) {
  return {std::max(a.sentences, b.sentences), std::max(a.source_length, b.source_length),
          std::max(a.target_length, b.target_length)};
}

BatchShape with_pair(const BatchShape& shape, PairLengths lengths) {
  return elementwise_max(shape, {shape.sentences + 1, lengths.source, lengths.target});
}

// In the unit of the batch size.
int64_t batch_size_of(const BatchShape& shape, BatchType type) {
  const int64_t length = std::max(shape.source_length, shape.target_length);
  return shape.sentences * (type == BatchType::kTokens ? length : 1);
}

// The shapes of the batches that pairs 0 to count - 1 fill in turn.
template <class LengthsOf>
std::vector<BatchShape> batch_shapes(size_t count, BatchSize size, const LengthsOf& lengths_of) {
  std::vector<BatchShape> shapes;
  for (size_t i = 0; i < count; ++i) {
    const PairLengths lengths = lengths_of(i);
    if (shapes.empty() || batch_size_of(with_pair(shapes.back(), lengths), size.type) > size.size) {
      shapes.emplace_back();
    }
    shapes.back() = with_pair(shapes.back(), lengths);
  }
  return shapes;
}

std::vector<uint32_t> indices(size_t count) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void shuffle(std::vector<uint32_t>& items, uint64_t key) {
  for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[derive_key(key, i) % i]);
}

PairLengths lengths_of(const SentencePair& pair) {
  return {static_cast<int>(pair.source.size()), static_cast<int>(pair.target.size())};
}

}  // namespace

Batcher::Batcher(const Corpus& corpus, BatchSize size, uint64_t seed,
                 std::span<const double> weights)
    : mixture_(corpus, weights, derive_key(seed, "mixture")),
      size_(size),
      key_(derive_key(seed, "batches")) {
  if (size.size < 1) throw InputError("--batch-size must be at least 1, not {}", size.size);
  std::map<int64_t, std::vector<uint32_t>> by_lengths;
  for (size_t i = 0; i < mixture_.size(); ++i)
    by_lengths[sort_key(mixture_.lengths(i))].push_back(i);
  uint32_t rank = 0;
  for (auto& [key, slots] : by_lengths) {
    slots.shrink_to_fit();
    first_ranks_.push_back(std::exchange(rank, rank + slots.size()));
    groups_.push_back({mixture_.lengths(slots[0]), std::move(slots)});
  }

  ranks_ = indices(mixture_.size());
  shuffle(ranks_, derive_key(key_, "pools"));
  const auto lengths_at = [&](size_t place) { return groups_[group_of(ranks_[place])].lengths; };
  starts_ = {0};
  while (starts_.back() < ranks_.size()) {
    const size_t start = starts_.back();
    size_t end = start;
    for (int64_t room = kBatchesPerPool * size.size; room > 0 && end < ranks_.size(); ++end) {
      room -= size.type == BatchType::kTokens ? longest(lengths_at(end)) : 1;
    }
    std::sort(ranks_.data() + start, ranks_.data() + end);
    for (const BatchShape& shape :
         batch_shapes(end - start, size, [&](size_t i) { return lengths_at(start + i); })) {
      starts_.push_back(starts_.back() + shape.sentences);
      largest_[shape.sentences] = elementwise_max(largest_[shape.sentences], shape);
    }
  }
}

size_t Batcher::group_of(uint32_t rank) const {
  return std::upper_bound(first_ranks_.begin(), first_ranks_.end(), rank) - first_ranks_.begin() -
         1;
}

void Batcher::shuffle_epoch(int64_t epoch) {
  mixture_.draw(epoch);
  const uint64_t key = derive_key(key_, epoch);
  for (size_t i = 0; i < groups_.size(); ++i) {
    std::vector<uint32_t>& slots = groups_[i].slots;
    std::sort(slots.begin(), slots.end());  // Undoes earlier epochs' shuffles.
    shuffle(slots, derive_key(key, i));
  }
  batch_order_ = indices(batches_per_epoch());
  shuffle(batch_order_, derive_key(key, "order"));
  epoch_ = epoch;
}

Batch Batcher::next(DataPosition& position) {
  if (position.epoch < 0 || position.index < 0) {
    throw InputError("there is no batch {} in epoch {}", position.index, position.epoch);
  }
  if (position.index >= batches_per_epoch()) position = {.epoch = position.epoch + 1};
  if (position.epoch != epoch_) shuffle_epoch(position.epoch);
  const uint32_t number = batch_order_[position.index];
  Batch batch;
  for (size_t place = starts_[number]; place < starts_[number + 1]; ++place) {
    const size_t group = group_of(ranks_[place]);
    batch.push_back(mixture_.pair(groups_[group].slots[ranks_[place] - first_ranks_[group]]));
  }
  if (++position.index == batches_per_epoch()) position = {.epoch = position.epoch + 1};
  return batch;
}

std::vector<BatchShape> Batcher::worst_shapes() const {
  // From the most sentences to the fewest, shapes are merged until the result is too large.
  std::vector<BatchShape> shapes;
  for (auto entry = largest_.rbegin(); entry != largest_.rend(); ++entry) {
    const BatchShape& shape = entry->second;
    if (!shapes.empty()) {
      const BatchShape merged = elementwise_max(shapes.back(), shape);
      if (merged == shapes.back() ||
          static_cast<double>(batch_size_of(merged, size_.type)) <= kShapeSlack * size_.size) {
        shapes.back() = merged;
        continue;
      }
    }
    shapes.push_back(shape);
  }
  return shapes;
}

std::vector<std::vector<size_t>> group_by_length(std::span<const SentencePair> pairs,
                                                 BatchSize size) {
  std::vector<std::pair<int64_t, size_t>> order;
  order.reserve(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) order.emplace_back(sort_key(lengths_of(pairs[i])), i);
  std::sort(order.begin(), order.end());

  std::vector<std::vector<size_t>> batches;
  auto next = order.begin();
  for (const BatchShape& shape : batch_shapes(
           order.size(), size, [&](size_t i) { return lengths_of(pairs[order[i].second]); })) {
    for (size_t& index : batches.emplace_back(shape.sentences)) index = (next++)->second;
  }
  return batches;
}

}  // namespace nmt
