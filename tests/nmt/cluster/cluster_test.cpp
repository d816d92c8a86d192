// Jobs of several processes, under a real mpirun.
#include "tests/nmt/cluster/cluster.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kEndless = " --train-steps 1000000 --save-every 5 --valid-every 0 ";

// Each process holds only its share of the master weights, and a checkpoint needs them all.
TEST_F(Cluster, InBf16AContinuedRunIsTheUninterruptedOne) {
  ASSERT_THAT(train_with(2, "whole", "--precision bf16 --train-steps 12"), Succeeds());
  ASSERT_THAT(train_with(2, "halves", "--precision bf16 --train-steps 6"), Succeeds());
  ASSERT_THAT(train_with(2, "halves", "--precision bf16 --train-steps 12"), Succeeds());
  EXPECT_EQ(folder.read("halves/last/model.safetensors"),
            folder.read("whole/last/model.safetensors"));
  ASSERT_THAT(train_alone("alone", "--train-steps 12"), Succeeds());
  const std::vector<double> exact = figures("alone"), rounded = figures("whole");
  for (int step = 0; step < 12; ++step) EXPECT_NEAR(rounded.at(step) / exact.at(step), 1, 0.02);
}

struct Workload {
  const char* name;
  int processes;
  const char* options;
  const char* route;
};

void PrintTo(const Workload& workload, std::ostream* out) { *out << workload.name; }

class ClusterJob : public Cluster, public testing::WithParamInterface<Workload> {};

TEST_P(ClusterJob, MatchesOneDevice) {
  const Workload& workload = GetParam();
  ASSERT_THAT(
      train_with(workload.processes, "run", fmt::format("--train-steps 12 {}", workload.options)),
      ExitsWith(0, workload.route));
  expect_like_one_device("run");
}

INSTANTIATE_TEST_SUITE_P(
    , ClusterJob,
    testing::Values(
        Workload{"Two", 2, "", "mpi, since the devices are CPUs: gradients travel by MPI among 2"},
        Workload{"Three", 3, "--all-reduce mpi", "by MPI among 3"},
        Workload{
            "SplitModels", 2,
            "--devices cpu:0-1 --replicas 2 --vocab-shards 2 --time-chunks 2 --micro-batches 2",
            "2 replicas of 2 devices"},
        Workload{"Copy", 2, "--all-reduce copy --devices cpu:0-1 --replicas 4",
                 "by copies among 2, then by MPI among 2"},
        Workload{"Hierarchical", 3, "--all-reduce hierarchical --devices cpu:0-3 --replicas 6",
                 "by copies among 2, then by MPI among 3"},
        Workload{"Offloaded", 2, "--offload optimizer --devices cpu:0-1 --replicas 4",
                 "updated on the host"},
        Workload{"OffloadedAndCentral", 2, "--offload optimizer --all-reduce central",
                 "updated on the host"},
        Workload{"Central", 3, "--all-reduce central --devices cpu:0-1 --replicas 6",
                 "all to the first replica"}),
    testing::PrintToStringParamName());

// Its blocks take several buckets each.
TEST_F(Cluster, AWiderModelWithASampledSoftmaxMatchesOneDevice) {
  const std::string options =
      "--hidden-size 300 --num-layers 1 --sampled-softmax 4 --optimizer sgd --learning-rate 0.1 ";
  ASSERT_THAT(train_with(2, "run", options + "--train-steps 12"), Succeeds());
  expect_like_one_device("run", options);
}

TEST_F(Cluster, OverTcpTheOthersNeedNoFolderInCommon) {
  fs::create_directory(folder / "second");
  fs::create_directory(folder / "third");
  for (const char* file : {"tiny.yaml", "recipe.yaml"}) fs::copy(folder / file, folder / "third");
  for (const char* file :
       {"tiny.yaml", "recipe.yaml", "train.src", "train.tgt", "valid.src", "valid.tgt"})
    fs::copy(folder / file, folder / "second");
  const std::string train = command("run", "--train-steps 12");
  ASSERT_THAT(launch(3, {train, "cd second && " + train, "cd third && " + train},
                     "self,tcp --mca btl_tcp_if_include lo")
                  .finish(),
              Succeeds());
  expect_like_one_device("run");
  EXPECT_FALSE(fs::exists(folder / "second/run") || fs::exists(folder / "third/run"));
}

TEST_F(Cluster, ARunMovesBetweenThreeProcessesAndOne) {
  ASSERT_THAT(train_with(3, "shrinks", "--train-steps 6"), Succeeds());
  ASSERT_THAT(train_alone("shrinks", "--train-steps 12"), ExitsWith(0, "continuing"));
  expect_like_one_device("shrinks");
  ASSERT_THAT(train_alone("grows", "--train-steps 6"), Succeeds());
  ASSERT_THAT(train_with(3, "grows", "--train-steps 12"), ExitsWith(0, "continuing"));
  expect_like_one_device("grows");
}

TEST_F(Cluster, ProcessesThatDisagreeAreRefused) {
  const auto with_second = [&](const std::string& options) {
    return launch(2, {command("run", ""), command("run", options)}).finish();
  };
  EXPECT_THAT(with_second("--seed 2"), ExitsWith(2, "--seed is not given here, but 2 for rank 1"));
  EXPECT_THAT(with_second("--train-source train.tgt"),
              ExitsWith(2, "--train-source is a file with checksum"));
  EXPECT_THAT(with_second("--devices cpu:0-1"), ExitsWith(2, "has 2 cpu device(s)"));
  EXPECT_THAT(train_with(2, "run", "--replicas 3"), ExitsWith(2, "give a multiple of 2"));
  EXPECT_FALSE(fs::exists(folder / "run/last"));
}

