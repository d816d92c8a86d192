#include <map>

#include "src/cpu/int8_product.h"
#include "src/cpu/onednn.h"

namespace nmt::cpu {
namespace {

using onednn::engine;
using onednn::Layout;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

// oneDNN generates code for each shape, so tiles have few heights.
int64_t padded_rows(int64_t rows, Int8Kernel kernel) {
  // The AVX-512 convolution of oneDNN 2.6 gets five rows wrong if there are over 64 columns.
  if (rows == 5 && kernel == Int8Kernel::kConvolution && vector_lanes() == 16) return 6;
  return rows <= 8 ? rows : round_up(rows, 8);
}

// Of a tile's weights, which are [cols, depth].
Layout weights_layout(Int8Kernel kernel, int64_t cols, int64_t depth, bool plain) {
  if (kernel == Int8Kernel::kMatmul) return {{depth, cols}, Type::s8, plain ? Tag::ba : Tag::any};
  return {{cols, depth, 1, 1}, Type::s8, plain ? Tag::oihw : Tag::any};
}

dnnl::primitive_desc describe(Int8Kernel kernel, int64_t rows, int64_t cols, int64_t depth,
                              const Layout& weights) {
  if (kernel == Int8Kernel::kMatmul) {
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
dnnl::primitive_desc describe_packed(Int8Kernel kernel, int64_t cols, int64_t depth) {
  return describe(kernel, kInt8TileRows, cols, depth, weights_layout(kernel, cols, depth, false));
}

class OnednnProduct final : public Int8Product {
 public:
  OnednnProduct(Int8Kernel kernel, int64_t cols, int64_t depth)
      : kernel_(kernel),
        cols_(cols),
        depth_(depth),
        layout_(describe_packed(kernel, cols, depth).weights_desc()) {}

  // The instructions want one factor unsigned.
  [[nodiscard]] int input_zero() const override { return 128; }
  [[nodiscard]] int64_t panel_bytes() const override {
    return static_cast<int64_t>(layout_.get_size());
  }

  void pack(const int8_t* weights, std::byte* panel) const override {
    onednn::reorder(
        {weights_layout(kernel_, cols_, depth_, true), engine(), const_cast<int8_t*>(weights)},
        {layout_, engine(), panel});
  }

  void multiply(const uint8_t* inputs, int64_t rows, const std::byte* panel,
                float* sums) const override {
    thread_local std::vector<float> scratch;
    Call& call = call_for(padded_rows(rows, kernel_));
    call.arguments[DNNL_ARG_SRC].set_data_handle(const_cast<uint8_t*>(inputs));
    call.arguments[DNNL_ARG_WEIGHTS].set_data_handle(const_cast<std::byte*>(panel));
    call.arguments[DNNL_ARG_DST].set_data_handle(sums);
    call.arguments[DNNL_ARG_SCRATCHPAD].set_data_handle(aligned_room(scratch, call.scratch_floats));
    onednn::execute(call.primitive, call.arguments);
  }

 private:
  // A primitive with its arguments, whose addresses change from tile to tile.
  struct Call {
    dnnl::primitive primitive;
    std::unordered_map<int, dnnl::memory> arguments;
    int64_t scratch_floats = 0;
  };

  [[nodiscard]] Call& call_for(int64_t rows) const {
    thread_local std::map<std::tuple<Int8Kernel, int64_t, int64_t, int64_t>, Call> calls;
    Call& call = calls[{kernel_, rows, cols_, depth_}];
    if (call.primitive) return call;
    const dnnl::primitive_desc product = describe(kernel_, rows, cols_, depth_, layout_);
    call = {dnnl::primitive(product),
            {{DNNL_ARG_SRC, {product.src_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_WEIGHTS, {product.weights_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_DST, {product.dst_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_SCRATCHPAD, {product.scratchpad_desc(), engine(), DNNL_MEMORY_NONE}}},
            divide_up(static_cast<int64_t>(product.scratchpad_desc().get_size()), sizeof(float))};
    return call;
  }

  Int8Kernel kernel_;
  int64_t cols_, depth_;
  Layout layout_;
};

}  // namespace

// Of the convolutions, only the "jit" ones keep one layout for any number of rows.
Int8Kernel fastest_onednn_kernel() {
  constexpr int64_t kSide = PackedWeight::kTileCols;
  const Layout liked = describe_packed(Int8Kernel::kMatmul, kSide, kSide).weights_desc();
  const auto is = [&](Tag tag) { return liked == Layout({kSide, kSide}, Type::s8, tag); };
  if (!is(Tag::ab) && !is(Tag::ba)) return Int8Kernel::kMatmul;
  const auto other = describe_packed(Int8Kernel::kConvolution, kSide, kSide);
  return std::string_view(other.impl_info_str()).starts_with("jit") ? Int8Kernel::kConvolution
                                                                    : Int8Kernel::kMatmul;
}

std::unique_ptr<Int8Product> onednn_product(Int8Kernel kernel, int64_t cols, int64_t depth) {
  return std::make_unique<OnednnProduct>(kernel, cols, depth);
}

}  // namespace nmt::cpu
