// Whole runs on GPUs against one CPU device. A layout that needs more GPUs than there are names
// them again, and then exchanges gradients by copies instead of NCCL.
#include <gmock/gmock.h>

#include <algorithm>

#include "nmt/decoding/search.h"
#include "nmt/planning/dry_run.h"
#include "nmt/planning/kernels.h"
#include "src/base/errors.h"
#include "tests/src/cuda/gpus.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

struct Layout {
  const char* name;
  int replicas;
  int group_size;
  int shards;
};

void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.name; }

class GpuTraining : public GpuTest, public ::testing::WithParamInterface<Layout> {
 protected:
  static void with_lstms(ModelConfig& config) { config.cell = CellKind::kLstm; }

  void choose_model(
      const char* purpose, const std::function<void(ModelConfig&)>& adjust = [](auto&) {}) {
    const Layout& layout = GetParam();
    Draw draw(derive_key(derive_key(0, layout.name), purpose));
    model = random_model(draw);
    adjust(model);
    plan = random_plan(draw, model, layout.replicas, layout.group_size, layout.shards);
    if (plan.replicas > 1 && plan.devices_used() <= visible_gpus() && has_nccl()) {
      plan.all_reduce = AllReduce::kNccl;
    }
  }

  Workload workload(std::optional<Optimizer> optimizer) const {
    Workload tiny = tiny_job(model, optimizer);
    tiny.sampler = sampler;
    return tiny;
  }

  std::unique_ptr<Engine> on_cpu(std::optional<Optimizer> optimizer,
                                 Precision precision = Precision::kFp32) const {
    return start_engine(workload(optimizer), one_device_plan(model), first_devices(1, precision));
  }

  std::unique_ptr<Engine> on_gpus(std::optional<Optimizer> optimizer,
                                  Precision precision = Precision::kFp32,
                                  bool cudnn = false) const {
    std::vector<DeviceSpec> devices = gpus(plan.devices_used(), precision);
    for (DeviceSpec& device : devices) {
      if (cudnn) device.lstm_library = cuda::open_cudnn(device);
    }
    Plan with_kernels = plan;
    with_kernels.kernels = plain_kernels(workload(optimizer), devices);
    with_kernels.kernels.cudnn = cudnn;
    with_kernels.kernels.graphs = graphs;
    return start_engine(workload(optimizer), with_kernels, devices);
  }

  // So that a quiet fall-back cannot pass for the real thing.
  template <class Op>
  bool uses(Engine& engine) const {
    Draw draw(0);
    const PreparedStep step = engine.prepare(ragged_batch(draw, model, 5), {.step = 1});
    return std::ranges::any_of(step.schedule->program.tasks(), [](const Task& task) {
      return std::holds_alternative<Op>(task.operation);
    });
  }

  static bool has(Precision precision) {
    return precision != Precision::kBf16 || cuda::survey().gpus.back().capability >= 80;
  }

  void expect_to_follow_fp32(Precision precision, bool cudnn) {
    if (!has(precision)) GTEST_SKIP() << "this GPU has no " << name_of(precision);
    if (cudnn && !has_cudnn()) GTEST_SKIP() << "cuDNN is not installed";
    cudnn ? choose_model("16 bits", with_lstms) : choose_model("16 bits");
    if (cudnn) plan.time_chunks = 1;
    const auto engine = on_gpus(Optimizer::kAdam, precision, cudnn);
    EXPECT_EQ(uses<LibraryLstm>(*engine), cudnn);
    const Trajectory found = train(*engine, 20);
    const Trajectory expected = train(*on_cpu(Optimizer::kAdam), 20);
    EXPECT_THAT(found.losses,
                ::testing::Not(::testing::Pointwise(::testing::DoubleNear(1e-5), expected.losses)));
    expect_close_run(found, expected, precision == Precision::kBf16 ? 0.02 : 0.005);
    for (const auto& device : engine->devices())
      EXPECT_LE(device->pool().peak(), engine->placement().peak_of(*device));
  }

