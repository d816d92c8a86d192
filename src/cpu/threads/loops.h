// Loops over a pool's threads and the CPU's vectors.
#pragma once

#include <type_traits>

#include "src/base/errors.h"
#include "src/cpu/threads/instructions.h"
#include "src/cpu/threads/thread_pool.h"
#include "src/device/float16.h"

namespace nmt::cpu {

// As nmt::with_type, for the types that a CPU computes with.
template <class Visit>
void with_cpu_type(DataType type, const Visit& visit) {
  if (type == DataType::kFloat16) throw Error("a CPU device cannot compute in fp16");
  if (type == DataType::kBfloat16) return visit(Bfloat16{});
  visit(float{});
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
  if (instructions().lanes == 16) return with_avx512(body, range);
  if (instructions().lanes == 8) return with_avx2(body, range);
#endif
  with_lanes(body, range, Lanes<4>{});
}

// Calls body(range), vectorised, for a stretch of the `count` items for each thread. An item has
// about `item_size` elements. The cut depends on nothing else, so results repeat.
void parallel_for(ThreadPool& pool, int64_t count, int64_t item_size, const auto& body) {
  constexpr int64_t kWorthSharing = 8192;  // elements
  const int tasks = count > 1 && count * item_size >= kWorthSharing ? pool.size() : 1;
  pool.run(tasks, [&](int64_t task, int) { vectorized(body, Range{0, count}.part(task, tasks)); });
}

void for_each_row(ThreadPool& pool, const Tensor& tensor, const auto& visit) {
  parallel_for(pool, tensor.rows, tensor.cols, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) visit(row);
  });
}

}  // namespace nmt::cpu
