#include "nmt/decoding/search.h"

#include <gmock/gmock.h>

#include <set>

#include "src/base/errors.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;
using Results = std::vector<std::vector<Hypothesis>>;

constexpr double kRounding = 2e-4;  // in a sum of a few fp32 log-probabilities

ModelConfig model_with(int vocabulary) {
  return {.source_vocab_size = vocabulary,
          .target_vocab_size = vocabulary,
          .embedding_size = 6,
          .hidden_size = 7,
          .encoder_layers = 2,
          .decoder_layers = 3,
          .tying = Tying::kNone};
}

std::unique_ptr<Engine> engine_for(const ModelConfig& model, const Plan& plan, int beam_size = 4) {
  Workload workload = tiny_job(model, std::nullopt);
  workload.beam_size = beam_size;
  return start_engine(workload, plan, first_devices(plan.devices_used()));
}

std::unique_ptr<Engine> one_device(const ModelConfig& model, int beam_size = 4) {
  return engine_for(model, one_device_plan(model), beam_size);
}

std::vector<Ids> sources_of(const Batch& batch) {
  std::vector<Ids> sources;
  for (const SentencePair& pair : batch) sources.push_back(pair.source);
  return sources;
}

bool repeats(const Ids& ids, int n) {
  std::set<Ids> seen;
  for (int i = 0; n > 0 && i + n <= std::ssize(ids); ++i) {
    if (!seen.emplace(ids.begin() + i, ids.begin() + i + n).second) return true;
  }
  return false;
}

// Every output that the options allow, scored by the engine, the best first.
std::vector<Hypothesis> exhaustive(Engine& engine, const Ids& source,
                                   const SearchOptions& options) {
  std::vector<Ids> prefixes = {{}};
  Batch pairs;
  for (size_t i = 0; i < prefixes.size(); ++i) {
    const Ids prefix = prefixes[i];
    for (int32_t id = 0; id < engine.model().config().target_vocab_size; ++id) {
      Ids ids = prefix;
      ids.push_back(id);
      if (id == kPadId || id == kStartId || repeats(ids, options.no_repeat_ngram)) continue;
      if (id == kEndId && std::ssize(prefix) >= options.min_length) pairs.push_back({source, ids});
      if (id != kEndId && std::ssize(ids) <= options.max_output_length) prefixes.push_back(ids);
    }
  }
  const std::vector<double> scores = engine.score(pairs);
  std::vector<Hypothesis> all;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const double penalty = std::pow(pairs[i].target.size(), options.length_penalty);
    all.push_back({pairs[i].target, scores[i], scores[i] / penalty});
  }
  std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
  return all;
}

// The ranks are compared by score, since those of near ties may swap.
void expect_same(const std::vector<Hypothesis>& actual, const std::vector<Hypothesis>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_NEAR(actual[i].score, expected[i].score, kRounding);
    const auto twin = std::find_if(expected.begin(), expected.end(),
                                   [&](const Hypothesis& one) { return one.ids == actual[i].ids; });
    ASSERT_TRUE(twin != expected.end()) << ::testing::PrintToString(actual[i].ids);
    EXPECT_NEAR(actual[i].log_probability, twin->log_probability, kRounding);
    ASSERT_EQ(actual[i].attention.size(), twin->attention.size());
    for (size_t t = 0; t < twin->attention.size(); ++t) {
      EXPECT_THAT(actual[i].attention[t], Pointwise(FloatNear(1e-4), twin->attention[t]));
    }
  }
}

void expect_scores_are_the_engines(Engine& engine, const std::vector<Ids>& sources,
                                   const Results& results) {
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const Hypothesis& hypothesis : results[i]) {
      EXPECT_NEAR(hypothesis.log_probability, engine.score({{sources[i], hypothesis.ids}})[0],
                  kRounding);
    }
  }
}

TEST(Search, AWideBeamFindsWhatExhaustiveSearchFinds) {
  constexpr int kOutputs = 1 + 4 + 16 + 64 + 256;  // of up to 4 tokens, from <unk> and 3 words
  const auto engine = one_device(model_with(7), kOutputs);
  const std::vector<Ids> sources = {{4, 6, 5, kEndId}, {6, kEndId}};
  for (SearchOptions options : {SearchOptions{.length_penalty = 0},
                                {.length_penalty = 1},
                                {.length_penalty = 0.6, .min_length = 2},
                                {.no_repeat_ngram = 1},
                                {.min_length = 3, .no_repeat_ngram = 2}}) {
    options.beam_size = kOutputs;
    options.max_output_length = 4;
    const Results found = search(*engine, sources, options);
    for (size_t i = 0; i < sources.size(); ++i) {
      const std::vector<Hypothesis> all = exhaustive(*engine, sources[i], options);
      expect_same(found[i], all);
      EXPECT_EQ(found[i].front().ids, all.front().ids);
    }
  }
}

