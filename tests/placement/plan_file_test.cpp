#include "placement/plan_file.h"

#include <nlohmann/json.hpp>

#include "tests/placement/toy_problem.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using testing::HasSubstr;

SavedPlan load(std::string_view text, const Problem& problem = toy_problem(4)) {
  return read_plan(TempFolder().write("plan.json", text), problem);
}

// The toy plan's file after a JSON merge patch, in which null removes a key.
std::string patched(std::string_view patch) {
  auto json = nlohmann::json::parse(R"({
    "format_version": 1, "devices": ["cpu:0", "cpu:1", "cpu:2", "cpu:3"],
    "processes": 1, "replicas": 2, "devices_per_replica": 2,
    "layers": {"encoder.0": 0, "encoder.1": 1, "decoder.0": 0, "decoder.1": 1},
    "vocabulary": [{"device": 0, "source": [0, 100], "target": [0, 200]},
                   {"device": 1, "source": [100, 400], "target": [200, 800]}],
    "micro_batches": 3, "time_chunks": 5, "softmax_block": 2048, "all_reduce": "hierarchical"})");
  json.merge_patch(nlohmann::json::parse(patch));
  return json.dump();
}

TEST(PlanFiles, FormatOneLoadsAloneOrInsideAReport) {
  EXPECT_EQ(load(patched("{}")).plan, toy_plan());
  EXPECT_EQ(load(R"({"step_seconds": 1, "plan": )" + patched("{}") + "}").plan, toy_plan());
}

TEST(PlanFiles, ARoundTripKeepsEveryField) {
  Problem problem = toy_problem(4);
  SavedPlan saved{toy_plan(), {"cpu:3", "cpu:2", "cpu:1", "cpu:0"}};
  saved.plan.processes = problem.cluster.processes = 3;
  problem.layers[0].units = 2;
  saved.plan.layers["encoder.0"] = {1, 0};
  saved.kernels = {"4 x a card, bf16", true, false};
  saved.plan.overlap = false;
  saved.speeds = {{1.0 / 3, 2, 3, 4, 5, 6, 7, 8}};
  const SavedPlan loaded = load(plan_to_json(saved), problem);
  EXPECT_EQ(loaded.plan, saved.plan);
  EXPECT_EQ(loaded.devices, saved.devices);
  EXPECT_EQ(loaded.speeds.at(0).flops, 1.0 / 3);
  EXPECT_EQ(plan_to_json(loaded), plan_to_json(saved));
  EXPECT_THAT(plan_to_json(saved), HasSubstr(R"("lstm_kernel": "cudnn")"));
}

TEST(PlanFiles, FormatTwoLoadsWithItsDividedLayers) {
  Problem problem = toy_problem(4);
  problem.layers[0].units = 2;
  Plan expected = toy_plan();
  expected.layers["encoder.0"] = {1, 0};
  EXPECT_EQ(
      load(patched(R"({"format_version": 2, "layers": {"encoder.0": [1, 0]}})"), problem).plan,
      expected);
}

TEST(PlanFiles, WithoutASoftmaxBlockGetTheSmallest) {
  EXPECT_EQ(load(patched(R"({"softmax_block": null})")).plan.softmax_block, kSmallestSoftmaxBlock);
}

TEST(PlanFiles, KeepNcclOnlyOnGpus) {
  const std::string text = patched(R"({"all_reduce": "nccl"})");
  EXPECT_EQ(load(text, toy_problem(4, DeviceKind::kCuda)).plan.all_reduce, AllReduce::kNccl);
  EXPECT_EQ(load(text).plan.all_reduce, AllReduce::kCopy);
}

TEST(PlanFiles, AWrongFieldIsRefusedWithTheReason) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"format_version": 4})", "its format is 4"},
      {R"({"kernels": {"hardware": "", "lstm_kernel": "fast", "cuda_graphs": true}})",
       "cudnn or fused"},
      {R"({"layers": {"decoder.1": [0, 1]}})", "only recurrent layers can be divided"},
      {R"({"layers": {"decoder.1": [1, 1]}})", "two shards on device 1"},
      {R"({"speed": 1})", R"(unknown name "speed")"},
      {R"({"time_chunks": null})", R"(lacks "time_chunks")"},
      {R"({"processes": 2})", "it is for 2 process"},
      {R"({"replicas": 3})", "it needs 6 devices"},
      {R"({"micro_batches": 1.5})", "micro_batches is 1.5"},
      {R"({"softmax_block": 0})", "softmax_block is 0"},
      {R"({"softmax_block": 65537})", "softmax_block is 65537"},
      {R"({"all_reduce": "ring"})", "should be one of copy, nccl"},
      {R"({"layers": {"decoder.1": 2}})", "decoder.1's device is 2"},
      {R"({"layers": {"decoder.1": null}})", R"(lacks "decoder.1")"},
      {R"({"vocabulary": []})", "should list the shards"},
      {R"({"vocabulary": [{"device": 0, "source": [1, 400], "target": [0, 800]}]})",
       "source rows is 1 but should be 0"},
      {R"({"vocabulary": [{"device": 0, "source": [0, 400], "target": [0, 799]}]})",
       "is 799 but should be 800"},
      {R"({"vocabulary": [{"device": 0, "source": [0, 1], "target": [0, 1]},
                          {"device": 0, "source": [1, 400], "target": [1, 800]}]})",
       "device 0 has two shards"}};
  for (const auto& item : cases) {
    EXPECT_THAT(error_of([&] { load(patched(item.first)); }), HasSubstr(item.second));
  }
}

TEST(PlanFiles, TiedEmbeddingsNeedEqualShards) {
  Problem problem = toy_problem(4);
  problem.joint_vocabulary = true;
  EXPECT_THAT(error_of([&] { load(patched("{}"), problem); }), HasSubstr("embeddings are tied"));
}

TEST(PlanFiles, OtherFilesAreRefusedByName) {
  EXPECT_THAT(error_of([] { load("{"); }), testing::ContainsRegex("plan.json .* not JSON"));
  EXPECT_THAT(error_of([] { load(std::string(5 * kMiB, ' ')); }), HasSubstr("over 4 MiB"));
  EXPECT_THAT(error_of([] { read_plan(TempFolder() / "absent.json", toy_problem(4)); }),
              HasSubstr("absent.json"));
}

}  // namespace
}  // namespace nmt
