// Products by oneDNN's matmul primitive, which uses AVX512-BF16 or AMX. Each runs on the calling
// thread.
#pragma once

#include <memory>

#include "src/cpu/threads/thread_pool.h"
#include "src/ops/linear.h"

namespace nmt::cpu {

void multiply_bf16(const Matmul& given, Arena& arena);

// For many products of one shape and one right factor. The first lays that out in `scratch`, as
// oneDNN likes it best.
class Bf16Product {
 public:
  Bf16Product(Matmul op, Scratch& scratch);

  void multiply(const Matmul& given, Arena& arena);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace nmt::cpu
