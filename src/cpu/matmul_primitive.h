// Products by oneDNN's matmul primitive, which uses AVX512-BF16 or AMX for bf16 factors. It runs on
// the calling thread's team.
#pragma once

#include <memory>

#include "src/ops/linear.h"

namespace nmt::cpu {

class MatmulPrimitive {
 public:
  MatmulPrimitive();
  ~MatmulPrimitive();

  static void multiply_once(const Matmul& given);

  // For many products of one shape and one right factor: lays that out as oneDNN likes it best.
  void pack(const Matmul& op);
  void multiply(const Matmul& given);

 private:
  struct Packed;
  std::unique_ptr<Packed> packed_;
};

}  // namespace nmt::cpu