  // How many words each shard is asked for is part of a step's shape.
  int32_t moved_in_shard(int32_t id, Range VocabularyShard::*side, int distance) const {
    for (const VocabularyShard& shard : plan.shards) {
      const Range words = (shard.*side).intersect({kEndId + 1, INT32_MAX});
      if (id >= words.begin && id < words.end)
        return static_cast<int32_t>(words.begin + (id - words.begin + distance) % words.size());
    }
    return id;
  }

  // Two shapes take turns, with new ids, masks and rates each time. Scoring and a search come
  // between, as a validation does.
  Trajectory train_on_two_shapes(Engine& engine) const {
    Trajectory run;
    for (int step = 1; step <= 8; ++step) {
      Draw draw(step % 2);
      Batch batch = ragged_batch(draw, model, 7 + step % 2);
      std::vector<Ids> sources;
      for (SentencePair& pair : batch) {
        for (int32_t& id : pair.source) id = moved_in_shard(id, &VocabularyShard::source, step);
        for (int32_t& id : pair.target) id = moved_in_shard(id, &VocabularyShard::target, step);
        sources.push_back(pair.source);
      }
      const StepResult result =
          take_step(engine, batch, {.step = step, .learning_rate = 0.001F * step, .dropout = 0.3F});
      run.losses.push_back(result.loss_sum);
      run.gradient_norms.push_back(result.gradient_norm);
      if (step > 2) {
        EXPECT_EQ(result.replayed, graphs) << "step " << step;
      }
      if (step != 5) continue;
      engine.score(batch);
      search(engine, sources, {.beam_size = 2, .max_output_length = 3});
    }
    run.changes = read_weights(engine);
    return run;
  }

  void expect_replays_to_match(Precision precision, bool cudnn) {
    graphs = false;
    const Trajectory expected = train_on_two_shapes(*on_gpus(Optimizer::kAdam, precision, cudnn));
    graphs = true;
    const auto engine = on_gpus(Optimizer::kAdam, precision, cudnn);
    const Trajectory found = train_on_two_shapes(*engine);
    for (const auto& device : engine->devices())
      EXPECT_LE(device->pool().peak(), engine->placement().peak_of(*device));
    if (cudnn) return expect_same_run(found, expected, Optimizer::kAdam);  // It may not repeat.
    EXPECT_EQ(found.losses, expected.losses);
    EXPECT_EQ(found.gradient_norms, expected.gradient_norms);
    EXPECT_EQ(found.changes, expected.changes);
  }

  void expect_to_decode_as_the_cpu() const {
    const auto cpu = on_cpu(std::nullopt);
    const auto gpu = on_gpus(std::nullopt);
    Draw draw(3);
    const Batch batch = ragged_batch(draw, model, 7);
    const std::vector<double> expected_scores = cpu->score(batch);
    const std::vector<double> scores = gpu->score(batch);
    std::vector<Ids> sources;
    for (const SentencePair& pair : batch) sources.push_back(pair.source);
    for (size_t i = 0; i < batch.size(); ++i) EXPECT_NEAR(scores[i] / expected_scores[i], 1, 1e-4);

    for (SearchOptions options : {SearchOptions{.beam_size = 3},
                                  {.beam_size = 1, .no_repeat_ngram = 1, .sampling = {1, 0, 0.7}},
                                  {.beam_size = 1, .min_length = 3, .sampling = {0.8, 6}}}) {
      options.max_output_length = 7;
      const auto expected = search(*cpu, sources, options);
      const auto found = search(*gpu, sources, options);
      for (size_t i = 0; i < batch.size(); ++i) {
        ASSERT_EQ(found[i].size(), expected[i].size());
        ASSERT_FALSE(found[i].empty());
        for (size_t rank = 0; rank < found[i].size(); ++rank) {
          EXPECT_EQ(found[i][rank].ids, expected[i][rank].ids);
          EXPECT_NEAR(found[i][rank].score / expected[i][rank].score, 1, 1e-4);
        }
      }
    }
  }

