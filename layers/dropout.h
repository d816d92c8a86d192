// Dropout, fused with the concatenation that comes before it.
#pragma once

#include <string_view>

#include "layers/sequences.h"

namespace nmt {

// A default one drops nothing.
struct DropoutSite {
  uint64_t key = 0;
  float rate = 0;

  DropoutSite at(std::string_view name) const { return {derive_key(key, name), rate}; }
  // For a tensor on that device, which starts with that chunk.
  DropoutMask mask(Program& program, Device& device, const Sequences& sequences, int chunk) const;
};

// out = drop([parts]), from the mask's first unit on. Returns the parts as they lie on out's
// device.
Parts concatenate(Program& program, const Tensor& out, const Parts& parts, DropoutMask mask);

// The gradient of each of `parts` from that of `out`. The first also gains `d_residual`, if given.
Parts concatenate_backward(Program& program, const Tensor& d_out, const Parts& parts,
                           DropoutMask mask, const Tensor& d_residual = {});

}  // namespace nmt
