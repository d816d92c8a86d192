// Whatever can fit does, and what a refusal advises is true.
#include <gmock/gmock.h>

#include "nmt/config/option_table.h"
#include "nmt/decoding/search.h"
#include "nmt/io/unicode.h"
#include "nmt/planning/dry_run.h"
#include "placement/hardware.h"
#include "tests/nmt/engine/plans.h"
#include "tests/support/messages.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<DeviceSpec> limited(std::vector<DeviceSpec> devices, int64_t bytes) {
  for (DeviceSpec& device : devices) device.memory_limit = bytes;
  return devices;
}

bool fits(const Workload& workload, const std::vector<DeviceSpec>& devices,
          const LayoutOptions& fixed = {}) {
  return find_fit(make_problem(workload, devices), fixed, kFullEffort).has_value();
}

class SeededFits : public ::testing::TestWithParam<int> {
 protected:
  // From a toy, where activations count most, to a model whose weights do.
  SeededFits() {
    const int scale = std::array{1, 8, 128}[GetParam() % 3];
    ModelConfig& model = workload.model;
    for (int* size : {&model.hidden_size, &model.embedding_size}) *size *= scale;
    for (int* size : {&model.source_vocab_size, &model.target_vocab_size}) *size *= 4 * scale;
    if (GetParam() % 4 != 0) workload = {model, workload.optimizer, workload.typical_batch};
  }

  std::vector<DeviceSpec> devices(int count) const {
    return GetParam() % 2 == 0 ? first_devices(count)
                               : described_devices(fmt::format("{}xa100", count), {});
  }

  Draw draw{static_cast<uint64_t>(500 + GetParam())};
  Workload workload = tiny_job(random_model(draw), Optimizer::kAdam);
};

INSTANTIATE_TEST_SUITE_P(, SeededFits, ::testing::Range(0, 24));

TEST_P(SeededFits, ThePlannerFitsWhereverAnExplicitLayoutDoes) {
  const int count = draw.between(1, 6);
  const std::vector<DeviceSpec> roomy = devices(count);
  const Problem problem = make_problem(workload, roomy);
  int64_t least = INT64_MAX;
  for (int round = 0; round < 20; ++round) {
    const int group = draw.between(1, count);
    const int replicas = draw.between(1, count / group);
    Plan plan = random_plan(draw, workload.model, replicas, group, draw.between(1, group));
    const int layer_shards = draw.between(1, 3);
    plan = with_layer_shards(draw, workload.model, plan, layer_shards, layer_shards);
    plan.micro_batches = draw.between(1, kLargestBatch.sentences);
    plan.softmax_block = kSmallestSoftmaxBlock;
    plan.kernels = problem.kernels;  // as a plan file's are
    least = std::min(least, std::ranges::max(problem.peak_bytes(plan)));

    // And the planner's own best with some layout options.
    const int fixed_replicas = round % 2 == 0 && count % replicas == 0 ? replicas : 0;
    const LayoutOptions fixed{.replicas = fixed_replicas,
                              .vocab_shards = round % 3 == 0 ? group : 0,
                              .micro_batches = plan.micro_batches,
                              .time_chunks = plan.time_chunks,
                              .layer_shards = fixed_replicas > 0 ? 0 : plan.layer_shards()};
    if (round >= 3) continue;
    const PlanEstimate given = nearest_fit(make_problem(workload, limited(roomy, 1)), fixed);
    least = std::min(least, std::ranges::max(given.peaks));
  }
  const Placement placement = place(workload, limited(roomy, least), {});
  EXPECT_LE(std::ranges::max(placement.peak_bytes), least);
}

TEST_P(SeededFits, AnotherDeviceOrMoreMemoryNeverTurnsAFitIntoARefusal) {
  const int count = draw.between(1, 5);
  const int64_t tight =
      std::ranges::max(nearest_fit(make_problem(workload, limited(devices(count), 1)), {}).peaks);
  for (int more = 0; more <= 3; ++more) {
    EXPECT_TRUE(fits(workload, limited(devices(count + more), tight))) << more;
    EXPECT_TRUE(fits(workload, limited(devices(count), tight + tight * more * more / 100))) << more;
    std::vector<DeviceSpec> uneven = limited(devices(count), tight);
    uneven[draw.between(0, count - 1)].memory_limit += tight * more / 3;
    EXPECT_TRUE(fits(workload, uneven)) << more;
  }
}

class SeededRefusals : public ::testing::TestWithParam<int> {};

INSTANTIATE_TEST_SUITE_P(, SeededRefusals, ::testing::Range(0, 10));

TEST_P(SeededRefusals, EveryRemedyFitsAndAnAdvisedLimitIsNearTheLeast) {
  Draw draw(GetParam());
  const int count = draw.between(1, 3);
  std::string job = fmt::format("--hardware {}xt4 --num-layers 1", count);
  job += fmt::format(" --hidden-size {}", 64 * draw.between(2, 8));
  job += fmt::format(" --vocab-size {}", draw.between(500, 8000));
  job += fmt::format(" --batch-size {} --source-length 40", draw.between(8, 200));
  const std::string layout = std::array{"", " --micro-batches 1", " --replicas 1",
                                        " --vocab-shards 1 --time-chunks 1"}[GetParam() % 4];
  const auto advised_in = [](const std::string& refusal) {
    const std::string limit = refusal.substr(refusal.find("  --memory-limit ") + 17, 12);
    return std::stod(limit) * (limit.find("MiB") != std::string::npos ? kKiB : 1);
  };
  const auto under = [](double kib) { return fmt::format(" --memory-limit {:.0f}KiB", kib); };
  const double advised = advised_in(refusal_of(job + layout + under(64)));
  EXPECT_EQ(refusal_of(job + layout + under(advised)), "");
  job += under(advised / 1.05);
  const std::string refusal = refusal_of(job + layout);
  ASSERT_THAT(refusal, HasSubstr("  --hidden-size"));

  for (const std::string_view line : split_words(refusal, "\n")) {
    if (!line.starts_with("  ")) continue;
    std::string changed = job + layout + std::string(line);
    if (line.starts_with("  leave out")) changed = job;
    if (line.ends_with("such devices"))
      changed = fmt::format("{}{} --hardware {}xt4", job, layout, std::stoi(std::string(line)));
    EXPECT_EQ(refusal_of(changed), "") << line;
  }
}

