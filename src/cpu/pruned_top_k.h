// No extension of a hypothesis is likelier than the hypothesis. So one that a whole beam of other
// extensions already beats needs no logits, and the search's result is the same without them.
#pragma once

#include "src/cpu/packed_weight.h"
#include "src/ops/search.h"

namespace nmt::cpu {

// As fused_top_k of all rows. With `op.beams` it takes each sentence's first rows first, and leaves
// out the later ones that those beat.
void pruned_top_k(const TopK& op, const PackedWeight& weight);

}  // namespace nmt::cpu
