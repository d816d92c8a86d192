// Matrices in host memory, for calling the CPU's kernels directly.
#pragma once

#include <cmath>

#include "src/base/random.h"
#include "src/cpu/products/products.h"
#include "tests/support/instructions.h"

namespace nmt {

// With a gap after each row.
struct Strided {
  Strided(int64_t rows, int64_t cols, const auto& value) : values(rows * (cols + 3)) {
    view = {&buffer, reinterpret_cast<std::byte*>(values.data()), 0, rows, cols, cols + 3};
    for (int64_t i = 0; i < rows * cols; ++i)
      view.row(i / cols)[i % cols] = value(i / cols, i % cols);
  }

  std::vector<float> values;  // or the bits of integers
  Buffer buffer;
  Tensor view;
};

// Small whole numbers multiply exactly, and give many ties.
inline auto whole(uint64_t key) {
  return [key](int64_t row, int64_t col) {
    return std::round(uniform(derive_key(key, row), col) * 4 - 2);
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
