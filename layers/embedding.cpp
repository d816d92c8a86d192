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
                               Device& device, DropoutSite dropout)
    : program_(program), weights_(weights), sequences_(sequences), dropout_(dropout) {
  const Tensor& first_table = weights.shards.front().table.value;
  const bool all_here = weights.shards.size() == 1 && &first_table.device() == &device &&
                        first_table.layout == WeightLayout::kPlain;
  const int64_t grain = program.padded && !all_here ? divide_up(sequences.rows(), 4) : 0;
  room_ = std::min(sequences.rows() + grain * std::ssize(weights.shards),
                   weights.shards.back().ids.end);

  positions_ = positions_by_id(ids);
  std::vector<int32_t> ranks(ids.size(), kPadding);  // each position's index among the distinct ids
  int32_t next = 0;
  for (const auto& shard : weights.shards) {
    Share& share = shares_.emplace_back(Share{.first = std::ssize(starts_)});
    for (; next < std::ssize(positions_) && ids[positions_[next]] < shard.ids.end; ++next) {
      const auto row = static_cast<int32_t>(ids[positions_[next]] - shard.ids.begin);
      if (share.rows.empty() || share.rows.back() != row) {
        share.rows.push_back(row);
        starts_.push_back(next);
      }
      ranks[positions_[next]] = static_cast<int32_t>(starts_.size()) - 1;
    }
    if (grain == 0) continue;
    share.rows.resize(
        std::min(round_up(std::max<int64_t>(share.size(), 1), grain), room_for(shard)), kPadding);
    starts_.resize(share.first + share.size(), next);
  }
  starts_.push_back(next);

  begin_forward(program, weights.name);
  vectors_ = program.activation(device, sequences.rows(), first_table.cols);
  d_vectors_ = program.temporary_like(vectors_);
  program.add(Dropout{.out = vectors_,
                      .in = all_here ? first_table : fetch_distinct_rows(device),
                      .rows = program.upload(device, all_here ? ids : ranks),
                      .mask = dropout.mask(program, device, sequences, 0),
                      .scale = weights.scale});
}

Tensor EmbeddingLayer::fetch_distinct_rows(Device& device) {
  const int64_t width = weights_.shards.front().table.value.cols;
  const Tensor rows = program_.activation(device, room_, width);
  for (size_t k = 0; k < shares_.size(); ++k) {
    const auto& shard = weights_.shards[k];
    const Share& share = shares_[k];
    Device& home = shard.table.device();
    const Tensor destination = rows.slice_rows(share.first, share.size());
    const Tensor found =
        &home == &device
            ? destination
            : program_.activation(home, room_for(shard), width).slice_rows(0, share.size());
    program_.add(GatherRows{.out = found,
                            .in = shard.table.value,
                            .rows = upload_padded(home, share.rows, found.rows, kPadding)});
    if (&home != &device) program_.add(Copy{.out = destination, .in = found});
  }
  return rows.slice_rows(0, std::ssize(starts_) - 1);
}

void EmbeddingLayer::backward() {
  if (!trained()) return;
  begin_backward(program_, weights_.name);
  program_.add(Dropout{.out = d_vectors_,
                       .in = d_vectors_,
                       .mask = dropout_.mask(program_, d_vectors_.device(), sequences_, 0),
                       .scale = weights_.scale});
  add_table_gradient(d_vectors_);
}

void EmbeddingLayer::add_table_gradient(const Tensor& d_vectors) {
  if (!trained()) return;
  begin_backward(program_, weights_.name);
  Device& device = d_vectors.device();
  // Empty groups fill the room, so that only what crosses a link depends on the ids.
  const Tensor d_rows = program_.temporary(device, room_, d_vectors.cols);
  program_.add(SumRowGroups{.out = d_rows,
                            .in = d_vectors,
                            .starts = upload_padded(device, starts_, room_ + 1, starts_.back()),
                            .members = upload_padded(device, positions_, sequences_.rows(), 0)});
  for (size_t k = 0; k < shares_.size(); ++k) {
    const auto& shard = weights_.shards[k];
    const Share& share = shares_[k];
    Device& home = shard.table.device();
    if (&home == &device) {
      add_shard_gradient(shard, share.rows, d_rows.slice_rows(share.first, room_ - share.first));
      continue;
    }
    const Tensor arrived =
        program_.temporary(home, room_for(shard), d_rows.cols).slice_rows(0, share.size());
    program_.add(Copy{.out = arrived, .in = d_rows.slice_rows(share.first, share.size())});
    add_shard_gradient(shard, share.rows, arrived);
  }
}

// `d_rows` starts with the gradients of `rows`.
void EmbeddingLayer::add_shard_gradient(const EmbeddingWeights::Shard& shard,
                                        const std::vector<int32_t>& rows, const Tensor& d_rows) {
  const Tensor& gradient = shard.table.gradient;
  Device& device = gradient.device();
  if (program_.mark_written(gradient)) {
    return program_.add(AddToRows{
        .out = gradient, .in = d_rows, .rows = upload_padded(device, rows, d_rows.rows, kPadding)});
  }
  std::vector<int32_t> sources(gradient.rows, kPadding);  // The first term writes every row.
  for (int32_t i = 0; i < std::ssize(rows) && rows[i] != kPadding; ++i) sources[rows[i]] = i;
  program_.add(GatherRows{.out = gradient, .in = d_rows, .rows = program_.upload(device, sources)});
}

Tensor EmbeddingLayer::upload_padded(Device& device, std::vector<int32_t> values, int64_t count,
                                     int32_t filler) {
  values.resize(std::max(sequences_.rows(), room_) + 1, filler);
  return program_.upload(device, values).slice_cols(0, count);
}

}  // namespace nmt
