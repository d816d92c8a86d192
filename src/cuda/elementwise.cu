// One kernel for every element-wise operation. A thread takes one pack of columns.
#include "src/base/range.h"
#include "src/cuda/kernels.h"
#include "src/cuda/pack.cuh"

namespace nmt::cuda {
namespace {

constexpr int kThreads = 128;

// A block covers 2^width_log2 packs of each of its rows.
struct Tiling {
  int64_t rows = 0;
  int cols = 0;
  unsigned width_log2 = 0;
  unsigned tiles_across = 1;
};

template <class Op, class T, int kCount>
__global__ void __launch_bounds__(kThreads) visit_elements(Op op, Tiling tiling) {
  const unsigned width = 1U << tiling.width_log2;
  const int64_t tile_row = blockIdx.x / tiling.tiles_across;
  const int64_t tile_col = blockIdx.x % tiling.tiles_across;
  const int64_t row = (tile_row * kThreads + threadIdx.x) >> tiling.width_log2;
  const int64_t first = (tile_col * width + (threadIdx.x & (width - 1))) * kCount;
  if (row >= tiling.rows || first >= tiling.cols) return;
  const int left = tiling.cols - first;
  op.template row<T>(row, [&](const auto& function, auto... operands) {
    if ((is_aligned<kCount>(operands.row) & ... & (left >= kCount))) {
      return apply(Width<kCount>{}, first, function, operands...);
    }
#pragma unroll 1
    for (int i = 0; i < kCount && i < left; ++i)
      apply(Width<1>{}, first + i, function, operands...);
  });
}

// An optimiser's operands are mostly fp32, whatever the type of the weights that it writes.
template <class Op, class T>
constexpr int kCountFor =
    std::is_same_v<Op, AdamUpdate> || std::is_same_v<Op, SgdUpdate> ? kPackOf<float> : kPackOf<T>;

}  // namespace

template <Elementwise Op>
void enqueue(const Op& op, cudaStream_t stream) {
  const Tensor& domain = op.domain();
  if (domain.size() == 0) return;
  with_type(domain.type, [&]<class T>(T) {
    const int64_t packs = divide_up(domain.cols, kCountFor<Op, T>);
    Tiling tiling{.rows = domain.rows, .cols = static_cast<int>(domain.cols)};
    while (1 << tiling.width_log2 < std::min<int64_t>(kThreads, packs)) ++tiling.width_log2;
    tiling.tiles_across = divide_up(packs, 1 << tiling.width_log2);
    const int64_t tiles_down = divide_up(domain.rows, kThreads >> tiling.width_log2);
    launch(visit_elements<Op, T, kCountFor<Op, T>>, tiles_down * tiling.tiles_across, kThreads,
           stream, op, tiling);
  });
}

template void enqueue(const Zero&, cudaStream_t);
template void enqueue(const Uniform&, cudaStream_t);
template void enqueue(const Add&, cudaStream_t);
template void enqueue(const Accumulate&, cudaStream_t);
template void enqueue(const GatherRows&, cudaStream_t);
template void enqueue(const AddToRows&, cudaStream_t);
template void enqueue(const Dropout&, cudaStream_t);
template void enqueue(const TanhDropout&, cudaStream_t);
template void enqueue(const TanhDropoutBackward&, cudaStream_t);
template void enqueue(const SoftmaxLosses&, cudaStream_t);
template void enqueue(const SoftmaxGradient&, cudaStream_t);
template void enqueue(const AddProbabilities&, cudaStream_t);
template void enqueue(const LabelStatistics&, cudaStream_t);
template void enqueue(const LabelGradient&, cudaStream_t);
template void enqueue(const SgdUpdate&, cudaStream_t);
template void enqueue(const AdamUpdate&, cudaStream_t);
template void enqueue(const CellForward<Lstm>&, cudaStream_t);
template void enqueue(const CellBackward<Lstm>&, cudaStream_t);
template void enqueue(const Paired<CellForward<Lstm>>&, cudaStream_t);
template void enqueue(const Paired<CellBackward<Lstm>>&, cudaStream_t);
template void enqueue(const CellForward<Gru>&, cudaStream_t);
template void enqueue(const CellBackward<Gru>&, cudaStream_t);
template void enqueue(const Paired<CellForward<Gru>>&, cudaStream_t);
template void enqueue(const Paired<CellBackward<Gru>>&, cudaStream_t);

}  // namespace nmt::cuda
