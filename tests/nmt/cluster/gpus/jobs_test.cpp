// Jobs of two processes with two stand-in GPUs each, under a real mpirun.
#include "nmt/checkpoint/run_folder.h"
#include "tests/nmt/cluster/cluster.h"

namespace nmt {
namespace {

using testing::HasSubstr;
using testing::Not;

class GpuCluster : public Cluster {
 protected:
  // `settings` are those of tests/stand_in/environment.cpp, for each process.
  Process start_on_gpus(const std::string& options, std::vector<std::string> settings = {"", ""},
                        const std::string& name = "run") const {
    for (std::string& line : settings) {
      line =
          fmt::format("export STAND_IN_GPUS=4 STAND_IN_CALLS=calls-$OMPI_COMM_WORLD_RANK {}; {}",
                      line, command(name, "--config gpus.yaml " + options, NMT_STAND_IN_PROGRAM));
    }
    return launch(static_cast<int>(settings.size()), settings);
  }

  Outcome train_on_gpus(const std::string& options,
                        const std::vector<std::string>& settings = {"", ""},
                        const std::string& name = "run") const {
    return start_on_gpus(options, settings, name).finish();
  }

  int calls(int rank, const std::string& function) const {
    const std::string all = folder.read(fmt::format("calls-{}", rank));
    const size_t at = all.find(function + ' ');
    return at == std::string::npos ? 0 : std::stoi(all.substr(at + function.size()));
  }