TEST(Search, LayoutAndBatchSizeChangeNothing) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    const ModelConfig model = random_model(draw);
    const Batch batch = ragged_batch(draw, model, kLargestBatch.sentences);
    const std::vector<Ids> sources = sources_of(batch);
    const auto alone = one_device(model);
    const auto spread = engine_for(model, random_plan(draw, model));
    EXPECT_THAT(spread->score(batch),
                Pointwise(::testing::DoubleNear(kRounding), alone->score(batch)));

    for (SearchOptions options :
         {SearchOptions{.beam_size = 4},
          {.beam_size = 3, .min_length = 4, .no_repeat_ngram = 1, .attention = true},
          {.beam_size = 4, .sampling = {.temperature = 1, .seed = 3}, .attention = true},
          {.beam_size = 4, .no_repeat_ngram = 2, .sampling = {.temperature = 2, .top_p = 0.6}},
          {.beam_size = 2, .sampling = {.temperature = 0.8, .top_k = 6, .top_p = 0.9}}}) {
      options.max_output_length = kLargestBatch.target_length - 1;
      options.batch_size = 1;
      const Results expected = search(*alone, sources, options);
      expect_scores_are_the_engines(*alone, sources, expected);
      options.batch_size = draw.between(2, kLargestBatch.sentences);
      const Results actual = search(*spread, sources, options);
      for (size_t i = 0; i < sources.size(); ++i) expect_same(actual[i], expected[i]);
    }
    for (const auto& device : spread->devices()) {
      EXPECT_LE(device->pool().peak(), spread->placement().peak_of(*device));
    }
  }
}

TEST(Search, BlockingLeavesTheLikeliestOfTheOtherTokens) {
  const auto engine = one_device(model_with(100));
  const std::vector<Ids> sources = {{9, 8, kEndId}};
  const Ids found =
      search(*engine, sources, {.beam_size = 1, .min_length = 80, .no_repeat_ngram = 1})[0][0].ids;
  EXPECT_EQ(found.size(), 81U);
  EXPECT_FALSE(repeats(found, 1));
  // So cold a sample is greedy too.
  SearchOptions cold{.beam_size = 1, .min_length = 80, .no_repeat_ngram = 1};
  cold.sampling.temperature = 1e-9;
  EXPECT_EQ(search(*engine, sources, cold)[0][0].ids, found);
  // With every word used, it ends all the same.
  cold.min_length = 200;
  EXPECT_EQ(search(*engine, sources, cold)[0][0].ids.size(), 98U);
}

TEST(Search, AttentionFollowsEachHypothesis) {
  const auto engine = one_device(model_with(20));
  const std::vector<Ids> sources = {{4, 9, 12, kEndId}, {5, 6, 7, 8, 9, 10, kEndId}};
  const Results found =
      search(*engine, sources, {.beam_size = 4, .min_length = 5, .attention = true});
  for (const Hypothesis& one : found[0]) {
    ASSERT_EQ(one.attention.size(), one.ids.size());
    for (size_t t = 0; t < one.ids.size(); ++t) {
      ASSERT_EQ(one.attention[t].size(), sources[0].size());
      EXPECT_NEAR(std::accumulate(one.attention[t].begin(), one.attention[t].end(), 0.0), 1, 1e-5);
      // It depends on the tokens before, and on nothing else.
      for (const Hypothesis& other : found[0]) {
        if (t >= std::min<size_t>(other.ids.size(), 5)) continue;
        EXPECT_EQ(one.attention[t] == other.attention[t],
                  std::equal(one.ids.begin(), one.ids.begin() + t, other.ids.begin()));
      }
    }
  }
}

TEST(Sampling, DependsOnTheSeedAndTheSourcesNumber) {
  const auto engine = one_device(model_with(30));
  const std::vector<Ids> twice(2, {4, 5, kEndId});
  SearchOptions options{.beam_size = 1, .min_length = 8, .sampling = {.temperature = 1}};
  const Results found = search(*engine, twice, options);
  EXPECT_NE(found[0][0].ids, found[1][0].ids);
  const int64_t numbers[] = {1, 1};
  EXPECT_EQ(search(*engine, twice, options, numbers)[0][0].ids, found[1][0].ids);
  options.sampling.seed = 1;
  EXPECT_NE(search(*engine, twice, options)[0][0].ids, found[0][0].ids);
}