  bool graphs = false;
  std::shared_ptr<const WordSampler> sampler;
  ModelConfig model;
  Plan plan;
};

TEST_P(GpuTraining, MatchesTheCpu) {
  for (const Optimizer optimizer : {Optimizer::kSgd, Optimizer::kAdam}) {
    choose_model(optimizer == Optimizer::kSgd ? "sgd" : "adam");
    const auto engine = on_gpus(optimizer);
    EXPECT_EQ(uses<Collective>(*engine), plan.all_reduce == AllReduce::kNccl);
    expect_same_run(train(*engine, 20), train(*on_cpu(optimizer), 20), optimizer);
  }
}

TEST_P(GpuTraining, WithCudnnMatchesTheCpu) {
  if (!has_cudnn()) GTEST_SKIP() << "cuDNN is not installed";
  choose_model("cudnn", with_lstms);
  plan.time_chunks = 1;
  const auto engine = on_gpus(Optimizer::kSgd, Precision::kFp32, /*cudnn=*/true);
  EXPECT_TRUE(uses<LibraryLstm>(*engine));
  expect_same_run(train(*engine, 20), train(*on_cpu(Optimizer::kSgd), 20), Optimizer::kSgd);
}

TEST_P(GpuTraining, InBf16FollowsTheLossOfFp32) { expect_to_follow_fp32(Precision::kBf16, false); }
TEST_P(GpuTraining, InFp16FollowsTheLossOfFp32) { expect_to_follow_fp32(Precision::kFp16, false); }
TEST_P(GpuTraining, WithCudnnInBf16FollowsTheLossOfFp32) {
  expect_to_follow_fp32(Precision::kBf16, true);
}
TEST_P(GpuTraining, WithCudnnInFp16FollowsTheLossOfFp32) {
  expect_to_follow_fp32(Precision::kFp16, true);
}

TEST_P(GpuTraining, InBf16MatchesTheCpuInBf16) {
  if (!has(Precision::kBf16)) GTEST_SKIP() << "this GPU has no bf16";
  choose_model("bf16 on both");
  expect_close_run(train(*on_gpus(Optimizer::kAdam, Precision::kBf16), 10),
                   train(*on_cpu(Optimizer::kAdam, Precision::kBf16), 10), 0.01);
}

TEST_P(GpuTraining, InFp16AnOverflowLowersTheScaleAndLosesNothing) {
  choose_model("overflow");
  const auto forced = on_gpus(Optimizer::kAdam, Precision::kFp16);
  forced->set_loss_scale({.value = LossScale::kLargest});
  const Trajectory found = train(*forced, 1);
  const LossScale lowered = forced->loss_scale().value();
  EXPECT_LT(lowered.value, LossScale::kLargest);

  const auto spared = on_gpus(Optimizer::kAdam, Precision::kFp16);
  spared->set_loss_scale({.value = lowered.value});
  const Trajectory expected = train(*spared, 1);
  EXPECT_TRUE(std::isfinite(found.gradient_norms[0]));
  EXPECT_EQ(found.gradient_norms, expected.gradient_norms);
  EXPECT_EQ(found.changes, expected.changes);
  EXPECT_EQ(spared->loss_scale(), lowered);
}

TEST_P(GpuTraining, WithEveryOtherExchangeAndASampledSoftmaxMatchesTheCpu) {
  choose_model("exchange");
  sampler = shuffled_sampler(model, 6);
  const Trajectory expected = train(*on_cpu(Optimizer::kSgd), 4);
  for (const AllReduce way : {AllReduce::kCopy, AllReduce::kHierarchical, AllReduce::kCentral}) {
    plan.all_reduce = way;
    expect_same_run(train(*on_gpus(Optimizer::kSgd), 4), expected, Optimizer::kSgd);
    if (plan.replicas == 1) break;
  }
}

