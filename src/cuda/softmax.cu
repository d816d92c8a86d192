// What the loss and the search need to know about a row of logits. Each kernel has a block a row.
#include <cfloat>

#include "src/cuda/kernels.h"
#include "src/cuda/pack.cuh"
#include "src/cuda/reduce.cuh"

namespace nmt::cuda {
namespace {

// Reads the row once: each thread keeps its sum relative to the largest logit that it has seen.
template <class Logit, class Bias>
__device__ void find_statistics(const SoftmaxStatistics& op) {
  constexpr int kCount = kPackOf<Bias>;
  const Logit* logits = op.logits.row<Logit>(blockIdx.x);
  const Bias* bias = op.bias.row<Bias>();
  const int cols = op.logits.cols;
  const int label = op.labels ? op.labels.id(blockIdx.x) - op.first_id : -1;
  const float label_logit =
      threadIdx.x == 0 && label >= 0 && label < cols ? logits[label] + bias[label] : 0.0F;

  float maximum = -FLT_MAX;
  float sum_of_exp = 0;
  float sum_of_logits = 0;
  const bool aligned = is_aligned<kCount>(logits) && is_aligned<kCount>(bias);
  visit_row<kCount>(cols, aligned, [&]<int kWidth>(Width<kWidth>, int first) {
    Pack<kWidth> values = load<kWidth>(logits + first);
    const Pack<kWidth> shifts = load<kWidth>(bias + first);
    const float before = maximum;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      values[i] += shifts[i];
      sum_of_logits += values[i];
      maximum = fmaxf(maximum, values[i]);
    }
    sum_of_exp *= math::exp<Logit>(before - maximum);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sum_of_exp += math::exp<Logit>(values[i] - maximum);
  });
  const float row_maximum = block_reduce(maximum, Maximum{});
  sum_of_exp = block_reduce(sum_of_exp * math::exp<Logit>(maximum - row_maximum), Sum{});
  sum_of_logits = block_reduce(sum_of_logits, Sum{});

  if (threadIdx.x > 0) return;
  float* statistics = op.statistics.row(blockIdx.x);
  statistics[kMaximum] = row_maximum;
  statistics[kSumOfExp] = sum_of_exp;
  statistics[kLabelLogit] = label_logit;
  statistics[kSumOfLogits] = sum_of_logits;
}

template <class Logit, class Bias>
__global__ void __launch_bounds__(kMaxThreads) softmax_statistics(SoftmaxStatistics op) {
  find_statistics<Logit, Bias>(op);
}

// The gradient finds the row still in the cache.
template <class T>
__global__ void __launch_bounds__(kMaxThreads)
    cross_entropy(CrossEntropy op, SoftmaxStatistics statistics, SoftmaxLosses losses) {
  find_statistics<T, T>(statistics);
  if (threadIdx.x == 0) losses.combine(blockIdx.x);
  __syncthreads();
  op.gradient.row<T>(blockIdx.x, [&](const auto& function, auto... operands) {
    visit_operands<kPackOf<T>>(op.gradient.logits.cols, function, operands...);
  });
}

}  // namespace

void enqueue(const SoftmaxStatistics& op, cudaStream_t stream) {
  with_type(op.bias.type, [&]<class T>(T) {
    launch(op.logits.type == op.bias.type ? softmax_statistics<T, T> : softmax_statistics<float, T>,
           op.logits.rows, threads_to_reduce(op.logits.cols / kPackOf<T>), stream, op);
  });
}

void enqueue(const CrossEntropy& op, cudaStream_t stream) {
  const Tensor& logits = op.gradient.logits;
  with_type(logits.type, [&]<class T>(T) {
    launch(cross_entropy<T>, logits.rows, threads_to_reduce(logits.cols / kPackOf<T>), stream, op,
           op.first_part(), op.second_part());
  });
}

}  // namespace nmt::cuda
