// Tiny models, batches and layouts, all drawn from seeds, and short runs on them.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>

#include "nmt/engine/engine.h"
#include "src/backends/selection.h"

namespace nmt::testing {

// Draws numbers in turn from a seed.
class Draw {
 public:
  explicit Draw(uint64_t seed) : key_(derive_key(seed, "test")) {}
  int between(int least, int most) {
    return least + static_cast<int>(derive_key(key_, count_++) % (most - least + 1));
  }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
};

inline ModelConfig random_model(Draw& draw) {
  ModelConfig model{.source_vocab_size = draw.between(17, 41),
                    .target_vocab_size = draw.between(17, 41),
                    .embedding_size = draw.between(3, 12),
                    .hidden_size = draw.between(3, 12),
                    .encoder_layers = draw.between(1, 4),
                    .decoder_layers = draw.between(1, 4),
                    .attention = static_cast<AttentionKind>(draw.between(0, 1)),
                    .tying = static_cast<Tying>(draw.between(0, 2))};
  if (model.tying == Tying::kAll) model.source_vocab_size = model.target_vocab_size;
  Draw family(derive_key(model.target_vocab_size, model.hidden_size * model.embedding_size));
  if (family.between(0, 2) == 0) model.attention = AttentionKind::kDot;
  model.cell = static_cast<CellKind>(family.between(0, 1));
  model.encoder = static_cast<EncoderKind>(family.between(0, 2));
  model.decoder = static_cast<DecoderKind>(family.between(0, 1));
  model.residual = family.between(0, 3) > 0;
  model.norm = family.between(0, 2) > 0 ? NormKind::kRms : NormKind::kNone;
  model.scale_embeddings = family.between(0, 1) > 0;
  return model;
}

constexpr BatchShape kLargestBatch{.sentences = 11, .source_length = 9, .target_length = 8};

inline Batch ragged_batch(Draw& draw, const ModelConfig& model, int sentences) {
  const auto sentence = [&](int longest, int vocabulary) {
    Ids ids(draw.between(1, longest), kEndId);
    for (size_t t = 0; t + 1 < ids.size(); ++t) ids[t] = draw.between(kEndId + 1, vocabulary - 1);
    return ids;
  };
  Batch batch(sentences);
  for (SentencePair& pair : batch) {
    pair.source = sentence(kLargestBatch.source_length, model.source_vocab_size);
    pair.target = sentence(kLargestBatch.target_length, model.target_vocab_size);
  }
  return batch;
}

// Layers anywhere, uneven shards, and any numbers of micro-batches and time chunks.
inline Plan random_plan(Draw& draw, const ModelConfig& model, int replicas, int group_size,
                        int shards) {
  Plan plan{.replicas = replicas,
            .group_size = group_size,
            .micro_batches = draw.between(1, 4),
            .time_chunks = draw.between(1, 4)};
  if (plan.micro_batches % 2 == 0) plan.softmax_block = 2 + plan.time_chunks;
  for (const LayerInfo& layer : model_layers(model)) {
    if (!layer.by_vocabulary()) plan.layers[layer.name] = {draw.between(0, group_size - 1)};
  }
  VocabularyShard shard{.device = draw.between(0, group_size - 1)};
  for (int left = shards - 1; left >= 0; --left) {
    const auto next = [&](Range previous, int rows) {
      const auto begin = static_cast<int>(previous.end);
      return Range{begin, left > 0 ? draw.between(begin + 1, rows - left) : rows};
    };
    shard = {(shard.device + 1) % group_size, next(shard.source, model.source_vocab_size),
             next(shard.target, model.target_vocab_size)};
    if (model.tying == Tying::kAll) shard.source = shard.target;
    plan.shards.push_back(shard);
  }
  return plan;
}

// Divides each recurrent layer into from `fewest` to `most` shards.
inline Plan with_layer_shards(Draw& draw, const ModelConfig& model, Plan plan, int fewest,
                              int most) {
  for (const LayerInfo& layer : model_layers(model)) {
    if (!layer.recurrent()) continue;
    std::vector<int>& devices = plan.layers[layer.name];
    const int shards = std::min({draw.between(fewest, most), plan.group_size, model.hidden_size});
    while (std::ssize(devices) < shards) devices.push_back((devices.back() + 1) % plan.group_size);
  }
  return plan;
}

// With the optimiser of one layer on the host, and that of about two thirds of the others.
inline Plan with_offload(const ModelConfig& model, Plan plan) {
  Draw draw(derive_key(model.hidden_size, plan.shards.front().target.end));
  for (const LayerInfo& layer : model_layers(model)) {
    if (draw.between(0, 2) > 0 || layer.name == "output") plan.offloaded.insert(layer.name);
  }
  return plan;
}

// Any layout of from 2 to 8 devices. In half of them layers may be divided, and half offload.
inline Plan random_plan(Draw& draw, const ModelConfig& model) {
  const int group_size = draw.between(1, 8);
  const int replicas = draw.between(group_size == 1 ? 2 : 1, 8 / group_size);
  Plan plan = random_plan(draw, model, replicas, group_size, draw.between(1, group_size));
  if (plan.time_chunks % 2 == 0) plan = with_offload(model, plan);
  return with_layer_shards(draw, model, plan, 1, draw.between(0, 1) == 0 ? 1 : 5);
}

inline Plan one_device_plan(const ModelConfig& model) {
  Draw draw(0);
  Plan plan = random_plan(draw, model, 1, 1, 1);
  plan.micro_batches = plan.time_chunks = 1;
  plan.softmax_block = kSmallestSoftmaxBlock;
  return plan;
}

inline Workload tiny_job(const ModelConfig& model, std::optional<Optimizer> optimizer) {
  Workload workload{.model = model,
                    .optimizer = optimizer,
                    .typical_batch = kLargestBatch,
                    .longest_source = kLargestBatch.source_length,
                    .longest_target = kLargestBatch.target_length,
                    .beam_size = 4};
  if (optimizer) workload.worst_batches = {kLargestBatch};
  return workload;
}

// With ranks that have nothing to do with the ids.
inline std::shared_ptr<const WordSampler> shuffled_sampler(const ModelConfig& model, int count) {
  std::vector<int64_t> counts(model.target_vocab_size);
  for (size_t id = 0; id < counts.size(); ++id) counts[id] = derive_key(3, id) % 100;
  return std::make_shared<WordSampler>(make_word_sampler(count, counts));
}

inline std::vector<DeviceSpec> first_devices(int count, Precision precision = Precision::kFp32) {
  return select_devices(
      {.devices = "cpu:0-" + std::to_string(count - 1), .threads = 1, .precision = precision});
}

using Weights = std::map<std::string, std::vector<float>>;

inline Weights read_weights(Engine& engine, ParameterState state = ParameterState::kWeights) {
  Weights weights;
  for (const TensorInfo& tensor : model_tensors(engine.model().config())) {
    weights[tensor.name].resize(tensor.size());
    engine.read(tensor.name, state, 0, weights[tensor.name]);
  }
  return weights;
}

inline void write_weights(Engine& engine, const Weights& weights) {
  for (const auto& [name, values] : weights)
    engine.write(name, ParameterState::kWeights, 0, values);
}

// Weights are several times their usual size, so that attention is not flat and no gradient
// vanishes. Those that read normalised or scaled values grow less, or so narrow a model is chaotic.
inline float enlargement(const ModelConfig& model, const std::string& name) {
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (has("embedding") && model.scale_embeddings) return 2;
  if (has("bias") || model.norm == NormKind::kNone) return 8;
  return has("weight_") ? 2 : 4;
}

inline std::unique_ptr<Engine> start_engine(const Workload& workload, const Plan& plan,
                                            const std::vector<DeviceSpec>& devices) {
  auto engine = std::make_unique<Engine>(dry_run(workload, devices, plan));
  engine->initialize(7);
  Weights weights = read_weights(*engine);
  for (auto& [name, values] : weights) {
    const float factor = enlargement(workload.model, name);
    for (float& value : values) value *= factor;
  }
  write_weights(*engine, weights);
  return engine;
}

inline StepResult take_step(Engine& engine, const Batch& batch, const StepSettings& settings) {
  PreparedStep step = engine.prepare(batch, settings);
  engine.start(step);
  return engine.finish(step);
}

struct Trajectory {
  std::vector<double> losses, gradient_norms;
  Weights changes;
};

// With dropout, on batches of 1 to 11 sentences. Adam is clipped; SGD is not, and so shows any
// error in the gradient's scale.
inline Trajectory train(Engine& engine, int steps) {
  const bool adam = engine.model().optimizer() == Optimizer::kAdam;
  Trajectory run{.changes = read_weights(engine)};
  Draw draw(99);
  for (int step = 1; step <= steps; ++step) {
    const Batch batch =
        ragged_batch(draw, engine.model().config(), draw.between(1, kLargestBatch.sentences));
    const StepResult result = take_step(engine, batch,
                                        {.seed = 5,
                                         .step = step,
                                         .learning_rate = adam ? 0.003F : 0.2F,
                                         .dropout = 0.2F,
                                         .word_dropout = 0.1F,
                                         .label_smoothing = 0.1F,
                                         .clip_norm = adam ? 0.5F : 0.0F});
    run.losses.push_back(result.loss_sum / static_cast<double>(result.target_tokens));
    run.gradient_norms.push_back(result.gradient_norm);
  }
  for (const auto& [name, values] : read_weights(engine)) {
    std::vector<float>& change = run.changes[name];
    for (size_t i = 0; i < values.size(); ++i) change[i] = values[i] - change[i];
  }
  return run;
}

inline double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual.at(i) - expected[i], 2);
    norm += std::pow(expected[i], 2);
  }
  return std::sqrt(error / norm);
}

