#include "src/cpu/products/products.h"

#include "src/cpu/products/fp32.h"
#include "src/cpu/products/plain.h"
#include "src/cpu/products/tiles.h"

namespace nmt::cpu {
namespace {

// Each thread computes one part of the result. If oneDNN did the threading, the cores would meet
// after every block of terms, and read each other's copies of the factors. The parts are as square
// as can be, since each reads the factors along two of its sides.
std::vector<Matmul> parts_of(const Matmul& op, int threads) {
  constexpr int64_t kWorthSharing = 1 << 16;  // multiplications
  if (op.out.size() * op.depth() < kWorthSharing) return {op};
  const auto sides = [&](int down) { return op.out.rows * (threads / down) + op.out.cols * down; };
  int down = 1;
  for (int other = 2; other <= threads; ++other) {
    if (threads % other == 0 && sides(other) <= sides(down)) down = other;
  }
  const int64_t grain = 64 / size_of(op.left.type);  // a cache line of columns
  const auto cut = [&](int64_t size, int index, int count) {
    const Range grains = Range{0, divide_up(size, grain)}.part(index, count);
    return Range{std::min(grains.begin * grain, size), std::min(grains.end * grain, size)};
  };
  std::vector<Matmul> parts;
  for (int i = 0; i < threads; ++i) {
    const Matmul part = op.part(cut(op.out.rows, i % down, down),
                                cut(op.out.cols, i / down, threads / down), {0, op.depth()});
    if (part.out.size() > 0) parts.push_back(part);
  }
  return parts;
}

}  // namespace

void run(const Matmul& op, ThreadPool& pool) {
  if (op.right.layout == WeightLayout::kPlain) {
    const std::vector<Matmul> parts = parts_of(op, pool.size());
    return pool.run(std::ssize(parts),
                    [&](int64_t i, int thread) { multiply_plain(parts[i], pool.arena(thread)); });
  }
  const TiledProduct product(op.left, op.right, pool);
  product.for_each_piece([&](int, int64_t row, int64_t panel, const float* values) {
    const Range columns = product.panels.columns_of(panel);
    float* out = op.out.row(row) + columns.begin;
    const int64_t count = columns.size();
    const bool accumulate = op.accumulate;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = accumulate ? out[i] + values[i] : values[i];
  });
}

int64_t packed_bytes(WeightLayout layout, int64_t rows, int64_t cols) {
  if (layout == WeightLayout::kPacked) return packed_floats(rows, cols) * int64_t{sizeof(float)};
  if (layout == WeightLayout::kInt8Rows) return rows * int8_row_bytes(cols);
  return Int8Weight({.rows = rows, .cols = cols}).bytes();
}

void run(const PackWeight& op, ThreadPool& pool) {
  const Range rows = op.rows();
  auto* host = static_cast<std::byte*>(const_cast<void*>(op.host));
  const Tensor in{op.out.buffer, host, 0, rows.size(), op.out.cols, op.host_stride};
  if (op.out.layout == WeightLayout::kInt8Rows) return pack_int8_rows(op.out, rows.begin, in, pool);
  if (op.out.layout == WeightLayout::kPackedInt8) return Int8Weight(op.out).pack(rows, in, pool);
  parallel_for(pool, divide_up(in.rows, kColumnGrain), kColumnGrain * in.cols, [&](Range grains) {
    pack_fp32(op.out.row(rows.begin), in, /*transposed=*/true, grains);
  });
}

void RepeatedProduct::run(const Matmul& op) {
  constexpr int64_t kMostElements = 4 << 20;  // More would not stay in the cache.
  const bool fp32 = op.right.type == DataType::kFloat32;
  if (count_ < 2 || op.right.layout != WeightLayout::kPlain || op.right.size() > kMostElements ||
      !(fp32 || instructions().bf16)) {
    return cpu::run(op, pool_);
  }
  if (!fp32) {
    const std::vector<Matmul> parts = parts_of(op, pool_.size());
    while (bf16_.size() < parts.size()) bf16_.emplace_back(parts[bf16_.size()], scratch_);
    return pool_.run(std::ssize(parts), [&](int64_t i, int thread) {
      bf16_[i].multiply(parts[i], pool_.arena(thread));
    });
  }
  const bool is_packed = fp32_ != nullptr;
  if (!is_packed) fp32_ = scratch_.take<float>(packed_floats(op.out.cols, op.depth()));
  parallel_for(pool_, divide_up(op.out.cols, kColumnGrain), kColumnGrain * op.depth(),
               [&](Range grains) {
                 if (!is_packed) pack_fp32(fp32_, op.right, op.transpose_right, grains);
                 const Range columns = columns_in(grains, op.out.cols);
                 multiply_packed(op.out.slice_cols(columns.begin, columns.size()), op.left,
                                 fp32_ + columns.begin * op.depth(), op.accumulate);
               });
}

}  // namespace nmt::cpu
