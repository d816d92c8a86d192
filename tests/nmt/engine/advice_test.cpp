// Whatever a report says about a job that fits is true.
#include <gmock/gmock.h>

#include "nmt/planning/dry_run.h"
#include "placement/hardware.h"
#include "tests/nmt/engine/plans.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

using ::testing::HasSubstr;

class SeededReports : public ::testing::TestWithParam<int> {};

INSTANTIATE_TEST_SUITE_P(, SeededReports, ::testing::Range(0, 8));

TEST_P(SeededReports, EachClaimHolds) {
  Draw draw(700 + GetParam());
  const auto one_of = [&](const auto& choices) {
    return choices[draw.between(0, choices.size() - 1)];
  };
  const int cards = one_of(std::array{1, 2, 2, 4});
  const int hosts = one_of(std::array{1, 1, 2});
  std::string job = fmt::format("--hardware {}x{} --hosts {}", cards,
                                one_of(std::array{"t4", "a10", "v100", "a100", "rtx3090"}), hosts);
  job += fmt::format(" --network-gbits {}", one_of(std::array{10, 100}));
  job += fmt::format(" --hidden-size {}", one_of(std::array{256, 1024, 2048, 4096}));
  job += fmt::format(" --num-layers {}", draw.between(1, 3));
  job += fmt::format(" --vocab-size {}", one_of(std::array{2000, 30000, 80000}));
  job += fmt::format(" --batch-size {}", one_of(std::array{16, 64, 256, 1024}));
  job += fmt::format(" --tie-embeddings {}", one_of(std::array{"none", "all"}));
  SCOPED_TRACE(job);
  const nlohmann::json report = report_of(job);
  const double speed = report["tokens_per_sec"];
  for (const nlohmann::json& change : report["changes"]) {
    const std::string options = change["options"];
    const double found = plan_with(job + ' ' + options).tokens_per_sec;
    if (change["helps"]) {
      EXPECT_GE(found, change["tokens_per_sec"].get<double>()) << options;
    } else {
      EXPECT_LE(found, 1.1 * speed) << options;
    }
  }
  EXPECT_NE(report["changes"].size(), 0);

  // Idle devices would not help, and nor would another number of replicas.
  for (int replicas = 1; replicas <= cards && cards > 1; replicas *= 2) {
    const std::string fixed = fmt::format("{} --replicas {}", job, replicas * hosts);
    try {
      EXPECT_LE(plan_with(fixed).tokens_per_sec, 1.1 * speed) << replicas;
    } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): then it is no rival.
    }
  }
}

const std::string kLargeModel =
    "--hidden-size 4096 --vocab-size 30000 --tie-embeddings none --source-length 50 "
    "--target-length 50 ";

TEST(Advice, NamesOneHostAndALargerBatchWhereTheNetworkIsSlow) {
  EXPECT_THAT(plan_with(kLargeModel + "--hardware 4xt4 --hosts 2 --network-gbits 10").text,
              ::testing::AllOf(HasSubstr("  --hosts 1: "), HasSubstr("  --batch-size 2048: ")));
}

TEST(Advice, BlamesMemoryForTheMicroBatchesThatItForces) {
  const std::string job = kLargeModel + "--hardware 1xrtx3090 --offload none ";
  EXPECT_THAT(report_of(job + "--memory-limit 21GiB")["bottleneck"].dump(),
              HasSubstr("memory, which forces"));
  EXPECT_THAT(report_of(job + "--batch-size 8 --micro-batches 8")["bottleneck"].dump(),
              HasSubstr("computation"));
}

TEST(Advice, SaysThatAnExchangeWasAskedForOnlyIfItWas) {
  const std::string job =
      kLargeModel + "--hardware 1xt4 --hosts 2 --hidden-size 3900 --offload none";
  EXPECT_THAT(plan_with(job).text, HasSubstr("mpi, since the plan needs the memory"));
  EXPECT_THAT(plan_with(job + " --all-reduce mpi").text, HasSubstr("mpi, since it was asked for"));
}

TEST(Advice, TheTimingCorrectionChangesNoPlan) {
  const Workload workload{.model = {8000, 8000, 4096, 4096, 2, 2},
                          .optimizer = Optimizer::kAdam,
                          .typical_batch = {64, 12, 12}};
  std::vector<DeviceSpec> devices = described_devices("2xv100", {});
  const Plan plain = try_to_place(workload, devices, {}).value().plan;
  ASSERT_GT(plain.layer_shards(), 1);
  for (DeviceSpec& device : devices) device.speeds.correction = 1.0 / 64;
  EXPECT_EQ(try_to_place(workload, devices, {}).value().plan, plain);
}

TEST(Advice, SeveralCandidatesGetARowEachWithTheFiguresOfTheirOwnPlans) {
  const std::string job = kLargeModel + "--offload none --hardware ";
  const nlohmann::json rows = report_of(job + "1xt4,1xa100,1xh100")["candidates"];
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[0], nlohmann::json({{"hardware", "1xt4"}, {"fits", false}}));
  EXPECT_EQ(rows[1]["tokens_per_sec"], report_of(job + "1xa100")["tokens_per_sec"]);
  EXPECT_EQ(plan_with(job + "1xh100,1xa100").tokens_per_sec, rows[2]["tokens_per_sec"]);
  EXPECT_THAT(refusal_of(job + "1xk80,1xt4"), HasSubstr("none of these is enough. On 1xt4, "));
}

}  // namespace
}  // namespace nmt::testing
