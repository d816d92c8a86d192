#include <gmock/gmock.h>

#include "nmt/decoding/search.h"
#include "nmt/engine/devices.h"
#include "nmt/planning/advice.h"
#include "nmt/planning/dry_run.h"
#include "nmt/planning/kernels.h"
#include "nmt/training/benchmark.h"
#include "placement/hardware.h"
#include "src/program/verify.h"
#include "tests/support/messages.h"
#include "tests/support/model_checks.h"
#include "tests/support/temp_folder.h"

namespace nmt::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SeededPlans : public ::testing::TestWithParam<int> {
 protected:
  SeededPlans() {
    plan.all_reduce = std::array{AllReduce::kCopy, AllReduce::kCentral}[GetParam() % 2];
    if (GetParam() % 5 == 0) workload.sampler = shuffled_sampler(workload.model, 7);
  }

  Draw draw{static_cast<uint64_t>(100 + GetParam())};
  Workload workload = tiny_job(random_model(draw), Optimizer::kAdam);
  Plan plan = random_plan(draw, workload.model);
};

INSTANTIATE_TEST_SUITE_P(, SeededPlans, ::testing::Range(0, 30));

TEST_P(SeededPlans, ABenchmarksPeaksAreExactlyThePlannedOnes) {
  workload = {.model = workload.model,
              .optimizer = workload.optimizer,
              .typical_batch = workload.typical_batch};
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    const Placement placement =
        dry_run(workload, first_devices(plan.devices_used(), precision), plan);
    const Benchmark measured = run_benchmark(placement, JobConfig(), /*steps=*/1);
    for (int i = 0; i < plan.devices_used(); ++i)
      EXPECT_EQ(measured.step.devices[i].peak_bytes, placement.peak_bytes[i]) << i;
    EXPECT_EQ(measured.step.host.value_or(DeviceReport()).peak_bytes, placement.host_bytes);
    EXPECT_EQ(placement.host_bytes > 0, !plan.offloaded.empty());
  }
}

TEST_P(SeededPlans, TrainingScoringAndSearchStayWithinThePlan) {
  const auto engine =
      start_engine(workload, plan,
                   first_devices(plan.devices_used(),
                                 GetParam() % 3 == 0 ? Precision::kBf16 : Precision::kFp32));
  const auto expect_within_plan = [&](const char* work) {
    for (const auto& device : engine->devices()) {
      EXPECT_LE(device->pool().peak(), engine->placement().peak_of(*device)) << work;
    }
  };
  train(*engine, 30);
  expect_within_plan("training");
  const Batch batch = ragged_batch(draw, workload.model, 20);
  engine->score(batch);
  expect_within_plan("scoring");
  std::vector<Ids> sources;
  for (const SentencePair& pair : batch) sources.push_back(pair.source);
  search(*engine, sources, SearchOptions{.beam_size = workload.beam_size, .max_output_length = 5});
  expect_within_plan("search");
}

// On described GPUs, which have three streams each.
TEST_P(SeededPlans, NoScheduleHasARaceOrADeadlock) {
  const auto gpus = with_cudnn(described_devices("4xh100+4xa10", {}), LstmKernel::kAuto);
  for (int round = 0; round < 4; ++round) {
    plan = random_plan(draw, workload.model);
    plan.all_reduce = static_cast<AllReduce>(draw.between(0, 4));
    for (const auto& devices : {gpus, first_devices(8)}) {
      plan.kernels = plain_kernels(workload, devices);
      plan.kernels.cudnn = devices.front().is_gpu() && round % 2 == 0;
      EXPECT_NO_THROW(
          verify(DryRun(workload, devices, plan, DryRun::Scope::kWholeJob).typical_step()));
    }
  }
}

Workload sized_workload(int layers, int units, int vocabulary, BatchShape batch) {
  return {.model = {vocabulary, vocabulary, units, units, layers, layers},
          .optimizer = Optimizer::kAdam,
          .typical_batch = batch};
}

// Every layout of one replica on two devices, with the counts that the planner considers.
double fastest_by_exhaustion(const Problem& problem) {
  double fastest = INFINITY;
  Layout layout{.shape = {1, 2}, .layer_devices = std::vector<int>(problem.layers.size())};
  const auto consider = [&] {
    if (const auto plan = to_plan(problem, layout))
      fastest = std::min(fastest, problem.step_seconds(*plan));
  };
  for (int bits = 0; bits < 1 << problem.layers.size(); ++bits) {
    for (size_t i = 0; i < problem.layers.size(); ++i) layout.layer_devices[i] = bits >> i & 1;
    for (const auto& [shards, sizing] : {std::pair(std::vector{0}, ShardSizing::kTime),
                                         {{1}, ShardSizing::kTime},
                                         {{0, 1}, ShardSizing::kTime},
                                         {{0, 1}, ShardSizing::kRows},
                                         {{0, 1}, ShardSizing::kMemory}}) {
      layout.shard_devices = shards;
      layout.sizing = sizing;
      for (layout.micro_batches = 1; layout.micro_batches <= problem.sentences;
           ++layout.micro_batches) {
        for (layout.time_chunks = 1; layout.time_chunks <= problem.steps; ++layout.time_chunks)
          consider();
      }
    }
  }
  return fastest;
}

