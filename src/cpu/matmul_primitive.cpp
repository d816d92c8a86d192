#include "src/cpu/matmul_primitive.h"

#include <utility>

#include "src/base/units.h"
#include "src/cpu/kernels.h"
#include "src/cpu/onednn.h"

namespace nmt::cpu {
namespace {

using Description = dnnl::matmul::primitive_desc;
using onednn::engine;
using onednn::Layout;
using onednn::memory_in;

// Scratch lies outside the pool. Some of oneDNN's kernels want the whole result there in fp32.
constexpr size_t kMostScratchBytes = 16 * kMiB;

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
Matmul with_safe_left(Matmul op) {
  constexpr int64_t kTile = 32;
  if (op.left.contiguous() || op.left.cols % kTile == 0) return op;
  thread_local std::vector<float> room;
  Tensor dense = op.left;
  dense.base = reinterpret_cast<std::byte*>(aligned_room(room, divide_up(dense.bytes(), 4)));
  dense.offset = 0;
  dense.stride = dense.cols;
  run(Copy{.out = dense, .in = std::exchange(op.left, dense)});
  return op;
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
             const dnnl::memory& right) {
  thread_local std::vector<float> scratch;
  onednn::execute(primitive,
                  {{DNNL_ARG_SRC, {description.src_desc(), engine(), op.left.data()}},
                   {DNNL_ARG_WEIGHTS, right},
                   {DNNL_ARG_DST, {description.dst_desc(), engine(), op.out.data()}},
                   {DNNL_ARG_SCRATCHPAD, memory_in(scratch, description.scratchpad_desc())}});
}

}  // namespace

struct MatmulPrimitive::Packed {
  Description description;
  dnnl::matmul primitive;
  std::vector<float> room;
  dnnl::memory right;
};

MatmulPrimitive::MatmulPrimitive() : packed_(std::make_unique<Packed>()) {}
MatmulPrimitive::~MatmulPrimitive() = default;

void MatmulPrimitive::multiply_once(const Matmul& given) {
  const Matmul op = with_safe_left(given);
  const Layout right = layout_of(op.right, op.transpose_right);
  const Description description = describe(op, right);
  const bool halve = description.scratchpad_desc().get_size() > kMostScratchBytes &&
                     op.out.size() * sizeof(float) > kMostScratchBytes && op.out.rows > 1;
  if (!halve) {
    return execute(dnnl::matmul(description), description, op, {right, engine(), op.right.data()});
  }
  for (const int half : {0, 1})
    multiply_once(op.part(Range{0, op.out.rows}.part(half, 2), {0, op.out.cols}, {0, op.depth()}));
}

void MatmulPrimitive::pack(const Matmul& op) {
  auto& [description, primitive, room, right] = *packed_;
  const dnnl::memory plain(layout_of(op.right, op.transpose_right), engine(), op.right.data());
  description = describe(with_safe_left(op), Layout({op.depth(), op.out.cols}, type_of(op.right),
                                                    dnnl::memory::format_tag::any));
  primitive = dnnl::matmul(description);
  right = memory_in(room, description.weights_desc());
  onednn::reorder(plain, right);
}

void MatmulPrimitive::multiply(const Matmul& given) {
  auto& [description, primitive, room, right] = *packed_;
  const Matmul op = with_safe_left(given);
  if (layout_of(op.left) != description.src_desc()) {  // A pass's first may have another stride.
    description = describe(op, right.get_desc());
    primitive = dnnl::matmul(description);
  }
  execute(primitive, description, op, right);
}

}  // namespace nmt::cpu
