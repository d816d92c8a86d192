#include <gmock/gmock.h>

#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

constexpr int kFirstSampled = 24;  // Seeds from here on use a sampled softmax.

class Seeded : public ::testing::TestWithParam<int> {
 protected:
  Draw draw{static_cast<uint64_t>(GetParam())};
  ModelConfig model = random_model(draw);

  std::unique_ptr<Engine> start(Optimizer optimizer, const Plan& plan,
                                Precision precision = Precision::kFp32) {
    Workload workload = tiny_job(model, optimizer);
    if (GetParam() >= kFirstSampled)
      workload.sampler = shuffled_sampler(model, 1 + GetParam() % kFirstSampled * 2);
    std::vector<DeviceSpec> devices = first_devices(plan.devices_used(), precision);
    for (DeviceSpec& device : devices) device.island = device.ordinal / 2 / plan.group_size;
    return start_engine(workload, plan, devices);
  }
};

INSTANTIATE_TEST_SUITE_P(Training, Seeded, ::testing::Range(0, 32));

// Along each tensor's own gradient, the loss must rise at the rate of that gradient's norm. A
// second direction, with random signs, would catch a gradient that is right only in its largest
// parts.
TEST_P(Seeded, EveryTensorsGradientMatchesFiniteDifferences) {
  const auto engine = start(Optimizer::kSgd, one_device_plan(model));
  const Batch batch = ragged_batch(draw, model, 5);
  const Weights weights = read_weights(*engine);
  StepSettings settings{.learning_rate = 1024, .dropout = 0.25F, .label_smoothing = 0.1F};
  take_step(*engine, batch, settings);
  const Weights stepped = read_weights(*engine);
  write_weights(*engine, weights);
  settings.learning_rate = 0;

  for (const auto& [name, values] : weights) {
    std::vector<double> gradient(values.size());
    for (size_t i = 0; i < values.size(); ++i)
      gradient[i] = (values[i] - stepped.at(name)[i]) / 1024;
    const double norm =
        std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
    ASSERT_GT(norm, 0) << name;

    for (const bool along_gradient : {true, false}) {
      std::vector<double> direction = gradient;
      for (double& element : direction) {
        element = along_gradient ? element / norm
                                 : (2 * draw.between(0, 1) - 1) / std::sqrt(values.size());
      }
      const auto loss_at = [&, &tensor = name, &origin = values](double distance) {
        std::vector<float> moved = origin;
        for (size_t i = 0; i < moved.size(); ++i)
          moved[i] += static_cast<float>(distance * direction[i]);
        write_weights(*engine, {{tensor, moved}});
        const StepResult result = take_step(*engine, batch, settings);
        return result.loss_sum / static_cast<double>(result.target_tokens);
      };
      // Five points, so that the step can be long enough to rise above fp32's rounding of the loss.
      // A steep loss also bends sharply, and needs no long step.
      const double step = std::min(0.05, 7e-4 / norm);
      const double slope =
          (8 * (loss_at(step) - loss_at(-step)) - loss_at(2 * step) + loss_at(-2 * step)) /
          (12 * step);
      const double expected =
          std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0);
      EXPECT_NEAR(slope, expected, 1e-3 * norm + 5e-6) << name;
    }
    write_weights(*engine, {{name, values}});
  }
}

TEST_P(Seeded, WordDropoutHidesInputsButNotLabels) {
  const auto engine = start(Optimizer::kSgd, one_device_plan(model));
  const auto loss = [&](const Ids& source, const Ids& target, float rate) {
    return take_step(*engine, {{source, target}}, {.word_dropout = rate}).loss_sum;
  };
  const Ids word = {4, kEndId};
  const Ids other = {5, kEndId};
  EXPECT_NE(loss(word, word, 0), loss(other, word, 0));
  EXPECT_EQ(loss(word, word, 1), loss(other, word, 1));
  EXPECT_EQ(loss(word, {kEndId}, 1), loss({kUnknownId, kEndId}, {kEndId}, 0));
  EXPECT_NE(loss(word, word, 1), loss({kUnknownId, kEndId}, word, 0));
  EXPECT_NE(loss(word, word, 1), loss(word, other, 1));
}

TEST_P(Seeded, PlacementChangesNothing) {
  const Plan plan = random_plan(draw, model);
  SCOPED_TRACE(describe_layout(plan));
  for (const Optimizer optimizer : {Optimizer::kSgd, Optimizer::kAdam}) {
    expect_same_run(train(*start(optimizer, plan), 20),
                    train(*start(optimizer, one_device_plan(model)), 20), optimizer);
  }
}

TEST_P(Seeded, Bf16FollowsFp32InAnyLayout) {
  const Plan alone = one_device_plan(model);
  const Trajectory rounded = train(*start(Optimizer::kAdam, alone, Precision::kBf16), 20);
  const Trajectory exact = train(*start(Optimizer::kAdam, alone), 20);
  EXPECT_NE(rounded.losses, exact.losses);
  expect_close_run(rounded, exact, 0.02);
  Plan plan = random_plan(draw, model);
  if (GetParam() % 4 == 0) plan.all_reduce = AllReduce::kCentral;
  expect_close_run(train(*start(Optimizer::kAdam, plan, Precision::kBf16), 20), rounded, 0.01);
}

