#include "layers/softmax.h"

namespace nmt {

SoftmaxLayer::SoftmaxLayer(Program& program, const SoftmaxWeights& weights, int64_t block_tokens,
                           bool training)
    : program_(program),
      weights_(weights),
      block_tokens_(block_tokens),
      training_(training),
      logits_(weights.shards.size() > 1 ? 2 : 1) {
  for (std::vector<Tensor>& turn : logits_) {
    for (const auto& [weight, bias, ids] : weights.shards) {
      // Tensor cores want rows that start on 16-byte boundaries.
      const Tensor room = program.temporary(bias.device(), block_tokens, round_up(ids.size(), 8),
                                            training ? bias.value.type : DataType::kFloat32);
      turn.push_back(room.slice_cols(0, ids.size()));
    }
  }
}

// Calls visit(block, its tokens' range), with room for each block's logits.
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
      for (Tensor* row : {&view.labels, &view.scales, &view.extra_classes}) {
        if (*row) *row = row->slice_cols(range.begin, range.size());
      }
      if (view.d_tokens) view.d_tokens = view.d_tokens.slice_rows(range.begin, range.size());
      view.logits = logits_[turn_][k].slice_rows(0, range.size());
    }
    visit(block, range);
  }
}

void SoftmaxLayer::combine(const std::vector<View>& block, const Tensor& statistics,
                           const Tensor& losses, float smoothing, const auto& find) {
  const int64_t count = losses.rows;
  for (int64_t k = 0; k < std::ssize(block); ++k) {
    const Tensor at_root = statistics.slice_rows(k * count, count);
    const Tensor found =
        k == 0 ? at_root : program_.temporary(block[k].logits.device(), count, kStatisticCount);
    find(k, found);
    if (k > 0) program_.add(Copy{.out = at_root, .in = found});
  }
  program_.add(SoftmaxLosses{.losses = losses,
                             .statistics = statistics,
                             .smoothing = smoothing,
                             .classes = {weights_.vocabulary(), block[0].extra_classes}});
}

SoftmaxLayer::Loss SoftmaxLayer::loss(const Tensor& tokens, std::span<const int32_t> labels,
                                      const LossSettings& settings, const LoneLabels& lone) {
  begin_forward(program_, weights_.name);
  std::vector<float> scales(settings.tokens.value_or(labels.size()), settings.gradient_scale);
  scales.resize(labels.size());
  std::vector<View> whole;
  std::vector<Tensor> d_tokens;
  for (const auto& shard : weights_.shards) {
    Device& device = shard.bias.device();
    View& view =
        whole.emplace_back(View{program_.on(device, tokens), program_.upload(device, labels)});
    if (lone.statistics) view.extra_classes = program_.upload(device, lone.present);
    if (!training_) continue;
    view.scales = program_.upload_floats(device, scales);
    view.d_tokens = d_tokens.emplace_back(program_.temporary_like(view.tokens));
  }
  const Tensor losses = program_.temporary(root(), tokens.rows, kLossColumns);
  for_each_block(whole, [&](const std::vector<View>& block, Range range) {
    for (size_t k = 0; k < block.size(); ++k)
      project(program_, weights_.shards[k].weight, block[k].tokens, block[k].logits);
    const Tensor block_losses = losses.slice_rows(range.begin, range.size());
    const Tensor statistics = all_statistics(
        range.size(),
        lone.statistics ? lone.statistics.slice_rows(range.begin, range.size()) : Tensor{});
    if (training_) return backward(block, statistics, block_losses, settings.smoothing);
    normalize(block, statistics, block_losses, settings.smoothing);
  });
  return {losses, training_ ? sum_on(program_, tokens.device(), d_tokens) : Tensor{},
          whole.front().scales};
}