TEST_P(GpuTraining, OffloadedMatchesTheCpuAndReplaysAsGraphs) {
  choose_model("offloaded");
  plan = with_offload(model, plan);
  for (const Optimizer optimizer : {Optimizer::kSgd, Optimizer::kAdam}) {
    const auto engine = on_gpus(optimizer);
    expect_same_run(train(*engine, 6), train(*on_cpu(optimizer), 6), optimizer);
    EXPECT_EQ(engine->devices().back()->pool().peak(), engine->placement().host_bytes);
  }
  expect_replays_to_match(Precision::kFp16, false);
}

// The buffers that the weights return in hold another layer's from the step before.
TEST_P(GpuTraining, OffloadedInFp16AnOverflowLosesNothing) {
  choose_model("offloaded overflow");
  const auto resident = on_gpus(Optimizer::kAdam, Precision::kFp16);
  plan = with_offload(model, plan);
  const auto offloaded = on_gpus(Optimizer::kAdam, Precision::kFp16);
  for (Engine* engine : {resident.get(), offloaded.get()})
    engine->set_loss_scale({.value = LossScale::kLargest});
  expect_close_run(train(*offloaded, 2), train(*resident, 2), 1e-3);
  EXPECT_LT(offloaded->loss_scale().value().value, LossScale::kLargest);
  EXPECT_EQ(offloaded->loss_scale(), resident->loss_scale());
}

TEST_P(GpuTraining, GraphsGiveThePlainStepsBits) {
  choose_model("graphs");
  expect_replays_to_match(Precision::kFp32, false);
  plan.time_chunks = 1;
  if (plan.replicas > 1) plan.all_reduce = AllReduce::kCopy;
  expect_replays_to_match(Precision::kFp16, false);
}

TEST_P(GpuTraining, WithCudnnGraphsGiveThePlainStepsResults) {
  if (!has_cudnn()) GTEST_SKIP() << "cuDNN is not installed";
  choose_model("graphs and cudnn", with_lstms);
  plan.time_chunks = 1;
  expect_replays_to_match(Precision::kFp32, true);
}

TEST_P(GpuTraining, PairedDirectionsMatchTheCpu) {
  for (const CellKind cell : {CellKind::kLstm, CellKind::kGru}) {
    choose_model("paired", [&](ModelConfig& config) {
      config.cell = cell;
      config.encoder = cell == CellKind::kLstm ? EncoderKind::kGnmt : EncoderKind::kBidirectional;
      config.encoder_layers = 2;
      config.norm = NormKind::kRms;
    });
    plan.layers["encoder.0_reverse"] = plan.layers["encoder.0"];
    plan.time_chunks = 1;
    const auto engine = on_gpus(Optimizer::kSgd);
    EXPECT_EQ(uses<Paired<RecurrenceBackward<Lstm>>>(*engine), cell == CellKind::kLstm);
    EXPECT_EQ(uses<Paired<RecurrenceBackward<Gru>>>(*engine), cell == CellKind::kGru);
    expect_same_run(train(*engine, 4), train(*on_cpu(Optimizer::kSgd), 4), Optimizer::kSgd);
  }
}

TEST_P(GpuTraining, WithCudnnAndFrozenTensorsMatchesTheCpu) {
  if (!has_cudnn()) GTEST_SKIP() << "cuDNN is not installed";
  choose_model("frozen", with_lstms);
  model.frozen = {"encoder.0", "decoder.0.bias", "source_embedding"};
  plan.time_chunks = 1;
  const auto engine = on_gpus(Optimizer::kAdam, Precision::kFp32, /*cudnn=*/true);
  EXPECT_TRUE(uses<LibraryLstm>(*engine));
  expect_same_run(train(*engine, 4), train(*on_cpu(Optimizer::kAdam), 4), Optimizer::kAdam);
}

