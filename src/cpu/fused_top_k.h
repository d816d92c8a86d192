// The projection, the softmax and the choice of the likeliest tokens in one pass, a tile at a time.
// The logits never reach memory.
#pragma once

#include "src/cpu/packed_weight.h"
#include "src/ops/search.h"

namespace nmt::cpu {

// Each thread keeps each row's candidates sorted, which pays only for a few.
constexpr int kMostFusedCandidates = 64;

void fused_top_k(const TopK& op, const PackedWeight& weight, RowSubset subset = {});

}  // namespace nmt::cpu
