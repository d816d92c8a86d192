// The public headers, as another program uses them.
#include <gmock/gmock.h>

#include "nmt/trainer.h"
#include "nmt/translator.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Library : public testing::Test {
 protected:
  Library() {
    config.train_tsv = {folder.write("pairs.tsv", "1\ta\n2 1\tb a\n")};
    config.output_dir = decoding.model = folder / "run";
    config.tokenizer = TokenizerKind::kWhitespace;
    config.hidden_size = 8;
    config.train_steps = 6;
    config.log_every = Period{.steps = 2};
    config.devices = decoding.devices = "cpu:0";
    config.threads = decoding.threads = 1;
  }

  TempFolder folder;
  TrainConfig config;
  DecodeConfig decoding;
};

TEST_F(Library, ReportsThroughCallbacksAndPrintsNothing) {
  std::vector<int64_t> steps;
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const TrainResult result = Trainer(config).train({.on_metrics = [&](const Metrics& metrics) {
    steps.push_back(metrics.step);
    EXPECT_GT(metrics.values.at("loss"), 0);
  }});
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(result.reason, TrainResult::Reason::kFinished);
  EXPECT_THAT(steps, ElementsAre(2, 4, 6));
}

TEST_F(Library, AStopOrAFailingCallbackSavesARunThatThenContinuesExactly) {
  Trainer trainer(config);
  const TrainResult stopped = trainer.train({.on_metrics = [&](auto&) { trainer.request_stop(); }});
  EXPECT_EQ(stopped.reason, TrainResult::Reason::kStopped);
  EXPECT_EQ(stopped.step, 2);
  EXPECT_THROW(trainer.train({.on_metrics = [](auto&) { throw std::domain_error("mine"); }}),
               std::domain_error);
  EXPECT_TRUE(std::filesystem::exists(folder / "run/checkpoints/step-00000004"));
  EXPECT_EQ(trainer.train().step, 6);

  config.output_dir = folder / "whole";
  Trainer(config).train();
  EXPECT_EQ(folder.read("run/last/model.safetensors"), folder.read("whole/last/model.safetensors"));
}

TEST_F(Library, MembersThatAreNotAssignedComeFromTheRunOrTheModel) {
  config.beam_size = 2;
  Trainer(config).train();
  TrainConfig again;
  again.output_dir = *config.output_dir;
  again.devices = "cpu:0";
  again.train_steps = 7;
  EXPECT_EQ(Trainer(again).train().step, 7);
  again.hidden_size = 256;  // the default, but now asked for
  EXPECT_THAT(error_of([&] { Trainer(again).train(); }), HasSubstr("--hidden-size was 8"));

  EXPECT_EQ(*Translator(decoding).config().beam_size, 2);
  decoding.beam_size = 5;
  EXPECT_EQ(*Translator(decoding).config().beam_size, 5);
}

TEST_F(Library, OneTranslatorSearchesAndScoresInTurn) {
  Trainer(config).train();
  decoding.n_best = 2;
  decoding.length_penalty = 0;
  decoding.min_length = 1;
  decoding.max_input_length = 4;
  Translator translator(decoding);
  const auto found = translator.search({"2 1", ""});
  ASSERT_EQ(found.at(0).size(), 2U);
  EXPECT_EQ(found.at(1).at(0).text, "");
  std::string longer;  // than any output, so that the model is placed afresh
  for (int i = 0; i < 50; ++i) longer += "a ";
  EXPECT_NEAR(translator.score({"2 1", "1"}, {found[0][0].text, longer}).at(0), found[0][0].score,
              1e-4);
  EXPECT_THAT(translator.translate({"2 1"}), ElementsAre(found[0][0].text));
}

TEST_F(Library, ATranslatorsOptionsChangeAndAStopEndsOneCall) {
  Trainer(config).train();
  Translator translator(decoding);
  DecodeConfig options;
  options.n_best = 7;
  translator.set_options(options);
  EXPECT_EQ(translator.search({"2 1"}).at(0).size(), 7U);
  translator.set_options({});
  translator.request_stop();
  EXPECT_THAT(error_of<Error>([&] { translator.search({"2 1"}); }), HasSubstr("asked to stop"));
  EXPECT_EQ(translator.search({"2 1"}).at(0).size(), 1U);
  EXPECT_THAT(error_of([&] { translator.set_options(decoding); }), HasSubstr("cannot change"));
}

TEST_F(Library, BadMembersAreRefusedAsOptionsAre) {
  const auto status_of = [](const auto& call) {
    try {
      call();
    } catch (const std::exception& error) {
      return exit_status(error);
    }
    return 0;
  };
  config.dropout = 2;
  EXPECT_THAT(error_of([&] { Trainer(config).train(); }), HasSubstr("--dropout takes a number"));
  EXPECT_EQ(status_of([] { Translator({}).translate({}); }), 2);
  PlanConfig wanted;
  wanted.hardware = "1xk80";
  EXPECT_GT(plan(wanted).tokens_per_sec, 0);
  wanted.hidden_size = 16384;
  EXPECT_EQ(status_of([&] { plan(wanted); }), 3);
  wanted.precision = "int3";
  EXPECT_EQ(status_of([&] { plan(wanted); }), 2);
}

}  // namespace
}  // namespace nmt
