// The choice among kernels, with made-up trials on a described GPU.
#include <gmock/gmock.h>

#include "nmt/engine/devices.h"
#include "nmt/planning/planning.h"
#include "placement/hardware.h"
#include "src/base/errors.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class KernelChoice : public ::testing::Test {
 protected:
  // cuDNN with graphs is fastest, and all agree, until `spoil` has been at a trial.
  Placement choose(const std::function<void(const Kernels&, TrialResult&)>& spoil = [](auto&,
                                                                                       auto&) {}) {
    trials = 0;
    request.trial = [&](const Placement& tried) {
      ++trials;
      const Kernels& kernels = tried.plan.kernels;
      TrialResult trial{.seconds = 3.0 - kernels.cudnn - kernels.graphs,
                        .results = {{"the loss", {1, 2}}}};
      spoil(kernels, trial);
      return trial;
    };
    Placement placement;
    log = log_of([&] { placement = place(workload, devices, request); });
    return placement;
  }

  static std::pair<bool, bool> cudnn_and_graphs(const Placement& placement) {
    return {placement.plan.kernels.cudnn, placement.plan.kernels.graphs};
  }

  Workload workload{
      .model = {100, 100, 32, 32}, .optimizer = Optimizer::kAdam, .typical_batch = {8, 5, 5}};
  std::vector<DeviceSpec> devices = with_cudnn(described_devices("1xh100", {}), LstmKernel::kAuto);
  PlanRequest request;
  int trials = 0;
  std::string log;
};

TEST_F(KernelChoice, TheFastestWinsAndAContinuedRunKeepsIt) {
  const TempFolder folder;
  for (const auto& wanted : {std::pair(false, false), {false, true}, {true, false}, {true, true}}) {
    request.previous.reset();
    const Placement fastest = choose([&](const Kernels& kernels, TrialResult& trial) {
      if (std::pair(kernels.cudnn, kernels.graphs) == wanted) trial.seconds = 0.5;
    });
    EXPECT_EQ(cudnn_and_graphs(fastest), wanted);
    EXPECT_EQ(trials, 4);
    EXPECT_THAT(log, Not(HasSubstr("warning")));
    request.previous = folder.write("plan.json", plan_file_text(fastest, /*of_run=*/true));
    EXPECT_EQ(cudnn_and_graphs(choose()), wanted);
    EXPECT_LE(trials, 2);
  }
}

TEST_F(KernelChoice, AnOptionOrOtherHardwareOverrulesTheSavedOnes) {
  const TempFolder folder;
  request.kernels = {false, false};
  request.previous = folder.write("plan.json", plan_file_text(choose(), /*of_run=*/true));
  request.kernels = {.graphs = true};
  EXPECT_EQ(cudnn_and_graphs(choose()), std::pair(false, true));
  request.kernels = {};
  devices[0].model = "another";
  EXPECT_EQ(cudnn_and_graphs(choose()), std::pair(true, true));
}

TEST_F(KernelChoice, ARunWithAPlanOfFormat2KeepsThoseBesideIt) {
  const TempFolder folder;
  std::string plan = plan_file_text(choose(), /*of_run=*/false);
  plan.replace(plan.find(": 3"), 3, ": 2");
  request.previous = folder.write("plan.json", plan);
  folder.write(
      "tuning.json",
      fmt::format(
          R"({{"hardware": "1 x {}, bf16", "lstm_kernel": "cudnn", "cuda_graphs": "false"}})",
          devices[0].model));
  EXPECT_EQ(cudnn_and_graphs(choose()), std::pair(true, false));
}

TEST_F(KernelChoice, NoiseDoesNotDecide) {
  const auto about_equal = [](const Kernels& kernels, TrialResult& trial) {
    trial.seconds = 100.0 - kernels.cudnn + 0.5 * kernels.graphs;
  };
  EXPECT_EQ(cudnn_and_graphs(choose(about_equal)), std::pair(false, true));
}

TEST_F(KernelChoice, ARivalThatFailsLosesEvenIfItWasAskedFor) {
  for (const std::optional<bool> asked : {std::optional<bool>(), {true}}) {
    request.kernels = {asked, asked};
    const auto no_memory = [](const Kernels& kernels, TrialResult& trial) {
      if (kernels.cudnn) trial = {.failure = "no memory", .out_of_memory = true};
    };
    EXPECT_EQ(cudnn_and_graphs(choose(no_memory)), std::pair(false, true));
    EXPECT_THAT(log, HasSubstr("instead of cuDNN: no memory"));
    EXPECT_THAT(log, Not(HasSubstr("without CUDA graphs")));
  }
}

TEST_F(KernelChoice, CudnnMayRoundOtherwiseButGraphsMayNot) {
  const auto off_by = [](float error) {
    return [=](const Kernels& kernels, TrialResult& trial) {
      if (kernels.cudnn || kernels.graphs) trial.results["the loss"][0] += error;
    };
  };
  EXPECT_EQ(cudnn_and_graphs(choose(off_by(1e-6F))), std::pair(true, true));
  for (const float error : {0.5F, NAN}) {
    EXPECT_EQ(cudnn_and_graphs(choose(off_by(error))), std::pair(false, false));
    EXPECT_THAT(log, HasSubstr("instead of cuDNN: in a trial, the loss differs"));
  }
  request.kernels.cudnn = false;
  EXPECT_EQ(cudnn_and_graphs(choose(off_by(1e-6F))), std::pair(false, false));
  EXPECT_THAT(log, HasSubstr("without CUDA graphs: in a trial, the loss differs"));
}

TEST_F(KernelChoice, CudnnLosesIfOnlyTheFusedKernelsFit) {
  request.kernels.cudnn = false;
  devices[0].memory_limit = choose().peak_bytes[0];
  request.kernels = {};
  const Placement placement = choose();
  EXPECT_EQ(cudnn_and_graphs(placement), std::pair(false, true));
  EXPECT_THAT(log, HasSubstr("cuDNN would need more memory"));
}

TEST_F(KernelChoice, ADryRunCoversWhicheverWins) {
  const int64_t planned = place(workload, devices, {}).peak_bytes[0];
  for (const bool cudnn : {false, true}) {
    request.kernels.cudnn = cudnn;
    EXPECT_LE(choose().peak_bytes[0], planned);
  }
}

TEST_F(KernelChoice, AFaultThatEndsTheContextNamesTheOptionThatAvoidsIt) {
  const auto fault = [](const Kernels& kernels, TrialResult& trial) {
    if (kernels.cudnn) trial = {.failure = "an illegal address", .fatal = true};
  };
  EXPECT_THAT([&] { choose(fault); },
              ::testing::ThrowsMessage<Error>(
                  HasSubstr("illegal address. Start again with --lstm-kernel fused")));
}

TEST_F(KernelChoice, IfThePlainKernelsRunOutOfMemorySoDoesTheJob) {
  EXPECT_THROW(choose([](const Kernels&, TrialResult& trial) {
                 trial = {.failure = "full", .out_of_memory = true};
               }),
               OutOfMemory);
}

}  // namespace
}  // namespace nmt
