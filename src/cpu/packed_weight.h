// A weight in fp32 memory, laid out for products left . weight^T.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <utility>

#include "src/cpu/loops.h"
#include "src/ops/linear.h"

namespace nmt::cpu {

// Equal rows are multiplied once. In a beam, many hypotheses have one parent or one last token.
class DistinctRows {
 public:
  DistinctRows(const Tensor& matrix, Range rows);

  [[nodiscard]] int64_t count() const { return std::ssize(firsts); }
  // -1 after the last.
  [[nodiscard]] int64_t next_equal(int64_t row) const { return next_[row - begin_]; }

  std::vector<int64_t> firsts;  // a row with each distinct value
  std::vector<const float*> values;

 private:
  int64_t begin_;
  std::vector<int64_t> next_;
};

// One thread computes a tile of the result, and uses it while it is in the cache. No element
// depends on its tile or thread.
class PackedWeight {
 public:
  static constexpr int64_t kMostTileRows = 48;
  static constexpr int64_t kTileCols = 512;

  PackedWeight(const Tensor& weight, int64_t tile_rows)
      : cols_(weight.rows),
        depth_(weight.cols),
        panels_(divide_up(cols_, kTileCols)),
        tile_rows_(tile_rows) {}
  virtual ~PackedWeight() = default;

  [[nodiscard]] virtual int64_t bytes() const = 0;
  // Copies the weight into `room`, which has that many bytes.
  virtual void pack(const Tensor& weight, std::byte* room) = 0;

  // A panel is a column of tiles.
  [[nodiscard]] int64_t panels() const { return panels_; }
  [[nodiscard]] Range columns_of(int64_t panel) const {
    return {panel * kTileCols, std::min((panel + 1) * kTileCols, cols_)};
  }

  // Calls use(share, row, panel, values), vectorised, for each row's part of each panel of the
  // product. A share is a thread.
  void for_each_piece(const Tensor& left, const auto& use) const {
    std::atomic<int64_t> untaken = 0;
    for_each_share(panels_ > 1 || left.rows >= 2 * kFewestRows, [&](int share, int shares) {
      // Threads divide the rows as other operations do, so that those stay in one core's cache.
      // Many panels are instead taken as threads become free, since cores are seldom equally fast.
      const bool taking = panels_ >= int64_t{4} * shares && left.rows >= kFewestRows;
      int down =
          taking ? 1 : static_cast<int>(std::clamp<int64_t>(left.rows / kFewestRows, 1, shares));
      while (shares % down != 0) --down;
      const int across = shares / down;
      const Range panels =
          taking ? Range{0, panels_} : Range{0, panels_}.part(share % across, across);
      if (panels.empty()) return;
      const DistinctRows rows(left, Range{0, left.rows}.part(share / across, down));
      const float* inputs = prepare(rows.values);
      const int64_t tiles = divide_up(rows.count(), tile_rows_);  // in a panel

      const auto visit = [&](Range numbers) {
        alignas(64) float tile[kMostTileRows * kTileCols];
        for (int64_t number = numbers.begin; number < numbers.end; ++number) {
          const int64_t panel = number / tiles;
          const int64_t first = number % tiles * tile_rows_;
          const Range own{first, std::min(first + tile_rows_, rows.count())};
          compute(inputs, own, panel, tile);
          vectorized(
              [&, width = columns_of(panel).size()](Range all) {
                for (int64_t i = all.begin; i < all.end; ++i) {
                  for (int64_t row = rows.firsts[i]; row >= 0; row = rows.next_equal(row))
                    use(share, row, panel, std::as_const(tile) + (i - first) * width);
                }
              },
              own);
        }
      };
      const Range all{panels.begin * tiles, panels.end * tiles};
      if (!taking) return visit(all);
      while (untaken < all.end) {
        // The last panels go a tile at a time, so that the threads end together.
        const int64_t count = all.end - untaken > shares * tiles ? tiles : 1;
        const int64_t first = untaken.fetch_add(count);
        visit({first, std::min(first + count, all.end)});
      }
    });
  }

  void multiply(const Matmul& op) const;

 protected:
  // Copies a left factor's rows into the form that compute() reads, until this thread's next call.
  [[nodiscard]] virtual const float* prepare(std::span<const float* const> rows) const = 0;
  // The tile's rows follow each other without gaps.
  virtual void compute(const float* inputs, Range rows, int64_t panel, float* tile) const = 0;

  int64_t cols_, depth_;  // of the result, and of its sums
  int64_t panels_;

 private:
  static constexpr int64_t kFewestRows = 32;  // for which it pays a thread to read all the weight

  int64_t tile_rows_;
};

std::unique_ptr<PackedWeight> fp32_weight(const Tensor& weight);

}  // namespace nmt::cpu
