// Choosing tokens. Each kernel has a block for each row, or for each sentence.
#include "src/cuda/kernels.h"
#include "src/cuda/pack.cuh"
#include "src/cuda/reduce.cuh"

namespace nmt::cuda {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;

// Of the keys whose bits from `shift` up equal `prefix`, of which there are `tied`, the first
// `wanted` are chosen. So are all keys with a larger prefix.
template <class Key>
struct Cutoff {
  Key prefix;
  int shift, tied, wanted;
};

// A radix select: each pass counts the next digit of the keys that are still tied. The counts are
// integers, so the order of the atomics does not matter.
template <class Key>
__device__ Cutoff<Key> find_cutoff(int count, int k, const auto& key_of) {
  __shared__ int histogram[kDigits];
  __shared__ Cutoff<Key> found;
  Cutoff<Key> cutoff{0, 8 * sizeof(Key), count, k};
  const int digit = kDigits - 1 - threadIdx.x;  // that this thread looks after, if not negative
  do {
    const int shift = cutoff.shift - kDigitBits;
    if (digit >= 0) histogram[digit] = 0;
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const Key upper = key_of(i) >> shift;
      if (upper >> kDigitBits == cutoff.prefix) atomicAdd(&histogram[upper % kDigits], 1);
    }
    __syncthreads();
    const int tied = digit >= 0 ? histogram[digit] : 0;
    const int wanted = cutoff.wanted - block_scan(tied).before;
    if (wanted > 0 && wanted <= tied)
      found = {cutoff.prefix << kDigitBits | digit, shift, tied, wanted};
    __syncthreads();
    cutoff = found;
  } while (cutoff.tied > cutoff.wanted && cutoff.shift > 0);
  return cutoff;
}

// Calls keep(slot, i) for the k of `count` items that have the largest keys, with the slots in
// order of i. On a tie the earlier is kept.
__device__ void select(int count, int k, const auto& key_of, const auto& keep) {
  if (k >= count) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) keep(i, i);
    return;
  }
  const auto cutoff = find_cutoff<decltype(key_of(0))>(count, k, key_of);

  // One sum counts both kinds of item: those above the cutoff in its low half, and those at it in
  // its high half.
  constexpr uint64_t kTied = uint64_t{1} << 32;
  constexpr int kItems = 4;  // for each thread
  uint64_t earlier = 0;
  for (int start = 0; start < count; start += kItems * blockDim.x) {
    const int first = start + kItems * threadIdx.x;
    uint64_t kinds[kItems] = {};
    uint64_t own = 0;
#pragma unroll
    for (int j = 0; j < kItems; ++j) {
      if (first + j >= count) continue;
      const auto prefix = key_of(first + j) >> cutoff.shift;
      kinds[j] = prefix == cutoff.prefix ? kTied : prefix > cutoff.prefix;
      own += kinds[j];
    }
    const Scan<uint64_t> scan = block_scan(own);
    uint64_t before = earlier + scan.before;
    earlier += scan.total;
#pragma unroll
    for (int j = 0; j < kItems; ++j) {
      const int above = before % kTied;
      const int tied = before / kTied;
      if (kinds[j] == 1 || (kinds[j] == kTied && tied < cutoff.wanted))
        keep(above + (tied < cutoff.wanted ? tied : cutoff.wanted), first + j);
      before += kinds[j];
    }
  }
}

int threads_to_select(int64_t count) { return std::max(kDigits, threads_to_reduce(count)); }

template <class Bias>
__global__ void __launch_bounds__(kMaxThreads) top_k(TopK op) {
  op.block(blockIdx.x, op.logits.row(blockIdx.x), 0, op.logits.cols, threadIdx.x, blockDim.x);
  __syncthreads();
  const auto value = op.values<Bias>(blockIdx.x);
  select(
      op.logits.cols, op.out.ids.cols, [&](int column) { return sort_key(value(column)); },
      [&](int slot, int column) { op.keep(blockIdx.x, slot, column, value(column)); });
}

__global__ void __launch_bounds__(kMaxThreads) extend_beams(ExtendBeams op) {
  const ExtendBeams::Extensions all = op.extensions(blockIdx.x);
  all.fill_rest(threadIdx.x, blockDim.x);
  select(
      all.count, op.out.ids.cols, [&](int i) { return all.key(i); },
      [&](int slot, int i) { all.keep(slot, i); });
}

__global__ void __launch_bounds__(kMaxThreads) sample(Sample op) {
  op.draw(
      blockIdx.x, threadIdx.x, blockDim.x,
      [](uint64_t value) { return block_reduce(value, Maximum{}); },
      [](double value) { return block_reduce(value, Sum{}); });
}

}  // namespace

void enqueue(const TopK& op, cudaStream_t stream) {
  if (op.statistics) enqueue(op.softmax(), stream);
  with_type(op.bias.type, [&]<class T>(T) {
    launch(top_k<T>, op.logits.rows, threads_to_select(op.logits.cols), stream, op);
  });
}

void enqueue(const ExtendBeams& op, cudaStream_t stream) {
  launch(extend_beams, op.out.ids.rows, threads_to_select(op.out.ids.cols * op.in.ids.cols), stream,
         op);
}

void enqueue(const Sample& op, cudaStream_t stream) {
  launch(sample, op.in.ids.rows, threads_to_reduce(op.in.ids.cols), stream, op);
}

}  // namespace nmt::cuda
