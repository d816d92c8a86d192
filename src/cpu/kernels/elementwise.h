// The CPU's loop for element-wise and row-wise operations; see src/ops/operand.h.
#pragma once

#include "src/cpu/kernels/reduce.h"
#include "src/cpu/threads/loops.h"
#include "src/ops/operand.h"

namespace nmt::cpu {

// Visits some columns of a row. A null operand is replaced by a stretch of zeros or of scratch, so
// that the loop has no branches and vectorises.
class ColumnLoop {
 public:
  explicit ColumnLoop(Range columns) : columns_(columns) {}

  // A caller's `flatten` stops at the always_inline `row`, and any call left in the loop makes it
  // scalar.
  [[gnu::always_inline, gnu::flatten]] void operator()(const auto& function,
                                                       auto... operands) const {
    alignas(64) float scratch[kStretch];
    for (int64_t first = columns_.begin; first < columns_.end; first += kStretch) {
      const int64_t count = std::min(kStretch, columns_.end - first);
      loop(function, static_cast<int>(first), static_cast<int>(count),
           from(first, operands, scratch)...);
    }
  }

  [[gnu::always_inline, gnu::flatten]] float sum(const auto& function, auto... operands) const {
    float total = 0;
    for (int64_t first = columns_.begin; first < columns_.end; first += kStretch) {
      const int64_t count = std::min(kStretch, columns_.end - first);
      total += sum_loop(function, static_cast<int>(first), static_cast<int>(count),
                        from(first, operands, nullptr)...);
    }
    return total;
  }

 private:
  static constexpr int64_t kStretch = 1024;
  alignas(64) static inline float zeros[kStretch];

  template <class T, bool kReads, bool kWrites>
  static Operand<T, kReads, kWrites> from(int64_t first, Operand<T, kReads, kWrites> operand,
                                          float* scratch) {
    return {operand.row ? operand.row + first : reinterpret_cast<T*>(kWrites ? scratch : zeros)};
  }

  template <class T, bool kReads, bool kWrites>
  static float load(Operand<T, kReads, kWrites> operand, int i) {
    return kReads ? static_cast<float>(operand.row[i]) : 0.0F;
  }

  template <class T, bool kReads, bool kWrites>
  static void store(Operand<T, kReads, kWrites> operand, int i, float value) {
    if constexpr (kWrites) operand.row[i] = T(value);
  }

  static void visit(const auto& function, int column, int i, auto... operands) {
    [&](auto... values) {
      function(column, values...);
      (store(operands, i, values), ...);
    }(load(operands, i)...);
  }

  static void loop(const auto& function, int first, int count, auto... operands) {
#pragma GCC ivdep
    for (int i = 0; i < count; ++i) visit(function, first + i, i, operands...);
  }

  static float sum_loop(const auto& function, int first, int count, auto... operands) {
    return sum_of(count, [&](int i) { return function(first + i, load(operands, i)...); });
  }

  Range columns_;
};

}  // namespace nmt::cpu
