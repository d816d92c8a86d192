// The project's own kernels. Each call queues its work on a stream of the current GPU and returns.
// None uses floating-point atomics, so all repeat bit for bit.
#pragma once

#include <cuda_runtime_api.h>

#include "src/ops/operation.h"

namespace nmt::cuda {

// elementwise.cu instantiates this for each element-wise operation.
template <Elementwise Op>
void enqueue(const Op& op, cudaStream_t stream);

// And rowwise.cu this.
template <Rowwise Op>
void enqueue(const Op& op, cudaStream_t stream);

void enqueue(const ColumnSums& op, cudaStream_t stream);
void enqueue(const SumRowGroups& op, cudaStream_t stream);
void enqueue(const SumSquares& op, cudaStream_t stream);
void enqueue(const SoftmaxStatistics& op, cudaStream_t stream);
void enqueue(const CrossEntropy& op, cudaStream_t stream);
void enqueue(const TopK& op, cudaStream_t stream);
void enqueue(const ExtendBeams& op, cudaStream_t stream);
void enqueue(const Sample& op, cudaStream_t stream);
void enqueue(const AttentionForward& op, cudaStream_t stream);
void enqueue(const AttentionBackward& op, cudaStream_t stream);

}  // namespace nmt::cuda
