// The projection onto the vocabulary and its loss, sharded by rows. Logits never leave their shard,
// exist for a bounded block of tokens or two at a time, and are overwritten by their own gradient.
#pragma once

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

struct LossSettings {
  float smoothing = 0;
  float gradient_scale = 0;  // 0: no backward pass
};

class SoftmaxLayer {
 public:
  static constexpr int64_t kSmallestBlock = 512;  // tokens; the largest has twice as many

  // No call will bring more than `max_tokens`.
  SoftmaxLayer(Program& program, const SoftmaxWeights& weights, int64_t max_tokens);

  struct Loss {
    Tensor losses;    // [N, kLossColumns]
    Tensor d_tokens;  // [N, E], on the tokens' device
  };

  // For a sampled softmax: the labels that are not among the weights' rows, each as one more shard.
  struct LoneLabels {
    std::span<const int32_t> present;  // 1 for a token that has one, else 0
    Tensor statistics;                 // [N, kStatisticCount]
  };

  // Both passes at once, for tokens [N, E]: the logits are gone before the next block starts.
  Loss loss(const Tensor& tokens, std::span<const int32_t> labels, const LossSettings& settings,
            const LoneLabels& lone = {});

  struct Likeliest {
    Tensor losses;               // [N, kLossColumns]
    std::vector<Tensor> logits;  // by shard: [N, up to count], the largest first
    std::vector<Tensor> rows;    // by shard: their rows in it
  };

  // The losses are those of `label`, likely or not.
  Likeliest likeliest(const Tensor& tokens, int count, int32_t label);

 private:
  // What a shard works on: all the tokens, or a block of them.
  struct View {
    Tensor tokens, labels, d_tokens, extra_classes;
    Tensor logits, statistics;  // of a block only
  };

  void for_each_block(const std::vector<View>& whole, const auto& visit);
  void normalize(std::vector<View>& block, const Tensor& losses, float smoothing,
                 const Tensor& lone_statistics = {});
  void backward(const std::vector<View>& block, const Tensor& losses, const LossSettings& settings);
  Device& hub() const { return weights_.shards.front().bias.device(); }

  Program& program_;
  const SoftmaxWeights& weights_;
  int64_t block_tokens_;
  // Shards wait for each other in the middle of a block, so with several there is room for two
  // blocks' logits, which take turns.
  std::vector<std::vector<Tensor>> logits_;  // by turn and shard
  size_t turn_ = 0;
};

}  // namespace nmt
