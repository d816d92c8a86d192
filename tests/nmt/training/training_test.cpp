#include <gmock/gmock.h>

#include <cmath>

#include "nmt/config/settings.h"
#include "nmt/training/metrics_log.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

TEST(LearningRate, WarmsUpAndDecays) {
  using enum RateDecay;
  const struct {
    RateDecay decay;
    int64_t warmup, step;
    double rate;
    int64_t decay_steps = 0;
  } cases[] = {{kConstant, 4, 1, 0.5},  {kConstant, 4, 9, 2},     {kConstant, 0, 1, 2},
               {kInverseSqrt, 4, 4, 2}, {kInverseSqrt, 4, 16, 1}, {kInverseSqrt, 0, 16, 0.5},
               {kLinear, 4, 5, 2},      {kLinear, 4, 20, 0.125},  {kLinear, 4, 9, 1, 12},
               {kLinear, 4, 15, 0, 12}, {kLinear, 40, 20, 1},     {kLinear, 4, 5, 0, 4}};
  for (const auto& [decay, warmup, step, rate, decay_steps] : cases) {
    JobConfig config;
    config.learning_rate = 2;
    config.lr_schedule = decay;
    config.warmup_steps = warmup;
    if (decay_steps > 0) config.decay_steps = decay_steps;
    EXPECT_DOUBLE_EQ(learning_rate(config, step, /*last_step=*/20), rate) << "step " << step;
  }
}

TEST(LastStep, IsTheFirstLimitReachedFromWhereverTheRunIs) {
  const auto limits = [](int epochs, int steps = 0) {
    JobConfig config;
    if (epochs > 0) config.epochs = epochs;
    if (steps > 0) config.train_steps = steps;
    return config;
  };
  EXPECT_EQ(last_step(limits(3), 0, {}, 10), 30);
  EXPECT_EQ(last_step(limits(3), 14, {1, 4}, 10), 30);
  EXPECT_EQ(last_step(limits(3, 25), 14, {1, 4}, 10), 25);
  EXPECT_EQ(last_step(limits(1), 14, {1, 4}, 10), 14);
  EXPECT_EQ(last_step(limits(0, 5), 14, {1, 4}, 10), 14);
  // After the batches grew, the position lies beyond its epoch.
  EXPECT_EQ(last_step(limits(3), 14, {1, 4}, 2), 16);
}

TEST(MetricsLog, KeepsEveryDigitAndStaysJson) {
  const TempFolder folder;
  MetricsLog(folder / "log", {}).write("train", 3, {{"loss", 1.0 / 3}, {"grad_norm", NAN}});
  EXPECT_EQ(folder.read("log"),
            R"({"event":"train","step":3,"loss":0.3333333333333333,"grad_norm":null})"
            "\n");
}

TEST(MetricsLog, DropsWhatCameAfterTheCheckpoint) {
  const std::string lines[] = {
      "{\"event\":\"valid\",\"step\":9}\n", "{\"event\":\"train\",\"step\":10}\n",
      "{\"event\":\"valid\",\"step\":10}\n", "{\"event\":\"train\",\"step\":1"};
  const TempFolder folder;
  const auto kept = [&](const Progress& progress) {
    const MetricsLog log(folder.write("log", lines[0] + lines[1] + lines[2] + lines[3]), progress);
    return folder.read("log");
  };
  EXPECT_EQ(kept({}), "");
  EXPECT_EQ(kept({.step = 9}), lines[0]);
  EXPECT_EQ(kept({.step = 10, .validation_due = true}), lines[0] + lines[1]);
  EXPECT_EQ(kept({.step = 10}), lines[0] + lines[1] + lines[2]);
}

}  // namespace
}  // namespace nmt
