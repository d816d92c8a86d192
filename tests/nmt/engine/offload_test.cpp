// The optimiser on the host: when the planner chooses it, and what it takes.
#include "nmt/planning/offload.h"

#include <gmock/gmock.h>

#include "nmt/planning/dry_run.h"
#include "placement/hardware.h"
#include "src/program/verify.h"
#include "tests/nmt/engine/plans.h"
#include "tests/support/messages.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

const std::string kDialogueModel =
    "--hidden-size 4096 --vocab-size 30000 --tie-embeddings none --source-length 50 "
    "--target-length 50 ";

TEST(Offload, MakesRoomForModelsThatWereRefused) {
  for (const char* job : {"--hardware 1xt4", "--hardware 1xrtx3090 --num-layers 4",
                          "--hardware 4xt4 --hosts 2 --hidden-size 8192 --num-layers 3"}) {
    EXPECT_THAT(refusal_of(kDialogueModel + job + " --offload none"),
                HasSubstr("  --offload auto"));
    EXPECT_TRUE(report_of(kDialogueModel + job)["plan"].contains("offload")) << job;
  }
}

TEST(Offload, IsChosenOnlyWhereItIsFaster) {
  const auto speed = [](const std::string& job) {
    return report_of(kDialogueModel + job)["tokens_per_sec"].get<double>();
  };
  EXPECT_GT(speed("--hardware 1xa10 --memory-limit 21GiB --hidden-size 4032"),
            1.5 * speed("--hardware 1xa10 --hidden-size 4032 --offload none"));
  for (const char* job : {"--hardware 1xa100-40gb", "--hardware 2xt4", "--hardware 1xrtx3090"})
    EXPECT_FALSE(report_of(kDialogueModel + job).contains("host")) << job;
}

TEST(Offload, IsNeverChosenForCpuDevices) {
  const std::string job = "--devices cpu:0 --hidden-size 512 --batch-size 4 --memory-limit 150MiB";
  EXPECT_THAT(refusal_of(job), HasSubstr("does not fit"));
  EXPECT_EQ(refusal_of(job + " --offload optimizer"), "");
}

TEST(Offload, ASmallHostIsRefusedWithTheLeastThatFits) {
  const std::string job = kDialogueModel + "--hardware 1xt4 --host-memory ";
  const std::string refusal = refusal_of(job + "4GiB");
  ASSERT_THAT(refusal, AllOf(HasSubstr("the host needs"), HasSubstr("  --embedding-size "),
                             HasSubstr("  --host-memory ")));
  const int advised = std::stoi(refusal.substr(refusal.find("  --host-memory ") + 16));
  EXPECT_LE(report_of(job + fmt::format("{}GiB", advised))["host"]["peak_bytes"].get<int64_t>(),
            advised * kGiB - kHostLibraryBytes);
  EXPECT_NE(refusal_of(job + fmt::format("{}GiB", advised - 1)), "");
  EXPECT_THAT(refusal_of(job + "14GiB --offload optimizer"), HasSubstr("  --offload auto"));
}

Placement offloaded(const Workload& workload, const std::vector<DeviceSpec>& devices) {
  Plan plan = one_device_plan(workload.model);
  for (const LayerInfo& layer : model_layers(workload.model)) plan.offloaded.insert(layer.name);
  return dry_run(workload, devices, plan);
}

TEST(Offload, ALayerOfSeveralPiecesGetsTheSameBitsAsOnItsDevice) {
  constexpr int kWords = 2 * HostBuffers::kLargestPiece / 64 + 1000;
  const Workload workload{.model = {kWords, 20, 64, 8, 1, 1, {}, Tying::kNone},
                          .optimizer = Optimizer::kSgd,
                          .typical_batch = {4, 3, 3}};
  const auto weights_after_a_step = [&](const Placement& placement) {
    Engine engine(placement);
    engine.initialize(1);
    take_step(engine, random_batch(workload.model, workload.typical_batch),
              {.learning_rate = 0.5F, .weight_decay = 0.1F});
    return read_weights(engine);
  };
  const std::vector<DeviceSpec> cpu = first_devices(1);
  EXPECT_TRUE(weights_after_a_step(offloaded(workload, cpu)) ==
              weights_after_a_step(dry_run(workload, cpu, one_device_plan(workload.model))));
}

TEST(Offload, EveryWaitBetweenACardAndTheHostIsNeeded) {
  const Workload workload{
      .model = {40, 40, 8, 8, 1, 1}, .optimizer = Optimizer::kAdam, .typical_batch = {4, 3, 3}};
  const Placement placement = offloaded(workload, described_devices("t4", {}));
  DryRun run(workload, placement.devices, placement.plan, DryRun::Scope::kWholeJob);
  Schedule& step = const_cast<Schedule&>(run.typical_step());
  const auto on_host = [&](int task) { return step.program.tasks()[task].device->spec().is_host; };
  int removed = 0;
  for (const int task : step.order) {
    const std::vector<int> all = step.waits[task];
    if (std::erase_if(step.waits[task],
                      [&](int other) { return on_host(other) != on_host(task); })) {
      EXPECT_THROW(verify(step), Error) << task;
      ++removed;
    }
    step.waits[task] = all;
  }
  EXPECT_GT(removed, 8);
  EXPECT_NO_THROW(verify(step));
}

}  // namespace
}  // namespace nmt::testing
