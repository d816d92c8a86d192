#pragma once

#include "src/cpu/products/fp32.h"

namespace nmt::cpu {

// How the columns of a packed weight's product are cut. A narrow one has two panels, so that
// threads can share a few rows. No panel lies across a multiple of PackWeight::kRows.
struct Panels {
  static constexpr int64_t kWidest = 512;

  explicit Panels(const Tensor& weight)
      : cols(weight.rows),
        width(std::min(kWidest, round_up(divide_up(cols, 2), kColumnGrain))),
        count(divide_up(cols, width)) {}

  [[nodiscard]] Range columns_of(int64_t panel) const {
    return {panel * width, std::min((panel + 1) * width, cols)};
  }

  int64_t cols, width, count;
};

}  // namespace nmt::cpu
