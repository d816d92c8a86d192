// y = drop(tanh(weight . [parts] + bias)), with the padding left out so that the softmax never
// works on it.
#pragma once

#include "layers/dropout.h"
#include "layers/linear.h"

namespace nmt {

struct OutputWeights {
  const char* name = "";
  std::array<Parameter, 2> weights;  // [E, H] and [E, M]: the weight's columns for each part
  Parameter bias;                    // [1, E]
};

class OutputLayer {
 public:
  OutputLayer(Program& program, const OutputWeights& weights, const Sequences& sequences,
              DropoutSite dropout)
      : program_(program), weights_(weights), sequences_(sequences), dropout_(dropout) {}

  // Returns [the chunk's packed rows, E]: its real tokens in time-major order, then zeros.
  Tensor forward(int chunk, const Parts& parts);

  // Follows the same chunk's forward pass directly.
  Parts backward(int chunk, const Tensor& d_tokens);

 private:
  Device& device() const { return weights_.bias.device(); }

  Program& program_;
  const OutputWeights& weights_;
  const Sequences& sequences_;
  DropoutSite dropout_;
  Parts parts_;
  Tensor values_;  // the product, then its gradient
  std::vector<int32_t> token_of_row_;
};

}  // namespace nmt