// Rounding alone stays well inside these bounds; a wrong mask, share or scale does not.
inline void expect_same_run(const Trajectory& actual, const Trajectory& expected,
                            Optimizer optimizer) {
  ASSERT_EQ(actual.losses.size(), expected.losses.size());
  for (size_t step = 0; step < expected.losses.size(); ++step) {
    EXPECT_NEAR(actual.losses[step] / expected.losses[step], 1, 1e-4) << "step " << step + 1;
    EXPECT_NEAR(actual.gradient_norms[step] / expected.gradient_norms[step], 1, 1e-4)
        << "step " << step + 1;
  }
  if (optimizer != Optimizer::kSgd) return;
  for (const auto& [name, change] : expected.changes) {
    // A change that is tiny beside its weights is known only to their last bit.
    constexpr double kLastBit = 0x1p-24;
    const double typical =
        std::sqrt(std::inner_product(change.begin(), change.end(), change.begin(), 0.0) /
                  static_cast<double>(change.size()));
    EXPECT_LE(relative_error(actual.changes.at(name), change), 1e-3 + kLastBit / typical) << name;
  }
}

// For runs of which one or both are in 16 bits. The large test weights amplify rounding.
inline void expect_close_run(const Trajectory& actual, const Trajectory& expected,
                             double loss_bound) {
  ASSERT_EQ(actual.losses.size(), expected.losses.size());
  for (size_t step = 0; step < expected.losses.size(); ++step) {
    EXPECT_NEAR(actual.losses[step] / expected.losses[step], 1, loss_bound) << "step " << step + 1;
    EXPECT_NEAR(actual.gradient_norms[step] / expected.gradient_norms[step], 1, 5 * loss_bound)
        << "step " << step + 1;
  }
}

}  // namespace nmt::testing
