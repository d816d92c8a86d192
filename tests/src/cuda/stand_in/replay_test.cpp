// When programs are replayed, what that saves, and what must stop it.
#include <gmock/gmock.h>

#include "nmt/planning/dry_run.h"
#include "nmt/planning/kernels.h"
#include "src/base/units.h"
#include "src/program/cost.h"
#include "tests/src/cuda/gpus.h"
#include "tests/stand_in/stand_in.h"
#include "tests/support/made_up_corpus.h"
#include "tests/support/messages.h"
#include "tests/support/model_checks.h"

namespace nmt {
namespace {

class Replays : public ::testing::Test {
 protected:
  Replays() { executor.allow_graphs(devices[0]->backend(), kMiB); }

  // 2 * value, by an upload, and a bound that is passed to its kernel by value.
  std::pair<float, float> run(float value, float bound = 1, int count = 4) {
    Program program;
    const Tensor values = program.upload_floats(*devices[0], std::vector(count, value));
    program.add(Add{values, values, values});
    const Tensor drawn = program.temporary(*devices[0], 1, 1);
    program.add(Uniform{.out = drawn, .bound = bound});
    const auto doubled = program.download(program.on(*devices[1], values));
    const auto random = program.download(drawn);
    Schedule schedule = executor.schedule(std::move(program));
    replays += executor.replay(schedule) ? 1 : 0;
    executor.finish();
    return {doubled.back(), random.back()};
  }

  Devices devices = open_devices(gpus(2));
  Executor executor;
  int replays = 0;
};

TEST_F(Replays, UploadsAreFreshEachTime) {
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) EXPECT_EQ(run(value).first, 2 * value);
  EXPECT_EQ(replays, 3);
}

TEST_F(Replays, AScalarThatIsPassedByValueIsNeverFrozen) {
  run(1);
  const float drawn = run(1).second;
  ASSERT_EQ(replays, 1);
  EXPECT_EQ(run(1, /*bound=*/2).second, 2 * drawn);
  EXPECT_EQ(replays, 1);
}

TEST_F(Replays, NoGraphOutlivesItsWorkspace) {
  run(1);
  run(1);
  run(1, 1, /*count=*/100'000);
  EXPECT_EQ(run(5).first, 10);
  EXPECT_EQ(stand_in::calls()["cudaGraphExecDestroy"], 1);
}

TEST_F(Replays, BeyondTheBudgetNewShapesRunPlainly) {
  executor.allow_graphs(devices[0]->backend(), 40 << 10);  // Each graph has four launches here.
  for (int round = 0; round < 3; ++round) {
    for (const float bound : {1.0F, 2.0F, 3.0F}) EXPECT_EQ(run(bound, bound).first, 2 * bound);
  }
  EXPECT_EQ(replays, 4);
}

TEST_F(Replays, AFailureInsideACaptureLeavesThePlainPathWorking) {
  run(1);
  stand_in::fail_call("cudaLaunchKernel", 1);
  EXPECT_THAT(log_of([&] { EXPECT_EQ(run(2).first, 4); }),
              ::testing::HasSubstr("without CUDA graphs"));
  EXPECT_EQ(replays, 0);
}

// gnmt's layers and lengths, with few units and words.
Workload gnmt_shaped() {
  return {.model = {.source_vocab_size = 64,
                    .target_vocab_size = 64,
                    .embedding_size = 8,
                    .hidden_size = 8,
                    .encoder_layers = 4,
                    .decoder_layers = 4,
                    .tying = Tying::kNone},
          .optimizer = Optimizer::kAdam,
          .typical_batch = {.sentences = 4, .source_length = 28, .target_length = 28}};
}

// The lengths are like WMT's, with a mean of 28. Such graphs are large, and there is room for only
// about a hundred.
TEST(LongSentences, AreReplayedOnEightReplicasAfterOneEpoch) {
  constexpr int kSentences = 8 * 128, kSteps = 200;  // of a batch, and of an epoch
  stand_in::reset({.skip_arithmetic = true});
  const TrainingData data = made_up_corpus(kSteps * kSentences, 3.2, 0.55, /*words=*/20);
  Batcher batcher(data.corpus, {.size = kSentences}, 1);
  Workload workload = gnmt_shaped();
  workload.typical_batch.sentences = kSentences;
  workload.worst_batches = batcher.worst_shapes();
  Engine engine(place(workload, gpus(8, Precision::kBf16),
                      {.layout = {.replicas = 8}, .kernels = {.graphs = true}}));
  int replays = 0;
  DataPosition position;
  for (int step = 1; step <= 2 * kSteps; ++step) {
    const StepResult result =
        testing::take_step(engine, batcher.next(position), {.step = step, .dropout = 0.2F});
    replays += step > kSteps && result.replayed ? 1 : 0;
  }
  ::testing::Test::RecordProperty("replays", replays);
  EXPECT_EQ(position.epoch, 2);
  EXPECT_GE(replays, 0.95 * kSteps);
}

struct HostCalls {
  double cuda = 0, nccl = 0;  // for each GPU, in a step whose shape has been seen
};

HostCalls count_host_calls(int replicas, int group_size) {
  stand_in::reset();
  const Workload workload = gnmt_shaped();
  testing::Draw draw(1);
  Plan plan = testing::random_plan(draw, workload.model, replicas, group_size, group_size);
  plan.micro_batches = 1;
  plan.time_chunks = group_size;
  plan.all_reduce = AllReduce::kNccl;
  const std::vector<DeviceSpec> devices = gpus(plan.devices_used(), Precision::kBf16);
  plan.kernels = plain_kernels(workload, devices);
  plan.kernels.graphs = true;
  Engine engine(dry_run(workload, devices, plan));
  engine.initialize(1);
  std::map<std::string, int> before;
  for (int step = 1; step <= 3; ++step) {
    before = stand_in::calls();
    testing::take_step(engine, random_batch(workload.model, workload.typical_batch),
                       {.step = step});
  }
  HostCalls calls;
  for (const auto& [function, count] : stand_in::calls()) {
    (function.starts_with("nccl") ? calls.nccl : calls.cuda) +=
        static_cast<double>(count - before[function]) / plan.devices_used();
  }
  ::testing::Test::RecordProperty(fmt::format("calls_{}x{}", replicas, group_size),
                                  fmt::format("{} + {}", calls.cuda, calls.nccl));
  return calls;
}

TEST(HostCalls, AReplayedStepMakesFew) {
  for (const int group_size : {1, 2, 4}) EXPECT_LE(count_host_calls(1, group_size).cuda, 5);
  for (const int replicas : {2, 4}) {
    const HostCalls calls = count_host_calls(replicas, 1);
    EXPECT_LE(calls.cuda, 50);
    EXPECT_LE(calls.nccl, 35);  // two for each bucket, in five groups
  }
}

TEST(HostCalls, APlainGnmtStepHasAtMost1050Launches) {
  const Workload workload = gnmt_shaped();
  Plan plan = testing::one_device_plan(workload.model);
  plan.kernels = plain_kernels(workload, gpus(1));
  DryRun run(workload, gpus(1), plan, DryRun::Scope::kQuick);
  double launches = 0;
  for (const Task& task : run.typical_step().program.tasks()) launches += work_in(task).launches;
  EXPECT_LE(launches, 1050);
}

}  // namespace
}  // namespace nmt
