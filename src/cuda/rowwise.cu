// One kernel for every row-wise operation. A block takes a row, which stays in the cache between
// its passes.
#include <algorithm>

#include "src/cuda/kernels.h"
#include "src/cuda/pack.cuh"
#include "src/cuda/reduce.cuh"

namespace nmt::cuda {
namespace {

constexpr int kMostThreads = 256;

template <class T>
struct RowVisit {
  int cols;

  __device__ void operator()(const auto& function, auto... operands) const {
    visit_operands<kPackOf<T>>(cols, function, operands...);
  }

  __device__ float sum(const auto& function, auto... operands) const {
    float total = 0;
    (*this)([&](int column, auto... values) { total += function(column, values...); }, operands...);
    return block_reduce(total, Sum{});
  }
};

template <class Op, class T>
__global__ void __launch_bounds__(kMostThreads) visit_rows(Op op, int cols) {
  op.template row<T>(blockIdx.x, RowVisit<T>{cols});
}

}  // namespace

template <Rowwise Op>
void enqueue(const Op& op, cudaStream_t stream) {
  const Tensor& domain = op.row_domain();
  with_type(domain.type, [&]<class T>(T) {
    launch(visit_rows<Op, T>, domain.rows, std::min(kMostThreads, threads_to_reduce(domain.cols)),
           stream, op, static_cast<int>(domain.cols));
  });
}

template void enqueue(const RmsNorm&, cudaStream_t);
template void enqueue(const RmsNormBackward&, cudaStream_t);

}  // namespace nmt::cuda