class SeededRuns : public ::testing::TestWithParam<int> {};

INSTANTIATE_TEST_SUITE_P(, SeededRuns, ::testing::Range(0, 40));

TEST_P(SeededRuns, FinishAtTheTightestLimitWhateverTheSpeeds) {
  Draw draw(900 + GetParam());
  Workload workload = tiny_job(random_model(draw), Optimizer::kAdam);
  workload.model.source_vocab_size = workload.model.target_vocab_size = draw.between(20, 400);
  workload.make_room(draw.between(9, 60), draw.between(9, 200));
  std::vector<DeviceSpec> devices = first_devices(draw.between(2, 4));
  for (DeviceSpec& device : devices) {
    for (double* speed : {&device.speeds.flops, &device.speeds.vector_flops,
                          &device.speeds.memory_bandwidth, &device.speeds.launch_seconds,
                          &device.speeds.link_bandwidth, &device.speeds.link_latency}) {
      *speed *= std::pow(2, draw.between(-5, 5));
    }
  }
  const LayoutOptions fixed{.replicas = GetParam() % 2, .micro_batches = draw.between(0, 2)};
  const PlanEstimate least = nearest_fit(make_problem(workload, limited(devices, 1)), fixed);
  Engine engine(dry_run(workload, limited(devices, std::ranges::max(least.peaks)), least.plan));
  engine.initialize(1);
  train(engine, 20);

  Batch validation(20);
  std::vector<Ids> sources;
  for (auto& [source, target] : validation) {
    const BatchShape shape{1, workload.longest_source - draw.between(0, 8),
                           workload.longest_target - draw.between(0, 8)};
    const SentencePair pair = random_batch(workload.model, shape).front();
    sources.push_back(source = pair.source);
    target = pair.target;
  }
  engine.score(validation);
  search(engine, sources, {.beam_size = workload.beam_size, .max_output_length = 5});
  read_weights(engine);
  for (const auto& device : engine.devices())
    EXPECT_LE(device->pool().peak(), engine.placement().peak_of(*device));
}

TEST(Fits, ReplicasMakeRoomForALayerByDividingItsOptimizerState) {
  const Workload workload{.model = {30000, 30000, 8192, 8192, 2, 2, {}, Tying::kNone},
                          .optimizer = Optimizer::kAdam,
                          .typical_batch = {64, 512, 64}};
  for (int count = 4; count <= 8; ++count)
    EXPECT_TRUE(fits(workload, described_devices(fmt::format("{}xrtx3090", count), {}))) << count;
}

TEST(Fits, LayersThatExceedACardAreDivided) {
  const Workload workload{.model = {30000, 30000, 8192, 8192, 2, 2, {}, Tying::kNone},
                          .optimizer = Optimizer::kAdam,
                          .typical_batch = {64, 50, 50}};
  const std::vector<DeviceSpec> devices = described_devices("8xk80", {});
  EXPECT_FALSE(fits(workload, devices, {.layer_shards = 1}));
  EXPECT_TRUE(fits(workload, devices));
}

TEST(Fits, ManyMicroBatchesAreJudgedByAFew) {
  const Workload workload{.model = {500, 500, 64, 64, 2, 2},
                          .optimizer = Optimizer::kAdam,
                          .typical_batch = {120, 6, 6}};
  Draw draw(1);
  for (const bool overlap : {true, false}) {
    Plan plan = random_plan(draw, workload.model, 1, 2, 2);
    plan.micro_batches = 40;
    plan.overlap = overlap;
    DryRun quick(workload, first_devices(2), plan, DryRun::Scope::kQuick);
    DryRun whole(workload, first_devices(2), plan, DryRun::Scope::kWholeJob);
    EXPECT_NEAR(quick.step_seconds() / whole.step_seconds(), 1, 0.03);
    EXPECT_LT(4 * quick.typical_step().order.size(), whole.typical_step().order.size());
  }
}

TEST(Refusals, NameTheLayerThatIsTooLargeAndOnlyOptionsOfTheCommand) {
  EXPECT_THAT(
      refusal_of(
          "--hardware 8xk80 --hidden-size 8192 --replicas 1 --layer-shards 1 --offload none"),
      HasSubstr("encoder.1 alone takes 12.00 GiB"));
  EXPECT_THAT(refusal_of("--hardware t4 --hosts 4 --hidden-size 8192"),
              HasSubstr("A replica cannot span hosts"));
  EXPECT_THAT(refusal_of("--hardware t4 --source-length 2000 --micro-batches 1 "
                         "--gpu-memory-fraction 0.1"),
              AllOf(HasSubstr("  --source-length "), Not(HasSubstr("--max-length")),
                    HasSubstr("MiB --gpu-memory-fraction 1")));
}

}  // namespace
}  // namespace nmt::testing
