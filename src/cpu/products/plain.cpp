#include "src/cpu/products/plain.h"

#include <dnnl.h>

#include "src/cpu/products/bf16.h"
#include "src/cpu/products/bf16_pairs.h"
#include "src/cpu/products/fp32.h"
#include "src/cpu/threads/loops.h"

namespace nmt::cpu {
namespace {

// For a factor with a row for each term of the sums. oneDNN often walks down such a factor's
// columns where they lie. If its rows are a power of two apart, they then evict each other from the
// cache, which can halve the speed. Copying them costs less, unless they are hardly used or very
// long.
bool is_worth_padding(const Tensor& factor, int64_t uses) {
  return instructions().onednn && factor.stride % 128 == 0 && factor.cols <= 4096 && uses >= 24;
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

Tensor padded_copy(const Tensor& matrix, Scratch& scratch) {
  const Tensor copy = scratch.padded_matrix(matrix.rows, matrix.cols);
  with_cpu_type(matrix.type, [&]<class T>(T) { convert<float, T>(copy, matrix); });
  return copy;
}

void multiply_fp32(const Matmul& op, Arena& arena) {
  if (!instructions().onednn) return multiply_in_blocks(op, arena);
  const dnnl_status_t status =
      dnnl_sgemm(op.transpose_left ? 'T' : 'N', op.transpose_right ? 'T' : 'N', op.out.rows,
                 op.out.cols, op.depth(), 1, op.left.row(), op.left.stride, op.right.row(),
                 op.right.stride, op.accumulate ? 1 : 0, op.out.row(), op.out.stride);
  if (status == dnnl_success) return;
  throw Error("oneDNN failed a {} x {} x {} product with status {}", op.out.rows, op.out.cols,
              op.depth(), static_cast<int>(status));
}

// Into an fp32 result. Factors in bf16 are widened, a block of terms at a time.
void multiply_into_fp32(const Matmul& op, Arena& arena) {
  constexpr int64_t kCopiedTerms = 256;  // so a copy takes at most 4 MiB
  const bool widen = op.left.type != DataType::kFloat32;
  const bool copy_left = widen || (op.transpose_left && is_worth_padding(op.left, op.out.cols));
  const bool copy_right = widen || (!op.transpose_right && is_worth_padding(op.right, op.out.rows));
  const int64_t blocks = copy_left || copy_right ? divide_up(op.depth(), kCopiedTerms) : 1;
  for (int64_t index = 0; index < blocks; ++index) {
    Scratch scratch(arena);
    Matmul block =
        op.part({0, op.out.rows}, {0, op.out.cols}, Range{0, op.depth()}.part(index, blocks));
    if (copy_left) block.left = padded_copy(block.left, scratch);
    if (copy_right) block.right = padded_copy(block.right, scratch);
    multiply_fp32(block, arena);
  }
}

// As bf16 instructions would: exact products, fp32 sums, and one rounding of the result.
void emulate_bf16(const Matmul& op, Arena& arena) {
  constexpr int64_t kSide = 512;  // of a block of the result, which bounds the widened copies
  for (int64_t row = 0; row < op.out.rows; row += kSide) {
    for (int64_t col = 0; col < op.out.cols; col += kSide) {
      Scratch scratch(arena);
      Matmul block = op.part({row, std::min(row + kSide, op.out.rows)},
                             {col, std::min(col + kSide, op.out.cols)}, {0, op.depth()});
      const Tensor out = block.out;
      const bool rounds = out.type != DataType::kFloat32;
      if (rounds) {
        block.out =
            op.accumulate ? padded_copy(out, scratch) : scratch.padded_matrix(out.rows, out.cols);
      }
      multiply_into_fp32(block, arena);
      if (rounds) convert<Bfloat16, float>(out, block.out);
    }
  }
}

}  // namespace

void multiply_plain(const Matmul& op, Arena& arena) {
  if (op.left.type == DataType::kFloat32) return multiply_into_fp32(op, arena);
#ifdef __x86_64__
  if (instructions().amx) return multiply_bf16(op, arena);
  if (instructions().bf16) return multiply_pairs(op, arena);
#endif
  emulate_bf16(op, arena);
}

}  // namespace nmt::cpu
