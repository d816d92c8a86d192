// The training pairs that --valid-size makes the validation set.
#pragma once

#include <cstdint>
#include <vector>

#include "nmt/io/parallel_text.h"

namespace nmt {

// About `count` pairs from all over the text, the same for every seed. Pairs with one source, or of
// one conversation, stay together, unless the text is read by the early rules.
class HoldOut {
 public:
  HoldOut(ParallelText& text, int count);

  [[nodiscard]] bool takes(uint64_t pair) const;  // By its place in the text, from 0.

 private:
  std::vector<uint64_t> pairs_;  // in order
};

}  // namespace nmt
