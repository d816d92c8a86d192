#include <array>

#include "src/cpu/products/int8_kernel.h"
#include "src/cpu/products/onednn.h"
#include "src/cpu/products/panels.h"
#include "src/cpu/threads/instructions.h"
#include "src/cpu/threads/thread_pool.h"

namespace nmt::cpu {
namespace {

using onednn::engine;
using onednn::Layout;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

// The matmul reads packed weights only with VNNI or AMX, and otherwise packs in each call. A
// convolution of 1 x 1 pixels reads them on AVX2 and AVX-512 too.
enum class Primitive : uint8_t { kMatmul, kConvolution };

// oneDNN generates code for each shape, so tiles have few heights.
int64_t padded_rows(int64_t rows, Primitive kind) {
  // The AVX-512 convolution of oneDNN 2.6 gets five rows wrong if there are over 64 columns.
  if (rows == 5 && kind == Primitive::kConvolution && instructions().lanes == 16) return 6;
  return rows <= 8 ? rows : round_up(rows, 8);
}

// Of a tile's weights, which are [cols, depth].
Layout weights_layout(Primitive kind, int64_t cols, int64_t depth, bool plain) {
  if (kind == Primitive::kMatmul) return {{depth, cols}, Type::s8, plain ? Tag::ba : Tag::any};
  return {{cols, depth, 1, 1}, Type::s8, plain ? Tag::oihw : Tag::any};
}

dnnl::primitive_desc describe(Primitive kind, int64_t rows, int64_t cols, int64_t depth,
                              const Layout& weights) {
  if (kind == Primitive::kMatmul) {
    return onednn::describe_matmul({{rows, depth}, Type::u8, Tag::ab}, weights,
                                   {{rows, cols}, Type::s32, Tag::ab}, onednn::attributes());
  }
  using Convolution = dnnl::convolution_forward;
  constexpr auto kPass = dnnl::prop_kind::forward_inference;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const Layout in({1, depth, 1, rows}, Type::u8, Tag::nhwc);
  const Layout out({1, cols, 1, rows}, Type::s32, Tag::nhwc);
#if DNNL_VERSION_MAJOR < 3
  return Convolution::primitive_desc({kPass, kDirect, in, weights, out, {1, 1}, {0, 0}, {0, 0}},
                                     onednn::attributes(), engine());
#else
  return Convolution::primitive_desc(engine(), kPass, kDirect, in, weights, out, {1, 1}, {0, 0},
                                     {0, 0}, onednn::attributes());
#endif
}

// With the weights in the layout that oneDNN reads fastest.
dnnl::primitive_desc describe_packed(Primitive kind, int64_t cols, int64_t depth) {
  return describe(kind, kInt8TileRows, cols, depth, weights_layout(kind, cols, depth, false));
}

// Of the convolutions, only the "jit" ones keep one layout for any number of rows.
Primitive fastest_primitive() {
  constexpr int64_t kSide = Panels::kWidest;
  const Layout liked = describe_packed(Primitive::kMatmul, kSide, kSide).weights_desc();
  const auto is = [&](Tag tag) { return liked == Layout({kSide, kSide}, Type::s8, tag); };
  if (!is(Tag::ab) && !is(Tag::ba)) return Primitive::kMatmul;
  const auto other = describe_packed(Primitive::kConvolution, kSide, kSide);
  return std::string_view(other.impl_info_str()).starts_with("jit") ? Primitive::kConvolution
                                                                    : Primitive::kMatmul;
}

class OnednnKernel final : public Int8Kernel {
 public:
  OnednnKernel(Primitive kind, int64_t cols, int64_t depth)
      : kind_(kind),
        cols_(cols),
        depth_(depth),
        layout_(describe_packed(kind, cols, depth).weights_desc()),
        panel_bytes_(static_cast<int64_t>(layout_.get_size())) {}

  // The instructions want one factor unsigned.
  [[nodiscard]] int input_zero() const override { return 128; }
  [[nodiscard]] int64_t panel_bytes() const override { return panel_bytes_; }

  void pack(const int8_t* weights, std::byte* panel) const override {
    onednn::reorder(
        {weights_layout(kind_, cols_, depth_, true), engine(), const_cast<int8_t*>(weights)},
        {layout_, engine(), panel});
  }

  void multiply(const uint8_t* inputs, int64_t rows, const std::byte* panel, float* sums,
                Scratch& scratch) override {
    Call& call = call_for(padded_rows(rows, kind_));
    call.arguments[DNNL_ARG_SRC].set_data_handle(const_cast<uint8_t*>(inputs));
    call.arguments[DNNL_ARG_WEIGHTS].set_data_handle(const_cast<std::byte*>(panel));
    call.arguments[DNNL_ARG_DST].set_data_handle(sums);
    call.arguments[DNNL_ARG_SCRATCHPAD].set_data_handle(scratch.take(call.scratch_bytes));
    onednn::execute(call.primitive, call.arguments);
  }

 private:
  // A primitive with its arguments, whose addresses change from tile to tile.
  struct Call {
    dnnl::primitive primitive;
    std::unordered_map<int, dnnl::memory> arguments;
    int64_t scratch_bytes = 0;
  };

  Call& call_for(int64_t rows) {
    Call& call = calls_[rows];
    if (call.primitive) return call;
    const dnnl::primitive_desc product = describe(kind_, rows, cols_, depth_, layout_);
    call = {dnnl::primitive(product),
            {{DNNL_ARG_SRC, {product.src_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_WEIGHTS, {product.weights_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_DST, {product.dst_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_SCRATCHPAD, {product.scratchpad_desc(), engine(), DNNL_MEMORY_NONE}}},
            static_cast<int64_t>(product.scratchpad_desc().get_size())};
    return call;
  }

  Primitive kind_;
  int64_t cols_, depth_;
  Layout layout_;
  int64_t panel_bytes_;
  std::array<Call, kInt8TileRows + 1> calls_;  // by rows
};

}  // namespace

std::unique_ptr<Int8Kernel> onednn_kernel(int64_t cols, int64_t depth) {
  const KernelMode mode;  // oneDNN's choice of layout depends on its number of threads.
  static const Primitive fastest = fastest_primitive();
  return std::make_unique<OnednnKernel>(fastest, cols, depth);
}

}  // namespace nmt::cpu
