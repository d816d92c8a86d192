// Products in 8-bit integers. Each row of the weight and of the left factor has a scale of its own
// and the sums are exact, so a row's result depends on neither its neighbours nor the threads, nor
// on which kernel runs.
#pragma once

#include "src/cpu/packed_weight.h"

namespace nmt::cpu {

// Without VNNI, two products of an unsigned and a signed byte are added in 16 bits. With weights up
// to this, they cannot saturate.
constexpr int kLargestInt8Weight = 64;
constexpr int kLargestInt8Input = 127;

enum class Int8Kernel : uint8_t {
  kFastest,
  kMatmul,       // oneDNN's. It reads packed weights with VNNI or AMX, and else packs in each call.
  kConvolution,  // oneDNN's, of 1 x 1 pixels. It reads packed weights on AVX2 and AVX-512 too.
  kDot,          // for CPUs that oneDNN has no kernels for
};

std::unique_ptr<PackedWeight> int8_weight(const Tensor& weight,
                                          Int8Kernel kernel = Int8Kernel::kFastest);

}  // namespace nmt::cpu
