#include "layers/softmax.h"

namespace nmt {
namespace {

// Large enough that reading the weights is a small part of a block's products.
int64_t block_size(const SoftmaxWeights& weights) {
  constexpr int64_t kLogitsPerShard = 16 << 20;
  const int64_t shard_rows = divide_up(weights.vocabulary(), std::ssize(weights.shards));
  return std::clamp<int64_t>(kLogitsPerShard / shard_rows, SoftmaxLayer::kSmallestBlock,
                             2 * SoftmaxLayer::kSmallestBlock);
}

}  // namespace

SoftmaxLayer::SoftmaxLayer(Program& program, const SoftmaxWeights& weights, int64_t max_tokens)
    : program_(program),
      weights_(weights),
      block_tokens_(std::min(max_tokens, block_size(weights))),
      logits_(weights.shards.size() > 1 ? 2 : 1) {
  for (std::vector<Tensor>& turn : logits_) {
    for (const auto& shard : weights.shards) {
      // Tensor cores want rows that start on 16-byte boundaries.
      const int64_t cols = shard.ids.size();
      turn.push_back(program.temporary(shard.bias.device(), block_tokens_, round_up(cols, 8))
                         .slice_cols(0, cols));
    }
  }
}

// Calls visit(block, its tokens' range) with each block's logits computed.
void SoftmaxLayer::for_each_block(const std::vector<View>& whole, const auto& visit) {
  const Range all{0, whole.front().tokens.rows};
  const int64_t blocks = divide_up(all.size(), block_tokens_);
  for (int64_t index = 0; index < blocks; ++index, turn_ = (turn_ + 1) % logits_.size()) {
    begin_forward(program_, weights_.name);
    const Range range = all.part(index, blocks);
    std::vector<View> block = whole;
    for (size_t k = 0; k < block.size(); ++k) {
      View& view = block[k];
      view.tokens = view.tokens.slice_rows(range.begin, range.size());
      if (view.labels) view.labels = view.labels.slice_cols(range.begin, range.size());
      if (view.extra_classes)
        view.extra_classes = view.extra_classes.slice_cols(range.begin, range.size());
      if (view.d_tokens) view.d_tokens = view.d_tokens.slice_rows(range.begin, range.size());
      view.logits = project(program_, weights_.shards[k].weight, view.tokens,
                            logits_[turn_][k].slice_rows(0, range.size()));
    }
    visit(block, range);
  }
}

SoftmaxLayer::Loss SoftmaxLayer::loss(const Tensor& tokens, std::span<const int32_t> labels,
                                      const LossSettings& settings, const LoneLabels& lone) {
  begin_forward(program_, weights_.name);
  const bool training = settings.gradient_scale != 0;
  std::vector<View> whole;
  std::vector<Tensor> d_tokens;
  for (const auto& shard : weights_.shards) {
    const Tensor local = program_.on(shard.bias.device(), tokens);
    d_tokens.push_back(program_.temporary_like(local));
    whole.push_back({local, program_.upload(local.device(), labels), d_tokens.back()});
    if (lone.statistics) whole.back().extra_classes = program_.upload(local.device(), lone.present);
  }
  const Tensor losses = program_.temporary(hub(), tokens.rows, kLossColumns);
  for_each_block(whole, [&](std::vector<View>& block, Range range) {
    const Tensor block_losses = losses.slice_rows(range.begin, range.size());
    normalize(block, block_losses, settings.smoothing,
              lone.statistics ? lone.statistics.slice_rows(range.begin, range.size()) : Tensor{});
    if (training) backward(block, block_losses, settings);
  });
  return {losses, training ? sum_on(program_, tokens.device(), d_tokens) : Tensor{}};
}

SoftmaxLayer::Likeliest SoftmaxLayer::likeliest(const Tensor& tokens, int count, int32_t label) {
  begin_forward(program_, weights_.name);
  Likeliest result{.losses = program_.temporary(hub(), tokens.rows, kLossColumns)};
  std::vector<View> whole;
  for (const auto& shard : weights_.shards) {
    Device& device = shard.bias.device();
    const int64_t cols = std::min<int64_t>(count, shard.ids.size());
    whole.push_back(
        {program_.on(device, tokens), program_.upload(device, std::vector(tokens.rows, label))});
    result.logits.push_back(program_.temporary(device, tokens.rows, cols));
    result.rows.push_back(program_.temporary(device, tokens.rows, cols, DataType::kInt32));
  }
  for_each_block(whole, [&](std::vector<View>& block, Range range) {
    for (size_t k = 0; k < block.size(); ++k) {
      program_.add(TopK{.logits = block[k].logits,
                        .bias = weights_.shards[k].bias.value,
                        .values = result.logits[k].slice_rows(range.begin, range.size()),
                        .columns = result.rows[k].slice_rows(range.begin, range.size())});
    }
    normalize(block, result.losses.slice_rows(range.begin, range.size()), 0);
  });
  return result;
}

void SoftmaxLayer::normalize(std::vector<View>& block, const Tensor& losses, float smoothing,
                             const Tensor& lone_statistics) {
  const int64_t count = losses.rows;
  const Tensor all =
      program_.temporary(hub(), std::ssize(block) * count + lone_statistics.rows, kStatisticCount);
  if (lone_statistics)
    program_.add(Copy{.out = all.slice_rows(all.rows - count, count), .in = lone_statistics});
  for (int64_t k = 0; k < std::ssize(block); ++k) {
    const auto& shard = weights_.shards[k];
    const Tensor at_hub = all.slice_rows(k * count, count);
    block[k].statistics =
        k == 0 ? at_hub : program_.temporary(shard.bias.device(), count, kStatisticCount);
    program_.add(SoftmaxStatistics{.logits = block[k].logits,
                                   .bias = shard.bias.value,
                                   .labels = block[k].labels,
                                   .statistics = block[k].statistics,
                                   .first_id = static_cast<int32_t>(shard.ids.begin)});
    if (k > 0) program_.add(Copy{.out = at_hub, .in = block[k].statistics});
  }
  program_.add(SoftmaxLosses{.losses = losses,
                             .statistics = all,
                             .smoothing = smoothing,
                             .classes = {weights_.vocabulary(), block[0].extra_classes}});
}

void SoftmaxLayer::backward(const std::vector<View>& block, const Tensor& losses,
                            const LossSettings& settings) {
  begin_backward(program_, weights_.name);
  for (size_t k = 0; k < block.size(); ++k) {
    const auto& shard = weights_.shards[k];
    const View& view = block[k];
    program_.add(SoftmaxGradient{.logits = view.logits,
                                 .statistics = view.statistics,
                                 .losses = program_.on(shard.bias.device(), losses),
                                 .labels = view.labels,
                                 .first_id = static_cast<int32_t>(shard.ids.begin),
                                 .classes = {weights_.vocabulary(), view.extra_classes},
                                 .smoothing = settings.smoothing,
                                 .scale = settings.gradient_scale});
    // None of this may be put off, since the next block needs the room.
    program_.add(AddColumnSums{.out = shard.bias.gradient, .in = view.logits});
    program_.add(Matmul{.out = view.d_tokens, .left = view.logits, .right = shard.weight.value});
    program_.add(Matmul{.out = shard.weight.gradient,
                        .left = view.logits,
                        .right = view.tokens,
                        .transpose_left = true,
                        .accumulate = true});
  }
}

}  // namespace nmt
