#include "src/cpu/products/fp32.h"

#include "src/cpu/threads/loops.h"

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

// A lone row has too few sums in one panel to keep the multipliers busy, so it takes several at
// once. The sums are those of compute(), in its order. Returns how many columns it has done.
template <int kLanes>
int64_t multiply_row(const Tensor& out, const Tensor& left, const float* packed, bool accumulate) {
  using Vector = typename Simd<kLanes>::Vector;
  constexpr int kSums = 8, kVectors = tile_vectors(kLanes);
  constexpr int64_t kCols = int64_t{kSums} * kLanes;
  const int64_t depth = left.cols, cols = out.cols / kCols * kCols;
  for (int64_t col = 0; col < cols; col += kCols) {
    const Vector* right = reinterpret_cast<const Vector*>(packed + col * depth);
    Vector* whole = reinterpret_cast<Vector*>(out.row() + col);
    for (int64_t first = 0; first < depth; first += cached_terms(kLanes)) {
      Vector sums[kSums] = {};
      for (int64_t term = first; term < std::min(first + cached_terms(kLanes), depth); ++term) {
#pragma GCC unroll 8
        for (int i = 0; i < kSums; ++i)
          sums[i] +=
              left.row()[term] * right[(i / kVectors * depth + term) * kVectors + i % kVectors];
      }
#pragma GCC unroll 8
      for (int i = 0; i < kSums; ++i)
        whole[i] = accumulate || first > 0 ? whole[i] + sums[i] : sums[i];
    }
  }
  return cols;
}

Tensor transposed(const Tensor& matrix, Scratch& scratch) {
  const Tensor copy = scratch.padded_matrix(matrix.cols, matrix.rows);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t col = 0; col < matrix.cols; ++col) copy.row(col)[row] = matrix.row(row)[col];
  }
  return copy;
}

}  // namespace

// As [panel][term][column], with zeros past the last column.
void pack_fp32(float* packed, const Tensor& right, bool transposed, Range grains) {
  const int64_t depth = transposed ? right.cols : right.rows;
  const Range columns = columns_in(grains, transposed ? right.rows : right.cols);
  const int64_t term_stride = transposed ? 1 : right.stride;
  const int64_t col_stride = transposed ? right.stride : 1;
  const auto body = [&]<int kLanes>(Range all, Lanes<kLanes>) {
    constexpr int64_t kWidth = int64_t{tile_vectors(kLanes)} * kLanes;
    for (int64_t first = all.begin; first < all.end; first += kWidth) {
      const int64_t cols = std::min(kWidth, all.end - first);
      const float* from = right.row() + first * col_stride;
      float* to = packed + first * depth;
      if (cols < kWidth) std::fill_n(to, kWidth * depth, 0.0F);
      for (int64_t term = 0; term < depth; ++term) {
        for (int64_t col = 0; col < cols; ++col)
          to[term * kWidth + col] = from[term * term_stride + col * col_stride];
      }
    }
  };
  vectorized(body, columns);
}

// Inlined into a caller's loop, the tile spills one of its sums with AVX2, which halves its speed.
[[gnu::noinline]] void multiply_packed(const Tensor& out, const Tensor& left, const float* packed,
                                       bool accumulate) {
  const auto body = [&, depth = left.cols]<int kLanes>(Range all, Lanes<kLanes>) {
    constexpr int64_t kWidth = int64_t{tile_vectors(kLanes)} * kLanes;
    constexpr int64_t kBlock = cached_terms(kLanes) * kWidth;
    const int64_t done = out.rows == 1 ? multiply_row<kLanes>(out, left, packed, accumulate) : 0;
    for (int64_t col = done; col < all.end; col += kWidth) {
      for (int64_t term = 0; term < depth; term += cached_terms(kLanes)) {
        const float* terms = packed + col * depth + term * kWidth;
        for (int64_t row = 0; row < out.rows; row += kTileRows) {
          const int64_t part = row / kTileRows % kPrefetchers;
          compute<kLanes>({.left = left.row(row) + term,
                           .left_stride = left.stride,
                           .panel = terms,
                           .upcoming = terms + kBlock + part * kBlock / kPrefetchers,
                           .depth = std::min(cached_terms(kLanes), depth - term),
                           .out = out.row(row) + col,
                           .out_stride = out.stride,
                           .rows = out.rows - row,
                           .cols = std::min(kWidth, all.end - col),
                           .accumulate = accumulate || term > 0});
        }
      }
    }
  };
  vectorized(body, {0, out.cols});
}

void multiply_in_blocks(const Matmul& op, Arena& arena) {
  // A block of each factor stays in the second-level cache.
  constexpr int64_t kRows = int64_t{16} * kTileRows, kCols = 256, kTerms = 256;
  Scratch scratch(arena);
  auto* packed = scratch.take<float>(packed_floats(kCols, kTerms));
  for (int64_t col = 0; col < op.out.cols; col += kCols) {
    for (int64_t term = 0; term < op.depth(); term += kTerms) {
      const Matmul block = op.part({0, op.out.rows}, {col, std::min(col + kCols, op.out.cols)},
                                   {term, std::min(term + kTerms, op.depth())});
      pack_fp32(packed, block.right, op.transpose_right, {0, kCols / kColumnGrain});
      for (int64_t row = 0; row < op.out.rows; row += kRows) {
        Scratch for_left(arena);
        const Matmul part = block.part({row, std::min(row + kRows, op.out.rows)},
                                       {0, block.out.cols}, {0, block.depth()});
        multiply_packed(part.out, op.transpose_left ? transposed(part.left, for_left) : part.left,
                        packed, part.accumulate);
      }
    }
  }
}

}  // namespace nmt::cpu