// More rows than the logits of one block, which must still fit in the plan.
TEST(Search, ManyHypothesesHaveTheirTrueScoresWithinThePlannedMemory) {
  const ModelConfig model = model_with(300);
  const std::vector<Ids> sources = {{4, 5, kEndId}};
  for (const int shards : {1, 3}) {
    Draw draw(shards);
    const auto engine = engine_for(model, random_plan(draw, model, 1, shards, shards), 600);
    for (const Sampling& sampling :
         {Sampling{}, {.temperature = 1}, {.temperature = 1, .top_k = 299}}) {
      const Results found = search(*engine, sources,
                                   {.beam_size = 600,
                                    .max_output_length = 3,
                                    .no_repeat_ngram = 1,
                                    .sampling = sampling,
                                    .attention = true});
      ASSERT_EQ(found[0].size(), 600U);
      expect_scores_are_the_engines(*engine, sources, found);
      for (const Hypothesis& one : found[0]) EXPECT_FALSE(repeats(one.ids, 1));
    }
    for (const auto& device : engine->devices())
      EXPECT_LE(device->pool().peak(), engine->placement().peak_of(*device));
  }
}

// Whatever the model reads, its logits are then the biases.
void predict_always(Engine& engine, const std::vector<float>& biases) {
  const ModelConfig& model = engine.model().config();
  engine.write("softmax.weight", ParameterState::kWeights, 0,
               std::vector<float>(biases.size() * model.embedding_size));
  engine.write("softmax.bias", ParameterState::kWeights, 0, biases);
}

TEST(Search, TiesFallToTheEarlierHypothesisAndTheLowerToken) {
  const ModelConfig model = model_with(20);
  std::vector<float> biases(20);
  biases[kEndId] = biases[kUnknownId] = -9;
  biases[7] = biases[8] = 1e-8F;  // too little to change a log-probability
  for (const int shards : {1, 4}) {
    Draw draw(shards);
    const auto engine = engine_for(model, random_plan(draw, model, 1, shards, shards));
    predict_always(*engine, biases);
    const std::vector<Ids> sources = {{4, kEndId}};
    const Results found = search(*engine, sources, {.beam_size = 3, .max_output_length = 2});
    ASSERT_EQ(found[0].size(), 3U);
    for (int32_t i = 0; i < 3; ++i) EXPECT_EQ(found[0][i].ids, (Ids{4, 4 + i, kEndId}));
  }
}

TEST(Search, RefusesPredictionsThatAreNotNumbers) {
  const auto engine = one_device(model_with(8));
  const std::vector<Ids> sources = {{4, kEndId}};
  for (const float damage : {NAN, INFINITY}) {
    predict_always(*engine, {0, 0, 0, 0, 0, 0, damage, 0});
    EXPECT_THROW(search(*engine, sources, {.beam_size = 2}), Error);
    EXPECT_THROW(search(*engine, sources, {.beam_size = 2, .sampling = {1, 0, 0.5}}), Error);
  }
}

TEST(Sampling, DrawsEachTokenAsOftenAsItShould) {
  constexpr int kDraws = 40'000;  // A share's standard error is at most 0.0025.
  constexpr int kLength = 40;
  const ModelConfig model = model_with(8);
  Draw draw(0);
  const auto engine = engine_for(model, random_plan(draw, model, 1, 2, 2), kDraws / kLength);
  // <pad>, <s> and </s> would be the likeliest, but are blocked.
  predict_always(*engine,
                 {5, -99, 5, 5, std::log(1.0F), std::log(4.0F), std::log(2.0F), std::log(3.0F)});
  const struct {
    Sampling sampling;
    std::vector<float> shares;
  } cases[] = {
      {{.temperature = 1}, {0.1, 0.4, 0.2, 0.3}},
      {{.temperature = 0.5}, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}},
      {{.temperature = 1, .top_k = 2}, {0, 4 / 7.0, 0, 3 / 7.0}},
      {{.temperature = 1, .top_p = 0.75}, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}},
      {{.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4 / 7.0, 0, 3 / 7.0}},
      {{.temperature = 0.5, .top_p = 0.5}, {0, 1, 0, 0}},
  };
  const std::vector<Ids> sources = {{4, kEndId}};
  for (const auto& [sampling, expected] : cases) {
    const Results found = search(*engine, sources,
                                 {.beam_size = kDraws / kLength,
                                  .max_output_length = kLength,
                                  .min_length = kLength,
                                  .sampling = sampling});
    std::vector<float> shares(4);
    for (const Hypothesis& one : found[0]) {
      for (int t = 0; t < kLength; ++t) shares.at(one.ids.at(t) - 4) += 1.0F / kDraws;
    }
    EXPECT_THAT(shares, Pointwise(FloatNear(0.01), expected));
  }
}

}  // namespace
}  // namespace nmt::testing