TEST_F(Cluster, ASignalToAnyProcessMakesAllSaveAndStop) {
  Process workload = launch(3, {command("run", kEndless)});
  workload.await("step 3/");
  kill(pid_of(2), SIGTERM);
  EXPECT_THAT(workload.finish(), ExitsWith(128 + SIGTERM, "stopped by signal 15"));
  EXPECT_THAT(run("score --model run --source valid.src --target valid.tgt --devices cpu:0"),
              Succeeds());
}

TEST_F(Cluster, AKilledOrStoppedProcessEndsTheJobAndIsNamed) {
  for (const auto& [signal, rank, cause] : {std::tuple(SIGKILL, 1, "rank 1 with PID"),
                                            {SIGSTOP, 1, ": rank 1 on "},
                                            {SIGSTOP, 0, ": rank 0 on "}}) {
    fs::remove_all(folder / "run");
    Process workload = launch(3, {command("run", std::string(kEndless) + "--stall-timeout 4")});
    workload.await("saved");
    kill(pid_of(rank), signal);
    const Outcome outcome = workload.finish();
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.log + outcome.output, HasSubstr(cause));
    if (signal == SIGSTOP) {
      EXPECT_THAT(outcome.log,
                  testing::ContainsRegex(fmt::format("rank {} on [^ ]+ has been silent", rank)));
    }
    for (const int each : {0, 1, 2}) EXPECT_TRUE(is_gone(each)) << each;
    EXPECT_THAT(run("score --model run --source valid.src --target valid.tgt --devices cpu:0"),
                Succeeds());
  }
}

TEST_F(Cluster, AFailureInOneProcessEndsAllWithItsCause) {
  EXPECT_THAT(launch(2, {command("run", ""), command("run", "--devices cuda:1000")}).finish(),
              ExitsWith(2, "error: rank 1 on "));
}

TEST_F(Cluster, AnErrorBeforeTheProcessesMeetNamesItsHost) {
  fs::create_directory(folder / "second");
  const Outcome outcome =
      launch(2, {command("run", ""), "cd second && " + command("run", "")}).finish();
  EXPECT_THAT(outcome, ExitsWith(2, "every host needs a copy of each --config"));
  EXPECT_THAT(outcome.log, testing::ContainsRegex("error: rank 1 on [^ ]+: .*tiny.yaml"));
  EXPECT_THAT(launch(2, {command("run", ""), command("run", "--no-such-option")}).finish(),
              ExitsWith(2, "error: rank 1 on "));
}

TEST_F(Cluster, ABenchmarkCountsEveryProcess) {
  const Outcome outcome =
      launch(2, {fmt::format("exec '{}' bench --hidden-size 8 --vocab-size 50 --steps 1 --devices "
                             "cpu:0 --memory-limit 64MiB --json",
                             NMT_PROGRAM)})
          .finish();
  ASSERT_THAT(outcome, Succeeds());
  EXPECT_THAT(outcome.output, HasSubstr("\"replicas\": 2"));
  EXPECT_THAT(outcome.output, HasSubstr("sending, alongside"));
  EXPECT_EQ(outcome.output.find("\"replicas\""), outcome.output.rfind("\"replicas\""));
}

TEST_F(Cluster, OtherLaunchersAreToldWhatToUse) {
  const auto under = [&](const std::string& variables) {
    return Process(folder.path(), tiny("run", "--train-steps 1"), "export " + variables).finish();
  };
  EXPECT_THAT(under(R"(TF_CONFIG='{"cluster": {"chief": ["a:1"], "worker": ["b:1"]}}')"),
              ExitsWith(2, "mpirun -n 2"));
  EXPECT_THAT(under("WORLD_SIZE=4"), ExitsWith(2, "mpirun -n 4"));
  EXPECT_THAT(under("SLURM_STEP_NUM_TASKS=2"), ExitsWith(2, "srun --mpi=pmix"));
  EXPECT_FALSE(fs::exists(folder / "run"));
  EXPECT_THAT(under(R"(SLURM_NTASKS=8 TF_CONFIG='{"cluster": {"worker": ["a:1"]}}')"), Succeeds());
}

TEST_F(Cluster, ACommandTypedInASlurmShellRunsAlone) {
  // setsid stands in for the shell's job control.
  const auto in_task = [&](const std::string& variables, const char* program) {
    return Process(folder.path(), fmt::format("'{}' {}", NMT_PROGRAM, tiny("run", "--epochs 1")),
                   "export SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 " + variables, program)
        .finish();
  };
  const std::string shell = fmt::format("SLURM_TASK_PID={} ", getpid());
  EXPECT_THAT(in_task(shell + "SLURM_PROCID=0", "env"), ExitsWith(2, "srun --mpi=pmix"));
  EXPECT_THAT(in_task(shell + "SLURM_PROCID=1", "setsid"), ExitsWith(2, "srun --mpi=pmix"));
  EXPECT_THAT(in_task(shell + "SLURM_PROCID=0", "setsid"), Succeeds());
  EXPECT_THAT(in_task(shell + "SLURM_PROCID=0 PMIX_RANK=0", "setsid"), Succeeds());
}

}  // namespace
}  // namespace nmt
