#include "nmt/model/encoder.h"

namespace nmt {

Encoder::Encoder(Program& program, const Replica& replica, const std::vector<const Ids*>& sources,
                 Sequences sequences, DropoutSite dropout)
    : sequences_(std::move(sequences)),
      embedding_(
          program, replica.source_embedding, sequences_, time_major(sources, sequences_),
          (replica.encoder_reverse.empty() ? replica.encoder : replica.encoder_reverse)[0].device(),
          dropout.at(replica.encoder[0].name)),
      attention_(program, replica.attention, sequences_),
      joint_norm_(make_joint_norm(program, replica)),
      reverse_(make_stack(program, replica.encoder_reverse, replica.encoder.size() - 1, dropout)),
      ahead_(make_stack(program, replica.encoder, replica.encoder.size() - 1, dropout)) {
  // A top layer writes the attention's memory, where its directions lie side by side.
  if (!reverse_.empty() && ahead_.size() > 1) {
    both_ = both_directions(program, replica.encoder[0], replica.encoder_reverse[0], sequences_,
                            embedding_.vectors());
  }
  const Parts first = both_ ? both_->forward() : Parts{};

  std::vector<Parts> reversed(sequences_.chunks());
  for (int chunk = sequences_.chunks() - 1; chunk >= 0; --chunk) {
    Parts& x = reversed[chunk];
    for (size_t i = 0; i < reverse_.size(); ++i)
      x = {i == 0 && both_ ? reverse_[0].finish(chunk, first[1]) : reverse_[i].forward(chunk, x)};
  }
  for (int chunk = 0; chunk < sequences_.chunks(); ++chunk) {
    Parts x;
    for (size_t i = 0; i < ahead_.size(); ++i) {
      x = {i == 0 && both_ ? ahead_[0].finish(chunk, first[0]) : ahead_[i].forward(chunk, x)};
      if (i + 1 == reverse_.size()) x.push_back(reversed[chunk][0]);
      if (i == 0 && joint_norm_) x = {joint_norm_->forward(chunk, x)};
    }
    attention_.remember(chunk, x);
  }
}

// It runs where its output is read, since both directions have to go there anyway.
std::optional<NormLayer> Encoder::make_joint_norm(Program& program, const Replica& replica) {
  if (!replica.joint_norm) return std::nullopt;
  const std::vector<RecurrentWeights>& stack = replica.encoder;
  if (stack.size() == 1)
    return NormLayer(program, replica.attention.name, sequences_, attention_.encoded().memory);
  return NormLayer(program, stack[1].name, sequences_,
                   program.activation(stack[1].device(), sequences_.rows(), stack[1].inputs()));
}

// Both first layers read the same dropped input, and a top one writes its part of the memory.
std::vector<RecurrentLayer> Encoder::make_stack(Program& program,
                                                const std::vector<RecurrentWeights>& stack,
                                                size_t top, DropoutSite dropout) {
  std::vector<RecurrentLayer> layers;
  for (const RecurrentWeights& weights : stack) {
    RecurrentWiring wiring{.dropout = dropout.at(weights.name)};
    const int64_t units = weights.units();
    if (layers.empty()) wiring.input = embedding_.vectors();
    if (!layers.empty()) wiring.below = layers.back().norm();
    if (layers.size() == 1 && joint_norm_) wiring.below = &*joint_norm_;
    if (layers.size() == top && !(top == 0 && joint_norm_))
      wiring.output = attention_.encoded().memory.slice_cols(weights.reverse ? units : 0, units);
    layers.emplace_back(program, weights, sequences_, wiring);
  }
  return layers;
}

void Encoder::backward() {
  Parts d_x;
  std::vector<Tensor> d_reversed(sequences_.chunks());
  for (int chunk = sequences_.chunks() - 1; chunk >= 0; --chunk) {
    d_x = attention_.remember_backward(chunk);
    for (size_t i = ahead_.size(); i-- > 0;) {
      if (i == 0 && joint_norm_) d_x = joint_norm_->backward(chunk, d_x[0]).d_hidden;
      if (i + 1 == reverse_.size()) d_reversed[chunk] = d_x[1];
      if (i > 0) d_x = ahead_[i].backward(chunk, d_x[0]);
    }
    if (!both_) ahead_[0].backward(chunk, d_x[0], embedding_.d_vectors(chunk));
  }
  for (int chunk = 0; chunk < sequences_.chunks() && !reverse_.empty(); ++chunk) {
    Tensor d_y = d_reversed[chunk];
    for (size_t i = reverse_.size() - 1; i > 0; --i) d_y = reverse_[i].backward(chunk, d_y)[0];
    if (both_) {
      return both_->backward({ahead_[0].finish_backward(chunk, d_x[0]).d_hidden[0],
                              reverse_[0].finish_backward(chunk, d_y).d_hidden[0]},
                             embedding_.d_vectors(chunk));
    }
    reverse_[0].backward(chunk, d_y, embedding_.d_vectors(chunk));
  }
}

std::vector<int32_t> time_major(const std::vector<const Ids*>& sentences,
                                const Sequences& sequences, int delay) {
  std::vector<int32_t> ids(sequences.rows(), kPadding);
  for (size_t b = 0; b < sentences.size(); ++b) {
    for (int t = 0; t < sequences.lengths()[b]; ++t) {
      ids[t * sentences.size() + b] = t < delay ? kStartId : (*sentences[b])[t - delay];
    }
  }
  return ids;
}

std::vector<int32_t> lengths_of(const std::vector<const Ids*>& sentences) {
  std::vector<int32_t> lengths;
  lengths.reserve(sentences.size());
  for (const Ids* ids : sentences) lengths.push_back(static_cast<int32_t>(ids->size()));
  return lengths;
}

}  // namespace nmt
