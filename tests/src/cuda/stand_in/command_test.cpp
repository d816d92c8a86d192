// The whole program on stand-in GPUs, as a user runs it.
#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "nmt/cli/commands.h"
#include "src/backends/selection.h"
#include "src/program/measure.h"
#include "tests/stand_in/stand_in.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using testing::HasSubstr;

class GpuCommands : public testing::Test {
 protected:
  int run(const std::vector<std::string>& arguments) {
    int status = -1;
    log = log_of([&] { status = run_program(arguments); });
    return status;
  }

  int train(std::vector<std::string> options) {
    if (!timed)
      options.insert(options.begin(), {"--lstm-kernel", "cudnn", "--cuda-graphs", "true"});
    options.insert(options.begin(),
                   {"train", "--train-source", text, "--train-target", text, "--output-dir", model,
                    "--cache-dir", folder / "cache", "--tokenizer", "whitespace", "--hidden-size",
                    "8", "--batch-size", "4", "--train-steps", "3", "--memory-limit",
                    "64MiB"});  // too little to measure speeds in
    return run(options);
  }

  bool timed = false;  // On stand-ins, noise decides which alternative is faster.
  TempFolder folder;
  std::string text = folder.write("text", "a b c\nb c\nc a d e\nd\ne e a b\n");
  std::string model = folder / "model";
  std::string log;
};

TEST_F(GpuCommands, ReplicasUseNcclAndTheirModelTranslatesOnOtherDevices) {
  ASSERT_EQ(train({"--devices", "cuda:1-4", "--replicas", "2"}), 0) << log;
  EXPECT_GT(stand_in::calls()["ncclReduceScatter"], 4) << "the trials at start-up make four";
  for (const std::string devices : {"cuda:5-6", "cpu:0"}) {
    ASSERT_EQ(run({"translate", "--model", model, "--input", text, "--output", folder / devices,
                   "--devices", devices, "--precision", "fp32"}),
              0)
        << log;
  }
  EXPECT_EQ(std::ranges::count(folder.read("cpu:0"), '\n'), 5);
  EXPECT_EQ(folder.read("cuda:5-6"), folder.read("cpu:0"));
}

TEST_F(GpuCommands, PrefixesAndGlossariesGiveWhatTheyDoOnTheCpu) {
  ASSERT_EQ(train({"--devices", "cuda:1"}), 0) << log;
  for (const std::string devices : {"cuda:1-2", "cpu:0"}) {
    ASSERT_EQ(
        run({"translate", "--model", model, "--input", folder.write("input", "a b 👍\nc d\n"),
             "--output", folder / devices, "--target-prefixes", folder.write("prefixes", "e d\n\n"),
             "--glossary", folder.write("terms", "d\tterm\n"), "--split-sentences", "true",
             "--devices", devices, "--precision", "fp32"}),
        0)
        << log;
  }
  EXPECT_THAT(folder.read("cpu:0"), testing::MatchesRegex("e d.*👍\n.*term.*"));
  EXPECT_EQ(folder.read("cuda:1-2"), folder.read("cpu:0"));
}

TEST_F(GpuCommands, WithoutNcclReplicasUseCopiesAndSaySo) {
  stand_in::reset({.gpus = 2, .missing_library = "NCCL"});
  EXPECT_EQ(train({"--replicas", "2"}), 0) << log;
  EXPECT_THAT(log, HasSubstr("cannot load NCCL"));
  EXPECT_GT(stand_in::calls()["cudaMemcpyPeerAsync"], 0);
  EXPECT_THAT(folder.read("model/plan.json"), HasSubstr(R"("all_reduce": "copy")"));
}

TEST_F(GpuCommands, WithoutCublasOrWithInt8TheCpuIsChosen) {
  stand_in::reset({.gpus = 2, .missing_library = "cuBLAS"});
  ASSERT_EQ(train({"--lstm-kernel", "auto", "--cuda-graphs", "auto"}), 0) << log;
  EXPECT_THAT(log, HasSubstr("the CPU is used: cannot load cuBLAS"));
  stand_in::reset({.gpus = 2});
  std::vector<std::string> int8{"translate", "--model",      model,         "--input", text,
                                "--output",  folder / "out", "--precision", "int8"};
  EXPECT_EQ(run(int8), 0) << log;
  EXPECT_EQ(stand_in::calls()["cublasGemmEx"], 0);
  int8.insert(int8.end(), {"--devices", "cuda:0"});
  EXPECT_EQ(run(int8), 2);
  EXPECT_THAT(log, HasSubstr("int8 is for CPUs"));
}

TEST_F(GpuCommands, BrokenPeerCopiesAreFoundAndAvoided) {
  stand_in::reset({.gpus = 2, .corrupt_peer_copies = true});
  EXPECT_EQ(train({"--replicas", "1"}), 0) << log;
  EXPECT_THAT(log, HasSubstr("a trial copy from cuda:0 to cuda:1 arrived changed"));
}