TEST_P(GpuTraining, RepeatsBitForBit) {
  choose_model("repeat");
  const Trajectory first = train(*on_gpus(Optimizer::kAdam), 3);
  const Trajectory second = train(*on_gpus(Optimizer::kAdam), 3);
  EXPECT_EQ(first.losses, second.losses);
  EXPECT_EQ(first.changes, second.changes);
}

TEST_P(GpuTraining, ScoresAndDecodesAsTheCpuDoes) {
  choose_model("decode");
  expect_to_decode_as_the_cpu();
}

TEST_P(GpuTraining, WithLayerShardsMatchesTheCpu) {
  choose_model("layer shards");
  Draw draw(plan.devices_used());
  plan = with_layer_shards(draw, model, plan, 2, 5);
  EXPECT_EQ(plan.layer_shards() > 1, plan.group_size > 1);
  expect_same_run(train(*on_gpus(Optimizer::kSgd), 4), train(*on_cpu(Optimizer::kSgd), 4),
                  Optimizer::kSgd);
  expect_to_decode_as_the_cpu();
  if (plan.devices_used() <= 4) expect_replays_to_match(Precision::kFp16, false);
}

// At this width, and with rows that are aligned, the libraries pick the kernels of real models. The
// vocabulary is not aligned, so its products have a tail.
TEST_F(GpuTest, AStepOf256UnitsMatchesTheCpu) {
  const Workload workload{
      .model = {.source_vocab_size = 261,
                .target_vocab_size = 261,
                .embedding_size = 256,
                .hidden_size = 256,
                .encoder_layers = 2,
                .decoder_layers = 1},
      .optimizer = Optimizer::kSgd,
      .typical_batch = {.sentences = 8, .source_length = 3, .target_length = 3}};
  const auto change_on = [&](const std::vector<DeviceSpec>& devices, bool cudnn) {
    Plan plan = one_device_plan(workload.model);
    plan.kernels = plain_kernels(workload, devices);
    plan.kernels.cudnn = cudnn;
    Engine engine(dry_run(workload, devices, plan));
    engine.initialize(1);
    const Weights before = read_weights(engine);
    take_step(engine, random_batch(workload.model, workload.typical_batch),
              {.learning_rate = 4096, .dropout = 0.2F});
    Weights change = read_weights(engine);
    for (auto& [name, values] : change)
      std::ranges::transform(values, before.at(name), values.begin(), std::minus());
    // At first the attention is flat, and its gradients are mostly rounding.
    std::erase_if(change, [](const auto& entry) { return entry.first.starts_with("attention"); });
    return change;
  };
  const Weights expected = change_on(first_devices(1), false);
  const bool has_bf16 = cuda::survey().gpus.back().capability >= 80;
  for (const Precision precision :
       {Precision::kFp32, has_bf16 ? Precision::kBf16 : Precision::kFp16}) {
    std::vector<DeviceSpec> devices = gpus(1, precision);
    for (const bool cudnn : {false, true}) {
      if (cudnn && !has_cudnn()) continue;
      if (cudnn) devices[0].lstm_library = cuda::open_cudnn(devices[0]);
      for (const auto& [name, change] : change_on(devices, cudnn)) {
        EXPECT_LT(relative_error(change, expected.at(name)),
                  precision == Precision::kFp32 ? 1e-4 : 0.03)
            << name << " in " << name_of(precision) << (cudnn ? " with cuDNN" : "");
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    , GpuTraining,
    ::testing::Values(Layout{"OneGpu", 1, 1, 1}, Layout{"LayersOnTwo", 1, 2, 1},
                      Layout{"TwoReplicas", 2, 1, 1}, Layout{"LayersAndVocabularyOnFour", 1, 4, 4},
                      Layout{"AllTogetherOnFour", 2, 2, 2}, Layout{"EightReplicas", 8, 1, 1},
                      Layout{"LayersAndVocabularyOnEight", 1, 8, 5},
                      Layout{"AllTogetherOnEight", 2, 4, 3}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace nmt::testing
