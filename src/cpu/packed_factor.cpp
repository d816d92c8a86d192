#include "src/cpu/packed_factor.h"

#include "src/cpu/loops.h"

namespace nmt::cpu {
namespace {

// A tile of the result is kTileRows by two vectors: twelve registers of sums, which leaves enough
// of sixteen for the factors. A panel is the right factor's columns for one tile.
constexpr int kTileRows = 6;
constexpr int64_t kCachedFloats = 4096;  // of a panel, which then stay in the first-level cache

int64_t panel_width() { return 2 * vector_lanes(); }

template <int kLanes>
struct Simd {
  using Vector [[gnu::vector_size(kLanes * sizeof(float)), gnu::aligned(4), gnu::may_alias]] =
      float;
};

struct Tile {
  const float* left;
  int64_t left_stride;
  const float* panel;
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
  Vector sums[kRows][2] = {};
  const Vector* right = reinterpret_cast<const Vector*>(tile.panel);
#pragma GCC unroll 4
  for (int64_t term = 0; term < tile.depth; ++term, right += 2) {
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const float left = tile.left[row * tile.left_stride + term];
      sums[row][0] += left * right[0];
      sums[row][1] += left * right[1];
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    float* out = tile.out + row * tile.out_stride;
    if (tile.cols == 2 * kLanes) {
      Vector* whole = reinterpret_cast<Vector*>(out);
      whole[0] = tile.accumulate ? whole[0] + sums[row][0] : sums[row][0];
      whole[1] = tile.accumulate ? whole[1] + sums[row][1] : sums[row][1];
      continue;
    }
    const Vector edge[] = {sums[row][0], sums[row][1]};
    for (int64_t col = 0; col < tile.cols; ++col)
      out[col] = (tile.accumulate ? out[col] : 0) + edge[col / kLanes][col % kLanes];
  }
}

}  // namespace

void PackedFactor::pack(const Matmul& op) {
  const int64_t width = panel_width();
  const int64_t depth = op.depth();
  panels_ = aligned_room(room_, round_up(op.out.cols, width) * depth);
  const int64_t term_stride = op.transpose_right ? 1 : op.right.stride;
  const int64_t col_stride = op.transpose_right ? op.right.stride : 1;
  parallel_for(divide_up(op.out.cols, width), width * depth, [&](Range panels) {
    for (int64_t first = panels.begin * width; first < panels.end * width; first += width) {
      const int64_t cols = std::min(width, op.out.cols - first);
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
  const int64_t depth = op.depth();
  const int64_t block = kCachedFloats / width;
  const int64_t count = divide_up(op.out.cols, width);
  parallel_for(count, width * depth, [&]<int kLanes>(Range panels, Lanes<kLanes>) {
    for (int64_t term = 0; term < depth; term += block) {
      for (int64_t col = panels.begin * width; col < panels.end * width; col += width) {
        for (int64_t row = 0; row < op.out.rows; row += kTileRows) {
          compute<kLanes>({.left = op.left.row(row) + term,
                           .left_stride = op.left.stride,
                           .panel = panels_ + col * depth + term * width,
                           .depth = std::min(block, depth - term),
                           .out = op.out.row(row) + col,
                           .out_stride = op.out.stride,
                           .rows = op.out.rows - row,
                           .cols = std::min(width, op.out.cols - col),
                           .accumulate = op.accumulate || term > 0});
        }
      }
    }
  });
}

}  // namespace nmt::cpu
