// The shape of a model, and the tensors that follow from it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "nmt/types.h"

namespace nmt {

// Limits on a model's shape, far above real use.
constexpr int kMaxLayers = 64;
constexpr int kMaxWidth = 65'536;

// A default here is what a checkpoint means if its format is too old to say.
struct ModelConfig {
  int source_vocab_size = 0;
  int target_vocab_size = 0;
  int embedding_size = 256;
  int hidden_size = 256;
  int encoder_layers = 2;
  int decoder_layers = 2;
  AttentionKind attention = AttentionKind::kAdditive;
  Tying tying = Tying::kNone;
  CellKind cell = CellKind::kLstm;
  EncoderKind encoder = EncoderKind::kGnmt;
  DecoderKind decoder = DecoderKind::kGnmt;
  bool residual = true;
  NormKind norm = NormKind::kNone;
  bool scale_embeddings = false;
  std::vector<std::string> frozen;  // prefixes of the tensors that this job does not train

  // The encoder's first layers, which also run in reverse.
  int reverse_layers() const {
    if (encoder == EncoderKind::kGnmt) return 1;
    return encoder == EncoderKind::kBidirectional ? encoder_layers : 0;
  }
  // Whether the first layer's two directions are normalised together.
  bool joint_norm() const { return norm != NormKind::kNone && reverse_layers() == 1; }
  int memory_size() const {
    return reverse_layers() == encoder_layers ? 2 * hidden_size : hidden_size;
  }
  bool operator==(const ModelConfig&) const = default;
};

// What a search does with a tensor, which decides how it may be packed.
enum class TensorUse : uint8_t { kElements, kProduct, kLookup };

struct TensorInfo {
  std::string name;
  std::vector<int64_t> shape;  // [n] or [rows, cols]
  TensorUse use = TensorUse::kElements;
  std::string parameter;    // its name within its layer
  float initial_bound = 0;  // It starts uniform within plus or minus this.
  bool frozen = false;

  int64_t size() const { return shape.size() == 1 ? shape[0] : shape[0] * shape[1]; }
};

enum class LayerKind : uint8_t {
  kSourceEmbedding,
  kTargetEmbedding,  // left out if the source's table serves
  kEncoderReverse,
  kEncoder,
  kDecoder,
  kAttention,
  kOutput,
  kSoftmax,
};

// The model is a list of these. Plans, traces, checkpoints and the recorded step all follow from
// it.
struct LayerInfo {
  LayerKind kind;
  std::string name;
  std::vector<TensorInfo> tensors;
  int height = 0;  // in its stack
  bool residual = false;
  bool normalized = false;  // by itself

  // Null if this model's layer has none, as a tied softmax has no weight.
  const TensorInfo* find(std::string_view parameter) const {
    const auto found = std::ranges::find(tensors, parameter, &TensorInfo::parameter);
    return found == tensors.end() ? nullptr : &*found;
  }
  bool recurrent() const {
    return kind >= LayerKind::kEncoderReverse && kind <= LayerKind::kDecoder;
  }
  // Such a layer is divided as the vocabulary is. A recurrent one may be divided by its units.
  bool by_vocabulary() const {
    return kind <= LayerKind::kTargetEmbedding || kind == LayerKind::kSoftmax;
  }
};

// In the order of the forward pass. The layers that a plan places by name have other names in each
// member of an ensemble.
std::vector<LayerInfo> model_layers(const ModelConfig& config, int member = 0);

// What a checkpoint stores. A tied tensor is listed once, under the first of its names.
std::vector<TensorInfo> model_tensors(const ModelConfig& config);

int64_t parameter_count(const ModelConfig& config);

// Throws InputError if a prefix names no tensor, or if nothing is left to train.
void check_frozen(const ModelConfig& config);

// Of the weights and the optimiser's state.
int64_t checkpoint_bytes(const ModelConfig& config, Optimizer optimizer);

}  // namespace nmt