TEST(Planner, MatchesExhaustiveSearchOnSmallProblems) {
  const auto cpus = first_devices(2);
  const auto gpus = described_devices("2xt4", {});
  for (const auto& [workload, devices] : {std::pair(sized_workload(1, 64, 500, {2, 3, 3}), cpus),
                                          {sized_workload(1, 512, 8000, {3, 2, 3}), cpus},
                                          {sized_workload(1, 2048, 3000, {2, 4, 3}), gpus},
                                          {sized_workload(1, 256, 60000, {2, 3, 3}), gpus}}) {
    const Problem problem = make_problem(workload, devices);
    EXPECT_DOUBLE_EQ(
        search_plans(problem, {.replicas = 1, .layer_shards = 1}, kFullEffort).front().seconds,
        fastest_by_exhaustion(problem));
  }
}

TEST(Planner, AStepOnOneDeviceHasNoOperationThatOnlyCastsCopiesOrZeroes) {
  for (const int layers : {1, 4}) {
    const Placement placement = place(sized_workload(layers, 1024, 32320, {128, 28, 28}),
                                      described_devices("h100", {}), {});
    DryRun run(placement.workload, placement.devices, placement.plan, DryRun::Scope::kWholeJob);
    for (const Task& task : run.typical_step().program.tasks()) {
      EXPECT_FALSE(std::holds_alternative<Accumulate>(task.operation) ||
                   std::holds_alternative<Copy>(task.operation) ||
                   std::holds_alternative<Zero>(task.operation))
          << task.traits.label;
    }
  }
}

TEST(Planner, WidensTheSoftmaxBlockOnlyAsFarAsMemoryAllows) {
  const Workload workload = sized_workload(2, 512, 100000, {384, 28, 28});
  const Placement roomy = place(workload, described_devices("h100", {}), {{.micro_batches = 1}});
  EXPECT_GT(roomy.plan.softmax_block, 2 * kSmallestSoftmaxBlock);
  const Placement tight =
      place(workload, described_devices("h100", {.memory_limits = {roomy.peak_bytes[0] - kMiB}}),
            {{.micro_batches = 1, .time_chunks = roomy.plan.time_chunks}});
  EXPECT_LT(tight.plan.softmax_block, roomy.plan.softmax_block);
}

TEST(Planner, ComparesWithOneDeviceOnlyIfThatHoldsTheModel) {
  const auto notes_for = [](int units) {
    return place(sized_workload(2, units, 8000, {8, 50, 50}), described_devices("4xt4", {}),
                 {{.micro_batches = 1, .time_chunks = 1, .layer_shards = 1}})
        .notes;
  };
  EXPECT_THAT(notes_for(256), ElementsAre(HasSubstr("times as fast as one")));
  EXPECT_THAT(notes_for(5000), ElementsAre(HasSubstr("one device does not hold the model")));
}

TEST(Planner, AContinuedRunKeepsItsPlanAndItsRoomWhateverTheSpeedsAreNow) {
  Draw draw(3);
  const Workload workload = tiny_job(random_model(draw), Optimizer::kAdam);
  std::vector<DeviceSpec> devices = first_devices(3);
  const Placement first = place(workload, devices, {{.replicas = 1, .micro_batches = 3}});
  for (DeviceSpec& device : devices) device.speeds.link_latency *= 100;
  ASSERT_NE(dry_run(workload, devices, first.plan).peak_bytes, first.peak_bytes);
  const TempFolder folder;
  const Placement continued =
      place(workload, devices, {.previous = folder.write("plan", plan_file_text(first, true))});
  EXPECT_EQ(continued.plan, first.plan);
  EXPECT_EQ(continued.peak_bytes, first.peak_bytes);
}

TEST(Planner, SuggestsBf16OnlyWhereItWasMeasuredToBeMuchFaster) {
  const Placement placement =
      place(sized_workload(2, 256, 8000, {64, 16, 16}), first_devices(1), {});
  const auto with_products_faster_by = [&](double factor) {
    Placement advised = placement;
    suggest_bf16(advised, [&](std::vector<DeviceSpec> devices) {
      if (devices[0].precision == Precision::kBf16) devices[0].speeds.flops *= factor;
      return devices;
    });
    return advised.notes;
  };
  EXPECT_THAT(with_products_faster_by(1.1), ElementsAre());
  EXPECT_THAT(with_products_faster_by(2), ElementsAre(HasSubstr("--precision bf16")));
}

TEST(Planner, PricesASampledSoftmaxAndASlowNetwork) {
  const auto gpus = described_devices("2xa10", {});
  const auto seconds = [&](const Workload& workload) {
    return search_plans(make_problem(workload, gpus), {}, kLeastEffort).front().seconds;
  };
  Workload workload = sized_workload(2, 512, 200000, {256, 30, 30});
  const double full = seconds(workload);
  workload.sampler = shuffled_sampler(workload.model, 2048);
  EXPECT_LT(seconds(workload), 0.8 * full);
  workload.cluster = {.processes = 2};
  const double fast = seconds(workload);
  workload.cluster.network.bandwidth /= 10;
  EXPECT_GT(seconds(workload), 2 * fast);
}

}  // namespace
}  // namespace nmt::testing
