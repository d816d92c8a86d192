// Matrices in host memory, for calling the CPU's kernels directly.
#pragma once

#include <cmath>

#include "src/base/random.h"
#include "src/cpu/products/products.h"
#include "src/cpu/threads/loops.h"
#include "tests/support/instructions.h"

namespace nmt {

struct Storage {
  DataType type = DataType::kFloat32;
  int64_t gap = 3;   // elements after each row
  float filler = 0;  // in the gaps
};

struct Strided {
  Strided(int64_t rows, int64_t cols, const auto& value, Storage storage = {})
      : values(rows * (cols + storage.gap)) {
    const int64_t stride = cols + storage.gap;
    view = {&buffer,     reinterpret_cast<std::byte*>(values.data()), 0, rows, cols, stride,
            storage.type};
    cpu::with_cpu_type(view.type, [&]<class T>(T) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t col = 0; col < stride; ++col)
          view.row<T>(row)[col] = T(col < cols ? value(row, col) : storage.filler);
      }
    });
  }

  [[nodiscard]] float at(int64_t row, int64_t col, bool transposed = false) const {
    if (transposed) std::swap(row, col);
    if (view.type == DataType::kBfloat16) return view.row<Bfloat16>(row)[col];
    return view.row(row)[col];
  }

  std::vector<float> values;  // or the bits of another type
  Buffer buffer;
  Tensor view;
};

// Small whole numbers multiply exactly, and give many ties.
inline auto whole(uint64_t key, float largest = 2) {
  return [key, largest](int64_t row, int64_t col) {
    return std::round((uniform(derive_key(key, row), col) * 2 - 1) * largest);
  };
}

// A matrix in another layout.
struct Packed {
  Packed(const Strided& plain, WeightLayout layout) : view(plain.view) {
    view.base = scratch.take(cpu::packed_bytes(layout, view.rows, view.cols));
    view.layout = layout;
    view.stride = view.cols;
    cpu::ThreadPool pool(2);
    for (int64_t row = 0; row < view.rows; row += PackWeight::kRows)
      cpu::run(PackWeight{view, row, plain.view.row(row), plain.view.stride}, pool);
  }

  cpu::Arena arena;
  cpu::Scratch scratch{arena};
  Tensor view;
};

inline void multiply(const Matmul& op, int threads = 2) {
  cpu::ThreadPool pool(threads);
  const cpu::KernelMode mode;
  cpu::run(op, pool);
}

}  // namespace nmt
