#include "src/cpu/kernels.h"
#include "src/cpu/loops.h"

namespace nmt::cpu {

void run(const AddColumnSums& op) {
  parallel_for(op.in.cols, op.in.rows, [&](Range cols) {
    float* sums = op.out.row();
    for (int64_t row = 0; row < op.in.rows; ++row) {
      const float* values = op.in.row(row);
#pragma omp simd
      for (int64_t col = cols.begin; col < cols.end; ++col) sums[col] += values[col];
    }
  });
}

void run(const SumSquares& op) {
  parallel_for(op.out.rows, SumSquares::kStretch, [&](Range stretches) {
    const float* values = op.in.row();
    for (int64_t stretch = stretches.begin; stretch < stretches.end; ++stretch) {
      const int64_t end = std::min(op.in.cols, (stretch + 1) * SumSquares::kStretch);
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t i = stretch * SumSquares::kStretch; i < end; ++i) sum += values[i] * values[i];
      *op.out.row(stretch) = sum;
    }
  });
}

}  // namespace nmt::cpu
