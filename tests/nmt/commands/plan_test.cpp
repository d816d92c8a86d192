// The commands plan, bench and devices, and the files that they read and write.
#include <nlohmann/json.hpp>

#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

class Planning : public ProgramTest {
 protected:
  Json json_of(const std::string& command) const {
    const Outcome outcome = run(command + " --json");
    EXPECT_THAT(outcome, Succeeds());
    return Json::parse(outcome.output);
  }

  // Too little memory to measure the devices in, so their speeds are the typical ones.
  const std::string small =
      " --hidden-size 16 --vocab-size 100 --batch-size 6 --devices cpu:0-1 --threads 2 "
      "--memory-limit 64MiB";
};

TEST_F(Planning, AReportHasEveryPartAndCallsDescribedHardwareAnEstimate) {
  EXPECT_THAT(run("plan --hardware 2xa100-40gb --batch-size 4096").output,
              AllOf(HasSubstr("cuda:1"), HasSubstr("optimiser"),
                    HasSubstr("estimate for described hardware"), HasSubstr("bottleneck:"),
                    HasSubstr("tokens/s; a100-40gb is fitted to"), HasSubstr("largest batch"),
                    HasSubstr("checkpoint:"), HasSubstr("runners-up:"),
                    HasSubstr("all-reduce: nccl, since"), HasSubstr("with central")));
}

TEST_F(Planning, ABenchmarkRunsAnEditedPlanInThePlannedMemory) {
  Json plan = json_of("plan --replicas 1" + small)["plan"];
  for (Json& device : plan["layers"]) device = 0;
  plan["layers"]["attention"] = 1;
  folder.write("edited.json", plan.dump());
  const Json predicted = json_of("plan --plan edited.json" + small);
  const Json measured = json_of("bench --steps 1 --plan edited.json --trace step.json" + small);
  EXPECT_EQ(measured["devices"][1]["holds"][0], "attention");
  for (const int device : {0, 1}) {
    EXPECT_EQ(measured["devices"][device]["peak_bytes"],
              predicted["devices"][device]["peak_bytes"]);
    EXPECT_GT(measured["devices"][device]["busy"], 0);
  }
  EXPECT_DOUBLE_EQ(
      measured["tokens_per_sec"].get<double>() * measured["step_seconds"].get<double>(), 6 * 32);
  EXPECT_GT(Json::parse(folder.read("step.json"))["traceEvents"].size(), 50);
}

TEST_F(Planning, AWrongPlanIsRefusedWithTheReason) {
  const Json good = json_of("plan --replicas 1 --vocab-shards 2" + small)["plan"];
  const std::vector<std::tuple<const char*, Json, const char*>> faults = {
      {"/layers/attention", 2, "attention's device is 2"},
      {"/layers/decoder.7", 0, "unknown name"},
      {"/vocabulary/1/target/1", 99, "vocabulary of 100"},
      {"/replicas", 2, "needs 4 devices"},
      {"/processes", 2, "this job has 1"},
      {"/all_reduce", "ring", "one of copy"},
      {"/layers/attention", {0, 1}, "only recurrent layers can be divided"},
      {"/layers/decoder.0", {1, 1}, "two shards on device 1"},
      {"/offload", Json::array({"decoder.7"}), "should list some of"},
      {"/format_version", 4, "its format is 4"}};
  for (const auto& [place, value, reason] : faults) {
    Json plan = good;
    plan[Json::json_pointer(place)] = value;
    folder.write("wrong.json", plan.dump());
    EXPECT_THAT(run("plan --plan wrong.json" + small), ExitsWith(2, reason));
  }
  folder.write("wrong.json", std::string(100, '['));
  EXPECT_THAT(run("plan --plan wrong.json" + small), ExitsWith(2, "nested over"));
}

TEST_F(Planning, AHardwareFileDescribesAnyGpusAndItsFaultsHaveLines) {
  folder.write("mixed.yaml",
               "gpus:\n  - {preset: t4, memory_gib: 2}\n  - {memory_gib: 9, memory_gbps: 1, "
               "fp32_tflops: 1, link_gbps: 1}\n");
  const Json devices = json_of("plan --hardware mixed.yaml")["devices"];
  EXPECT_EQ(devices[1]["limit_bytes"].get<int64_t>() - devices[0]["limit_bytes"].get<int64_t>(),
            int64_t{7} << 30);
  folder.write("wrong.yaml", "gpus:\n  - preset: t4\n    memory: 2\n");
  EXPECT_THAT(run("plan --hardware wrong.yaml"), ExitsWith(2, "line 3: unknown name 'memory'"));
  EXPECT_THAT(run("plan --hardware 2xabacus"), ExitsWith(2, "The presets are"));
}

TEST_F(Planning, WhatDoesNotFitGetsRemediesThatDo) {
  const std::string job =
      "plan --hardware t4 --hidden-size 1024 --vocab-size 30000 --memory-limit 400MiB";
  const Outcome refusal = run(job);
  ASSERT_THAT(refusal, ExitsWith(3, "does not fit"));
  folder.write("job.yaml",
               "{hardware: t4, hidden-size: 1024, vocab-size: 30000, memory-limit: 400MiB}");
  int remedies = 0;
  for (const std::string_view line : split_words(refusal.log, "\n")) {
    if (!line.starts_with("  --")) continue;
    ++remedies;
    EXPECT_THAT(run("plan --config job.yaml" + std::string(line)), Succeeds()) << line;
  }
  EXPECT_GE(remedies, 2);
}

