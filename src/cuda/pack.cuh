// Neighbouring elements of a row, which a thread holds as fp32 and moves in one access.
#pragma once

#include <cstring>

#include "src/cuda/launch.cuh"
#include "src/ops/operand.h"

namespace nmt::cuda {

constexpr int kVectorBytes = 16;

// The elements in the widest access.
template <class T>
constexpr int kPackOf = kVectorBytes / sizeof(T);

template <int kCount>
using Width = std::integral_constant<int, kCount>;

template <int kCount>
struct Pack {
  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  float values[kCount];
};

// One access's worth of a pack.
template <class T, int kCount>
struct Access {
  static constexpr int kElements = kCount < kPackOf<T> ? kCount : kPackOf<T>;
  static constexpr int kBytes = kElements * sizeof(T);
  using Bits = std::conditional_t<kBytes == 16, uint4, std::conditional_t<kBytes == 8, uint2, T>>;
};

template <int kCount, class T>
__host__ __device__ bool is_aligned(const T* address) {
  return reinterpret_cast<uintptr_t>(address) % Access<T, kCount>::kBytes == 0;
}

// Whether every row starts on a vector's boundary. An absent tensor passes.
inline bool has_aligned_rows(const Tensor& tensor) {
  const int64_t stride = tensor.rows > 1 ? tensor.stride * size_of(tensor.type) : 0;
  return !tensor || (reinterpret_cast<uintptr_t>(tensor.data()) | stride) % kVectorBytes == 0;
}

// The elements as they lie in memory. Converting them later lets a thread start all its loads
// before it waits for any.
template <int kCount, class T>
struct RawPack {
  using Part = Access<T, kCount>;

  __device__ void load(const T* address) {
#pragma unroll
    for (int i = 0; i < kCount / Part::kElements; ++i)
      bits[i] = vector_at<typename Part::Bits>(address + i * Part::kElements);
  }

  __device__ Pack<kCount> widened() const {
    T elements[kCount];
    memcpy(elements, bits, sizeof bits);
    Pack<kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack[i] = elements[i];
    return pack;
  }

  typename Part::Bits bits[kCount / Part::kElements];
};

template <int kCount, class T>
__device__ Pack<kCount> load(const T* address) {
  RawPack<kCount, T> raw;
  raw.load(address);
  return raw.widened();
}

template <int kCount, class T>
__device__ void store(T* address, const Pack<kCount>& pack) {
  using Part = Access<T, kCount>;
#pragma unroll
  for (int first = 0; first < kCount; first += Part::kElements) {
    T elements[Part::kElements];
#pragma unroll
    for (int i = 0; i < Part::kElements; ++i) elements[i] = T(pack[first + i]);
    typename Part::Bits bits;
    memcpy(&bits, elements, sizeof bits);
    vector_at<typename Part::Bits>(address + first) = bits;
  }
}

// The block's threads share out a row: visit(Width<kCount>, first column) for each whole pack, if
// the row is aligned, and visit(Width<1>, column) for the rest.
template <int kCount>
__device__ void visit_row(int cols, bool aligned, const auto& visit) {
  const int packed = aligned ? cols / kCount * kCount : 0;
#pragma unroll 4
  for (int first = threadIdx.x * kCount; first < packed; first += blockDim.x * kCount)
    visit(Width<kCount>{}, first);
#pragma unroll 1
  for (int column = packed + threadIdx.x; column < cols; column += blockDim.x)
    visit(Width<1>{}, column);
}

template <int kCount, class T, bool kReads, bool kWrites>
__device__ RawPack<kCount, T> fetch(Operand<T, kReads, kWrites> operand, int first) {
  RawPack<kCount, T> raw{};
  if (kReads && operand.row) raw.load(operand.row + first);
  return raw;
}

template <int kCount, class T, bool kReads, bool kWrites>
__device__ void put(Operand<T, kReads, kWrites> operand, int first, const Pack<kCount>& pack) {
  if (kWrites && operand.row) store(operand.row + first, pack);
}

// Applies an element-wise function to one pack of its operands; see src/ops/operand.h.
template <int kCount, class Function, class... Operands>
__device__ void apply(Width<kCount>, int first, const Function& function, Operands... operands) {
  const auto compute = [&](auto... packs) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) function(first + i, packs[i]...);
    (put(operands, first, packs), ...);
  };
  [&](auto... raw) { compute(raw.widened()...); }(fetch<kCount>(operands, first)...);
}

// The same for a whole row, which the block's threads share out.
template <int kCount>
__device__ void visit_operands(int cols, const auto& function, auto... operands) {
  visit_row<kCount>(cols, (is_aligned<kCount>(operands.row) && ...),
                    [&](auto width, int first) { apply(width, first, function, operands...); });
}

}  // namespace nmt::cuda
