// The projection onto the vocabulary and its loss, sharded by rows. Logits exist for a bounded
// block of tokens or two at a time, and are overwritten by their own gradient. They leave their
// shard only as a search's candidates.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "layers/linear.h"

namespace nmt {

struct SoftmaxWeights {
  struct Shard {
    Parameter weight;  // [V, E]
    Parameter bias;    // [1, V]
    Range ids;
  };

  const char* name = "";
  std::vector<Shard> shards;

  int32_t vocabulary() const { return static_cast<int32_t>(shards.back().ids.end); }
};

// One model's input to its softmax.
struct SoftmaxInput {
  const SoftmaxWeights* weights = nullptr;
  Tensor tokens;  // [N, E]
};

struct LossSettings {
  float smoothing = 0;
  float gradient_scale = 0;      // of each token's loss
  std::optional<size_t> tokens;  // if rows of padding follow them, which get no gradient
};

class SoftmaxLayer {
 public:
  // A block has at most `block_tokens`. Without a backward pass logits are fp32, so that scores and
  // rankings are not rounded to 16 bits.
  SoftmaxLayer(Program& program, const SoftmaxWeights& weights, int64_t block_tokens,
               bool training);

  struct Loss {
    Tensor losses;    // [N, kLossColumns]
    Tensor d_tokens;  // [N, E], on the tokens' device
    Tensor scales;    // [1, N] of each token's gradient, beside the losses
  };

  // For a sampled softmax: the labels that are not among the weights' rows, each as one more shard.
  struct LoneLabels {
    std::span<const int32_t> present;  // 1 for a token that has one, else 0
    Tensor statistics;                 // [N, kStatisticCount]
  };

  // Both passes at once, for tokens [N, E]: the logits are gone before the next block starts.
  Loss loss(const Tensor& tokens, std::span<const int32_t> labels, const LossSettings& settings,
            const LoneLabels& lone = {});

  // What a search may not choose; see TopK.
  struct Blocked {
    std::span<const int32_t> ids;     // [N, B]
    std::span<const int32_t> forced;  // [N]
  };

  struct Likeliest {
    Candidates candidates;
    Tensor losses;  // [N, kLossColumns], for the normalizers
  };
  using UseBlock = std::function<void(const Likeliest&, Range)>;

  // Each token's `count` likeliest successors over all shards, on the root. With `use_block` they
  // exist for one block at a time, and only it may read them. The `models` are sharded alike, and
  // the first is this layer's. With several, a token's probability is the mean of theirs.
  Likeliest likeliest(std::span<const SoftmaxInput> models, int count, const Blocked& blocked,
                      const UseBlock& use_block = {});

 private:
  // What a shard works on: all the tokens, or a block of them.
  struct View {
    Tensor tokens, labels, scales, d_tokens, extra_classes;
    Tensor logits;  // of a block only
  };

  // What a shard needs to average several models.
  struct Mixture {
    std::vector<Tensor> tokens;  // by model
    Tensor logits;               // of one model, for a block
    Tensor no_bias;
  };

  std::vector<Mixture> make_mixtures(std::span<const SoftmaxInput> models);
  // Makes the block's logits the logarithms of the sums of the models' probabilities.
  void add_probabilities(std::span<const SoftmaxInput> models, const std::vector<Mixture>& mixtures,
                         const std::vector<View>& block, Range range);
  void for_each_block(const std::vector<View>& whole, const auto& visit);
  // Room for every shard's statistics of a block, on the root. Any lone labels' come last.
  Tensor all_statistics(int64_t tokens, const Tensor& lone_statistics = {});
  // Has find(k, room) record shard k's statistics, and combines them all on the root.
  void combine(const std::vector<View>& block, const Tensor& statistics, const Tensor& losses,
               float smoothing, const auto& find);
  void normalize(const std::vector<View>& block, const Tensor& statistics, const Tensor& losses,
                 float smoothing);
  void backward(const std::vector<View>& block, const Tensor& statistics, const Tensor& losses,
                float smoothing);
  Device& root() const { return weights_.shards.front().bias.device(); }

  Program& program_;
  const SoftmaxWeights& weights_;
  int64_t block_tokens_;
  bool training_;
  // Shards wait for each other in the middle of a block, so with several there is room for two
  // blocks' logits, which take turns.
  std::vector<std::vector<Tensor>> logits_;  // by turn and shard
  size_t turn_ = 0;
};

}  // namespace nmt
