#include "nmt/model/training_step.h"

#include "layers/sampled_softmax.h"
#include "nmt/model/decoder.h"
#include "nmt/model/encoder.h"
#include "nmt/model/update.h"

namespace nmt {
namespace {

struct PassSettings {
  DropoutSite dropout, word_dropout;
  LossSettings loss;
  bool training = false;
  // Its embedding's gradient is added before the encoder's backward pass.
  bool target_first = false;
  Envelope source_envelope, target_envelope;  // empty unless the plan pads
  int time_chunks = 1;
  int softmax_block = kSmallestSoftmaxBlock;
  int first_sentence = 0;  // in the global batch
  std::optional<SampledWords> sample;
};

std::vector<const Ids*> side_of(std::span<const SentencePair> pairs, Ids SentencePair::*side) {
  std::vector<const Ids*> sentences;
  for (const SentencePair& pair : pairs) sentences.push_back(&(pair.*side));
  return sentences;
}

// The pairs as the embeddings read them. `</s>` is never dropped.
Batch drop_words(std::span<const SentencePair> pairs, int first_sentence, DropoutSite site) {
  Batch inputs(pairs.begin(), pairs.end());
  if (site.rate == 0) return inputs;
  const auto drop = [&](Ids& ids, uint64_t key) {
    for (uint32_t t = 0; t < ids.size(); ++t) {
      if (ids[t] != kEndId && uniform(key, t) < site.rate) ids[t] = kUnknownId;
    }
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const uint64_t key = derive_key(site.key, first_sentence + i);
    drop(inputs[i].source, derive_key(key, "source"));
    drop(inputs[i].target, derive_key(key, "target"));
  }
  return inputs;
}

// Records the passes of some of a batch's sentences on one replica.
class MicroBatch {
 public:
  MicroBatch(Program& program, const Replica& replica, std::span<const SentencePair> batch,
             Range range, const PassSettings& settings, TokenLosses& losses)
      : range_(range),
        target_first_(settings.target_first),
        first_sentence_(settings.first_sentence + static_cast<int>(range.begin)),
        pairs_(batch.subspan(range.begin, range.size())),
        inputs_(drop_words(pairs_, first_sentence_, settings.word_dropout)),
        sources_(side_of(inputs_, &SentencePair::source)),
        targets_(side_of(inputs_, &SentencePair::target)),
        target_(lengths_of(targets_), first_sentence_, settings.time_chunks,
                settings.target_envelope),
        encoder_(
            program, replica, sources_,
            {lengths_of(sources_), first_sentence_, settings.time_chunks, settings.source_envelope},
            settings.dropout),
        decoder_(program, replica, time_major(targets_, target_, 1), target_, encoder_.attention(),
                 settings.dropout) {
    const bool training = settings.training;
    const int64_t block =
        std::min<int64_t>(target_.times(0).size() * target_.batch(), settings.softmax_block);
    SoftmaxLayer softmax(program, replica.softmax, block, training);  // It takes memory if used.
    if (settings.sample) sampled_.emplace(program, replica.softmax, *settings.sample, block);
    for (int chunk = 0; chunk < target_.chunks(); ++chunk) {
      TokenLosses::Chunk& record = losses.chunks.emplace_back();
      std::vector<int32_t> labels = labels_of(chunk, record.sentences);
      LossSettings how = settings.loss;
      how.tokens = labels.size();
      const Tensor tokens = decoder_.forward(chunk);
      labels.resize(tokens.rows, kPadId);
      const auto loss =
          sampled_ ? sampled_->loss(tokens, labels, how) : softmax.loss(tokens, labels, how);
      record.losses = program.download(loss.losses);
      if (training) decoder_.output_backward(chunk, loss.d_tokens);
    }
    if (!training) return;
    decoder_.recurrent_backward();
    if (target_first_) add_target_gradients();
    encoder_.backward();
  }

  void add_embedding_gradients() {
    if (!target_first_) add_target_gradients();
    encoder_.embedding().backward();
  }

 private:
  void add_target_gradients() {
    if (sampled_) sampled_->add_table_gradients();
    decoder_.embedding().backward();
  }

  // The chunk's real tokens in time-major order, and the sentence of each.
  std::vector<int32_t> labels_of(int chunk, std::vector<int>& sentences) const {
    std::vector<int32_t> labels;
    for (int64_t t = target_.times(chunk).begin; t < target_.times(chunk).end; ++t) {
      for (int b = 0; b < target_.batch(); ++b) {
        if (t >= target_.lengths()[b]) continue;
        labels.push_back(pairs_[b].target[t]);
        sentences.push_back(static_cast<int>(range_.begin) + b);
      }
    }
    return labels;
  }

