#include "nmt/model/decoder.h"

namespace nmt {

std::vector<Tensor*> DecoderState::tensors() {
  std::vector<Tensor*> all;
  for (RecurrentState& layer : layers) {
    for (ShardState& shard : layer) all.insert(all.end(), {&shard.hidden, &shard.cell});
  }
  if (context) all.push_back(&context);
  return all;
}

Decoder::Decoder(Program& program, const Replica& replica, const std::vector<int32_t>& inputs,
                 const Sequences& sequences, AttentionLayer& attention, DropoutSite dropout,
                 const DecoderState& initial)
    : program_(program),
      attention_(attention),
      sequences_(sequences),
      input_feeding_(replica.input_feeding),
      runs_(input_feeding_ ? sequences.step_by_step() : sequences),
      // With input feeding the first layer drops the vectors, together with the context.
      embedding_(program, replica.target_embedding, runs_, inputs, replica.decoder[0].device(),
                 input_feeding_ ? DropoutSite{} : dropout.at(replica.decoder[0].name)),
      output_(program, replica.output, sequences, dropout.at(replica.output.name)),
      d_output_inputs_(sequences.chunks()),
      fed_(initial.context) {
  if (input_feeding_) {
    const RecurrentWeights& top = replica.decoder.back();
    top_ = program.activation(top.device(), sequences.rows(), top.units());
    contexts_ =
        program.activation(attention.device(), sequences.rows(), attention.encoded().memory.cols);
    if (!fed_) {
      fed_ = program.activation(replica.decoder[0].device(), sequences.batch(), contexts_.cols);
      program.add(Zero{fed_});
    }
  }
  for (size_t i = 0; i < replica.decoder.size(); ++i) {
    const RecurrentWeights& weights = replica.decoder[i];
    layers_.emplace_back(
        program, weights, runs_,
        RecurrentWiring{.dropout = dropout.at(weights.name),
                        .input = i == 0 && !input_feeding_ ? embedding_.vectors() : Tensor{},
                        .output = i + 1 == replica.decoder.size() ? top_ : Tensor{},
                        .below = i == 0 ? nullptr : layers_.back().norm(),
                        .initial = initial.layers.empty() ? RecurrentState{} : initial.layers[i]});
  }
}

Tensor Decoder::forward(int chunk) {
  return output_.forward(chunk, input_feeding_ ? feeding_forward(chunk) : gnmt_forward(chunk));
}

void Decoder::output_backward(int chunk, const Tensor& d_tokens) {
  d_output_inputs_[chunk] = output_.backward(chunk, d_tokens);
}

void Decoder::recurrent_backward() {
  for (int chunk = sequences_.chunks() - 1; chunk >= 0; --chunk) {
    if (input_feeding_) {
      feeding_backward(chunk);
    } else {
      gnmt_backward(chunk);
    }
  }
}

DecoderState Decoder::state() const {
  DecoderState state{.context = fed_};
  for (const RecurrentLayer& layer : layers_)
    state.layers.push_back(layer.state_at(runs_.steps() - 1));
  return state;
}

Parts Decoder::gnmt_forward(int chunk) {
  Tensor x = layers_[0].forward(chunk);
  const Tensor context = attention_.forward(x);
  for (size_t i = 1; i < layers_.size(); ++i) x = layers_[i].forward(chunk, {x, context});
  return {x, context};
}

void Decoder::gnmt_backward(int chunk) {
  Parts d_inputs = d_output_inputs_[chunk];
  std::vector<Tensor> d_contexts = {d_inputs[1]};
  for (size_t i = layers_.size() - 1; i >= 1; --i) {
    d_inputs = layers_[i].backward(chunk, d_inputs[0]);
    d_contexts.push_back(d_inputs[1]);
  }
  const Tensor d_query = attention_.backward(d_contexts);
  const Tensor d_first = sum_on(program_, layers_[0].device(), {d_query, d_inputs[0]});
  layers_[0].backward(chunk, d_first, embedding_.d_vectors(chunk));
}

Parts Decoder::feeding_forward(int chunk) {
  const Range times = sequences_.times(chunk);
  for (auto time = static_cast<int>(times.begin); time < times.end; ++time) {
    Parts x = {runs_.chunk_of(embedding_.vectors(), time), fed_};
    for (RecurrentLayer& layer : layers_) x = {layer.forward(time, x)};
    fed_ = attention_.forward(x[0], runs_.chunk_of(contexts_, time));
  }
  return {sequences_.chunk_of(top_, chunk), sequences_.chunk_of(contexts_, chunk)};
}

void Decoder::feeding_backward(int chunk) {
  const Range times = sequences_.times(chunk);
  for (auto time = static_cast<int>(times.end) - 1; time >= times.begin; --time) {
    const auto from_output = [&](int part) {
      return runs_.step_of(d_output_inputs_[chunk][part], time - times.begin);
    };
    const Tensor d_query =
        attention_.backward(d_fed_ ? Parts{d_fed_, from_output(1)} : Parts{from_output(1)});
    Parts d_x = {sum_on(program_, layers_.back().device(), {d_query, from_output(0)})};
    for (size_t i = layers_.size(); i-- > 0;) d_x = layers_[i].backward(time, d_x[0]);
    add_term(program_, embedding_.d_vectors(time), d_x[0]);
    d_fed_ = d_x[1];
  }
}

}  // namespace nmt