// Each replica draws only its own stretch of the master weights.
TEST_P(Seeded, MasterWeightsStartAsFp32sAndProductsReadThemRounded) {
  const Plan plan = random_plan(draw, model);
  const auto initialized = [&](std::optional<Optimizer> optimizer, Precision precision) {
    auto engine = std::make_unique<Engine>(
        dry_run(tiny_job(model, optimizer), first_devices(plan.devices_used(), precision), plan));
    engine->initialize(3);
    return engine;
  };
  const auto trained = initialized(Optimizer::kSgd, Precision::kBf16);
  EXPECT_EQ(read_weights(*trained), read_weights(*initialized(Optimizer::kSgd, Precision::kFp32)));

  const Batch batch = ragged_batch(draw, model, plan.replicas);
  const auto loaded = initialized(std::nullopt, Precision::kBf16);
  EXPECT_EQ(trained->score(batch), loaded->score(batch));
  train(*trained, 2);
  write_weights(*loaded, read_weights(*trained));
  EXPECT_EQ(trained->score(batch), loaded->score(batch));
}

TEST_P(Seeded, EveryExchangeGivesTheSameRunAndState) {
  const int replicas = std::array{2, 3, 4, 6}[GetParam() % 4];
  Plan plan = random_plan(draw, model, replicas, replicas < 6 ? 2 : 1, 1);
  if (GetParam() % 3 == 0) plan = with_offload(model, plan);
  const auto alone = start(Optimizer::kAdam, one_device_plan(model));
  const Trajectory expected = train(*alone, 5);
  for (const AllReduce way : {AllReduce::kHierarchical, AllReduce::kCentral}) {
    plan.all_reduce = way;
    const auto engine = start(Optimizer::kAdam, plan);
    expect_same_run(train(*engine, 5), expected, Optimizer::kAdam);
    const Weights means = read_weights(*engine, slot_state(0));
    for (const auto& [name, mean] : read_weights(*alone, slot_state(0))) {
      EXPECT_LE(relative_error(means.at(name), mean), 1e-3) << name;
    }
  }
}

TEST_P(Seeded, TheSameLayoutRepeatsBitForBit) {
  const Plan plan = random_plan(draw, model);
  const Trajectory first = train(*start(Optimizer::kAdam, plan), 4);
  const Trajectory second = train(*start(Optimizer::kAdam, plan), 4);
  EXPECT_EQ(first.losses, second.losses);
  EXPECT_EQ(first.changes, second.changes);
}

TEST_P(Seeded, StateMovesBetweenLayouts) {
  const auto from = start(Optimizer::kAdam, random_plan(draw, model));
  const auto to = start(Optimizer::kAdam, random_plan(draw, model));
  train(*from, 3);
  for (const auto state : {ParameterState::kWeights, slot_state(0), slot_state(1)}) {
    const Weights saved = read_weights(*from, state);
    for (const auto& [name, values] : saved) {
      const size_t half = values.size() / 2;
      to->write(name, state, 0, std::span(values).first(half));
      to->write(name, state, static_cast<int64_t>(half), std::span(values).subspan(half));
    }
    EXPECT_EQ(read_weights(*to, state), saved);
  }
  expect_same_run(train(*to, 3), train(*from, 3), Optimizer::kAdam);
}

TEST_P(Seeded, FrozenTensorsKeepTheirBitsAndTheOthersTheirGradients) {
  const Plan plan = random_plan(draw, model);
  const Trajectory whole = train(*start(Optimizer::kSgd, plan), 1);
  for (const TensorInfo& tensor : model_tensors(model)) {
    if (draw.between(0, 2) == 0 && tensor.name != "output.weight")
      model.frozen.push_back(tensor.name);
  }
  const Trajectory part = train(*start(Optimizer::kSgd, plan), 1);
  const auto rounded = start(Optimizer::kAdam, plan, Precision::kBf16);
  const Weights before = read_weights(*start(Optimizer::kSgd, plan));
  train(*rounded, 2);
  const Weights after = read_weights(*rounded);
  for (const TensorInfo& tensor : model_tensors(model)) {
    const std::string& name = tensor.name;
    // Less work is scheduled in another order, and so summed in another.
    const auto expected =
        tensor.frozen ? std::vector<float>(tensor.size()) : whole.changes.at(name);
    EXPECT_THAT(part.changes.at(name), ::testing::Pointwise(::testing::FloatNear(2e-7F), expected))
        << name;
    EXPECT_EQ(after.at(name) == before.at(name), tensor.frozen) << name;
    const Bucket& bucket = *rounded->model().replicas().front().tensors.at(name).front().bucket;
    EXPECT_EQ(!bucket.trained() && bucket.slots.empty(), tensor.frozen) << name;
  }
}

TEST_P(Seeded, ANonFiniteGradientOnOneShardChangesNoWeightAnywhere) {
  const auto engine = start(Optimizer::kAdam, random_plan(draw, model));
  const Batch batch = ragged_batch(draw, model, 3);
  const Weights healthy = read_weights(*engine);
  const std::vector<float> poison = {NAN};
  engine->write("softmax.bias", ParameterState::kWeights, kEndId, poison);
  EXPECT_FALSE(std::isfinite(take_step(*engine, batch, {.learning_rate = 1}).gradient_norm));

  write_weights(*engine, {{"softmax.bias", healthy.at("softmax.bias")}});
  EXPECT_EQ(read_weights(*engine), healthy);
  EXPECT_TRUE(std::isfinite(take_step(*engine, batch, {.learning_rate = 1}).gradient_norm));
}

}  // namespace
}  // namespace nmt::testing