  Range range_;
  bool target_first_;
  int first_sentence_;  // in the global batch
  std::span<const SentencePair> pairs_;
  Batch inputs_;
  std::vector<const Ids*> sources_, targets_;  // of `inputs_`
  Sequences target_;
  Encoder encoder_;
  Decoder decoder_;
  std::optional<SampledSoftmaxLayer> sampled_;
};

Range share_of(const Replica& replica, const Model& model, size_t sentences) {
  return Range{0, static_cast<int64_t>(sentences)}.part(replica.index,
                                                        std::ssize(model.replicas()));
}

}  // namespace

std::vector<std::vector<double>> TokenLosses::by_token(LossColumn column) const {
  std::vector<std::vector<double>> all(sentences);
  for (const Chunk& chunk : chunks) {
    for (size_t token = 0; token < chunk.sentences.size(); ++token)
      all[chunk.sentences[token]].push_back(chunk.losses[token * kLossColumns + column]);
  }
  return all;
}

StepOutputs record_training_step(Program& program, const Model& model, const Exchanges& exchanges,
                                 const StepInputs& inputs) {
  const auto& [batch, place, settings, micro_batches, sampler, loss_scale, overlap] = inputs;
  StepOutputs outputs{.losses = {.sentences = batch.size()}};
  for (const SentencePair& pair : batch) {
    outputs.source_tokens += std::ssize(pair.source);
    outputs.target_tokens += std::ssize(pair.target);
  }
  // Scaling by the whole batch's size makes the replicas' sum the mean, whatever their shares.
  const int64_t size = settings.normalization == LossNormalization::kTokens
                           ? std::max(place.all_target_tokens, outputs.target_tokens)
                           : std::max<int64_t>(place.all_sentences, std::ssize(batch));
  const auto key_of = [&](const char* purpose) {
    return derive_key(derive_key(inputs.settings.seed, purpose), inputs.settings.step);
  };
  PassSettings pass{.dropout = {key_of("dropout"), settings.dropout},
                    .word_dropout = {key_of("word dropout"), settings.word_dropout},
                    .loss = {settings.label_smoothing, loss_scale / static_cast<float>(size)},
                    .training = true,
                    .time_chunks = model.plan().time_chunks,
                    .softmax_block = model.plan().softmax_block,
                    .first_sentence = place.first_sentence};
  if (sampler) pass.sample = sampler->draw(key_of("sampled softmax"));
  const int group_size = model.plan().group_size;
  program.defer = overlap && group_size > 1;
  program.max_in_flight = micro_batches_in_flight(group_size, overlap);

  // The job replays a step only if every part's shape has come before, so all get the same.
  const auto part_of = [&](const Replica& replica, int micro_batch) {
    return share_of(replica, model, inputs.batch.size()).part(micro_batch, inputs.micro_batches);
  };
  program.padded = model.plan().kernels.padded;
  for (int micro_batch = 0; program.padded && micro_batch < micro_batches; ++micro_batch) {
    for (const Replica& replica : model.replicas()) {
      const Range range = part_of(replica, micro_batch);
      if (range.empty()) continue;
      const auto pairs = batch.subspan(range.begin, range.size());
      cover(pass.source_envelope, lengths_of(side_of(pairs, &SentencePair::source)));
      cover(pass.target_envelope, lengths_of(side_of(pairs, &SentencePair::target)));
    }
  }

  // A tied table's gradient is also the softmax's. Adding to it at the end of each micro-batch
  // would hold up the next micro-batch's softmax, so that waits until the micro-batch has to be
  // over anyway. Otherwise it comes early, so that its exchange overlaps the encoder's backward
  // pass.
  pass.target_first = model.config().tying == Tying::kNone || program.max_in_flight == 1;
  std::deque<std::deque<MicroBatch>> in_flight;
  const auto drain_to = [&](int count) {
    for (; std::ssize(in_flight) > count; in_flight.pop_front()) {
      for (MicroBatch& micro_batch : in_flight.front()) micro_batch.add_embedding_gradients();
    }
  };
  for (int micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    program.traits.micro_batch = micro_batch;
    in_flight.emplace_back();
    for (const Replica& replica : model.replicas()) {
      const Range range = part_of(replica, micro_batch);
      if (range.empty()) continue;
      in_flight.back().emplace_back(program, replica, batch, range, pass, outputs.losses);
    }
    drain_to(program.max_in_flight - 1);
  }
  drain_to(0);
  // In a micro-batch of its own, the exchange holds no gradients that arrive before they can be
  // added.
  if (!overlap) ++program.traits.micro_batch;
  outputs.squared_gradient_norm =
      program.download(record_update(program, model, exchanges, settings, loss_scale));
  return outputs;
}

TokenLosses record_scoring(Program& program, const Model& model,
                           std::span<const SentencePair> batch) {
  TokenLosses losses{.sentences = batch.size()};
  for (const Replica& replica : model.replicas()) {
    const Range range = share_of(replica, model, batch.size());
    if (range.empty()) continue;
    const MicroBatch recorded(program, replica, batch, range,
                              {.time_chunks = model.plan().time_chunks}, losses);
  }
  return losses;
}

}  // namespace nmt
