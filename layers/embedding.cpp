#include "layers/embedding.h"

#include <array>
#include <utility>

namespace nmt {
namespace {

// The positions that are not padding, by id and then by position. Every step and every dry run does
// this, so it is a radix sort, a byte at a time.
std::vector<int32_t> positions_by_id(const std::vector<int32_t>& ids) {
  std::vector<int32_t> positions;
  int64_t largest = 0;
  for (int32_t position = 0; position < std::ssize(ids); ++position) {
    if (ids[position] != kPadding) positions.push_back(position);
    largest = std::max<int64_t>(largest, ids[position]);
  }
  std::vector<int32_t> sorted(positions.size());
  for (int shift = 0; largest >> shift > 0; shift += 8) {
    const auto digit = [&](int32_t position) { return ids[position] >> shift & 0xff; };
    std::array<int32_t, 256> next{};
    for (const int32_t position : positions) ++next[digit(position)];
    int32_t start = 0;
    for (int32_t& count : next) start += std::exchange(count, start);
    for (const int32_t position : positions) sorted[next[digit(position)]++] = position;
    positions.swap(sorted);
  }
  return positions;
}

}  // namespace

EmbeddingLayer::EmbeddingLayer(Program& program, const EmbeddingWeights& weights,
                               const Sequences& sequences, const std::vector<int32_t>& ids,
                               Device& device)
    : program_(program),
      weights_(weights),
      sequences_(sequences),
      has_gradient_(sequences.chunks()) {
  positions_ = positions_by_id(ids);
  std::vector<int32_t> ranks(ids.size(), kPadding);  // each position's index into distinct_
  for (int32_t i = 0; i < std::ssize(positions_); ++i) {
    if (distinct_.empty() || distinct_.back() != ids[positions_[i]]) {
      distinct_.push_back(ids[positions_[i]]);
      starts_.push_back(i);
    }
    ranks[positions_[i]] = static_cast<int32_t>(distinct_.size()) - 1;
  }
  starts_.push_back(static_cast<int32_t>(positions_.size()));

  begin_forward(program, weights.name);
  const Tensor rows = distinct_rows(device, std::ssize(distinct_), weights.shards.back().ids.end);
  for (const auto& shard : weights.shards) {
    const Range share = share_of(shard);
    const Tensor destination = rows.slice_rows(share.begin, share.size());
    const bool local = &shard.table.device() == &device;
    const Tensor found =
        local ? destination : distinct_rows(shard.table.device(), share.size(), shard.ids.size());
    program.add(GatherRows{.out = found, .in = shard.table.value, .rows = rows_in(shard)});
    if (!local) program.add(Copy{.out = destination, .in = found});
  }
  vectors_ = program.temporary(device, sequences.rows(), rows.cols);
  d_vectors_ = program.temporary_like(vectors_);
  program.add(GatherRows{.out = vectors_, .in = rows, .rows = program.upload(device, ranks)});
}

void EmbeddingLayer::backward(int chunk, const Tensor& d_vectors) {
  begin_backward(program_, weights_.name);
  const Tensor sum = sequences_.chunk_of(d_vectors_, chunk);
  if (has_gradient_[chunk]) {
    sum_on(program_, sum.device(), {sum, d_vectors});
  } else {
    program_.add(Copy{.out = sum, .in = d_vectors});
  }
  has_gradient_[chunk] = true;
}

void EmbeddingLayer::add_table_gradient() {
  begin_backward(program_, weights_.name);
  Device& device = d_vectors_.device();
  const Tensor d_rows =
      distinct_rows(device, std::ssize(distinct_), weights_.shards.back().ids.end);
  program_.add(SumRowGroups{.out = d_rows,
                            .in = d_vectors_,
                            .starts = upload_padded(device, starts_),
                            .members = upload_padded(device, positions_)});
  for (const auto& shard : weights_.shards) {
    const Range share = share_of(shard);
    if (share.empty()) continue;
    Tensor d_share = d_rows.slice_rows(share.begin, share.size());
    if (&shard.table.device() != &device) {
      const Tensor arrived = distinct_rows(shard.table.device(), share.size(), shard.ids.size());
      program_.add(Copy{.out = arrived, .in = d_share});
      d_share = arrived;
    }
    program_.add(AddToRows{.out = shard.table.gradient, .in = d_share, .rows = rows_in(shard)});
  }
}

Tensor EmbeddingLayer::distinct_rows(Device& device, int64_t count, int64_t choices) {
  const int64_t width = weights_.shards.front().table.value.cols;
  return program_.temporary(device, std::min(sequences_.rows(), choices), width)
      .slice_rows(0, count);
}

Tensor EmbeddingLayer::upload_padded(Device& device, std::vector<int32_t> values) {
  const int64_t count = std::ssize(values);
  values.resize(sequences_.rows() + 1);
  return program_.upload(device, values).slice_cols(0, count);
}

Range EmbeddingLayer::share_of(const EmbeddingWeights::Shard& shard) const {
  const auto index_of = [&](int64_t id) {
    return std::lower_bound(distinct_.begin(), distinct_.end(), id) - distinct_.begin();
  };
  return {index_of(shard.ids.begin), index_of(shard.ids.end)};
}

Tensor EmbeddingLayer::rows_in(const EmbeddingWeights::Shard& shard) {
  const Range share = share_of(shard);
  std::vector<int32_t> rows(distinct_.begin() + share.begin, distinct_.begin() + share.end);
  for (int32_t& row : rows) row -= static_cast<int32_t>(shard.ids.begin);
  return upload_padded(shard.table.device(), std::move(rows));
}

}  // namespace nmt