TEST_F(Planning, TrainingDrawsAStepAndADryRunWritesOnlyThat) {
  const std::string split = " --devices cpu:0-1 --replicas 1 --memory-limit 64MiB --train-steps 4";
  EXPECT_THAT(run("--config tiny.yaml --output-dir dry --dry-run --trace dry.svg --devices cpu:0-1 "
                  "--memory-limit 64MiB")
                  .output,
              HasSubstr("predicted:"));
  EXPECT_FALSE(std::filesystem::exists(folder / "dry"));
  EXPECT_THAT(folder.read("dry.svg"), HasSubstr("Predicted step"));
  ASSERT_THAT(train("real", "--trace real.svg" + split), Succeeds());
  EXPECT_THAT(folder.read("real.svg"),
              AllOf(HasSubstr("Measured step"), HasSubstr("cpu:1"), HasSubstr("</svg>")));
  EXPECT_THAT(train("other", "--trace real.png"), ExitsWith(2, ".svg"));
}

TEST_F(Planning, OnlyADryRunTakesDescribedHardware) {
  EXPECT_THAT(train("run", "--dry-run --hardware 2xh100 --hosts 2").output,
              AllOf(HasSubstr("2 x h100"), HasSubstr("2 processes"), HasSubstr("at most: 8 sent")));
  EXPECT_THAT(train("run", "--hardware 2xh100"), ExitsWith(2, "add --dry-run"));
  EXPECT_FALSE(std::filesystem::exists(folder / "run"));
  folder.write("shared.yaml", "{hardware: 2xh100, hosts: 2}");
  EXPECT_THAT(train("run", "--config shared.yaml --train-steps 1"), Succeeds());
}

TEST_F(Planning, ADryRunGivesTheRunsTimeAndDisk) {
  const std::string job = "--epochs 4 --keep-checkpoints 1 --memory-limit 64MiB";
  EXPECT_THAT(train("run", job + " --dry-run").output,
              AllOf(HasSubstr("for the run's 20 steps"), HasSubstr("for 3 checkpoints"),
                    HasSubstr("host memory: about")));
  EXPECT_THAT(train("run", job + " --dry-run --keep-checkpoints 0").output,
              HasSubstr("for 5 checkpoints"));
  EXPECT_THAT(train("run", job + " --dry-run --hardware 1xt4 2xh100").output,
              testing::ContainsRegex("GPU-hours.*\n1xt4 .*\n2xh100 "));
  EXPECT_THAT(train("run", "--host-memory 8GiB"), ExitsWith(2, "give both"));
}

TEST_F(Planning, AnOffloadedRunLeavesNoTraceInItsCheckpointsAndGoesOnWithout) {
  ASSERT_THAT(train("host", "--offload optimizer --train-steps 3"), ExitsWith(0, "on the host"));
  ASSERT_THAT(train("device", "--train-steps 3"), Succeeds());
  for (const Path file :
       {"model.safetensors", "optimizer.safetensors", "config.json", "state.json"})
    EXPECT_TRUE(folder.read("host/last" / file) == folder.read("device/last" / file)) << file;
  EXPECT_THAT(train("host", "--train-steps 4"), ExitsWith(0, "on the host"));
  EXPECT_THAT(train("other", "--plan host/plan.json --offload none"),
              ExitsWith(2, "--offload is none"));
  const Outcome moved = train("host", "--train-steps 6 --devices cpu:0-1 --memory-limit 64MiB");
  EXPECT_THAT(moved, AllOf(ExitsWith(0, "continuing"), testing::Not(ExitsWith(0, "on the host"))));
}

TEST_F(Planning, ARunFinishesUnderTheAdvisedLimitAndAContinuedOneIsNotToldToChangeItsModel) {
  const std::string options = "--devices cpu:0-1 --replicas 1 --memory-limit ";
  const std::string refusal = train("run", options + "4KiB").log;
  const size_t advice = refusal.find("  --memory-limit ");
  ASSERT_NE(advice, std::string::npos) << refusal;
  const std::string limit = refusal.substr(advice, refusal.find('\n', advice) - advice);
  ASSERT_THAT(train("run", options + "4KiB --epochs 2" + limit), ExitsWith(0, "validation at"));
  const std::string smaller = fmt::format("{}KiB", std::stoi(limit.substr(17)) * 9 / 10);
  EXPECT_THAT(train("new", options + smaller), ExitsWith(3, "--hidden-size"));
  EXPECT_THAT(train("run", options + smaller + " --epochs 3"),
              AllOf(ExitsWith(3, "--memory-limit"), testing::Not(ExitsWith(3, "--hidden-size"))));
}

TEST_F(Planning, AContinuedRunSaysWhatItCannotUse) {
  ASSERT_THAT(train("run", "--train-steps 1"), Succeeds());
  folder.write("run/plan.json", "[]");
  EXPECT_THAT(train("run", "--train-steps 2"), ExitsWith(0, "planning afresh, since"));
  EXPECT_THAT(train("other", "--devices 0,1"), ExitsWith(2, "'0' is not a device"));
  EXPECT_FALSE(std::filesystem::exists(folder / "other"));
}

TEST_F(Planning, ScalingCoversAFixedAndAGrowingBatch) {
  const Json rows = json_of("bench --steps 1 --scaling" + small)["scaling"];
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[1]["sentences"], 6);
  EXPECT_EQ(rows[2]["sentences"], 12);
  EXPECT_GT(rows[2]["predicted_tokens_per_sec"], 0);
}

TEST_F(Planning, DevicesSaysWhatAJobWouldGet) {
  EXPECT_THAT(run("devices --devices cpu:0-1 --threads 6 --memory-limit 1GiB").output,
              HasSubstr("cpu:1    up to 1.00 GiB, fp32, 3 thread(s)"));
}

}  // namespace
}  // namespace nmt
