#include "src/cpu/packed_factor.h"

#include "src/cpu/loops.h"

namespace nmt::cpu {
namespace {

// A tile of the result is kTileRows by some vectors. Its sums fill three quarters of the registers,
// which leaves enough for the factors. A panel is the right factor's columns for one tile.
constexpr int kTileRows = 6;
#ifdef __aarch64__
constexpr int tile_vectors(int) { return 4; }
#else
constexpr int tile_vectors(int lanes) { return lanes == 16 ? 4 : 2; }
#endif
// Of a panel, which then stay in the first-level cache.
constexpr int64_t cached_terms(int lanes) { return lanes == 16 ? 128 : 256; }
constexpr int64_t kPrefetchers = 4;  // tiles, which between them fetch the next such terms

int64_t panel_width() { return int64_t{tile_vectors(vector_lanes())} * vector_lanes(); }

template <int kLanes>
struct Simd {
  using Vector [[gnu::vector_size(kLanes * sizeof(float)), gnu::aligned(4), gnu::may_alias]] =
      float;
};

struct Tile {
  const float* left;
  int64_t left_stride;
  const float* panel;
  const float* upcoming;  // its share of the terms that are needed next, to prefetch
  int64_t depth;
  float* out;
  int64_t out_stride;
  int64_t rows;  // that are left, of which it takes the first kTileRows
  int64_t cols;
  bool accumulate;
};

template <int kLanes, int kRows = kTileRows>
void compute(const Tile& tile) {
  if constexpr (kRows > 1) {
    if (tile.rows < kRows) return compute<kLanes, kRows - 1>(tile);
  }
  using Vector = typename Simd<kLanes>::Vector;
  constexpr int kVectors = tile_vectors(kLanes);
  constexpr int kWidth = kVectors * kLanes;
  Vector sums[kRows][kVectors] = {};
  const Vector* right = reinterpret_cast<const Vector*>(tile.panel);
#pragma GCC unroll 2
  for (int64_t term = 0; term < tile.depth; ++term, right += kVectors) {
    constexpr int kAhead = 16;  // terms
    constexpr int kLine = 16;   // floats
    // The hardware keeps up with one line a term by itself.
    for (int i = 0; kWidth > kLine && i < kWidth; i += kLine)
      __builtin_prefetch(tile.panel + (term + kAhead) * kWidth + i);
    __builtin_prefetch(tile.upcoming + term * (kWidth / kPrefetchers), 0, /*locality=*/2);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const float left = tile.left[row * tile.left_stride + term];
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) sums[row][i] += left * right[i];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    float* out = tile.out + row * tile.out_stride;
    if (tile.cols == kWidth) {
      Vector* whole = reinterpret_cast<Vector*>(out);
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i)
        whole[i] = tile.accumulate ? whole[i] + sums[row][i] : sums[row][i];
      continue;
    }
    Vector edge[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) edge[i] = sums[row][i];
    for (int64_t col = 0; col < tile.cols; ++col)
      out[col] = (tile.accumulate ? out[col] : 0) + edge[col / kLanes][col % kLanes];
  }
}

// With rows that do not lie a power of two apart, where they would evict each other from the cache.
Tensor transposed(const Tensor& matrix, std::vector<float>& room) {
  Tensor copy = matrix;
  std::swap(copy.rows, copy.cols);
  copy.stride = round_up(copy.cols, 32) + 16;
  copy.base = reinterpret_cast<std::byte*>(aligned_room(room, copy.rows * copy.stride));
  copy.offset = 0;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t col = 0; col < matrix.cols; ++col) copy.row(col)[row] = matrix.row(row)[col];
  }
  return copy;
}

}  // namespace

int64_t PackedFactor::floats(int64_t result_cols, int64_t depth) {
  return round_up(result_cols, panel_width()) * depth;
}

