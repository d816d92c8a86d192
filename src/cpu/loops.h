// Threads and vector instructions for the CPU's kernels.
#pragma once

#include <omp.h>

#include <exception>
#include <type_traits>
#include <vector>

#include "src/base/range.h"
#include "src/cpu/parallel_region.h"
#include "src/cpu/team.h"
#include "src/device/tensor.h"

namespace nmt::cpu {

// On other CPUs, the distributions' oneDNN multiplies in its reference code.
#ifdef __x86_64__
constexpr bool kOnednnHasKernels = true;
#else
constexpr bool kOnednnHasKernels = false;
#endif

// The floats in a vector of the best instruction set that this CPU has.
inline int vector_lanes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return 16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
  return 4;
}

// A body that writes its own vector code takes this after its range.
template <int kCount>
using Lanes = std::integral_constant<int, kCount>;

void with_lanes(const auto& body, Range range, auto lanes) {
  if constexpr (std::is_invocable_v<decltype(body), Range>) {
    body(range);
  } else {
    body(range, lanes);
  }
}

// The body is inlined into a copy for each instruction set, and the best one is chosen at run time.
#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma")]] void with_avx512(
    const auto& body, Range range) {
  with_lanes(body, range, Lanes<16>{});
}

[[gnu::flatten, gnu::target("avx2,fma")]] void with_avx2(const auto& body, Range range) {
  with_lanes(body, range, Lanes<8>{});
}
#endif

void vectorized(const auto& body, Range range) {
#ifdef __x86_64__
  if (vector_lanes() == 16) return with_avx512(body, range);
  if (vector_lanes() == 8) return with_avx2(body, range);
#endif
  with_lanes(body, range, Lanes<4>{});
}

// Grows `room` to hold that many floats from the start of a cache line.
inline float* aligned_room(std::vector<float>& room, int64_t floats) {
  constexpr size_t kLine = 64;
  room.resize(std::max<size_t>(room.size(), floats + kLine / sizeof(float)));
  return room.data() + (-reinterpret_cast<uintptr_t>(room.data()) % kLine) / sizeof(float);
}

// Calls body(share, shares), with a share for each of the device's threads, however many are awake.
// oneDNN gets no further threads in it.
void for_each_share(bool worth_waking, const auto& body) {
  const int threads = omp_get_max_threads();
  const int shares = worth_waking ? threads : 1;
  std::exception_ptr failure;  // One that left the parallel region would end the process.
  const auto take_shares = [&](int first, int stride) {
    omp_set_num_threads(1);
    try {
      for (int share = first; share < shares; share += stride) body(share, shares);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
    omp_set_num_threads(threads);
  };
  if (ParallelRegion::current != nullptr && shares > 1) {
    ParallelRegion::current->run(take_shares);
  } else if (const int awake = std::min(shares, awake_threads); awake > 1) {
#pragma omp parallel num_threads(awake)
    take_shares(omp_get_thread_num(), omp_get_num_threads());
  } else {
    take_shares(0, 1);  // Even a region of one thread makes system calls.
  }
  if (failure) std::rethrow_exception(failure);
}

// Each share is one stretch of `count` items, each of about `item_size` elements. The cut depends
// on nothing else, so results repeat.
void parallel_for(int64_t count, int64_t item_size, const auto& body) {
  constexpr int64_t kWorthWaking = 8192;  // elements
  for_each_share(count > 1 && count * item_size >= kWorthWaking, [&](int share, int shares) {
    vectorized(body, Range{0, count}.part(share, shares));
  });
}

void for_each_row(const Tensor& tensor, const auto& visit) {
  parallel_for(tensor.rows, tensor.cols, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) visit(row);
  });
}

}  // namespace nmt::cpu
