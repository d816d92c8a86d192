#include "src/cpu/products/int8.h"

#include <map>
#include <numeric>

#include "src/cpu/threads/loops.h"

namespace nmt::cpu {
namespace {

float scale_of(float magnitude, int largest) {
  return std::max(magnitude, 1e-30F) / static_cast<float>(largest);
}

// Stores round(values / scale) + zero. Returns the largest magnitude, which is NaN if any value is.
template <class Byte>
float quantize(const float* values, int64_t count, int largest, int zero, Byte* out) {
  uint32_t most = 0;  // As integers, magnitudes keep their order, with NaN above them.
  for (int64_t i = 0; i < count; ++i) most = std::max(most, bits_of(values[i]) & INT32_MAX);
  const float inverse = 1 / scale_of(float_of(most), largest);
  // Adding this leaves the nearest integer in the low bits.
  const float rounder = 0x1.8p23F + static_cast<float>(zero);
  for (int64_t i = 0; i < count; ++i)
    out[i] = static_cast<Byte>(bits_of(values[i] * inverse + rounder));
  return float_of(most);
}

std::pair<float&, int8_t*> row_of(const Tensor& table, int64_t row) {
  auto* magnitude = reinterpret_cast<float*>(table.data() + row * int8_row_bytes(table.cols));
  return {*magnitude, reinterpret_cast<int8_t*>(magnitude + 1)};
}

}  // namespace

Int8Weight::Int8Weight(const Tensor& weight)
    : memory_(weight.base), depth_(weight.cols), panels_(weight), panel_bytes_(0) {
  constexpr int64_t kMostTerms = INT32_MAX / (kLargestInt8Weight * UINT8_MAX);
  if (depth_ > kMostTerms) {
    throw InputError("--precision int8 can add {} terms, and a layer has {} inputs; give fp32",
                     kMostTerms, depth_);
  }
  panel_bytes_ = round_up(
      std::max(kernel_of(0).panel_bytes(), kernel_of(panels_.count - 1).panel_bytes()), 64);
}

// A kernel holds oneDNN's handles, which serve one thread.
Int8Kernel& Int8Weight::kernel_of(int64_t panel) const {
  thread_local std::map<std::pair<int64_t, int64_t>, std::unique_ptr<Int8Kernel>> kernels;
  const int64_t cols = panels_.columns_of(panel).size();
  std::unique_ptr<Int8Kernel>& kernel = kernels[{cols, depth_}];
  if (!kernel) kernel = (instructions().onednn ? onednn_kernel : dot_kernel)(cols, depth_);
  return *kernel;
}

void Int8Weight::pack(Range rows, const Tensor& in, ThreadPool& pool) const {
  auto* scales = reinterpret_cast<float*>(memory_ + scales_start());
  auto* zero_sums = reinterpret_cast<int32_t*>(memory_ + sums_start());
  pool.run(divide_up(rows.size(), panels_.width), [&](int64_t task, int thread) {
    const int64_t panel = rows.begin / panels_.width + task;
    Int8Kernel& kernel = kernel_of(panel);
    Scratch scratch(pool.arena(thread));
    auto* plain = scratch.take<int8_t>(panels_.width * depth_);
    vectorized(
        [&, zero = kernel.input_zero()](Range all) {
          for (int64_t col = all.begin; col < all.end; ++col) {
            int8_t* bytes = plain + (col - all.begin) * depth_;
            scales[col] =
                scale_of(quantize(in.row(col - rows.begin), depth_, kLargestInt8Weight, 0, bytes),
                         kLargestInt8Weight);
            zero_sums[col] = zero * std::accumulate(bytes, bytes + depth_, 0);
          }
        },
        panels_.columns_of(panel));
    kernel.pack(plain, memory_ + panel * panel_bytes_);
  });
}

void Int8Weight::set_left(const Tensor& left, std::span<const int32_t> rows, Scratch& scratch,
                          ThreadPool& pool) {
  const int64_t count = std::ssize(rows);
  left_ = scratch.take<uint8_t>((count + kInt8TileRows) * depth_);
  left_scales_ = scratch.take<float>(count);
  for_each_row(pool, left.slice_rows(0, count), [&, zero = kernel_of(0).input_zero()](int64_t i) {
    left_scales_[i] =
        scale_of(quantize(left.row(rows[i]), depth_, kLargestInt8Input, zero, left_ + i * depth_),
                 kLargestInt8Input);
  });
}

void Int8Weight::multiply(const Tensor& tile, int64_t first_row, int64_t panel,
                          Scratch& scratch) const {
  kernel_of(panel).multiply(left_ + first_row * depth_, tile.rows, memory_ + panel * panel_bytes_,
                            tile.row(), scratch);
  const int64_t first_col = panels_.columns_of(panel).begin;
  const float* scales = reinterpret_cast<float*>(memory_ + scales_start()) + first_col;
  const int32_t* zero_sums = reinterpret_cast<int32_t*>(memory_ + sums_start()) + first_col;
  vectorized(
      [&, scales, zero_sums, count = tile.cols](Range all) {
        for (int64_t row = all.begin; row < all.end; ++row) {
          float* values = tile.row(row);
          const float scale = left_scales_[first_row + row];
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) {
            const auto sum = static_cast<int32_t>(bits_of(values[i]));
            values[i] = static_cast<float>(sum - zero_sums[i]) * (scale * scales[i]);
          }
        }
      },
      {0, tile.rows});
}

float round_to_int8(std::span<const float> row, int largest, int8_t* bytes) {
  float magnitude = 0;
  vectorized([&](Range all) { magnitude = quantize(row.data(), all.size(), largest, 0, bytes); },
             {0, std::ssize(row)});
  return magnitude;
}

void pack_int8_rows(const Tensor& table, int64_t first_row, const Tensor& in, ThreadPool& pool) {
  for_each_row(pool, in, [&](int64_t row) {
    const auto [magnitude, bytes] = row_of(table, first_row + row);
    magnitude = quantize(in.row(row), in.cols, kLargestInt8Input, 0, bytes);
  });
}

void gather_int8_rows(const GatherRows& op, ThreadPool& pool) {
  for_each_row(pool, op.out, [&, cols = op.out.cols](int64_t row) {
    const auto [magnitude, bytes] = row_of(op.in, std::max(op.rows.id(row), 0));
    const float factor = op.rows.id(row) < 0 ? 0 : magnitude;
    float* out = op.out.row(row);
    for (int64_t i = 0; i < cols; ++i) out[i] = widened(bytes[i], kLargestInt8Input, factor);
  });
}

}  // namespace nmt::cpu
