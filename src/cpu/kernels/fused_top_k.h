// The projection, the softmax and the choice of the likeliest tokens in one pass, a tile at a time.
// The logits never reach memory.
#pragma once

#include "src/cpu/threads/thread_pool.h"
#include "src/ops/search.h"

namespace nmt::cpu {

// Each thread keeps each row's candidates sorted, which pays only for a few.
constexpr int kMostFusedCandidates = 64;

// The weight is packed.
void fused_top_k(const TopK& op, ThreadPool& pool);

}  // namespace nmt::cpu
