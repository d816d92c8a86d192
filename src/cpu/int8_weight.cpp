#include "src/cpu/int8_weight.h"

#include <map>
#include <numeric>

#include "src/base/errors.h"
#include "src/cpu/onednn.h"
#include "src/device/float16.h"

namespace nmt::cpu {
namespace {

using onednn::engine;
using onednn::Layout;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

constexpr int64_t kTileRows = 32;  // AMX takes twice as long for any more.
constexpr int64_t kTileCols = PackedWeight::kTileCols;
constexpr int kInputZero = 128;  // The instructions want one factor unsigned.

// oneDNN generates code for each shape, so tiles have few heights.
int64_t padded_rows(int64_t rows, Int8Kernel kernel) {
  // The AVX-512 convolution of oneDNN 2.6 gets five rows wrong if there are over 64 columns.
  if (rows == 5 && kernel == Int8Kernel::kConvolution && vector_lanes() == 16) return 6;
  return rows <= 8 ? rows : round_up(rows, 8);
}

// Stores round(values / scale) + zero, and returns the scale. That is NaN if any value is.
template <class Byte>
float quantize(const float* values, int64_t count, int largest, int zero, Byte* out) {
  uint32_t most = 0;  // As integers, magnitudes keep their order, with NaN above them.
  for (int64_t i = 0; i < count; ++i) most = std::max(most, bits_of(values[i]) & INT32_MAX);
  const float scale = std::max(float_of(most), 1e-30F) / static_cast<float>(largest);
  const float inverse = 1 / scale;
  // Adding this leaves the nearest integer in the low bits.
  const float rounder = 0x1.8p23F + static_cast<float>(zero);
  for (int64_t i = 0; i < count; ++i)
    out[i] = static_cast<Byte>(bits_of(values[i] * inverse + rounder));
  return scale;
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
  return describe(kernel, kTileRows, cols, depth, weights_layout(kernel, cols, depth, false));
}

// Of the convolutions, only the "jit" ones keep one layout for any number of rows.
Int8Kernel fastest_kernel() {
  const Layout liked = describe_packed(Int8Kernel::kMatmul, kTileCols, kTileCols).weights_desc();
  const auto is = [&](Tag tag) { return liked == Layout({kTileCols, kTileCols}, Type::s8, tag); };
  if (!is(Tag::ab) && !is(Tag::ba)) return Int8Kernel::kMatmul;
  const auto other = describe_packed(Int8Kernel::kConvolution, kTileCols, kTileCols);
  return std::string_view(other.impl_info_str()).starts_with("jit") ? Int8Kernel::kConvolution
                                                                    : Int8Kernel::kMatmul;
}

class Int8Weight final : public PackedWeight {
 public:
  Int8Weight(const Tensor& weight, Int8Kernel kernel)
      : PackedWeight(weight, kTileRows),
        kernel_(kernel),
        layouts_{describe_packed(kernel, columns_of(0).size(), depth_).weights_desc(),
                 describe_packed(kernel, columns_of(panels_ - 1).size(), depth_).weights_desc()} {
    for (const Layout& layout : layouts_)
      panel_bytes_ = std::max(panel_bytes_, round_up(static_cast<int64_t>(layout.get_size()), 64));
  }

  [[nodiscard]] int64_t bytes() const override {
    return panels_ * panel_bytes_ + cols_ * int64_t{sizeof(float) + sizeof(int32_t)};
  }

  void pack(const Tensor& weight, std::byte* room) override {
    room_ = room;
    scales_ = reinterpret_cast<float*>(room + panels_ * panel_bytes_);
    zero_sums_ = reinterpret_cast<int32_t*>(scales_ + cols_);
    for_each_share(panels_ > 1, [&](int share, int shares) {
      const Range own = Range{0, panels_}.part(share, shares);
      for (int64_t panel = own.begin; panel < own.end; ++panel) pack_panel(weight, panel);
    });
  }

 private:
  // A primitive with its arguments, whose addresses change from tile to tile.
  struct Call {
    dnnl::primitive primitive;
    std::unordered_map<int, dnnl::memory> arguments;
    int64_t scratch_floats = 0;
  };

  [[nodiscard]] const Layout& layout_of(int64_t panel) const {
    return layouts_[panel == panels_ - 1 ? 1 : 0];
  }

