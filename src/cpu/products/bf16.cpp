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

// On AMX, some releases of oneDNN 3 misread a strided left factor whose rows end inside a tile.
Matmul with_safe_left(Matmul op, Scratch& scratch) {
  constexpr int64_t kTile = 32;
  const Tensor left = op.left;
  if (left.contiguous() || left.cols % kTile == 0) return op;
  op.left = scratch.matrix(left.rows, left.cols, left.cols, left.type);
  for (int64_t row = 0; row < left.rows; ++row) {
    std::memcpy(op.left.slice_rows(row, 1).data(), left.slice_rows(row, 1).data(),
                left.cols * size_of(left.type));
  }
  return op;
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
  Scratch scratch(arena);
  const Matmul op = with_safe_left(given, scratch);
  const Description description = describe(op, layout_of(op.right, op.transpose_right));
  const bool halve = description.scratchpad_desc().get_size() > kMostScratchBytes &&
                     op.out.size() * sizeof(float) > kMostScratchBytes && op.out.rows > 1;
  if (!halve) return execute(dnnl::matmul(description), description, op, plain_right(op), scratch);
  for (const int half : {0, 1}) {
    multiply_bf16(op.part(Range{0, op.out.rows}.part(half, 2), {0, op.out.cols}, {0, op.depth()}),
                  arena);
  }
}

struct Bf16Product::State {
  Description description;
  dnnl::memory right;
  dnnl::matmul primitive;  // once `right` is filled
};

Bf16Product::Bf16Product(const Matmul& op, Scratch& scratch) {
  const Description description =
      describe(with_safe_left(op, scratch),
               {{op.depth(), op.out.cols}, type_of(op.right), dnnl::memory::format_tag::any});
  state_ =
      std::make_shared<State>(State{description, memory_in(scratch, description.weights_desc())});
}

void Bf16Product::multiply(const Matmul& given, Arena& arena) {
  auto& [description, right, primitive] = *state_;
  Scratch scratch(arena);
  const Matmul op = with_safe_left(given, scratch);
  if (!primitive) {
    onednn::reorder(plain_right(op), right);
    primitive = dnnl::matmul(description);
  }
  if (layout_of(op.left) != description.src_desc()) {  // A pass's first may have another stride.
    description = describe(op, right.get_desc());
    primitive = dnnl::matmul(description);
  }
  execute(primitive, description, op, right, scratch);
}

}  // namespace nmt::cpu
