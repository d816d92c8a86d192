#include "src/cpu/kernels/softmax.h"

#include "src/cpu/kernels/elementwise.h"
#include "src/cpu/kernels/kernels.h"

namespace nmt::cpu {

void run(const SoftmaxStatistics& op, ThreadPool& pool) {
  with_cpu_type(op.logits.type, [&]<class Logit>(Logit) {
    with_cpu_type(op.bias.type, [&]<class Bias>(Bias) {
      for_each_row(pool, op.logits, [&](int64_t row) { find_statistics<Logit, Bias>(op, row); });
    });
  });
}

// A row stays in the cache from the first part to the last.
void run(const CrossEntropy& op, ThreadPool& pool) {
  const SoftmaxStatistics statistics = op.first_part();
  const SoftmaxLosses losses = op.second_part();
  const Tensor& logits = op.gradient.logits;
  with_cpu_type(logits.type, [&]<class T>(T) {
    for_each_row(pool, logits, [&](int64_t row) {
      find_statistics<T, T>(statistics, row);
      losses.combine(row);
      op.gradient.row<T>(row, ColumnLoop({0, logits.cols}));
    });
  });
}

}  // namespace nmt::cpu