  void pack_panel(const Tensor& weight, int64_t panel) {
    const Range columns = columns_of(panel);
    std::vector<int8_t> plain(columns.size() * depth_);
    vectorized(
        [&](Range all) {
          for (int64_t col = all.begin; col < all.end; ++col) {
            int8_t* bytes = &plain[(col - all.begin) * depth_];
            scales_[col] = quantize(weight.row(col), depth_, kLargestInt8Weight, 0, bytes);
            zero_sums_[col] = kInputZero * std::accumulate(bytes, bytes + depth_, 0);
          }
        },
        columns);
    onednn::reorder({weights_layout(kernel_, columns.size(), depth_, true), engine(), plain.data()},
                    {layout_of(panel), engine(), room_ + panel * panel_bytes_});
  }

  Call& call_for(int64_t rows, int64_t panel) const {
    thread_local std::map<std::tuple<Int8Kernel, int64_t, int64_t, int64_t>, Call> calls;
    const int64_t cols = columns_of(panel).size();
    Call& call = calls[{kernel_, rows, cols, depth_}];
    if (call.primitive) return call;
    const dnnl::primitive_desc product = describe(kernel_, rows, cols, depth_, layout_of(panel));
    call = {dnnl::primitive(product),
            {{DNNL_ARG_SRC, {product.src_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_WEIGHTS, {product.weights_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_DST, {product.dst_desc(), engine(), DNNL_MEMORY_NONE}},
             {DNNL_ARG_SCRATCHPAD, {product.scratchpad_desc(), engine(), DNNL_MEMORY_NONE}}},
            divide_up(static_cast<int64_t>(product.scratchpad_desc().get_size()), sizeof(float))};
    return call;
  }

  // For each tile's rows, their scales and then their bytes.
  [[nodiscard]] int64_t block_floats() const {
    return kTileRows + round_up(kTileRows * depth_, 64) / 4;
  }

  [[nodiscard]] const float* prepare(std::span<const float* const> rows,
                                     std::vector<float>& room) const override {
    float* inputs = aligned_room(room, divide_up(std::ssize(rows), kTileRows) * block_floats());
    vectorized(
        [&](Range all) {
          for (int64_t row = all.begin; row < all.end; ++row) {
            float* block = inputs + row / kTileRows * block_floats();
            uint8_t* bytes =
                reinterpret_cast<uint8_t*>(block + kTileRows) + row % kTileRows * depth_;
            block[row % kTileRows] =
                quantize(rows[row], depth_, kLargestInt8Input, kInputZero, bytes);
          }
        },
        {0, std::ssize(rows)});
    return inputs;
  }

  void compute(const float* inputs, Range rows, int64_t panel, float* tile) const override {
    thread_local std::vector<float> scratch;
    const float* block = inputs + rows.begin / kTileRows * block_floats();
    Call& call = call_for(padded_rows(rows.size(), kernel_), panel);
    call.arguments[DNNL_ARG_SRC].set_data_handle(const_cast<float*>(block + kTileRows));
    call.arguments[DNNL_ARG_WEIGHTS].set_data_handle(room_ + panel * panel_bytes_);
    call.arguments[DNNL_ARG_DST].set_data_handle(tile);
    call.arguments[DNNL_ARG_SCRATCHPAD].set_data_handle(aligned_room(scratch, call.scratch_floats));
    onednn::execute(call.primitive, call.arguments);

    const Range columns = columns_of(panel);
    vectorized(
        [&, count = columns.size(), scales = scales_ + columns.begin,
         zero_sums = zero_sums_ + columns.begin](Range all) {
          for (int64_t row = all.begin; row < all.end; ++row) {
            float* values = tile + row * count;
            const float scale = block[row];
#pragma omp simd
            for (int64_t i = 0; i < count; ++i) {
              const auto sum = static_cast<int32_t>(bits_of(values[i]));
              values[i] = static_cast<float>(sum - zero_sums[i]) * (scale * scales[i]);
            }
          }
        },
        {0, rows.size()});
  }

  Int8Kernel kernel_;
  std::array<Layout, 2> layouts_;  // of any other panel, and of the last
  int64_t panel_bytes_ = 0;
  std::byte* room_ = nullptr;
  float* scales_ = nullptr;       // [cols]
  int32_t* zero_sums_ = nullptr;  // [cols] the sums that inputs of zero give
};

}  // namespace

std::unique_ptr<PackedWeight> int8_weight(const Tensor& weight, Int8Kernel kernel) {
  constexpr int64_t kMostTerms =
      INT32_MAX / (kLargestInt8Weight * (kInputZero + kLargestInt8Input));
  if (weight.cols > kMostTerms) {
    throw InputError("--precision int8 can add {} terms, and a layer has {} inputs; give fp32",
                     kMostTerms, weight.cols);
  }
  return std::make_unique<Int8Weight>(weight,
                                      kernel == Int8Kernel::kFastest ? fastest_kernel() : kernel);
}

}  // namespace nmt::cpu
