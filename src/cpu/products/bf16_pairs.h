// The project's own bf16 product, for a CPU with AVX512-BF16. One instruction adds the products of
// a pair of terms to each of 16 sums.
#pragma once

#include "src/cpu/threads/scratch.h"
#include "src/ops/linear.h"

namespace nmt::cpu {

// Of plain factors, on this thread. It exists only on x86.
void multiply_pairs(const Matmul& op, Arena& arena);

}  // namespace nmt::cpu
