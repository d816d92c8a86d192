#include "nmt/model/config.h"

#include <fmt/ranges.h>

#include <cmath>

#include "nmt/model/cell.h"
#include "nmt/model/optimizer.h"
#include "src/base/errors.h"

namespace nmt {

std::vector<LayerInfo> model_layers(const ModelConfig& config, int member) {
  using enum LayerKind;
  using enum TensorUse;
  const int64_t embedding = config.embedding_size;
  const int64_t hidden = config.hidden_size;
  const int64_t memory = config.memory_size();
  const int64_t vocabulary = config.target_vocab_size;
  std::vector<LayerInfo> layers;
  const auto add = [&](LayerKind kind, const std::string& name, std::vector<TensorInfo> tensors,
                       const char* suffix = "") {
    for (TensorInfo& tensor : tensors) {
      tensor.parameter = tensor.name;
      tensor.name = name + '.' + tensor.parameter + suffix;
      tensor.initial_bound = std::min(0.1F, 1.6F / std::sqrt(static_cast<float>(hidden)));
      for (const std::string& prefix : config.frozen)
        tensor.frozen |= tensor.name.starts_with(prefix);
    }
    LayerInfo& layer = layers.emplace_back(LayerInfo{kind, name + suffix, std::move(tensors)});
    if (member > 0 && !layer.by_vocabulary()) layer.name += fmt::format(" of model {}", member + 1);
  };
  const auto add_recurrent = [&](LayerKind kind, int index, int64_t input) {
    const auto tensors_of = [&]<class Cell>(Cell) {
      const int64_t gates = Cell::kGates * hidden;
      std::vector<TensorInfo> tensors = {{"weight_ih", {gates, input}, kProduct},
                                         {"weight_hh", {gates, hidden}, kProduct},
                                         {"bias", {gates}}};
      if (Cell::kSplitsLastGate) tensors.push_back({"bias_hn", {hidden}});
      return tensors;
    };
    add(kind, fmt::format("{}.{}", kind == kDecoder ? "decoder" : "encoder", index),
        std::visit(tensors_of, cell_of(config.cell)), kind == kEncoderReverse ? "_reverse" : "");
    layers.back().height = index;
    layers.back().residual = config.residual && index >= 2;
    layers.back().normalized =
        config.norm != NormKind::kNone && !(kind != kDecoder && index == 0 && config.joint_norm());
  };

  add(kSourceEmbedding, "source_embedding",
      {{"weight", {config.source_vocab_size, embedding}, kLookup}});
  for (int i = 0; i < config.encoder_layers; ++i) {
    const int64_t input = i == 0 ? embedding : i == config.reverse_layers() ? 2 * hidden : hidden;
    if (i < config.reverse_layers()) add_recurrent(kEncoderReverse, i, input);
    add_recurrent(kEncoder, i, input);
  }
  if (config.tying != Tying::kAll)
    add(kTargetEmbedding, "target_embedding", {{"weight", {vocabulary, embedding}, kLookup}});
  std::vector<TensorInfo> attention = {{"key.weight", {hidden, memory}, kProduct},
                                       {"query.weight", {hidden, hidden}, kProduct},
                                       {"query.bias", {hidden}},
                                       {"score.weight", {1, hidden}}};
  if (config.attention == AttentionKind::kGeneral) attention.resize(1);
  if (config.attention == AttentionKind::kDot) attention.pop_back();
  const bool feeds = config.decoder == DecoderKind::kInputFeeding;
  for (int i = 0; i < config.decoder_layers; ++i) {
    const bool reads_context = feeds ? i == 0 : i > 0;
    add_recurrent(kDecoder, i, (i == 0 ? embedding : hidden) + (reads_context ? memory : 0));
    if (i == (feeds ? config.decoder_layers - 1 : 0)) add(kAttention, "attention", attention);
  }
  add(kOutput, "output",
      {{"weight", {embedding, hidden + memory}, kProduct}, {"bias", {embedding}}});
  std::vector<TensorInfo> softmax = {{"weight", {vocabulary, embedding}, kProduct},
                                     {"bias", {vocabulary}}};
  if (config.tying != Tying::kNone) softmax.erase(softmax.begin());
  add(kSoftmax, "softmax", softmax);
  return layers;
}

std::vector<TensorInfo> model_tensors(const ModelConfig& config) {
  std::vector<TensorInfo> tensors;
  for (const LayerInfo& layer : model_layers(config)) {
    tensors.insert(tensors.end(), layer.tensors.begin(), layer.tensors.end());
  }
  return tensors;
}

int64_t parameter_count(const ModelConfig& config) {
  int64_t count = 0;
  for (const TensorInfo& tensor : model_tensors(config)) count += tensor.size();
  return count;
}

void check_frozen(const ModelConfig& config) {
  const std::vector<TensorInfo> tensors = model_tensors(config);
  for (const std::string& prefix : config.frozen) {
    const auto matches = [&](const TensorInfo& tensor) { return tensor.name.starts_with(prefix); };
    if (std::ranges::any_of(tensors, matches)) continue;
    std::vector<std::string> names;
    for (const LayerInfo& layer : model_layers(config)) {
      if (layer.kind != LayerKind::kEncoderReverse) names.push_back(layer.name);
    }
    throw InputError(
        "--freeze {} names no tensor; this model's names start with {}{}", prefix,
        fmt::join(names, ", "),
        config.tying == Tying::kNone ? "" : ", and a tied tensor has only its first name");
  }
  if (std::ranges::all_of(tensors, &TensorInfo::frozen))
    throw InputError("--freeze leaves nothing to train; name fewer tensors");
}

int64_t checkpoint_bytes(const ModelConfig& config, Optimizer optimizer) {
  const int64_t slots = std::ssize(spec_of(optimizer).slots);
  int64_t values = 0;
  for (const TensorInfo& tensor : model_tensors(config))
    values += tensor.size() * (tensor.frozen ? 1 : 1 + slots);
  return values * int64_t{sizeof(float)};
}

}  // namespace nmt
