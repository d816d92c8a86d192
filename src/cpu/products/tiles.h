// left . weight^T for a packed weight. One thread computes a tile of the result, and uses it while
// it is in the cache. No element depends on its tile or thread.
#pragma once

#include <cstring>
#include <utility>

#include "src/base/random.h"
#include "src/cpu/products/int8.h"
#include "src/cpu/threads/loops.h"

namespace nmt::cpu {

class TiledProduct {
 public:
  // Copies the left factor's distinct rows into the form that the tiles read.
  TiledProduct(const Tensor& left, const Tensor& weight, ThreadPool& pool)
      : panels(weight), weight_(weight), pool_(pool), scratch_(pool.arena()) {
    find_distinct_rows(left);
    if (weight.layout == WeightLayout::kPackedInt8) {
      int8_.emplace(weight).set_left(left, distinct_, scratch_, pool);
      return;
    }
    left_ = scratch_.padded_matrix(std::ssize(distinct_), left.cols);
    for_each_row(pool, left_,
                 [&](int64_t i) { std::copy_n(left.row(distinct_[i]), left.cols, left_.row(i)); });
  }

  // Calls use(thread, row, panel, values), vectorised, for each row's part of each panel.
  void for_each_piece(const auto& use) const {
    // Threads divide the rows as in other operations, so that those stay in one core's cache,
    // unless there are many panels or few rows. Tiles are numbered by band, panel and row.
    const int64_t count = std::ssize(distinct_);
    const int64_t height = int8_ ? kInt8TileRows : kFp32TileRows;
    const int64_t most_bands = panels.count >= int64_t{4} * pool_.size() ? 1 : pool_.size();
    const int64_t bands = std::clamp<int64_t>(count / kInt8TileRows, 1, most_bands);
    const int64_t down = divide_up(divide_up(count, bands), height);  // a panel in a band
    pool_.run(bands * panels.count * down, [&](int64_t number, int thread) {
      const Range band = Range{0, count}.part(number / down / panels.count, bands);
      const int64_t panel = number / down % panels.count;
      const int64_t first = band.begin + number % down * height;
      const Range rows = band.intersect({first, first + height});
      if (rows.empty()) return;
      Scratch scratch(pool_.arena(thread));
      const Range columns = panels.columns_of(panel);
      const Tensor tile = scratch.matrix(height, columns.size(), columns.size(), DataType::kFloat32)
                              .slice_rows(0, rows.size());
      if (int8_) {
        int8_->multiply(tile, first, panel, scratch);
      } else {
        multiply_packed(tile, left_.slice_rows(first, rows.size()), weight_.row(columns.begin),
                        /*accumulate=*/false);
      }
      vectorized(
          [&](Range all) {
            for (int64_t i = all.begin; i < all.end; ++i) {
              for (int32_t row = distinct_[i]; row >= 0; row = next_equal_[row])
                use(thread, row, panel, tile.row<const float>(i - first));
            }
          },
          rows);
    });
  }

  const Panels panels;

 private:
  // More are no faster, and leave a thread idle for longer at a product's end.
  static constexpr int64_t kFp32TileRows = 48;

  // In a beam many hypotheses share a parent or a last token, and an eighth of the arithmetic would
  // be repeated. A pair that the hash misses is only multiplied twice.
  void find_distinct_rows(const Tensor& left) {
    std::vector<int32_t> seen(8 * left.rows, -1);
    next_equal_.assign(left.rows, -1);
    for (int32_t row = 0; row < left.rows; ++row) {
      int32_t& first = seen[derive_key(0, bits_of(*left.row(row))) % seen.size()];
      if (first >= 0 &&
          std::memcmp(left.row(first), left.row(row), left.cols * sizeof(float)) == 0) {
        next_equal_[row] = std::exchange(next_equal_[first], row);
      } else {
        distinct_.push_back(first = row);
      }
    }
  }

  Tensor weight_, left_;
  std::vector<int32_t> distinct_;    // the first row with each value
  std::vector<int32_t> next_equal_;  // by row; -1 after the last
  ThreadPool& pool_;
  Scratch scratch_;
  std::optional<Int8Weight> int8_;
};

}  // namespace nmt::cpu
