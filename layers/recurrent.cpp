#include "layers/recurrent.h"

namespace nmt {

RecurrentLayer::RecurrentLayer(Program& program, const RecurrentWeights& weights,
                               const Sequences& sequences, DropoutSite dropout,
                               const RecurrentState& initial)
    : program_(program), weights_(weights), sequences_(sequences), dropout_(dropout) {
  begin_forward(program, weights.name);
  input_ = program.temporary(device(), sequences.rows(), weights.weight_ih.value.cols);
  const bool by_library =
      device().spec().lstm_library && sequences.chunks() == 1 && sequences.steps() > 1;
  recurrence_ = by_library ? library_lstm(program, weights, sequences, input_)
                           : fused_lstm(program, weights, sequences, input_, initial);
}

Tensor RecurrentLayer::forward(int chunk, const Parts& parts) {
  begin_forward(program_, weights_.name);
  parts_ = concatenate(program_, sequences_.chunk_of(input_, chunk), parts,
                       dropout_.mask(sequences_, chunk));
  const Tensor hidden = recurrence_->forward(chunk);
  if (!weights_.residual) return hidden;
  const Tensor output = program_.temporary_like(hidden);
  program_.add(Add{output, hidden, parts_.front()});
  return output;
}

Parts RecurrentLayer::backward(int chunk, const Tensor& d_output) {
  begin_backward(program_, weights_.name);
  const Tensor d_hidden = program_.on(device(), d_output);
  return concatenate_backward(program_, recurrence_->backward(chunk, d_hidden), parts_,
                              dropout_.mask(sequences_, chunk),
                              weights_.residual ? d_hidden : Tensor{});
}

}  // namespace nmt
