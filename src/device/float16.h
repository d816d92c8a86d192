// The 16-bit number formats. They are for storage: arithmetic is done in fp32. Both round to the
// nearest, ties to even, and keep NaN and infinity.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "src/device/tensor.h"

namespace nmt {

#ifdef __CUDA_ARCH__
NMT_HOST_DEVICE uint32_t bits_of(float value) { return __float_as_uint(value); }
NMT_HOST_DEVICE float float_of(uint32_t bits) { return __uint_as_float(bits); }
#else
NMT_HOST_DEVICE uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
NMT_HOST_DEVICE float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }
#endif

// The upper half of an fp32.
struct Bfloat16 {
  uint16_t bits;

  Bfloat16() = default;
  NMT_HOST_DEVICE explicit Bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t wide = bits_of(value);
    const uint32_t rounded = wide + 0x7fffU + (wide >> 16 & 1U);
    bits = static_cast<uint16_t>((value != value ? 0x7fc00000U : rounded) >> 16);
#endif
  }
  NMT_HOST_DEVICE operator float() const { return float_of(uint32_t{bits} << 16); }
};

// IEEE half precision. Only GPUs compute with it; the host converts and updates weights.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  NMT_HOST_DEVICE explicit Float16(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t magnitude = bits_of(value) & 0x7fffffffU;
    uint32_t half = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;  // NaN or infinity
    if (float_of(magnitude) < 0x1p-14F) {  // Subnormal: the sum's last place is 2^-24, as here.
      half = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    } else if (float_of(magnitude) < 0x1p16F) {
      half = (magnitude - (kExponentGap << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>((bits_of(value) >> 16 & 0x8000U) | half);
#endif
  }
  NMT_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t half = bits & 0x7fffU;
    const uint32_t gap = half >= 0x7c00U ? 2 * kExponentGap : kExponentGap;
    const float magnitude =
        half < 0x400U ? static_cast<float>(half) * 0x1p-24F : float_of((half << 13) + (gap << 23));
    return bits & 0x8000U ? -magnitude : magnitude;
#endif
  }

  static constexpr uint32_t kExponentGap = 127 - 15;  // between the biases of fp32 and fp16
};

// Calls visit(T{}) with the C++ type of a floating-point tensor's elements.
template <class Visit>
void with_type(DataType type, const Visit& visit) {
  if (type == DataType::kBfloat16) return visit(Bfloat16{});
  if (type == DataType::kFloat16) return visit(Float16{});
  visit(float{});
}

// Between fp32 and a tensor's bytes, on the host.
std::vector<std::byte> to_storage(std::span<const float> values, DataType type);
std::vector<float> from_storage(std::span<const std::byte> bytes, DataType type);

}  // namespace nmt
