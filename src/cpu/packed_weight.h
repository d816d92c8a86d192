// A weight in fp32 memory, laid out for products left . weight^T.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <utility>

#include "src/cpu/loops.h"
#include "src/ops/linear.h"

namespace nmt::cpu {

// Some of a matrix's rows; without a list, all of them.
struct RowSubset {
  std::span<const int64_t> list;

  [[nodiscard]] int64_t size(int64_t all) const { return list.empty() ? all : std::ssize(list); }
  int64_t operator[](int64_t i) const { return list.empty() ? i : list[i]; }
};

// Equal rows are multiplied once. In a beam, many hypotheses have one parent or one last token.
class DistinctRows {
 public:
  void find(const Tensor& matrix, RowSubset subset, Range part);  // of the subset

  [[nodiscard]] int64_t count() const { return std::ssize(firsts); }
  // -1 after the last.
  [[nodiscard]] int64_t next_equal(int64_t row) const { return next_[row]; }

  std::vector<int64_t> firsts;  // a row with each distinct value
  std::vector<const float*> values;

 private:
  std::vector<int64_t> next_;
  std::vector<int32_t> seen_;  // places in `firsts`, by a hash of the first element
};

// One thread computes a tile of the result, and uses it while it is in the cache. No element
// depends on its tile or thread.
class PackedWeight {
 public:
  static constexpr int64_t kMostTileRows = 32;
  static constexpr int64_t kTileCols = 512;

  PackedWeight(const Tensor& weight, int64_t tile_rows)
      : cols_(weight.rows),
        depth_(weight.cols),
        panel_cols_(std::min(kTileCols, round_up(divide_up(cols_, 2), kColumnGrain))),
        panels_(divide_up(cols_, panel_cols_)),
        tile_rows_(tile_rows) {}
  virtual ~PackedWeight() = default;

  [[nodiscard]] virtual int64_t bytes() const = 0;
  // Copies the weight into `room`, which has that many bytes.
  virtual void pack(const Tensor& weight, std::byte* room) = 0;

  // A panel is a column of tiles. A narrow weight has two, so that threads can share a few rows.
  [[nodiscard]] int64_t panels() const { return panels_; }
  [[nodiscard]] Range columns_of(int64_t panel) const {
    return {panel * panel_cols_, std::min((panel + 1) * panel_cols_, cols_)};
  }

  // Calls use(share, row, panel, values), vectorised, for each row's part of each panel of the
  // product. A share is a thread.
  void for_each_piece(const Tensor& left, RowSubset subset, const auto& use) const {
    const std::span<Part> parts = empty_parts();
    const int64_t all_rows = subset.size(left.rows);
    for_each_share(panels_ > 1 || all_rows >= 2 * kFewestRows, [&](int share, int shares) {
      begin_part(parts[share], left, subset, share, shares);
      // Cores are seldom equally fast, so one that is done helps the others.
      const bool helps = all_rows >= kFewestRows || has_many_panels(shares);
      for (int turn = 0; turn < (helps ? shares : 1); ++turn) {
        Part& part = parts[(share + turn) % shares];
        const int64_t end = part.end;
        for (int64_t number = 0; end > 0 && (number = part.untaken++) < end;) {
          const DistinctRows& rows = part.rows;
          const int64_t tiles = divide_up(rows.count(), tile_rows_);  // in a panel
          const int64_t panel = number / tiles;
          const int64_t first = number % tiles * tile_rows_;
          const Range own{first, std::min(first + tile_rows_, rows.count())};
          alignas(64) float tile[kMostTileRows * kTileCols];
          compute(part.inputs, own, panel, tile);
          vectorized(
              [&, width = columns_of(panel).size()](Range all) {
                for (int64_t i = all.begin; i < all.end; ++i) {
                  for (int64_t row = rows.firsts[i]; row >= 0; row = rows.next_equal(row))
                    use(share, row, panel, std::as_const(tile) + (i - first) * width);
                }
              },
              own);
        }
      }
    });
  }

  void multiply(const Matmul& op) const;

 protected:
  // Copies a left factor's rows into the form that compute() reads.
  [[nodiscard]] virtual const float* prepare(std::span<const float* const> rows,
                                             std::vector<float>& room) const = 0;
  // The tile's rows follow each other without gaps.
  virtual void compute(const float* inputs, Range rows, int64_t panel, float* tile) const = 0;

  int64_t cols_, depth_;  // of the result, and of its sums
  int64_t panel_cols_, panels_;

 private:
  static constexpr int64_t kFewestRows = 32;   // for which it pays a thread to read all the weight
  static constexpr int64_t kColumnGrain = 64;  // as PackedFactor needs

  // The tiles that one share starts with, numbered down each panel in turn.
  struct alignas(64) Part {
    DistinctRows rows;
    std::vector<float> room;
    const float* inputs = nullptr;  // in the room
    std::atomic<int64_t> untaken = 0;
    std::atomic<int64_t> end = 0;  // zero until the rest is set
  };

  [[nodiscard]] bool has_many_panels(int shares) const { return panels_ >= int64_t{4} * shares; }
  // One for each thread. They keep their memory from product to product.
  static std::span<Part> empty_parts();
  void begin_part(Part& part, const Tensor& left, RowSubset subset, int share, int shares) const;

  int64_t tile_rows_;
};

std::unique_ptr<PackedWeight> fp32_weight(const Tensor& weight);

}  // namespace nmt::cpu