std::vector<SoftmaxLayer::Mixture> SoftmaxLayer::make_mixtures(
    std::span<const SoftmaxInput> models) {
  std::vector<Mixture> mixtures;
  for (const Tensor& logits : logits_.front()) {
    Device& device = logits.device();
    Mixture& mixture = mixtures.emplace_back(Mixture{
        .logits = program_.temporary(device, logits.rows, logits.stride).slice_cols(0, logits.cols),
        .no_bias = program_.zeros(device, 1, logits.cols)});
    for (const SoftmaxInput& model : models)
      mixture.tokens.push_back(program_.on(device, model.tokens));
  }
  return mixtures;
}

void SoftmaxLayer::add_probabilities(std::span<const SoftmaxInput> models,
                                     const std::vector<Mixture>& mixtures,
                                     const std::vector<View>& block, Range range) {
  const int64_t rows = range.size();
  for (size_t m = 0; m < models.size(); ++m) {
    const auto& shards = models[m].weights->shards;
    const Tensor losses = program_.temporary(root(), rows, kLossColumns);
    combine(block, all_statistics(rows), losses, 0, [&](int64_t k, const Tensor& statistics) {
      const Tensor logits =
          project(program_, shards[k].weight, mixtures[k].tokens[m].slice_rows(range.begin, rows),
                  mixtures[k].logits.slice_rows(0, rows));
      program_.add(SoftmaxStatistics{
          .logits = logits, .bias = shards[k].bias.value, .statistics = statistics});
    });
    for (size_t k = 0; k < shards.size(); ++k) {
      program_.add(AddProbabilities{.log_sum = block[k].logits,
                                    .logits = mixtures[k].logits.slice_rows(0, rows),
                                    .bias = shards[k].bias.value,
                                    .losses = program_.on(shards[k].bias.device(), losses),
                                    .accumulate = m > 0});
    }
  }
}

SoftmaxLayer::Likeliest SoftmaxLayer::likeliest(std::span<const SoftmaxInput> models, int count,
                                                const Blocked& blocked, const UseBlock& use_block) {
  begin_forward(program_, weights_.name);
  const Tensor& tokens = models.front().tokens;
  const bool alone = models.size() == 1;
  const std::vector<Mixture> mixtures = alone ? std::vector<Mixture>() : make_mixtures(models);
  const auto candidates_on = [&](Device& device, int64_t rows, int64_t cols) {
    return Candidates{program_.temporary(device, rows, cols),
                      program_.temporary(device, rows, cols, DataType::kInt32)};
  };
  const auto copy = [&](const Candidates& out, const Candidates& in) {
    program_.add(Copy{.out = out.logits, .in = in.logits});
    program_.add(Copy{.out = out.ids, .in = in.ids});
  };

  // What a shard offers of a block, which reaches the root in one piece.
  struct Offer {
    Tensor blocked, forced;
    Range columns;  // among all the shards' offers
    Candidates found, arrived;
  };
  std::vector<View> whole;
  std::vector<Offer> offers;
  int64_t offered = 0;
  for (const auto& shard : weights_.shards) {
    Device& device = shard.bias.device();
    const int64_t cols = std::min<int64_t>(count, shard.ids.size());
    whole.push_back({alone ? program_.on(device, tokens) : tokens});
    Offer& offer = offers.emplace_back(Offer{
        program_.upload(device, blocked.ids).reshape(tokens.rows, blocked.ids.size() / tokens.rows),
        program_.upload(device, blocked.forced),
        {offered, offered + cols}});
    offered += cols;
    if (&device == &root()) continue;
    offer.found = candidates_on(device, block_tokens_, cols);
    offer.arrived = candidates_on(root(), block_tokens_, cols);
  }
  const bool merges = offered > count;
  const Candidates before_merge =
      merges ? candidates_on(root(), block_tokens_, offered) : Candidates{};
  const int64_t held = use_block ? block_tokens_ : tokens.rows;
  const Likeliest all{candidates_on(root(), held, std::min<int64_t>(count, offered)),
                      program_.temporary(root(), held, kLossColumns)};

  for_each_block(whole, [&](const std::vector<View>& block, Range range) {
    const int64_t rows = range.size();
    const int64_t first = use_block ? 0 : range.begin;
    const Likeliest result{all.candidates.slice_rows(first, rows),
                           all.losses.slice_rows(first, rows)};
    const Candidates joined = merges ? before_merge.slice_rows(0, rows) : result.candidates;
    if (!alone) add_probabilities(models, mixtures, block, range);
    combine(block, all_statistics(rows), result.losses, 0,
            [&](int64_t k, const Tensor& statistics) {
              const Offer& offer = offers[k];
              const Candidates place = joined.slice_cols(offer.columns.begin, offer.columns.size());
              const Candidates found = offer.found.ids ? offer.found.slice_rows(0, rows) : place;
              const auto& [weight, bias, ids] = weights_.shards[k];
              program_.add(TopK{.out = found,
                                .logits = block[k].logits,
                                .bias = alone ? bias.value : mixtures[k].no_bias,
                                .first_id = static_cast<int32_t>(ids.begin),
                                .blocked = offer.blocked.slice_rows(range.begin, rows),
                                .forced = offer.forced.slice_cols(range.begin, rows),
                                .statistics = statistics,
                                .tokens = alone ? block[k].tokens : Tensor{},
                                .weight = alone ? weight.value : Tensor{}});
              if (!offer.found.ids) return;
              copy(offer.arrived.slice_rows(0, rows), found);
              copy(place, offer.arrived.slice_rows(0, rows));
            });
    if (merges)
      program_.add(TopK{.out = result.candidates, .logits = joined.logits, .ids = joined.ids});
    if (use_block) use_block(result, range);
  });
  return all;
}

