#include "nmt/model/decoding.h"

#include "nmt/model/encoder.h"
#include "src/program/schedule.h"

namespace nmt {

Decoding::Decoding(const Ensemble& models, int replica, std::vector<const Ids*> sources,
                   int beam_size, const Allocate& allocate)
    : sources_(std::move(sources)),
      time_chunks_(models.front().plan().time_chunks),
      selection_(static_cast<int>(sources_.size()), beam_size) {
  const Sequences source(lengths_of(sources_), 0, 1);
  const int64_t rows = int64_t{source.batch()} * beam_size;
  for (const Model& model : models) {
    auto& [own, encoded, state] = members_.emplace_back(Member{model.replicas()[replica]});
    const Tensor& key = own.attention.key.value;
    encoded = {.memory = allocate(key.device(), source.rows(), key.cols, key.type),
               .key = allocate(key.device(), source.rows(), key.rows, key.type),
               .lengths = allocate(key.device(), 1, source.batch(), DataType::kInt32)};
    if (own.input_feeding) state.context = allocate(key.device(), rows, key.cols, key.type);
    for (const RecurrentWeights& layer : own.decoder) {
      RecurrentState& shards = state.layers.emplace_back();
      for (const RecurrentShard& shard : layer.shards) {
        shards.push_back({allocate(shard.device(), rows, layer.units(), key.type),
                          allocate(shard.device(), rows, shard.units.size(), DataType::kFloat32)});
      }
    }
  }
}

void Decoding::record_encoding(Program& program) {
  for (const Member& member : members_) {
    Encoder encoder(program, member.replica, sources_, {lengths_of(sources_), 0, time_chunks_}, {});
    const EncodedSource& encoded = encoder.attention().encoded();
    program.add(Copy{.out = member.encoded.memory, .in = encoded.memory});
    program.add(Copy{.out = member.encoded.key, .in = encoded.key});
    program.add(Copy{.out = member.encoded.lengths, .in = encoded.lengths});
  }
}

void Decoding::record_step(Program& program, const DecodingRows& rows, const Sampling& sampling,
                           bool with_attention) {
  step_rows_ = rows.tokens.size();
  std::vector<SoftmaxInput> inputs;
  inputs.reserve(members_.size());
  for (Member& member : members_) {
    inputs.push_back({&member.replica.softmax,
                      record_decoder(program, member, rows, with_attention && inputs.empty())});
  }
  selection_.record(program, inputs, rows, sampling);
}

Tensor Decoding::record_decoder(Program& program, Member& member, const DecodingRows& rows,
                                bool with_attention) {
  const int64_t count = std::ssize(rows.tokens);
  DecoderState previous = rows.parents.empty() ? DecoderState{} : member.state;
  for (Tensor* tensor : previous.tensors()) {
    Device& device = tensor->device();
    const Tensor inherited = program.temporary(device, count, tensor->cols, tensor->type);
    program.add(
        GatherRows{.out = inherited, .in = *tensor, .rows = program.upload(device, rows.parents)});
    *tensor = inherited;
  }

  const Sequences one_step(std::vector<int32_t>(count, 1), 0, 1);
  AttentionLayer attention(program, member.replica.attention, member.encoded, rows.sentences);
  Decoder decoder(program, member.replica, rows.tokens, one_step, attention, {}, previous);
  const Tensor tokens = decoder.forward(0);
  DecoderState next = decoder.state();
  const std::vector<Tensor*> kept = member.state.tensors();
  for (size_t i = 0; const Tensor* tensor : next.tensors())
    program.add(Copy{.out = kept[i++]->slice_rows(0, count), .in = *tensor});

  if (with_attention) attention_ = program.download(attention.latest_weights());
  return tokens;
}

std::span<const float> Decoding::attention(int row) const {
  const size_t positions = attention_.size() / step_rows_;
  return attention_.subspan(row * positions, positions);
}

std::vector<int64_t> decoding_bytes(const Ensemble& models, int sentences, int source_length,
                                    int target_length, int beam_size) {
  const Model& model = models.front();
  std::vector<int64_t> bytes(model.replicas().size() * model.plan().group_size);
  std::deque<Buffer> imagined;
  const auto imagine = [&](Device& device, int64_t rows, int64_t cols, DataType type) {
    bytes[device.index()] += round_up(rows * cols * size_of(type), kAlignment);
    Buffer& buffer = imagined.emplace_back(Buffer{.device = &device});
    return Tensor{.buffer = &buffer, .rows = rows, .cols = cols, .stride = cols, .type = type};
  };

  // Ids from every shard, as the worst source and step would have.
  const auto spread_ids = [](int64_t count, int vocabulary) {
    Ids ids(count);
    for (int64_t i = 0; i < count; ++i) ids[i] = static_cast<int32_t>(i * vocabulary / count);
    return ids;
  };
  const Ids source = spread_ids(source_length, model.config().source_vocab_size);
  Program encoding;
  // A top-k of all tokens but one has the most candidates to merge.
  const int vocabulary = model.config().target_vocab_size;
  const std::array<Sampling, 3> ways{
      {{}, {.temperature = 1}, {.temperature = 1, .top_k = vocabulary - 1}}};
  std::array<Program, ways.size()> steps;
  for (const Replica& replica : model.replicas()) {
    const int64_t share =
        Range{0, sentences}.part(replica.index, std::ssize(model.replicas())).size();
    if (share == 0) continue;
    Decoding decoding(models, replica.index, std::vector(share, &source), beam_size, imagine);
    decoding.record_encoding(encoding);
    const int64_t count = share * beam_size;
    const DecodingRows rows{.tokens = spread_ids(count, vocabulary),
                            .sentences = Ids(count),
                            .parents = Ids(count),
                            .blocked = std::vector<Ids>(count),
                            .forced = Ids(count),
                            .log_probabilities = std::vector<double>(count),
                            .keys = std::vector<uint64_t>(count)};
    for (size_t i = 0; i < ways.size(); ++i) decoding.record_step(steps[i], rows, ways[i], true);
    // A row may block <pad>, <s>, </s> and every token of its own.
    const size_t blocked = blocked_columns(std::min(3 + target_length, vocabulary));
    for (const auto& shard : replica.softmax.shards)
      imagine(shard.bias.device(), count, static_cast<int64_t>(blocked), DataType::kInt32);
  }

  // Steps differ in their rows and ids, and a smaller one may pack less tightly. None can need more
  // than the largest would if no memory were used twice.
  const auto without_reuse = [](const Program& program, const Device* device) {
    int64_t sum = 0;
    for (const Buffer& buffer : program.temporaries())
      sum += buffer.device == device ? buffer.bytes : 0;
    return sum;
  };
  const Schedule encoded(std::move(encoding));
  for (const Replica& replica : model.replicas()) {
    for (const Device* device : replica.group) {
      int64_t most =
          std::min(2 * encoded.workspace_bytes(*device), without_reuse(encoded.program, device));
      for (const Program& step : steps) most = std::max(most, without_reuse(step, device));
      bytes[device->index()] += most;
    }
  }
  return bytes;
}

}  // namespace nmt
