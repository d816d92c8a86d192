#include "layers/recurrent.h"

namespace nmt {

RecurrentLayer::RecurrentLayer(Program& program, const RecurrentWeights& weights,
                               const Sequences& sequences, const RecurrentWiring& wiring)
    : program_(program),
      weights_(weights),
      sequences_(sequences),
      dropout_(wiring.dropout),
      fused_below_(wiring.below && &wiring.below->device() == &device() ? wiring.below : nullptr) {
  begin_forward(program, weights.name);
  input_ = wiring.input ? program.on(device(), wiring.input)
                        : program.activation(device(), sequences.rows(), weights.inputs());
  output_ = wiring.output && &wiring.output.device() == &device()
                ? wiring.output
                : program.activation(device(), sequences.rows(), weights.units());
  if (fused_below_) fused_below_->fuse_dropout(input_, dropout_);
  if (weights.normalized)
    norm_ = std::make_unique<NormLayer>(program, weights.name, sequences, output_);
  const Tensor hidden = weights.residual || norm_ ? program.temporary_like(output_) : output_;
  const bool by_library =
      weights.shards.front().for_library && sequences.chunks() == 1 && sequences.steps() > 1;
  recurrence_ = by_library
                    ? library_lstm(program, weights, sequences, input_, hidden)
                    : fused_recurrence(program, weights, sequences, input_, hidden, wiring.initial);
}

Tensor RecurrentLayer::forward(int chunk, const Parts& parts) {
  begin_forward(program_, weights_.name);
  if (!parts.empty()) {
    parts_ =
        concatenate(program_, sequences_.chunk_of(input_, chunk),
                    {parts.begin() + (fused_below_ ? 1 : 0), parts.end()}, mask_of_parts(chunk));
  }
  const Tensor hidden = recurrence_->forward(chunk);
  if (!weights_.residual) return finish(chunk, hidden);
  return finish(chunk, hidden, fused_below_ ? parts.front() : parts_.front());
}

Tensor RecurrentLayer::finish(int chunk, const Tensor& hidden, const Tensor& residual) {
  if (norm_) return norm_->forward(chunk, {hidden}, residual);
  if (!residual) return hidden;
  const Tensor output = sequences_.chunk_of(output_, chunk);
  program_.add(Add{output, hidden, residual});
  return output;
}

NormLayer::Gradients RecurrentLayer::finish_backward(int chunk, const Tensor& d_output) {
  if (norm_) return norm_->backward(chunk, d_output);
  begin_backward(program_, weights_.name);
  const Tensor d_hidden = program_.on(device(), d_output);
  return {{d_hidden}, weights_.residual ? d_hidden : Tensor{}};
}

Parts RecurrentLayer::backward(int chunk, const Tensor& d_output) {
  const auto [d_hidden, d_residual] = finish_backward(chunk, d_output);
  const Tensor d_input = program_.activation(device(), d_hidden[0].rows, input_.cols);
  recurrence_->backward(chunk, d_hidden[0], d_input);
  if (!fused_below_)
    return concatenate_backward(program_, d_input, parts_, mask_of_parts(chunk), d_residual);
  fused_below_->set_input_gradient(d_input);
  Parts d_parts = concatenate_backward(program_, d_input, parts_, mask_of_parts(chunk));
  d_parts.insert(d_parts.begin(), d_residual);
  return d_parts;
}

void RecurrentLayer::backward(int chunk, const Tensor& d_output, const Tensor& d_input) {
  const bool here = &d_input.device() == &device();
  const Tensor local = here ? d_input : program_.activation(device(), d_input.rows, d_input.cols);
  recurrence_->backward(chunk, finish_backward(chunk, d_output).d_hidden[0], local);
  if (!here) add_term(program_, d_input, local);
}

DropoutMask RecurrentLayer::mask_of_parts(int chunk) const {
  DropoutMask mask = dropout_.mask(program_, device(), sequences_, chunk);
  if (fused_below_) mask.first_unit = static_cast<int32_t>(fused_below_->width());
  return mask;
}

}  // namespace nmt
