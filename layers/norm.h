// The end of a normalised recurrent layer: y = norm([hidden]) + residual. If the layer above is on
// the same device, its dropout of y is done in the same passes.
#pragma once

#include "layers/dropout.h"

namespace nmt {

class NormLayer {
 public:
  // `output` is [T * B, width]. The passes run on its device.
  NormLayer(Program& program, const char* name, const Sequences& sequences, const Tensor& output);

  // The forward pass will also write drop(y) into the first columns of `input`, [T * B, any].
  void fuse_dropout(const Tensor& input, DropoutSite dropout);
  // Before a chunk's backward pass: the gradient of that chunk of `input`.
  void set_input_gradient(const Tensor& d_input);

  // `hidden` is one part, or two of one width.
  Tensor forward(int chunk, const Parts& hidden, const Tensor& residual = {});

  struct Gradients {
    Parts d_hidden;
    Tensor d_residual;  // if there was one
  };
  // `d_output` is absent if nothing but a fused dropout read y.
  Gradients backward(int chunk, const Tensor& d_output);

  Device& device() const { return output_.device(); }
  int64_t width() const { return output_.cols; }

 private:
  Program& program_;
  const char* name_;
  const Sequences& sequences_;
  Tensor output_;
  std::vector<Halves> hidden_;  // by chunk
  bool residual_ = false;

  // Only with a fused dropout.
  DropoutSite dropout_;
  Tensor dropped_;    // [T * B, width]
  Tensor d_dropped_;  // of the latest chunk
};

}  // namespace nmt