  Path gpus = folder.write(
      "gpus.yaml",
      "{devices: auto, precision: fp32, lstm-kernel: fused, cuda-graphs: false, train-steps: 12}");
};

// A wild rate makes the first loss scale overflow, in a model without the norm.
TEST_F(GpuCluster, AnOffloadedRunInFp16ContinuesBitForBitAfterAKill) {
  const auto start = [&](const std::string& name, int64_t steps) {
    return Process(
        folder.path(),
        tiny(name, fmt::format("--devices cuda:0-1 --replicas 2 --precision fp16 --offload "
                               "optimizer --lstm-kernel fused --cuda-graphs true --memory-limit "
                               "64MiB --norm none --scale-embeddings false --batch-size 1 "
                               "--learning-rate 0.4 --warmup-steps 0 --lr-schedule constant "
                               "--valid-every 0 --save-every 9 --train-steps {}",
                               steps)),
        "export STAND_IN_GPUS=2", NMT_STAND_IN_PROGRAM);
  };
  Process killed = start("killed", 1'000'000);
  killed.await("step-00000018");
  ASSERT_THAT(killed.stop(SIGKILL), ExitsWith(-SIGKILL, "fp16 overflowed"));
  const int64_t steps = newest_checkpoint(folder / "killed").value().state().progress.step + 4;
  ASSERT_THAT(start("killed", steps).finish(), ExitsWith(0, "continuing from"));
  ASSERT_THAT(start("whole", steps).finish(), ExitsWith(0, "updated on the host"));
  for (const Path file : {"model.safetensors", "optimizer.safetensors", "state.json"})
    EXPECT_TRUE(folder.read("killed/last" / file) == folder.read("whole/last" / file)) << file;
}

struct GpuJob {
  const char* name;
  const char* options;
  const char* route;
};

void PrintTo(const GpuJob& job, std::ostream* out) { *out << job.name; }

class GpuClusterJob : public GpuCluster, public testing::WithParamInterface<GpuJob> {};

TEST_P(GpuClusterJob, MatchesOneCpuDevice) {
  const auto [name, options, route] = GetParam();
  const Outcome outcome = train_on_gpus(options);
  ASSERT_THAT(outcome, ExitsWith(0, route));
  EXPECT_THAT(outcome.log, Not(HasSubstr("warning")));
  for (const int rank : {0, 1}) {
    if (std::string_view(name).starts_with("Nccl")) {
      EXPECT_GT(calls(rank, "ncclReduceScatter"), 2 * 12);
    } else {
      EXPECT_EQ(calls(rank, "ncclCommInitRank"), 0);
    }
  }
  expect_like_one_device("run");
}

INSTANTIATE_TEST_SUITE_P(
    , GpuClusterJob,
    testing::Values(GpuJob{"NcclReplicas", "--replicas 4", "by NCCL among 4"},
                    GpuJob{"NcclSplitModels", "--replicas 2 --vocab-shards 2 --lstm-kernel cudnn",
                           "2 replicas of 2 devices"},
                    GpuJob{"NcclWithAGpuEach", "--devices cuda:0-1", "by NCCL among 2"},
                    GpuJob{"NcclTuned", "--replicas 4 --lstm-kernel auto --cuda-graphs auto",
                           "by NCCL among 4"},
                    GpuJob{"NcclOffloaded", "--replicas 4 --offload optimizer", "on the host"},
                    GpuJob{"Mpi", "--replicas 4 --all-reduce mpi --lstm-kernel cudnn",
                           "by copies among 2, then by MPI among 2"}),
    testing::PrintToStringParamName());

// Logged steps are never replayed, so only every sixth is logged.
TEST_F(GpuCluster, ReplayedStepsGiveTheBitsOfPlainOnes) {
  for (const std::string replicas : {"4", "2"}) {
    const std::string options = "--log-every 6 --batch-size 40 --replicas " + replicas;
    ASSERT_THAT(train_on_gpus(options, {"", ""}, "plain" + replicas), Succeeds());
    const Outcome outcome = train_on_gpus(options + " --cuda-graphs true", {"", ""}, replicas);
    ASSERT_THAT(outcome, ExitsWith(0, "by NCCL"));
    EXPECT_THAT(outcome.log, Not(HasSubstr("warning")));
    for (const int rank : {0, 1}) EXPECT_GT(calls(rank, "cudaGraphLaunch"), 12);
    EXPECT_EQ(folder.read(replicas + "/last/model.safetensors"),
              folder.read("plain" + replicas + "/last/model.safetensors"));
  }
}

// The weights then travel as pairs of 16-bit values, which NCCL is told are fp32.
TEST_F(GpuCluster, InBf16ThreeProcessesFollowOneCpuDevice) {
  ASSERT_THAT(train_on_gpus("--devices cuda:0-2 --precision bf16", {"", "", ""}),
              ExitsWith(0, "by NCCL among 3"));
  ASSERT_THAT(train_alone("alone", "--train-steps 12"), Succeeds());
  const std::vector<double> exact = figures("alone"), rounded = figures("run");
  for (int step = 0; step < 12; ++step) EXPECT_NEAR(rounded.at(step) / exact.at(step), 1, 0.02);
}

struct Mishap {
  const char* name;
  int rank;
  const char* setting;
  const char* cause;
  int replicas = 4;
};

void PrintTo(const Mishap& mishap, std::ostream* out) { *out << mishap.name; }

class NcclInOneProcess : public GpuCluster, public testing::WithParamInterface<Mishap> {};

TEST_P(NcclInOneProcess, MakesAllFallBackTogether) {
  const Mishap& mishap = GetParam();
  std::vector<std::string> settings(2);
  settings[mishap.rank] = mishap.setting;
  const Outcome outcome = train_on_gpus(fmt::format("--replicas {}", mishap.replicas), settings);
  ASSERT_THAT(outcome, Succeeds());
  EXPECT_THAT(outcome.log, testing::ContainsRegex(
                               fmt::format("--all-reduce mpi takes its place: rank {} on [^ ]+: {}",
                                           mishap.rank, mishap.cause)));
  EXPECT_THAT(folder.read("run/plan.json"), HasSubstr(R"("all_reduce": "mpi")"));
  expect_like_one_device("run");
}

INSTANTIATE_TEST_SUITE_P(
    , NcclInOneProcess,
    testing::Values(
        Mishap{"Missing", 1, "STAND_IN_MISSING=NCCL", "cannot load NCCL"},
        Mishap{"NeverJoins", 1, "STAND_IN_FAIL='ncclCommInitRank 1'", "NCCL could not start"},
        Mishap{"NeverHosts", 0, "STAND_IN_FAIL='ncclGroupEnd 0'", "NCCL could not start"},
        Mishap{"FailsInTheTrial", 1, "STAND_IN_FAIL='ncclAllGather 0'", "NCCL could not exchange"},
        Mishap{"WrongSums", 0, "STAND_IN_WRONG_SUMS=1", "NCCL gave cuda:0 wrong sums"},
        Mishap{"FailsOnItsSecondGpu", 1, "STAND_IN_FAIL='ncclCommInitRank 1'",
               "NCCL could not start", 2}),
    testing::PrintToStringParamName());

TEST_F(GpuCluster, ProcessesThatShareAGpuFallBackToMpi) {
  ASSERT_THAT(train_on_gpus("", {"STAND_IN_GPUS=1", "STAND_IN_GPUS=1"}),
              ExitsWith(0, "two processes share a GPU"));
  expect_like_one_device("run");
}

TEST_F(GpuCluster, ACollectiveThatFailsInAStepEndsTheJobWithItsCause) {
  const Outcome outcome =
      train_on_gpus("--replicas 4", {"", "STAND_IN_FAIL='ncclReduceScatter 50'"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.log,
              testing::ContainsRegex("error: rank 1 on [^ ]+: NCCL could not exchange data"));
}

// MPI's network still works, so the heartbeats go on.
TEST_F(GpuCluster, AFailureOfNcclsNetworkEndsTheJobWithItsCause) {
  EXPECT_THAT(train_on_gpus("--replicas 4", {"", "STAND_IN_CUT=30"}),
              ExitsWith(1, "NCCL could not reach another process: remote process exited"));
}

TEST_F(GpuCluster, AfterAKilledRankTheJobContinuesToTheSameResult) {
  Process job = start_on_gpus("--replicas 4 --train-steps 1000000 --save-every 1");
  job.await("saved");
  kill(pid_of(1), SIGKILL);
  const Outcome outcome = job.finish();
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.log + outcome.output, HasSubstr("rank 1 with PID"));
  EXPECT_TRUE(is_gone(0));
  // A step is logged before it is saved, and logs two figures.
  const std::string options = fmt::format("--train-steps {} ", figures("run").size() + 2);
  ASSERT_THAT(train_on_gpus(options + "--replicas 4"), ExitsWith(0, "continuing"));
  ASSERT_THAT(train_on_gpus(options + "--replicas 4", {"", ""}, "whole"), Succeeds());
  EXPECT_EQ(folder.read("run/last/model.safetensors"), folder.read("whole/last/model.safetensors"));
}

}  // namespace
}  // namespace nmt
