#include "src/cpu/kernels/elementwise.h"
#include "src/cpu/kernels/kernels.h"

namespace nmt::cpu {
namespace {

template <class T>
void add_row(float* sums, const T* values, Range cols) {
#pragma omp simd
  for (int64_t col = cols.begin; col < cols.end; ++col) sums[col] += values[col];
}

}  // namespace

void run(const ColumnSums& op, ThreadPool& pool) {
  with_cpu_type(op.in.type, [&]<class T>(T) {
    parallel_for(pool, op.in.cols, op.in.rows, [&](Range cols) {
      if (!op.accumulate) std::fill_n(op.out.row() + cols.begin, cols.size(), 0.0F);
      for (int64_t row = 0; row < op.in.rows; ++row) add_row(op.out.row(), op.in.row<T>(row), cols);
    });
  });
}

void run(const SumRowGroups& op, ThreadPool& pool) {
  with_cpu_type(op.in.type, [&]<class T>(T) {
    parallel_for(pool, op.out.rows, op.out.cols, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        std::fill_n(op.out.row(row), op.out.cols, 0.0F);
        for (int i = op.starts.id(row); i < op.starts.id(row + 1); ++i)
          add_row(op.out.row(row), op.in.row<T>(op.members.id(i)), {0, op.out.cols});
      }
    });
  });
}

void run(const SumSquares& op, ThreadPool& pool) {
  parallel_for(pool, op.out.rows, SumSquares::kStretch, [&](Range stretches) {
    for (int64_t stretch = stretches.begin; stretch < stretches.end; ++stretch) {
      const int64_t first = stretch * SumSquares::kStretch;
      const float* values = op.in.row() + first;
      *op.out.row(stretch) = sum_of(std::min(op.in.cols - first, SumSquares::kStretch),
                                    [&](int i) { return values[i] * values[i]; });
    }
  });
}

}  // namespace nmt::cpu
