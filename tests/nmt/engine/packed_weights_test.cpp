// Decoding with packed weights.
#include <gmock/gmock.h>

#include "nmt/decoding/search.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

class PackedWeights : public ::testing::TestWithParam<int> {
 protected:
  [[nodiscard]] std::unique_ptr<Engine> loaded(const Plan& plan, Precision precision,
                                               int64_t limit = INT64_MAX) const {
    std::vector<DeviceSpec> devices = first_devices(plan.devices_used(), precision);
    apply_memory_limits({limit}, devices);
    auto engine = std::make_unique<Engine>(dry_run(job, devices, plan));
    engine->initialize(7);
    return engine;
  }

  // Each target's score, then that of each source's best translation.
  [[nodiscard]] std::vector<double> scores_of(Engine& engine) const {
    std::vector<double> scores = engine.score(batch);
    std::vector<Ids> sources;
    for (const SentencePair& pair : batch) sources.push_back(pair.source);
    for (const auto& found : search(engine, sources, {.beam_size = 3, .max_output_length = 4}))
      scores.push_back(found.front().score);
    for (const auto& device : engine.devices())
      EXPECT_LE(device->pool().peak(), engine.placement().peak_bytes[device->index()]);
    return scores;
  }

  [[nodiscard]] std::vector<double> packed_scores(const Plan& plan, Precision precision) const {
    const auto engine = loaded(plan, precision);
    const int64_t before = engine->devices().front()->pool().allocated();
    engine->pack_weights();
    if (plan.devices_used() == 1) {
      EXPECT_GT(engine->devices().front()->pool().allocated(), before);
    }
    return scores_of(*engine);
  }

  Draw draw{static_cast<uint64_t>(GetParam())};
  ModelConfig model = random_model(draw);
  Batch batch = ragged_batch(draw, model, 5);
  Workload job = tiny_job(model, std::nullopt);
  Plan alone = one_device_plan(model);
};
INSTANTIATE_TEST_SUITE_P(Seeds, PackedWeights, ::testing::Range(0, 12));

TEST_P(PackedWeights, ChangeNothingInFp32) {
  EXPECT_THAT(packed_scores(random_plan(draw, model), Precision::kFp32),
              Pointwise(DoubleNear(1e-5), scores_of(*loaded(alone, Precision::kFp32))));
}

TEST_P(PackedWeights, RoundALittleInInt8AndAlikeInAnyPlacement) {
  const std::vector<double> exact = scores_of(*loaded(alone, Precision::kFp32));
  const std::vector<double> rounded = packed_scores(alone, Precision::kInt8);
  EXPECT_THAT(rounded, Pointwise(DoubleNear(1e-2), exact));
  EXPECT_THAT(rounded, ::testing::Not(Pointwise(DoubleNear(1e-5), exact)));
  EXPECT_THAT(packed_scores(random_plan(draw, model), Precision::kInt8),
              Pointwise(DoubleNear(1e-5), rounded));
}

// A beam lies across two softmax blocks, and a few tokens take nearly all the probability.
TEST_P(PackedWeights, KeepEveryHypothesisOfALargeBatch) {
  std::vector<Ids> sources;
  for (const SentencePair& pair : ragged_batch(draw, model, 151)) sources.push_back(pair.source);
  job.typical_batch.sentences = 151;
  job.beam_size = 5;
  std::vector<float> bias(model.target_vocab_size);
  for (float& value : bias) value = -0.03F * static_cast<float>(draw.between(0, 1000));
  const auto all_scores = [&](const Plan& plan, bool packed) {
    const auto engine = loaded(plan, Precision::kFp32);
    engine->write("softmax.bias", ParameterState::kWeights, 0, bias);
    if (packed) engine->pack_weights();
    std::vector<double> scores;
    for (const auto& found :
         search(*engine, sources, {.max_output_length = 4, .batch_size = 151})) {
      for (const Hypothesis& hypothesis : found) scores.push_back(hypothesis.score);
    }
    return scores;
  };
  const std::vector<double> expected = all_scores(alone, false);
  EXPECT_THAT(all_scores(alone, true), Pointwise(DoubleNear(1e-4), expected));
  EXPECT_THAT(all_scores(random_plan(draw, model), true), Pointwise(DoubleNear(1e-4), expected));
}

TEST_P(PackedWeights, AreLeftOutInFp32WhereThePlanFillsTheDevice) {
  const auto roomy = loaded(alone, Precision::kFp32);
  const int64_t planned = roomy->placement().peak_bytes.front();
  const auto tight = loaded(alone, Precision::kFp32, planned);
  tight->pack_weights();
  EXPECT_EQ(tight->placement().peak_bytes.front(), planned);
  EXPECT_EQ(scores_of(*tight), scores_of(*roomy));
}

}  // namespace
}  // namespace nmt::testing
