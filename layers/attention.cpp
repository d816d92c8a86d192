#include "layers/attention.h"

namespace nmt {

AttentionLayer::AttentionLayer(Program& program, const AttentionWeights& weights,
                               const Sequences& source)
    : program_(program), weights_(weights), source_(&source) {
  begin_forward(program, weights.name);
  encoded_ = {.memory = program.activation(device(), source.rows(), weights.key.value.cols),
              .key = program.activation(device(), source.rows(), weights.key.value.rows),
              .lengths = program.upload(device(), source.lengths())};
}

AttentionLayer::AttentionLayer(Program& program, const AttentionWeights& weights,
                               const EncodedSource& encoded, const std::vector<int32_t>& sentences)
    : program_(program), weights_(weights), encoded_(encoded) {
  begin_forward(program, weights.name);
  sentences_ = program.upload(device(), sentences);
}

void AttentionLayer::remember(int source_chunk, const Parts& parts) {
  begin_forward(program_, weights_.name);
  const Tensor memory = source_->chunk_of(encoded_.memory, source_chunk);
  parts_.clear();
  for (int64_t first = 0; const Tensor& part : parts) {
    const Tensor& place = parts_.emplace_back(memory.slice_cols(first, part.cols));
    first += part.cols;
    if (part.buffer == place.buffer) continue;
    program_.add(Copy{.out = place, .in = place.contiguous() ? part : program_.on(device(), part)});
  }
  project(program_, weights_.key, memory, source_->chunk_of(encoded_.key, source_chunk));
}

Tensor AttentionLayer::forward(const Tensor& decoder_state, Tensor context) {
  begin_forward(program_, weights_.name);
  const Tensor state = program_.on(device(), decoder_state);
  const Tensor query = weights_.query ? project(program_, weights_.query, state) : state;
  if (weights_.query && !weights_.score) program_.add(Add{query, query, weights_.query_bias.value});
  const int64_t source_steps = encoded_.key.rows / encoded_.lengths.cols;
  const Tensor weights = program_.temporary(device(), query.rows, source_steps);
  if (!context) context = program_.activation(device(), query.rows, encoded_.memory.cols);
  program_.add(AttentionForward{
      .in = inputs(query), .sentences = sentences_, .weights = weights, .context = context});
  saved_.push_back({state, query, weights});
  return context;
}

Tensor AttentionLayer::backward(const std::vector<Tensor>& d_contexts) {
  begin_backward(program_, weights_.name);
  if (!d_memory_) {
    d_memory_ = program_.temporary_like(encoded_.memory);
    d_key_ = program_.temporary_like(encoded_.key);
  }
  const Saved saved = saved_.back();
  saved_.pop_back();
  const Tensor d_query = program_.temporary_like(saved.query);
  const Tensor d_score_weight =
      weights_.score ? program_.temporary(device(), source_->batch(), d_query.cols) : Tensor{};
  program_.add(AttentionBackward{.in = inputs(saved.query),
                                 .weights = saved.weights,
                                 .d_context = sum_on(program_, device(), d_contexts),
                                 .d_scores = program_.temporary_like(saved.weights),
                                 .d_query = d_query,
                                 .d_score_weight = d_score_weight,
                                 .d_key = d_key_,
                                 .d_memory = d_memory_,
                                 .accumulate = program_.mark_written(d_key_)});
  if (!weights_.query) return d_query;
  const Tensor d_state = project_backward(program_, weights_.query, d_query);
  add_bias_gradient(program_, weights_.score, d_score_weight);
  add_bias_gradient(program_, weights_.query_bias, d_query);
  add_weight_gradient(program_, weights_.query, saved.state, d_query);
  return d_state;
}

Parts AttentionLayer::remember_backward(int source_chunk) {
  begin_backward(program_, weights_.name);
  const Tensor d_key = source_->chunk_of(d_key_, source_chunk);
  const Tensor d_memory = source_->chunk_of(d_memory_, source_chunk);
  program_.add(
      Matmul{.out = d_memory, .left = d_key, .right = weights_.key.value, .accumulate = true});
  add_weight_gradient(program_, weights_.key, source_->chunk_of(encoded_.memory, source_chunk),
                      d_key);
  Parts d_parts;
  for (int64_t first = 0; const Tensor& part : parts_) {
    d_parts.push_back(d_memory.slice_cols(first, part.cols));
    first += part.cols;
  }
  return d_parts;
}

AttentionInputs AttentionLayer::inputs(const Tensor& query) const {
  return {.query = query,
          .query_bias = weights_.score ? weights_.query_bias.value : Tensor{},
          .score_weight = weights_.score.value,
          .key = encoded_.key,
          .memory = encoded_.memory,
          .lengths = encoded_.lengths};
}

}  // namespace nmt