Tensor SoftmaxLayer::all_statistics(int64_t tokens, const Tensor& lone_statistics) {
  const int64_t own = std::ssize(weights_.shards) * tokens;
  const Tensor all = program_.temporary(root(), own + lone_statistics.rows, kStatisticCount);
  if (lone_statistics)
    program_.add(Copy{.out = all.slice_rows(own, tokens), .in = lone_statistics});
  return all;
}

void SoftmaxLayer::normalize(const std::vector<View>& block, const Tensor& statistics,
                             const Tensor& losses, float smoothing) {
  combine(block, statistics, losses, smoothing, [&](int64_t k, const Tensor& found) {
    const auto& shard = weights_.shards[k];
    program_.add(SoftmaxStatistics{.logits = block[k].logits,
                                   .bias = shard.bias.value,
                                   .labels = block[k].labels,
                                   .statistics = found,
                                   .first_id = static_cast<int32_t>(shard.ids.begin)});
  });
}

// One shard has nothing to wait for between the losses and their gradient, so it fuses them.
void SoftmaxLayer::backward(const std::vector<View>& block, const Tensor& statistics,
                            const Tensor& losses, float smoothing) {
  const bool fused = block.size() == 1;
  if (!fused) normalize(block, statistics, losses, smoothing);
  begin_backward(program_, weights_.name);
  for (size_t k = 0; k < block.size(); ++k) {
    const auto& [weight, bias, ids] = weights_.shards[k];
    const View& view = block[k];
    const SoftmaxGradient gradient{.logits = view.logits,
                                   .bias = bias.value,
                                   .losses = program_.on(bias.device(), losses),
                                   .labels = view.labels,
                                   .scales = view.scales,
                                   .first_id = static_cast<int32_t>(ids.begin),
                                   .classes = {weights_.vocabulary(), view.extra_classes},
                                   .smoothing = smoothing};
    program_.add(fused ? Operation(CrossEntropy{gradient, statistics}) : gradient);
    // None of this may be put off, since the next block needs the room.
    if (bias.gradient)
      program_.add(ColumnSums{bias.gradient, view.logits, program_.mark_written(bias.gradient)});
    program_.add(Matmul{.out = view.d_tokens, .left = view.logits, .right = weight.value});
    if (!weight.gradient) continue;
    program_.add(Matmul{.out = weight.gradient,
                        .left = view.logits,
                        .right = view.tokens,
                        .transpose_left = true,
                        .accumulate = program_.mark_written(weight.gradient)});
  }
}

}  // namespace nmt
