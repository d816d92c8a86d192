// Matrix products. Each thread has oneDNN compute one tile of the result. If oneDNN did the
// threading, the cores would meet after every block of terms, and read each other's copies of the
// factors.
#include <dnnl.h>

#include <atomic>

#include "src/base/errors.h"
#include "src/cpu/kernels.h"
#include "src/cpu/loops.h"

namespace nmt::cpu {
namespace {

// The product that gives some of the result's rows and columns, from some of the sums' terms.
Matmul part_of(Matmul op, Range rows, Range cols, Range terms) {
  const auto cut = [](const Tensor& matrix, bool transposed, Range down, Range across) {
    if (transposed) std::swap(down, across);
    return matrix.slice_rows(down.begin, down.size()).slice_cols(across.begin, across.size());
  };
  op.out = cut(op.out, false, rows, cols);
  op.left = cut(op.left, op.transpose_left, rows, terms);
  op.right = cut(op.right, op.transpose_right, terms, cols);
  op.accumulate |= terms.begin > 0;
  return op;
}

// For a factor with a row for each term of the sums. oneDNN often walks down such a factor's
// columns where they lie. If its rows are a power of two apart, they then evict each other from the
// cache, which can halve the speed. Copying them costs less, unless they are hardly used or very
// long.
bool is_worth_spacing(const Tensor& factor, int64_t uses) {
  return factor.stride % 128 == 0 && factor.cols <= 4096 && uses >= 24;
}

Tensor spaced(const Tensor& factor, std::vector<float>& room) {
  Tensor copy = factor;
  copy.stride = round_up(factor.cols, 32) + 16;
  copy.base = reinterpret_cast<std::byte*>(aligned_room(room, factor.rows * copy.stride));
  copy.offset = 0;
  for (int64_t row = 0; row < factor.rows; ++row)
    std::copy_n(factor.row(row), factor.cols, copy.row(row));
  return copy;
}

dnnl_status_t multiply(const Matmul& op) {
  constexpr int64_t kSpacedTerms = 256;
  thread_local std::vector<float> left_room, right_room;  // at most 4 MiB each
  const bool space_left = op.transpose_left && is_worth_spacing(op.left, op.out.cols);
  const bool space_right = !op.transpose_right && is_worth_spacing(op.right, op.out.rows);
  const int64_t blocks = space_left || space_right ? divide_up(op.depth(), kSpacedTerms) : 1;
  for (int64_t index = 0; index < blocks; ++index) {
    const Matmul block =
        part_of(op, {0, op.out.rows}, {0, op.out.cols}, Range{0, op.depth()}.part(index, blocks));
    const Tensor left = space_left ? spaced(block.left, left_room) : block.left;
    const Tensor right = space_right ? spaced(block.right, right_room) : block.right;
    const dnnl_status_t status =
        dnnl_sgemm(op.transpose_left ? 'T' : 'N', op.transpose_right ? 'T' : 'N', op.out.rows,
                   op.out.cols, block.depth(), 1, left.row(), left.stride, right.row(),
                   right.stride, block.accumulate ? 1 : 0, op.out.row(), op.out.stride);
    if (status != dnnl_success) return status;
  }
  return dnnl_success;
}

// Tiles are as square as can be, since each reads the factors along two of its sides.
Matmul tile_of(const Matmul& op, int thread, int threads) {
  const auto sides = [&](int down) { return op.out.rows * (threads / down) + op.out.cols * down; };
  int down = 1;
  for (int other = 2; other <= threads; ++other) {
    if (threads % other == 0 && sides(other) <= sides(down)) down = other;
  }
  const auto share = [](int64_t size, int index, int count) {
    constexpr int64_t kGrain = 16;  // a cache line of columns
    const Range grains = Range{0, divide_up(size, kGrain)}.part(index, count);
    return Range{std::min(grains.begin * kGrain, size), std::min(grains.end * kGrain, size)};
  };
  return part_of(op, share(op.out.rows, thread % down, down),
                 share(op.out.cols, thread / down, threads / down), {0, op.depth()});
}

}  // namespace

void run(const Matmul& op) {
  constexpr int64_t kWorthWaking = 1 << 16;  // multiplications
  std::atomic<dnnl_status_t> failure = dnnl_success;
#pragma omp parallel if (op.out.size() * op.depth() >= kWorthWaking)
  {
    const Matmul tile = tile_of(op, omp_get_thread_num(), omp_get_num_threads());
    const dnnl_status_t status = tile.out.size() > 0 ? multiply(tile) : dnnl_success;
    if (status != dnnl_success) failure = status;
  }
  if (failure != dnnl_success) {
    throw Error("oneDNN failed a {} x {} x {} product with status {}", op.out.rows, op.out.cols,
                op.depth(), static_cast<int>(failure.load()));
  }
}

}  // namespace nmt::cpu
