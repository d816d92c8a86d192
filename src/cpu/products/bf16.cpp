#include "src/cpu/products/bf16.h"

#include <cstring>

#include "src/base/units.h"
#include "src/cpu/products/onednn.h"

namespace nmt::cpu {
namespace {

using Description = dnnl::matmul::primitive_desc;
using onednn::engine;
using onednn::Layout;

// Some of oneDNN's kernels want scratch memory for the whole result in fp32.
constexpr size_t kMostScratchBytes = 8 * kMiB;
constexpr int64_t kTile = 32;  // columns, on AMX

dnnl::memory::data_type type_of(const Tensor& matrix) {
  using Type = dnnl::memory::data_type;
  return matrix.type == DataType::kBfloat16 ? Type::bf16 : Type::f32;
}

Layout layout_of(const Tensor& matrix, bool transposed = false) {
  using Dims = dnnl::memory::dims;
  const auto type = type_of(matrix);
  return transposed ? Layout({matrix.cols, matrix.rows}, type, Dims{1, matrix.stride})
                    : Layout({matrix.rows, matrix.cols}, type, Dims{matrix.stride, 1});
}

void copy_rows(const Tensor& out, const Tensor& in) {
  for (int64_t row = 0; row < in.rows; ++row) {
    std::memcpy(out.slice_rows(row, 1).data(), in.slice_rows(row, 1).data(),
                in.cols * size_of(in.type));
  }
}

Tensor contiguous(const Tensor& matrix, Scratch& scratch) {
  if (matrix.contiguous()) return matrix;
  const Tensor copy = scratch.matrix(matrix.rows, matrix.cols, matrix.cols, matrix.type);
  copy_rows(copy, matrix);
  return copy;
}

dnnl::memory memory_in(Scratch& scratch, const Layout& layout) {
  return {layout, engine(), scratch.take(static_cast<int64_t>(layout.get_size()))};
}

dnnl::memory plain_right(const Matmul& op) {
  return {layout_of(op.right, op.transpose_right), engine(), op.right.data()};
}

Description describe(const Matmul& op, const Layout& right) {
  dnnl::primitive_attr attributes = onednn::attributes();
  if (op.accumulate) {
    dnnl::post_ops add_to_result;
    add_to_result.append_sum();
    attributes.set_post_ops(add_to_result);
  }
  return onednn::describe_matmul(layout_of(op.left, op.transpose_left), right, layout_of(op.out),
                                 attributes);
}

void execute(const dnnl::matmul& primitive, const Description& description, const Matmul& op,
             const dnnl::memory& right, Scratch& scratch) {
  onednn::execute(primitive,
                  {{DNNL_ARG_SRC, {description.src_desc(), engine(), op.left.data()}},
                   {DNNL_ARG_WEIGHTS, right},
                   {DNNL_ARG_DST, {description.dst_desc(), engine(), op.out.data()}},
                   {DNNL_ARG_SCRATCHPAD, memory_in(scratch, description.scratchpad_desc())}});
}

}  // namespace

void multiply_bf16(const Matmul& given, Arena& arena) {
  const int64_t rows = given.out.rows;
  const auto in_two = [&](int64_t cut) {
    for (const Range part : {Range{0, cut}, Range{cut, rows}})
      multiply_bf16(given.part(part, {0, given.out.cols}, {0, given.depth()}), arena);
  };
  // On AMX, some releases of oneDNN 3 misread a strided left factor whose rows end inside a tile.
  // Of a transposed one, only that end need be copied.
  const bool ragged = !given.left.contiguous() && given.left.cols % kTile != 0;
  if (ragged && given.transpose_left && rows > kTile) return in_two(rows - rows % kTile);
  Scratch scratch(arena);
  Matmul op = given;
  if (ragged) op.left = contiguous(op.left, scratch);
  const Description description = describe(op, layout_of(op.right, op.transpose_right));
  if (description.scratchpad_desc().get_size() > kMostScratchBytes &&
      op.out.size() * sizeof(float) > kMostScratchBytes && rows > 1) {
    return in_two(rows / 2);
  }
  execute(dnnl::matmul(description), description, op, plain_right(op), scratch);
}

struct Bf16Product::State {
  Description description;
  dnnl::memory right;
  dnnl::matmul primitive;  // once `right` is filled
};

// oneDNN 2 reads packed weights only beside contiguous matrices, so others are copied.
Bf16Product::Bf16Product(Matmul op, Scratch& scratch) {
  for (Tensor* matrix : {&op.left, &op.out}) matrix->stride = matrix->cols;
  const Description description =
      describe(op, {{op.depth(), op.out.cols}, type_of(op.right), dnnl::memory::format_tag::any});
  state_ =
      std::make_shared<State>(State{description, memory_in(scratch, description.weights_desc())});
}

void Bf16Product::multiply(const Matmul& given, Arena& arena) {
  auto& [description, right, primitive] = *state_;
  if (!primitive) {
    onednn::reorder(plain_right(given), right);
    primitive = dnnl::matmul(description);
  }
  Scratch scratch(arena);
  Matmul op = given;
  for (Tensor* matrix : {&op.left, &op.out}) *matrix = contiguous(*matrix, scratch);
  execute(primitive, description, op, right, scratch);
  if (!given.out.contiguous()) copy_rows(given.out, op.out);
}

}  // namespace nmt::cpu
