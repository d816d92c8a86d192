// Products in 8-bit integers, by oneDNN. Each row of the weight and of the left factor has a scale
// of its own and the sums are exact, so a row's result depends on neither its neighbours nor the
// threads, nor on which of oneDNN's kernels runs.
#pragma once

#include "src/cpu/packed_weight.h"

namespace nmt::cpu {

// Without VNNI, two products of an unsigned and a signed byte are added in 16 bits. With weights up
// to this, they cannot saturate.
constexpr int kLargestInt8Weight = 64;
constexpr int kLargestInt8Input = 127;

enum class Int8Kernel : uint8_t {
  kFastest,
  kMatmul,       // With VNNI or AMX it reads packed weights, and elsewhere packs them in each call.
  kConvolution,  // of 1 x 1 pixels, which reads packed weights on AVX2 and plain AVX-512 too
};

std::unique_ptr<PackedWeight> int8_weight(const Tensor& weight,
                                          Int8Kernel kernel = Int8Kernel::kFastest);

}  // namespace nmt::cpu
