// Memory that a kernel needs in passing. It lies outside the device's pool; see memory_for_pools.
#pragma once

#include <vector>

#include "src/base/range.h"
#include "src/device/tensor.h"

namespace nmt::cpu {

// One thread's stack of blocks. They only grow, so after a first step nothing is allocated.
struct alignas(64) Arena {
  std::vector<std::vector<float>> blocks;
  size_t taken = 0;
  Buffer buffer;  // of its tensors
};

// What it gives has undefined contents, starts on a cache line, and lasts as long as it does. Of
// several on one arena, only the latest may give.
class Scratch {
 public:
  explicit Scratch(Arena& arena) : arena_(arena), first_(arena.taken) {}
  ~Scratch() { arena_.taken = first_; }
  Scratch(const Scratch&) = delete;

  template <class T = std::byte>
  T* take(int64_t count) {
    constexpr int64_t kLine = 64;
    if (arena_.taken == arena_.blocks.size()) arena_.blocks.emplace_back();
    std::vector<float>& block = arena_.blocks[arena_.taken++];
    const int64_t floats = divide_up(count * int64_t{sizeof(T)} + kLine, sizeof(float));
    if (std::ssize(block) < floats) block.assign(floats, 0);
    auto* start = reinterpret_cast<std::byte*>(block.data());
    return reinterpret_cast<T*>(start + -reinterpret_cast<uintptr_t>(start) % kLine);
  }

  Tensor matrix(int64_t rows, int64_t cols, int64_t stride, DataType type) {
    return {&arena_.buffer, take(rows * stride * size_of(type)), 0, rows, cols, stride, type};
  }

  // In fp32. Rows that lay a power of two apart would evict each other from the cache.
  Tensor padded_matrix(int64_t rows, int64_t cols) {
    return matrix(rows, cols, round_up(cols, 32) + 16, DataType::kFloat32);
  }

 private:
  Arena& arena_;
  size_t first_;
};

}  // namespace nmt::cpu
