// One direction of a recurrent layer: y = cell(drop([parts])), plus the first part if it is
// residual.
#pragma once

#include "layers/dropout.h"
#include "layers/recurrence.h"

namespace nmt {

class RecurrentLayer {
 public:
  // Only decoding gives an initial state. It takes one step at a time, and has no backward pass.
  RecurrentLayer(Program& program, const RecurrentWeights& weights, const Sequences& sequences,
                 DropoutSite dropout, const RecurrentState& initial = {});

  // Chunks come in the order of the recurrence. Returns [steps * B, H].
  Tensor forward(int chunk, const Parts& parts);

  // Chunks come in the opposite order. The last one also records the weights' gradients.
  Parts backward(int chunk, const Tensor& d_output);

  RecurrentState state_at(int64_t time) const { return recurrence_->state_at(time); }
  Device& device() const { return weights_.device(); }

 private:
  Program& program_;
  const RecurrentWeights& weights_;
  const Sequences& sequences_;
  DropoutSite dropout_;
  Parts parts_;   // of the latest chunk, for their widths
  Tensor input_;  // [T * B, input] after dropout
  std::unique_ptr<Recurrence> recurrence_;
};

}  // namespace nmt
