#include "layers/recurrent.h"

namespace nmt {

RecurrentLayer::RecurrentLayer(Program& program, const RecurrentWeights& weights,
                               const Sequences& sequences, const RecurrentWiring& wiring)
    : program_(program), weights_(weights), sequences_(sequences), dropout_(wiring.dropout) {
  begin_forward(program, weights.name);
  input_ = wiring.input ? program.on(device(), wiring.input)
                        : program.activation(device(), sequences.rows(), weights.inputs());
  output_ = wiring.output && &wiring.output.device() == &device()
                ? wiring.output
                : program.activation(device(), sequences.rows(), weights.units());
  const Tensor hidden = weights.residual ? program.temporary_like(output_) : output_;
  const bool by_library =
      weights.shards.front().for_library && sequences.chunks() == 1 && sequences.steps() > 1;
  recurrence_ = by_library
                    ? library_lstm(program, weights, sequences, input_, hidden)
                    : fused_recurrence(program, weights, sequences, input_, hidden, wiring.initial);
}

Tensor RecurrentLayer::forward(int chunk, const Parts& parts) {
  begin_forward(program_, weights_.name);
  if (!parts.empty()) {
    parts_ = concatenate(program_, sequences_.chunk_of(input_, chunk), parts,
                         dropout_.mask(program_, device(), sequences_, chunk));
  }
  const Tensor hidden = recurrence_->forward(chunk);
  if (!weights_.residual) return hidden;
  const Tensor output = sequences_.chunk_of(output_, chunk);
  program_.add(Add{output, hidden, parts_.front()});
  return output;
}

Parts RecurrentLayer::backward(int chunk, const Tensor& d_output) {
  begin_backward(program_, weights_.name);
  const Tensor d_hidden = program_.on(device(), d_output);
  const Tensor d_input = program_.activation(device(), d_output.rows, input_.cols);
  recurrence_->backward(chunk, d_hidden, d_input);
  return concatenate_backward(program_, d_input, parts_,
                              dropout_.mask(program_, device(), sequences_, chunk),
                              weights_.residual ? d_hidden : Tensor{});
}

void RecurrentLayer::backward(int chunk, const Tensor& d_output, const Tensor& d_input) {
  begin_backward(program_, weights_.name);
  const bool here = &d_input.device() == &device();
  const Tensor local = here ? d_input : program_.activation(device(), d_input.rows, d_input.cols);
  recurrence_->backward(chunk, program_.on(device(), d_output), local);
  if (!here) add_term(program_, d_input, local);
}

}  // namespace nmt
