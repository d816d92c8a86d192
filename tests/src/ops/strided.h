// Matrices in host memory, for calling the CPU's kernels directly.
#pragma once

#include <cmath>

#include "src/base/random.h"
#include "src/cpu/loops.h"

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

inline std::byte* bytes_in(std::vector<float>& room, int64_t bytes) {
  return reinterpret_cast<std::byte*>(cpu::aligned_room(room, bytes / 4));
}

}  // namespace nmt
