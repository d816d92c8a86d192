#include "src/cpu/int8_weight.h"

#include <numeric>

#include "src/base/errors.h"
#include "src/cpu/int8_product.h"
#include "src/device/float16.h"

namespace nmt::cpu {
namespace {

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

std::unique_ptr<Int8Product> product_by(Int8Kernel kernel, int64_t cols, int64_t depth) {
  if (kernel == Int8Kernel::kFastest)
    kernel = kOnednnHasKernels ? fastest_onednn_kernel() : Int8Kernel::kDot;
  return kernel == Int8Kernel::kDot ? dot_product(cols, depth)
                                    : onednn_product(kernel, cols, depth);
}

class Int8Weight final : public PackedWeight {
 public:
  Int8Weight(const Tensor& weight, Int8Kernel kernel)
      : PackedWeight(weight, kInt8TileRows),
        products_{product_by(kernel, columns_of(0).size(), depth_),
                  product_by(kernel, columns_of(panels_ - 1).size(), depth_)},
        input_zero_(products_[0]->input_zero()),
        panel_bytes_(
            round_up(std::max(products_[0]->panel_bytes(), products_[1]->panel_bytes()), 64)) {}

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
  [[nodiscard]] const Int8Product& product_of(int64_t panel) const {
    return *products_[panel == panels_ - 1 ? 1 : 0];
  }

  void pack_panel(const Tensor& weight, int64_t panel) {
    const Range columns = columns_of(panel);
    std::vector<int8_t> plain(columns.size() * depth_);
    vectorized(
        [&](Range all) {
          for (int64_t col = all.begin; col < all.end; ++col) {
            int8_t* bytes = &plain[(col - all.begin) * depth_];
            scales_[col] = quantize(weight.row(col), depth_, kLargestInt8Weight, 0, bytes);
            zero_sums_[col] = input_zero_ * std::accumulate(bytes, bytes + depth_, 0);
          }
        },
        columns);
    product_of(panel).pack(plain.data(), room_ + panel * panel_bytes_);
  }

  // For each tile's rows, their scales and then their bytes.
  [[nodiscard]] int64_t block_floats() const {
    return kInt8TileRows + round_up(kInt8TileRows * depth_, 64) / 4;
  }

  [[nodiscard]] const float* prepare(std::span<const float* const> rows,
                                     std::vector<float>& room) const override {
    float* inputs = aligned_room(room, divide_up(std::ssize(rows), kInt8TileRows) * block_floats());
    vectorized(
        [&](Range all) {
          for (int64_t row = all.begin; row < all.end; ++row) {
            float* block = inputs + row / kInt8TileRows * block_floats();
            uint8_t* bytes =
                reinterpret_cast<uint8_t*>(block + kInt8TileRows) + row % kInt8TileRows * depth_;
            block[row % kInt8TileRows] =
                quantize(rows[row], depth_, kLargestInt8Input, input_zero_, bytes);
          }
        },
        {0, std::ssize(rows)});
    return inputs;
  }

  void compute(const float* inputs, Range rows, int64_t panel, float* tile) const override {
    const float* block = inputs + rows.begin / kInt8TileRows * block_floats();
    product_of(panel).multiply(reinterpret_cast<const uint8_t*>(block + kInt8TileRows), rows.size(),
                               room_ + panel * panel_bytes_, tile);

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

  std::array<std::unique_ptr<Int8Product>, 2> products_;  // of any other panel, and of the last
  int input_zero_;
  int64_t panel_bytes_;
  std::byte* room_ = nullptr;
  float* scales_ = nullptr;       // [cols]
  int32_t* zero_sums_ = nullptr;  // [cols] the sums that inputs of zero give
};

}  // namespace

std::unique_ptr<PackedWeight> int8_weight(const Tensor& weight, Int8Kernel kernel) {
  constexpr int64_t kMostTerms = INT32_MAX / (kLargestInt8Weight * UINT8_MAX);
  if (weight.cols > kMostTerms) {
    throw InputError("--precision int8 can add {} terms, and a layer has {} inputs; give fp32",
                     kMostTerms, weight.cols);
  }
  return std::make_unique<Int8Weight>(weight, kernel);
}

}  // namespace nmt::cpu
