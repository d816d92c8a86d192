#include "placement/report.h"

#include <nlohmann/json.hpp>

#include "tests/placement/toy_problem.h"

namespace nmt {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

StepReport toy_step() {
  return {.plan = toy_plan(),
          .seconds = 0.5,
          .source_tokens = 30,
          .target_tokens = 20,
          .devices = {{.name = "cpu:0",
                       .holds = {"encoder.0"},
                       .busy = 0.75,
                       .weight_bytes = 10,
                       .gradient_bytes = 20,
                       .optimizer_bytes = 30,
                       .peak_bytes = 100,
                       .limit_bytes = 200,
                       .bytes_moved = 5 * kGiB,
                       .launches = 321},
                      {.name = "cpu:4"}}};
}

TEST(Reports, JsonHasEveryFigureOfAStep) {
  json report = to_json(toy_step());
  EXPECT_EQ(report["devices"][0], json::parse(R"({
    "name": "cpu:0", "holds": ["encoder.0"], "busy": 0.75, "weight_bytes": 10, "gradient_bytes": 20,
    "optimizer_bytes": 30, "activation_bytes": 40, "peak_bytes": 100, "limit_bytes": 200,
    "bytes_moved": 5368709120, "launches": 321})"));
  report.erase("devices");
  EXPECT_EQ(report, json::parse(R"({
    "tokens_per_sec": 100, "target_tokens_per_sec": 40, "step_seconds": 0.5, "replicas": 2,
    "processes": 1, "all_reduce": "hierarchical", "vocab_shards": 2, "layer_shards": 1, "micro_batches": 3,
    "time_chunks": 5, "softmax_block": 2048})"));
}

TEST(Reports, JsonListsTheRunnersUpInOrderAndSaysWhyEachLost) {
  json report = to_json(PlanReport{
      .step = toy_step(),
      .other_exchanges = {{AllReduce::kCentral, 0.75}},
      .runners_up = {{.seconds = 0.25, .overflow = kGiB}, {.seconds = 2}, {.seconds = 1}}});
  EXPECT_EQ(report["step_seconds_with"]["central"], 0.75);
  EXPECT_THAT(report["runners_up"][0]["reason"].dump(), HasSubstr("100% longer: it uses fewer"));
  EXPECT_EQ(report["runners_up"][0]["fits"], true);
  EXPECT_THAT(report["runners_up"][2]["reason"].dump(), HasSubstr("does not fit"));
  EXPECT_EQ(report["runners_up"][2]["fits"], false);
}

TEST(Reports, TheTableHasARowForEachDevice) {
  const std::string table = device_table(toy_step());
  EXPECT_THAT(table, testing::ContainsRegex("cpu:0 +75% .* 5[.0]* GiB +321 +encoder.0\n"));
  EXPECT_THAT(table, testing::ContainsRegex("cpu:4 +idle\n"));
}

TEST(Reports, EveryReplicaHoldsTheSameAndSpareDevicesHoldNothing) {
  EXPECT_THAT(holdings(toy_plan(), 1), ElementsAre("encoder.1", "decoder.1", "vocabulary 200-799"));
  EXPECT_EQ(holdings(toy_plan(), 3), holdings(toy_plan(), 1));
  EXPECT_THAT(holdings(toy_plan(), 4), testing::IsEmpty());
}

}  // namespace
}  // namespace nmt
