#pragma once

#include "src/cpu/threads/scratch.h"
#include "src/ops/linear.h"

namespace nmt::cpu {

// A product of plain factors, on this thread.
void multiply_plain(const Matmul& op, Arena& arena);

}  // namespace nmt::cpu