void PackedFactor::pack(const Matmul& op, float* room) {
  const int64_t width = panel_width();
  const int64_t depth = depth_ = op.transpose_right ? op.right.cols : op.right.rows;
  const int64_t all_cols = op.transpose_right ? op.right.rows : op.right.cols;
  panels_ = room != nullptr ? room : aligned_room(room_, floats(all_cols, depth));
  const int64_t term_stride = op.transpose_right ? 1 : op.right.stride;
  const int64_t col_stride = op.transpose_right ? op.right.stride : 1;
  parallel_for(divide_up(all_cols, width), width * depth, [&](Range panels) {
    for (int64_t first = panels.begin * width; first < panels.end * width; first += width) {
      const int64_t cols = std::min(width, all_cols - first);
      const float* from = op.right.row() + first * col_stride;
      float* to = panels_ + first * depth;
      if (cols < width) std::fill_n(to, width * depth, 0.0F);
      for (int64_t term = 0; term < depth; ++term) {
        for (int64_t col = 0; col < cols; ++col)
          to[term * width + col] = from[term * term_stride + col * col_stride];
      }
    }
  });
}

void PackedFactor::multiply(const Matmul& op) const {
  const int64_t width = panel_width();
  parallel_for(divide_up(op.out.cols, width), width * depth_, [&](Range panels) {
    const int64_t first = panels.begin * width;
    multiply({op.left.row(), op.left.stride, op.out.row() + first, op.out.stride, op.out.rows,
              op.accumulate},
             {first, std::min(panels.end * width, op.out.cols)});
  });
}

// Inlined into a caller's loop, the tile spills one of its sums with AVX2, which halves its speed.
[[gnu::noinline]] void PackedFactor::multiply(const Operands& operands, Range columns) const {
  const auto body = [&]<int kLanes>(Range all, Lanes<kLanes>) {
    constexpr int64_t kWidth = int64_t{tile_vectors(kLanes)} * kLanes;
    constexpr int64_t kBlock = cached_terms(kLanes) * kWidth;
    for (int64_t col = all.begin; col < all.end; col += kWidth) {
      for (int64_t term = 0; term < depth_; term += cached_terms(kLanes)) {
        const float* terms = panels_ + col * depth_ + term * kWidth;
        for (int64_t row = 0; row < operands.rows; row += kTileRows) {
          const int64_t part = row / kTileRows % kPrefetchers;
          compute<kLanes>({.left = operands.left + row * operands.left_stride + term,
                           .left_stride = operands.left_stride,
                           .panel = terms,
                           .upcoming = terms + kBlock + part * kBlock / kPrefetchers,
                           .depth = std::min(cached_terms(kLanes), depth_ - term),
                           .out = operands.out + row * operands.out_stride + col - all.begin,
                           .out_stride = operands.out_stride,
                           .rows = operands.rows - row,
                           .cols = std::min(kWidth, all.end - col),
                           .accumulate = operands.accumulate || term > 0});
        }
      }
    }
  };
  vectorized(body, columns);
}

void multiply_in_blocks(const Matmul& op) {
  // A block of each factor stays in the second-level cache.
  constexpr int64_t kRows = 16 * kTileRows, kCols = 256, kTerms = 256;
  thread_local PackedFactor right;
  thread_local std::vector<float> room;
  for (int64_t col = 0; col < op.out.cols; col += kCols) {
    for (int64_t term = 0; term < op.depth(); term += kTerms) {
      const Matmul block = op.part({0, op.out.rows}, {col, std::min(col + kCols, op.out.cols)},
                                   {term, std::min(term + kTerms, op.depth())});
      right.pack(block);
      for (int64_t row = 0; row < op.out.rows; row += kRows) {
        const Matmul part = block.part({row, std::min(row + kRows, op.out.rows)},
                                       {0, block.out.cols}, {0, block.depth()});
        const Tensor left = op.transpose_left ? transposed(part.left, room) : part.left;
        right.multiply({left.row(), left.stride, part.out.row(), part.out.stride, part.out.rows,
                        part.accumulate},
                       {0, part.out.cols});
      }
    }
  }
}

}  // namespace nmt::cpu
