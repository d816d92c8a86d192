// Tensors: typed, two-dimensional views of device memory. They own nothing and copy freely.
#pragma once

#include <cstddef>
#include <cstdint>

#include "src/base/host_device.h"

namespace nmt {

class Device;

enum class DataType : uint8_t { kFloat32, kInt32, kBfloat16, kFloat16 };

NMT_HOST_DEVICE int64_t size_of(DataType type) {
  return type == DataType::kBfloat16 || type == DataType::kFloat16 ? 2 : 4;
}

// How a weight's elements lie. All but the first are a CPU's own, for weights that no longer
// change: they stand for fp32 values, cannot be sliced, and are filled by PackWeight.
enum class WeightLayout : uint8_t {
  kPlain,
  kPacked,      // for products left . weight^T
  kPackedInt8,  // the same in 8 bits
  kInt8Rows,    // for GatherRows
};

// A stretch of one device's memory. A program's temporary has no address until it is launched.
struct Buffer {
  Device* device = nullptr;
  int64_t bytes = 0;
  std::byte* address = nullptr;
  int temporary = -1;  // its index among its program's, if it is one
};

// Row-major. A sequence is time-major: step t of sentence b is row t * batch + b.
// A default tensor is absent, which is how an operation's optional argument is left out.
struct Tensor {
  Buffer* buffer = nullptr;
  std::byte* base = nullptr;  // buffer->address, filled in at launch so that kernels can use it
  int64_t offset = 0;         // in elements
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;  // elements from one row to the next
  DataType type = DataType::kFloat32;
  WeightLayout layout = WeightLayout::kPlain;

  NMT_HOST_DEVICE explicit operator bool() const { return buffer != nullptr; }
  NMT_HOST_DEVICE int64_t size() const { return rows * cols; }
  int64_t bytes() const { return size() * size_of(type); }
  bool contiguous() const { return rows <= 1 || stride == cols; }
  Device& device() const { return *buffer->device; }

  // These throw if the view would leave the tensor.
  Tensor slice_rows(int64_t first, int64_t count) const;
  Tensor slice_cols(int64_t first, int64_t count) const;
  Tensor reshape(int64_t new_rows, int64_t new_cols) const;
  Tensor flat() const { return reshape(1, size()); }
  Tensor as(DataType other) const;  // the same bytes, as [1, n]

  // For back ends only: the first element of a row, or null if the tensor is absent. T is its type.
  template <class T = float>
  NMT_HOST_DEVICE T* row(int64_t index = 0) const {
    return buffer ? reinterpret_cast<T*>(base) + offset + index * stride : nullptr;
  }
  NMT_HOST_DEVICE std::byte* data() const { return base + offset * size_of(type); }
  // For back ends only: an element of a [1, n] tensor of integers.
  NMT_HOST_DEVICE int32_t id(int64_t index) const { return row<int32_t>()[index]; }
};

}  // namespace nmt
