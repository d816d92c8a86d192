#include "nmt/planning/calibration.h"

#include <gtest/gtest.h>

#include "nmt/planning/dry_run.h"
#include "src/program/measure.h"
#include "tests/support/model_checks.h"
#include "tests/support/temp_folder.h"

namespace nmt::testing {
namespace {

class Calibration : public ::testing::Test {
 protected:
  Calibration() {
    setenv("XDG_CACHE_HOME", folder.path().c_str(), 1);
    calibrated(devices);
  }
  ~Calibration() override { unsetenv("XDG_CACHE_HOME"); }

  // Replaces the measured speeds by the typical ones, slowed down.
  void keep_speeds(double slower) const {
    Speeds speeds = devices[0].speeds;
    speeds.flops /= slower;
    write_file(std::filesystem::directory_iterator(folder / "nmt_train")->path(),
               format_speeds(speeds) + '\n');
  }
  std::vector<DeviceSpec> kept() const { return calibrated(devices, Measure::kNever); }

  TempFolder folder;
  std::vector<DeviceSpec> devices = first_devices(1);
};

TEST_F(Calibration, MeasuresAgainIfTheDevicesAreMuchFasterThanTheKeptSpeeds) {
  keep_speeds(1e6);
  const double slow = kept()[0].speeds.flops;
  EXPECT_EQ(calibrated(devices, Measure::kIfUnknown)[0].speeds.flops, slow);
  EXPECT_NE(calibrated(devices)[0].speeds.flops, slow);
  EXPECT_NE(kept()[0].speeds.flops, slow);
}

TEST_F(Calibration, KeepsSpeedsApartByWhatTheyDependOn) {
  keep_speeds(2);
  const double typical = devices[0].speeds.flops;
  EXPECT_EQ(kept()[0].speeds.flops, typical / 2);
  devices[0].precision = Precision::kBf16;
  EXPECT_EQ(kept()[0].speeds.flops, typical);
  devices[0].precision = Precision::kFp32;
  ++devices[0].threads;
  EXPECT_EQ(kept()[0].speeds.flops, typical);
}

TEST_F(Calibration, TimedStepsCorrectLaterPredictionsButNoSchedule) {
  keep_speeds(2);
  const Workload workload{.model = {8000, 8000, 256, 256, 2, 2},
                          .optimizer = Optimizer::kAdam,
                          .typical_batch = {64, 16, 16}};
  const Plan plan = one_device_plan(workload.model);
  const auto predicted = [&] {
    return DryRun(workload, kept(), plan, DryRun::Scope::kQuick).step_seconds();
  };
  const double before = predicted();
  const auto time_steps = [&](const std::vector<DeviceSpec>& on, double factor) {
    DryRun run(workload, on, plan, DryRun::Scope::kQuick);
    StepTimes times;
    for (const double noise : {1.0, 9.0, 0.9})
      times.add(run.typical_step(), noise * factor * before);
    times.correct(on);
  };
  for (const double factor : {0.25, 3.0}) {
    time_steps(kept(), factor);
    EXPECT_NEAR(predicted() / before, factor, 1e-9);
  }
  time_steps(devices, 7);  // predicted from other speeds
  EXPECT_NEAR(predicted() / before, 3, 1e-9);
  time_steps(kept(), 3.6);
  EXPECT_NEAR(predicted() / before, 3.2, 1e-9);
}

}  // namespace
}  // namespace nmt::testing
