#include "src/cpu/products/bf16_pairs.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "src/device/float16.h"

#define NMT_AVX512_BF16 [[gnu::target("avx512f,avx512vl,avx512bw,avx512bf16")]]

namespace nmt::cpu {
namespace {

using Pair [[gnu::may_alias, gnu::aligned(2)]] = int32_t;  // two successive terms

constexpr int kLanes = 16;
// A tile's sums fill 24 of the 32 registers.
constexpr int kTileRows = 6, kTileVectors = 4, kTileCols = kTileVectors * kLanes;
// Whole vectors and whole tiles of a packed left factor, and how much of it is packed at a time.
constexpr int64_t kLeftPanel = 48, kLeftRows = 2 * kLeftPanel;
// A block of the right factor, 512 KiB, stays in the second-level cache while all rows pass it.
constexpr int64_t kBlockPairs = 128 << 10, kMostPairs = 512, kMostCols = 1024;
constexpr int64_t kMostRows = 2048;  // so unfinished sums take under 4 MiB

uint32_t first_lanes(int64_t count) {
  return (uint64_t{1} << std::clamp<int64_t>(count, 0, 32)) - 1;
}

// Each in the low half of a lane. The shift and the widening are masked because GCC 12 warns of the
// unmasked ones.
NMT_AVX512_BF16 __m512i load_low(const Bfloat16* from, __mmask16 lanes) {
  return _mm512_maskz_cvtepu16_epi32(lanes, _mm256_maskz_loadu_epi16(lanes, from));
}
NMT_AVX512_BF16 __m512i load_high(const Bfloat16* from, __mmask16 lanes) {
  return _mm512_maskz_slli_epi32(lanes, load_low(from, lanes), 16);
}

// Four perfect shuffles.
[[gnu::always_inline]] NMT_AVX512_BF16 inline void transpose(__m512i (&square)[kLanes]) {
  const __m512i halves[] = {
      _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
      _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)};
  for (int round = 0; round < 4; ++round) {
    __m512i next[kLanes];
    for (int i = 0; i < kLanes; ++i)
      next[i] = _mm512_permutex2var_epi32(square[i / 2], halves[i % 2], square[i / 2 + kLanes / 2]);
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

// A packed factor is [panel][pair][width], with zeros past its edges. This is for a factor that has
// a row for each term.
NMT_AVX512_BF16 void pack_columns(int32_t* packed, const Tensor factor, int64_t width) {
  constexpr int kAhead = 8;  // rows
  const int64_t pairs = divide_up(factor.rows, 2);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const Bfloat16* even = factor.row<Bfloat16>(2 * pair);
    const Bfloat16* odd = even + factor.stride;
    for (int64_t first = 0; first < factor.cols; first += width) {
      for (int64_t col = first; col < first + width; col += kLanes) {
        __builtin_prefetch(even + kAhead * factor.stride + col);
        __builtin_prefetch(odd + kAhead * factor.stride + col);
        const __mmask16 lanes = first_lanes(factor.cols - col);
        _mm512_store_si512(packed + first * pairs + pair * width + col - first,
                           load_low(even + col, lanes) |
                               load_high(odd + col, 2 * pair + 1 < factor.rows ? lanes : 0));
      }
    }
  }
}

// And this for one that has a column for each.
NMT_AVX512_BF16 void pack_rows(int32_t* packed, const Tensor factor, int64_t width) {
  const int64_t pairs = divide_up(factor.cols, 2);
  for (int64_t row = 0; row < round_up(factor.rows, width); row += kLanes) {
    int32_t* to = packed + (row - row % width) * pairs + row % width;
    for (int64_t pair = 0; pair < pairs; pair += kLanes) {
      const __mmask32 terms = first_lanes(factor.cols - 2 * pair);
      const Bfloat16* from = factor.row<Bfloat16>(row) + 2 * pair;
      __m512i square[kLanes];
      for (int i = 0; i < kLanes; ++i, from += factor.stride) {
        square[i] = _mm512_maskz_loadu_epi16(row + i < factor.rows ? terms : 0, from);
        __builtin_prefetch(from + kLanes * factor.stride, 0, /*locality=*/2);
      }
      transpose(square);
      for (int i = 0; i < kLanes; ++i) {
        if (pair + i < pairs) _mm512_store_si512(to + (pair + i) * width, square[i]);
      }
    }
  }
}

// The part of out = in + left . panel that starts at (row, col). `in` may be absent.
struct Tile {
  const Tensor &out, &in;
  int64_t row, col;
  int64_t pairs;
  const int32_t* panel;
  const Bfloat16* left;
  int64_t row_stride, pair_stride;  // of `left`
};

template <int kRows = kTileRows>
[[gnu::noinline]] NMT_AVX512_BF16 void compute(const Tile& tile) {
  if constexpr (kRows > 1) {
    if (tile.out.rows - tile.row < kRows) return compute<kRows - 1>(tile);
  }
  const Tensor out = tile.out.slice_rows(tile.row, kRows), in = tile.in;
  const int64_t element = size_of(out.type);
  __m512 sums[kRows][kTileVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kTileVectors; ++i) {
    const int row = i / kTileVectors, vector = i % kTileVectors;
    sums[row][vector] = _mm512_setzero_ps();
    __builtin_prefetch(out.data() + (row * out.stride + tile.col + vector * kLanes) * element, 1,
                       /*locality=*/2);
  }
  const Bfloat16* left = tile.left;
  // The tiles along these rows each fetch one of the next.
  const int64_t upcoming = (kTileRows + tile.col / kTileCols % kTileRows) * tile.row_stride;
  const auto* right = reinterpret_cast<const __m512bh*>(tile.panel);
#pragma GCC unroll 2
  for (int64_t pair = 0; pair < tile.pairs; ++pair) {
    __builtin_prefetch(left + upcoming, 0, /*locality=*/2);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      __m512i terms =
          _mm512_set1_epi32(*reinterpret_cast<const Pair*>(left + row * tile.row_stride));
      asm("" : "+v"(terms));  // Clang 16 crashes if it sees that these are all equal.
#pragma GCC unroll 4
      for (int i = 0; i < kTileVectors; ++i)
        sums[row][i] = _mm512_dpbf16_ps(sums[row][i], reinterpret_cast<__m512bh>(terms), right[i]);
    }
    left += tile.pair_stride;
    right += kTileVectors;
  }
  const int64_t first_row = tile.row, first_col = tile.col;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kTileVectors; ++i) {
    const int row = i / kTileVectors, vector = i % kTileVectors;
    const int64_t col = first_col + vector * kLanes;
    const __mmask16 lanes = first_lanes(out.cols - col);
    __m512 sum = sums[row][vector];
    if (in) {
      sum += in.type == DataType::kFloat32
                 ? _mm512_maskz_loadu_ps(lanes, in.row(first_row + row) + col)
                 : _mm512_castsi512_ps(load_high(in.row<Bfloat16>(first_row + row) + col, lanes));
    }
    if (out.type == DataType::kFloat32) {
      _mm512_mask_storeu_ps(out.row(row) + col, lanes, sum);
    } else {
      _mm256_mask_storeu_epi16(out.row<Bfloat16>(row) + col, lanes,
                               reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(sum)));
    }
  }
}

