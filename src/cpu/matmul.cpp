// Matrix products in fp32, and in bf16 on a CPU that has no instructions for it. Each thread
// computes one tile of the result. If oneDNN did the threading, the cores would meet after every
// block of terms, and read each other's copies of the factors.
#include <dnnl.h>

#include "src/base/errors.h"
#include "src/cpu/elementwise.h"
#include "src/cpu/host.h"
#include "src/cpu/kernels.h"
#include "src/cpu/loops.h"
#include "src/cpu/matmul_primitive.h"
#include "src/cpu/packed_factor.h"

namespace nmt::cpu {
namespace {

// For a factor with a row for each term of the sums. oneDNN often walks down such a factor's
// columns where they lie. If its rows are a power of two apart, they then evict each other from the
// cache, which can halve the speed. Copying them costs less, unless they are hardly used or very
// long.
bool is_worth_spacing(const Tensor& factor, int64_t uses) {
  return kOnednnHasKernels && factor.stride % 128 == 0 && factor.cols <= 4096 && uses >= 24;
}

// An fp32 matrix of that one's shape in `room`, with rows that do not evict each other.
Tensor spaced_like(const Tensor& matrix, std::vector<float>& room) {
  Tensor spaced = matrix;
  spaced.type = DataType::kFloat32;
  spaced.stride = round_up(matrix.cols, 32) + 16;
  spaced.base = reinterpret_cast<std::byte*>(aligned_room(room, matrix.rows * spaced.stride));
  spaced.offset = 0;
  return spaced;
}

template <class To, class From>
void convert(const Tensor& to, const Tensor& from) {
  vectorized(
      [&](Range rows) {
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          std::transform(from.row<From>(row), from.row<From>(row) + from.cols, to.row<To>(row),
                         [](float value) { return To(value); });
        }
      },
      {0, from.rows});
}

Tensor spaced(const Tensor& matrix, std::vector<float>& room) {
  const Tensor copy = spaced_like(matrix, room);
  with_cpu_type(matrix.type, [&]<class T>(T) { convert<float, T>(copy, matrix); });
  return copy;
}

void multiply_fp32(const Matmul& op) {
  if (!kOnednnHasKernels) return multiply_in_blocks(op);
  const dnnl_status_t status =
      dnnl_sgemm(op.transpose_left ? 'T' : 'N', op.transpose_right ? 'T' : 'N', op.out.rows,
                 op.out.cols, op.depth(), 1, op.left.row(), op.left.stride, op.right.row(),
                 op.right.stride, op.accumulate ? 1 : 0, op.out.row(), op.out.stride);
  if (status == dnnl_success) return;
  throw Error("oneDNN failed a {} x {} x {} product with status {}", op.out.rows, op.out.cols,
              op.depth(), static_cast<int>(status));
}

// Into an fp32 result. Factors in bf16 are widened, a block of terms at a time.
void multiply(const Matmul& op) {
  constexpr int64_t kSpacedTerms = 256;
  thread_local std::vector<float> left_room, right_room;  // at most 4 MiB each
  const bool widen = op.left.type != DataType::kFloat32;
  const bool space_left = widen || (op.transpose_left && is_worth_spacing(op.left, op.out.cols));
  const bool space_right =
      widen || (!op.transpose_right && is_worth_spacing(op.right, op.out.rows));
  const int64_t blocks = space_left || space_right ? divide_up(op.depth(), kSpacedTerms) : 1;
  for (int64_t index = 0; index < blocks; ++index) {
    Matmul block =
        op.part({0, op.out.rows}, {0, op.out.cols}, Range{0, op.depth()}.part(index, blocks));
    if (space_left) block.left = spaced(block.left, left_room);
    if (space_right) block.right = spaced(block.right, right_room);
    multiply_fp32(block);
  }
}

// As bf16 instructions would: exact products, fp32 sums, and one rounding of the result.
void multiply_bf16(const Matmul& op) {
  constexpr int64_t kSide = 512;  // of a block of the result, which bounds the widened copies
  thread_local std::vector<float> room;
  for (int64_t row = 0; row < op.out.rows; row += kSide) {
    for (int64_t col = 0; col < op.out.cols; col += kSide) {
      Matmul block = op.part({row, std::min(row + kSide, op.out.rows)},
                             {col, std::min(col + kSide, op.out.cols)}, {0, op.depth()});
      const Tensor out = block.out;
      const bool rounds = out.type != DataType::kFloat32;
      if (rounds) block.out = op.accumulate ? spaced(out, room) : spaced_like(out, room);
      multiply(block);
      if (rounds) convert<Bfloat16, float>(out, block.out);
    }
  }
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
  return op.part(share(op.out.rows, thread % down, down),
                 share(op.out.cols, thread / down, threads / down), {0, op.depth()});
}

}  // namespace

void run(const Matmul& op) {
  constexpr int64_t kWorthWaking = 1 << 16;  // multiplications
  const bool in_fp32 = op.left.type == DataType::kFloat32;
  if (!in_fp32 && has_bf16()) return MatmulPrimitive::multiply_once(op);
  for_each_share(op.out.size() * op.depth() >= kWorthWaking, [&](int share, int shares) {
    const Matmul tile = tile_of(op, share, shares);
    if (tile.out.size() > 0) in_fp32 ? multiply(tile) : multiply_bf16(tile);
  });
}

}  // namespace nmt::cpu
