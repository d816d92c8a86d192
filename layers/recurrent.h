// One direction of a recurrent layer: y = cell(drop([parts])), normalised if it has a norm, plus
// the first part if it is residual.
#pragma once

#include "layers/norm.h"
#include "layers/recurrence.h"

namespace nmt {

// What a layer shares with its neighbours. Each tensor is [T * B, any], and optional.
struct RecurrentWiring {
  DropoutSite dropout;
  Tensor input;   // of a first layer, which has no parts: the embedding has dropped it already
  Tensor output;  // where the result is wanted, if that is on the layer's device
  NormLayer* below = nullptr;  // the norm that makes the first part, if one does
  RecurrentState initial;  // Only decoding has one. It takes one step at a time, and only forwards.
};

class RecurrentLayer {
 public:
  RecurrentLayer(Program& program, const RecurrentWeights& weights, const Sequences& sequences,
                 const RecurrentWiring& wiring);

  // Chunks come in the order of the recurrence. Returns [steps * B, H].
  Tensor forward(int chunk, const Parts& parts = {});

  // Chunks come in the opposite order. The last one also records the weights' gradients. The first
  // part's gradient leaves out what a norm below has been given directly, and so may be absent.
  Parts backward(int chunk, const Tensor& d_output);
  // For a first layer: its input's gradient becomes a term of `d_input`, which may lie anywhere.
  void backward(int chunk, const Tensor& d_output, const Tensor& d_input);

  // What follows the recurrence, by itself: for a first layer whose recurrence runs elsewhere.
  Tensor finish(int chunk, const Tensor& hidden, const Tensor& residual = {});
  NormLayer::Gradients finish_backward(int chunk, const Tensor& d_output);

  RecurrentState state_at(int64_t time) const { return recurrence_->state_at(time); }
  Device& device() const { return weights_.device(); }
  NormLayer* norm() const { return norm_.get(); }  // null if it has none

 private:
  DropoutMask mask_of_parts(int chunk) const;

  Program& program_;
  const RecurrentWeights& weights_;
  const Sequences& sequences_;
  DropoutSite dropout_;
  NormLayer* fused_below_;  // It drops the first part, if it is on this device.
  Parts parts_;             // the others, or all, of the latest chunk, for their widths
  Tensor input_;            // [T * B, input] after dropout
  Tensor output_;           // [T * B, H]
  std::unique_ptr<Recurrence> recurrence_;
  std::unique_ptr<NormLayer> norm_;
};

}  // namespace nmt