// out = in + the block's product. A left factor whose rows are whole pairs is read where it lies.
void multiply_block(const Matmul& block, const Tensor& out, const Tensor& in, Arena& arena) {
  const int64_t pairs = divide_up(block.depth(), 2);
  Scratch scratch(arena);
  auto* right = scratch.take<int32_t>(round_up(out.cols, kTileCols) * pairs);
  auto* left = scratch.take<int32_t>(kLeftRows * pairs);
  (block.transpose_right ? pack_rows : pack_columns)(right, block.right, kTileCols);
  for (int64_t row = 0; row < out.rows; row += kTileRows) {
    Tile tile{.out = out, .in = in, .row = row, .pairs = pairs};
    if (block.transpose_left || block.depth() % 2 != 0) {
      const int64_t within = row % kLeftRows;
      if (within == 0) {
        const Matmul part = block.part({row, std::min(row + kLeftRows, out.rows)}, {0, out.cols},
                                       {0, block.depth()});
        (block.transpose_left ? pack_columns : pack_rows)(left, part.left, kLeftPanel);
      }
      const int32_t* panel = left + (within - within % kLeftPanel) * pairs;
      tile.left = reinterpret_cast<const Bfloat16*>(panel + within % kLeftPanel);
      tile.row_stride = 2;
      tile.pair_stride = 2 * kLeftPanel;
    } else {
      tile.left = block.left.row<Bfloat16>(row);
      tile.row_stride = block.left.stride;
      tile.pair_stride = 2;
    }
    for (; tile.col < out.cols; tile.col += kTileCols) {
      tile.panel = right + tile.col * pairs;
      compute(tile);
    }
  }
}

}  // namespace

void multiply_pairs(const Matmul& op, Arena& arena) {
  const int64_t depth = op.depth(), all_pairs = std::max<int64_t>(divide_up(depth, 2), 1);
  const int64_t pairs = divide_up(all_pairs, divide_up(all_pairs, kMostPairs)), terms = 2 * pairs;
  const int64_t width = std::min(kBlockPairs / pairs / kTileCols * kTileCols, kMostCols);
  // A bf16 result is rounded once, so between blocks of terms its sums wait in fp32.
  const bool waits = op.out.type != DataType::kFloat32 && terms < depth;
  const int64_t height = waits ? kMostRows : op.out.rows;
  for (int64_t row = 0; row < op.out.rows; row += height) {
    for (int64_t col = 0; col < op.out.cols; col += width) {
      const Range rows{row, std::min(row + height, op.out.rows)};
      const Range cols{col, std::min(col + width, op.out.cols)};
      Scratch scratch(arena);
      const Tensor out = op.part(rows, cols, {0, depth}).out;
      const Tensor unfinished = waits ? scratch.padded_matrix(out.rows, out.cols) : out;
      Tensor in = op.accumulate ? out : Tensor{};
      for (int64_t term = 0; term < 2 * all_pairs; term += terms, in = unfinished) {
        multiply_block(op.part(rows, cols, {term, std::min(term + terms, depth)}),
                       term + terms < depth ? unfinished : out, in, arena);
      }
    }
  }
}

}  // namespace nmt::cpu
#endif