TEST_F(GpuCommands, TheDefaultPrecisionIsBf16) {
  EXPECT_EQ(train({"--devices", "cuda:1"}), 0) << log;
  EXPECT_THAT(log, HasSubstr("in bf16 with cuDNN"));
  EXPECT_GT(stand_in::calls()["cudnnRNNBackwardWeights_v8"], 10) << "the trial makes ten";
}

TEST_F(GpuCommands, TheAlternativesAreTimedOnceForARun) {
  timed = true;
  ASSERT_EQ(train({"--devices", "cuda:1"}), 0) << log;
  EXPECT_THAT(log, testing::AllOf(HasSubstr("ms with cuDNN and CUDA graphs"),
                                  HasSubstr("ms with the fused kernels and plain launches")));
  const auto kernels = [&] {
    return nlohmann::json::parse(folder.read("model/plan.json")).at("kernels");
  };
  const nlohmann::json choices = kernels();
  ASSERT_EQ(train({"--devices", "cuda:2", "--train-steps", "5"}), 0) << log;
  EXPECT_THAT(log, testing::Not(HasSubstr("a step takes")));
  EXPECT_EQ(kernels(), choices);
  ASSERT_EQ(train({"--devices", "cuda:1-2", "--train-steps", "7"}), 0) << log;
  EXPECT_THAT(log, HasSubstr("a step takes"));
}

TEST_F(GpuCommands, FaultyGraphsGiveWayToPlainSteps) {
  const auto expect_plain = [&](const char* kernel, const char* reason) {
    std::filesystem::remove_all(model);
    EXPECT_EQ(train({"--devices", "cuda:1-2", "--lstm-kernel", kernel}), 0) << log;
    EXPECT_THAT(log, testing::AllOf(HasSubstr("without CUDA graphs"), HasSubstr(reason)));
    EXPECT_THAT(folder.read("model/plan.json"), HasSubstr(R"("cuda_graphs": false)"));
  };
  stand_in::reset({.freeze_captured_uploads = true});
  expect_plain("cudnn", "differ");
  expect_plain("fused", "differ");
  for (const char* function :
       {"cudaStreamBeginCapture", "cudaGraphInstantiate", "cudaGraphUpload", "cudaGraphLaunch"}) {
    stand_in::reset();
    stand_in::fail_call(function);
    expect_plain("fused", "could not");
  }
}

TEST_F(GpuCommands, VoltaAndTuringDefaultToFp16AndRefuseBf16) {
  stand_in::reset({.major_capability = 7});
  EXPECT_EQ(train({"--devices", "cuda:1", "--precision", "bf16"}), 2);
  EXPECT_THAT(log, HasSubstr("give fp16 or auto"));
  EXPECT_EQ(train({"--devices", "cuda:1"}), 0) << log;
  EXPECT_THAT(log, HasSubstr("in fp16"));
}

// A wild rate makes the first loss scale overflow, in a model without the norm.
TEST_F(GpuCommands, AContinuedRunIn16BitsIsTheUninterruptedOne) {
  for (const std::string precision : {"bf16", "fp16"}) {
    const auto train_to = [&](const std::string& run, const char* steps) {
      model = folder / (precision + run);
      const int status = train({"--devices",      "cuda:1-2", "--replicas",         "2",
                                "--precision",    precision,  "--train-steps",      steps,
                                "--lr-schedule",  "constant", "--batch-size",       "1",
                                "--warmup-steps", "0",        "--learning-rate",    "0.4",
                                "--norm",         "none",     "--scale-embeddings", "false",
                                "--log-every",    "1"});
      EXPECT_EQ(status, 0) << log;
    };
    train_to("whole", "12");
    EXPECT_EQ(log.find("fp16 overflowed") != std::string::npos, precision == "fp16") << log;
    EXPECT_THAT(log, testing::Not(HasSubstr("skipped")));
    train_to("halves", "7");
    train_to("halves", "12");
    for (const std::string file : {"model.safetensors", "optimizer.safetensors", "state.json"})
      EXPECT_EQ(folder.read(precision + "halves/last/" + file),
                folder.read(precision + "whole/last/" + file))
          << file;
  }
  EXPECT_THAT(folder.read("fp16halves/last/state.json"), HasSubstr("steady_steps"));
}

TEST_F(GpuCommands, AFaultyOrMissingCudnnGivesWayToTheFusedKernels) {
  const auto expect_fused = [&](const char* reason) {
    std::filesystem::remove_all(model);
    EXPECT_EQ(train({"--devices", "cuda:1", "--hidden-size", "32", "--cuda-graphs", "false"}), 0)
        << log;
    EXPECT_THAT(log, testing::AllOf(HasSubstr("use the fused kernels"), HasSubstr(reason),
                                    testing::Not(HasSubstr("with cuDNN"))));
  };
  stand_in::reset({.swap_cudnn_gates = true});
  expect_fused("differ");
  stand_in::reset({.missing_library = "cuDNN"});
  expect_fused("cannot load cuDNN");
  stand_in::reset({.cudnn_for_older_cuda = true});
  expect_fused("install the one for CUDA");
  stand_in::reset();
  stand_in::fail_call("cudnnRNNBackwardData_v8");
  expect_fused("could not run an LSTM");
  stand_in::reset();
  stand_in::fail_call("cudnnGetRNNTempSpaceSizes", 1);  // at a real shape
  expect_fused("could not size an LSTM");
}

