#include "src/cpu/packed_weight.h"

#include <bit>
#include <cstring>

#include "src/base/random.h"
#include "src/cpu/packed_factor.h"
#include "src/device/float16.h"

namespace nmt::cpu {
namespace {

class Fp32Weight final : public PackedWeight {
 public:
  explicit Fp32Weight(const Tensor& weight) : PackedWeight(weight, kTileRows) {}

  [[nodiscard]] int64_t bytes() const override {
    return PackedFactor::floats(cols_, depth_) * int64_t{sizeof(float)};
  }
  void pack(const Tensor& weight, std::byte* room) override {
    factor_.pack({.right = weight, .transpose_right = true}, reinterpret_cast<float*>(room));
  }

 private:
  // More are no faster, and leave a thread idle for longer at a product's end.
  static constexpr int64_t kTileRows = 24;

  // Rows that lie a power of two apart would evict each other from the cache.
  [[nodiscard]] int64_t stride() const { return round_up(depth_, 32) + 16; }

  [[nodiscard]] const float* prepare(std::span<const float* const> rows,
                                     std::vector<float>& room) const override {
    float* inputs = aligned_room(room, std::ssize(rows) * stride());
    for (int64_t i = 0; i < std::ssize(rows); ++i)
      std::copy_n(rows[i], depth_, inputs + i * stride());
    return inputs;
  }

  void compute(const float* inputs, Range rows, int64_t panel, float* tile) const override {
    const Range columns = columns_of(panel);
    factor_.multiply({.left = inputs + rows.begin * stride(),
                      .left_stride = stride(),
                      .out = tile,
                      .out_stride = columns.size(),
                      .rows = rows.size()},
                     columns);
  }

  PackedFactor factor_;
};

}  // namespace

// A collision of hashes only misses an equal pair.
void DistinctRows::find(const Tensor& matrix, RowSubset subset, Range part) {
  next_.assign(matrix.rows, -1);
  seen_.assign(std::bit_ceil<uint64_t>(8 * part.size()), -1);
  firsts.clear();
  values.clear();
  for (int64_t i = part.begin; i < part.end; ++i) {
    const int64_t row = subset[i];
    const float* value = matrix.row(row);
    int32_t& place = seen_[derive_key(0, bits_of(value[0])) & (seen_.size() - 1)];
    if (place >= 0 && std::memcmp(values[place], value, matrix.cols * sizeof(float)) == 0) {
      next_[row] = std::exchange(firsts[place], row);
      continue;
    }
    place = static_cast<int32_t>(firsts.size());
    firsts.push_back(row);
    values.push_back(value);
  }
}

std::span<PackedWeight::Part> PackedWeight::empty_parts() {
  thread_local std::vector<Part> parts;
  const size_t threads = omp_get_max_threads();
  if (parts.size() < threads) parts = std::vector<Part>(threads);
  for (Part& part : parts) part.end = 0;
  return parts;
}

// Shares divide the rows as other operations do, so that those stay in one core's cache, unless
// there are many panels or few rows.
void PackedWeight::begin_part(Part& part, const Tensor& left, RowSubset subset, int share,
                              int shares) const {
  const int64_t rows = subset.size(left.rows);
  const int64_t most_down = has_many_panels(shares) ? 1 : shares;
  auto down = static_cast<int>(std::clamp<int64_t>(rows / kFewestRows, 1, most_down));
  while (shares % down != 0) --down;
  const int across = shares / down;
  const Range panels = Range{0, panels_}.part(share % across, across);
  if (panels.empty()) return;
  part.rows.find(left, subset, Range{0, rows}.part(share / across, down));
  part.inputs = prepare(part.rows.values, part.room);
  const int64_t tiles = divide_up(part.rows.count(), tile_rows_);
  part.untaken = panels.begin * tiles;
  part.end = panels.end * tiles;
}

void PackedWeight::multiply(const Matmul& op) const {
  for_each_piece(op.left, {}, [&](int, int64_t row, int64_t panel, const float* values) {
    const Range columns = columns_of(panel);
    float* out = op.out.row(row) + columns.begin;
    const int64_t count = columns.size();
    const bool accumulate = op.accumulate;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = accumulate ? out[i] + values[i] : values[i];
  });
}

std::unique_ptr<PackedWeight> fp32_weight(const Tensor& weight) {
  return std::make_unique<Fp32Weight>(weight);
}

}  // namespace nmt::cpu
