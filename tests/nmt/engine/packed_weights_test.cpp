// Decoding with packed weights, and with ensembles.
#include <gmock/gmock.h>

#include "nmt/decoding/search.h"
#include "nmt/planning/dry_run.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

class PackedWeights : public ::testing::TestWithParam<int> {
 protected:
  static Weights weights_of(const ModelConfig& config, uint64_t seed) {
    Engine engine(
        dry_run(tiny_job(config, std::nullopt), first_devices(1), one_device_plan(config)));
    engine.initialize(seed);
    return read_weights(engine);
  }

  static std::unique_ptr<Engine> loaded(Placement placement, const std::vector<Weights>& members) {
    auto engine = std::make_unique<Engine>(std::move(placement));
    for (size_t m = 0; m < members.size(); ++m) {
      engine->load(m, [&](const std::string& name, int64_t first, std::span<float> values) {
        std::copy_n(members[m].at(name).begin() + first, values.size(), values.begin());
      });
    }
    return engine;
  }

  [[nodiscard]] std::unique_ptr<Engine> loaded(Plan plan, Precision precision, bool packed) const {
    plan.kernels.packed = packed;
    return loaded(dry_run(job, first_devices(plan.devices_used(), precision), plan), {weights});
  }

  // Each target's score, then those of each source's translations.
  [[nodiscard]] std::vector<double> scores_of(const std::unique_ptr<Engine>& engine,
                                              int beam_size = 1) const {
    std::vector<double> scores = engine->score(batch);
    std::vector<Ids> sources;
    for (const SentencePair& pair : batch) sources.push_back(pair.source);
    const SearchOptions options{
        .beam_size = std::max(beam_size, 3), .max_output_length = 4, .batch_size = 151};
    for (const auto& found : search(*engine, sources, options)) {
      for (int i = 0; i < beam_size; ++i) scores.push_back(found.at(i).score);
    }
    for (const auto& device : engine->devices())
      EXPECT_LE(device->pool().peak(), engine->placement().peak_of(*device));
    return scores;
  }

  Draw draw{static_cast<uint64_t>(GetParam())};
  ModelConfig model = random_model(draw);
  Weights weights = weights_of(model, 7);
  Batch batch = ragged_batch(draw, model, 5);
  Workload job = tiny_job(model, std::nullopt);
  Plan alone = one_device_plan(model);
};
INSTANTIATE_TEST_SUITE_P(Seeds, PackedWeights, ::testing::Range(0, 12));

TEST_P(PackedWeights, ChangeNothingInFp32) {
  EXPECT_THAT(scores_of(loaded(random_plan(draw, model), Precision::kFp32, true)),
              Pointwise(DoubleNear(1e-5), scores_of(loaded(alone, Precision::kFp32, false))));
}

TEST_P(PackedWeights, RoundALittleInInt8AndAlikeInAnyPlacement) {
  const std::vector<double> exact = scores_of(loaded(alone, Precision::kFp32, false));
  const std::vector<double> rounded = scores_of(loaded(alone, Precision::kInt8, true));
  EXPECT_THAT(rounded, Pointwise(DoubleNear(1e-2), exact));
  EXPECT_THAT(rounded, ::testing::Not(Pointwise(DoubleNear(1e-5), exact)));
  EXPECT_THAT(scores_of(loaded(random_plan(draw, model), Precision::kInt8, true)),
              Pointwise(DoubleNear(1e-5), rounded));
}

// A beam lies across two softmax blocks, and a few tokens take nearly all the probability.
TEST_P(PackedWeights, KeepEveryHypothesisOfALargeBatch) {
  batch = ragged_batch(draw, model, 151);
  job.typical_batch.sentences = 151;
  job.beam_size = 5;
  for (float& bias : weights["softmax.bias"])
    bias = -0.03F * static_cast<float>(draw.between(0, 1000));
  const std::vector<double> expected = scores_of(loaded(alone, Precision::kFp32, false), 5);
  for (const Plan& plan : {alone, random_plan(draw, model)})
    EXPECT_THAT(scores_of(loaded(plan, Precision::kFp32, true), 5),
                Pointwise(DoubleNear(1e-4), expected));
}

TEST_P(PackedWeights, AreChosenInFp32OnlyWhereTheyFit) {
  std::vector<DeviceSpec> devices = first_devices(1);
  EXPECT_TRUE(place(job, devices, {}).plan.kernels.packed);
  devices[0].memory_limit = DryRun(job, devices, alone, DryRun::Scope::kWholeJob).peak_bytes()[0];
  EXPECT_FALSE(place(job, devices, {}).plan.kernels.packed);
}

TEST_P(PackedWeights, TakeUnderTwoBytesAParameterInInt8) {
  model.hidden_size = model.embedding_size = 256;
  model.source_vocab_size = model.target_vocab_size = 8000;
  const Engine engine(place(tiny_job(model, std::nullopt), first_devices(1, Precision::kInt8), {}));
  EXPECT_LT(engine.devices()[0]->pool().allocated(), 2 * parameter_count(model));
}

TEST_P(PackedWeights, AnEnsembleSearchesByItsScoresInAnyPlacement) {
  ModelConfig other = random_model(draw);
  other.tying = Tying::kTarget;
  other.source_vocab_size = model.source_vocab_size;
  other.target_vocab_size = model.target_vocab_size;
  job.other_models = {other};
  std::vector<Weights> members = {weights, weights_of(other, 8)};
  for (float& bias : members[1]["softmax.bias"]) bias *= 30;
  const auto whole = loaded(place(job, first_devices(1), {}), members);
  const std::vector<Ids> sources = {batch[0].source};
  const auto lists = search(*whole, sources, {.beam_size = 4, .max_output_length = 4});
  for (const Hypothesis& found : lists.at(0))
    EXPECT_NEAR(found.log_probability, whole->score({{sources[0], found.ids}})[0], 1e-4);

  const auto split =
      loaded(place(job, first_devices(3), {{.replicas = 1, .vocab_shards = 2}}), members);
  EXPECT_THAT(scores_of(split), Pointwise(DoubleNear(1e-4), scores_of(whole)));
}

}  // namespace
}  // namespace nmt::testing