TEST_F(GpuCommands, TrialsDoNotStartNccl) {
  timed = true;
  ASSERT_EQ(train({"--devices", "cuda:1-2", "--replicas", "2"}), 0) << log;
  EXPECT_THAT(log, testing::AllOf(HasSubstr("ms with cuDNN and CUDA graphs"),
                                  testing::Not(HasSubstr("warning: the LSTMs"))));
  EXPECT_EQ(stand_in::calls()["ncclCommInitRank"], 2);
}

TEST_F(GpuCommands, TheLogSaysWhatShareOfStepsWasReplayed) {
  // Each epoch is one batch. The first is seen for the first time, and the logged one is timed.
  ASSERT_EQ(train({"--devices", "cuda:1", "--batch-size", "5", "--train-steps", "10"}), 0) << log;
  EXPECT_THAT(log, HasSubstr("80% replayed"));
}

TEST_F(GpuCommands, DecodingTakesOnlyTheGpusThatItNeedsAndNoCudnn) {
  ASSERT_EQ(train({"--devices", "cuda:1", "--hidden-size", "64"}), 0) << log;
  const auto translate = [&](const char* limit) {
    return run({"translate", "--model", model, "--input", text, "--output", folder / "out",
                "--max-input-length", "5", "--memory-limit", limit});
  };
  stand_in::reset({.gpus = 4, .not_chosen = {1, 2, 3}});
  EXPECT_EQ(translate("64MiB"), 0) << log;
  EXPECT_EQ(stand_in::calls()["cudnnCreate"], 0);
  stand_in::reset({.gpus = 4, .not_chosen = {2, 3}});
  EXPECT_EQ(translate("350KiB"), 0) << log;  // The weights take 426.
  stand_in::reset({.gpus = 4});
  EXPECT_EQ(translate("10KiB"), 3) << log;
}

TEST_F(GpuCommands, WithoutAMemoryLimitTheirSpeedsAreMeasuredFirst) {
  stand_in::reset({.gpus = 2, .skip_large_work = true});
  ASSERT_EQ(setenv("XDG_CACHE_HOME", (folder / "speeds").c_str(), 1), 0);
  for (const char* precision : {"auto", "tf32", "fp32"}) {
    std::filesystem::remove_all(model);
    EXPECT_EQ(train({"--memory-limit", "16GiB", "--precision", precision}), 0) << log;
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "speeds/nmt_train"), {}), 3);
  unsetenv("XDG_CACHE_HOME");
}

TEST_F(GpuCommands, ALoneGpuDoesNotTakeItsOwnMemoryForALink) {
  stand_in::reset({.gpus = 1, .skip_large_work = true});
  const std::vector<DeviceSpec> alone = select_devices({});
  const Speeds measured = measure_speeds(alone).front();
  EXPECT_NE(measured.flops, alone.front().speeds.flops);
  EXPECT_EQ(measured.link_bandwidth, alone.front().speeds.link_bandwidth);
  EXPECT_EQ(measured.link_latency, alone.front().speeds.link_latency);
}

// On stand-ins all work takes equally long.
TEST_F(GpuCommands, TheMatrixCeilingCountsOnlyProducts) {
  const auto ceiling = [](Precision precision) {
    stand_in::reset({.gpus = 1, .skip_large_work = true});
    return measure_matrix_ceiling(select_devices({.precision = precision}));
  };
  const double wide = ceiling(Precision::kFp32);
  EXPECT_NEAR(ceiling(Precision::kBf16), wide, 1e-3 * wide);
}

TEST_F(GpuCommands, AMissingGpuIsBadInput) {
  stand_in::reset({.gpus = 1});
  EXPECT_EQ(train({"--devices", "cuda:0,cuda:1"}), 2);
  EXPECT_THAT(log, HasSubstr("cuda:0 (Stand-in GPU)"));
}

TEST_F(GpuCommands, AFullGpuIsOutOfMemory) {
  stand_in::reset({.gpus = 1, .memory = 1 << 20});
  EXPECT_EQ(train({}), 3) << log;
}

TEST_F(GpuCommands, OneFailedProductEndsTheWholeJobWithItsCause) {
  stand_in::fail_call("cublasGemmEx", 100);
  EXPECT_EQ(train({"--lstm-kernel", "fused", "--cuda-graphs", "false", "--devices", "cuda:1-4",
                   "--replicas", "2"}),
            1);
  EXPECT_THAT(log, testing::ContainsRegex("cuda:[1-4] could not multiply matrices"));
}

}  // namespace
}  // namespace nmt
