// The public headers, as another program uses them.
#include <gmock/gmock.h>

#include <thread>

#include "nmt/trainer.h"
#include "nmt/translator.h"
#include "src/base/random.h"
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
  std::string longer;  // than any output, so that more memory is planned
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

TEST_F(Library, AWiderBeamReadsNoFile) {
  Trainer(config).train();
  for (const bool grows : {true, false}) {
    std::filesystem::copy(folder / "run/last/", folder / "model");
    decoding.model = folder / "model";
    decoding.gpu_allow_growth = grows;
    Translator translator(decoding);
    translator.translate({});
    std::filesystem::resize_file(folder / "model/model.safetensors", 0);
    std::filesystem::remove_all(folder / "model");
    DecodeConfig wider;
    wider.n_best = 40;
    translator.set_options(wider);
    EXPECT_EQ(translator.search({"2 1"}).at(0).size(), 40U);
  }
}

TEST_F(Library, TwoTranslatorsLogToTwoPlacesOnTheirCallersThreads) {
  Trainer(config).train();
  decoding.max_input_length = 1;
  std::array<std::string, 2> logs;
  const auto translate = [&](int i) {
    const auto log = [&, caller = std::this_thread::get_id()](LogLevel level,
                                                              std::string_view line) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      if (level == LogLevel::kWarning) logs[i] += line;
    };
    Translator(decoding, log).search({"2 1"}, {"file " + std::to_string(i)});
  };
  EXPECT_EQ(log_of([&] { const std::jthread first(translate, 0), second(translate, 1); }), "");
  for (const int i : {0, 1})
    EXPECT_EQ(logs[i],
              fmt::format("warning: file {}:1: cropped from 2 tokens to --max-input-length 1", i));
}

// One recurrence is one operation, and this one reads 67 GB of weights.
TEST_F(Library, AStalledDeviceThrowsAndTheProgramGoesOn) {
  std::string line;
  for (int i = 0; i < 999; ++i) line += "a ";
  TrainConfig wide = config;
  wide.train_tsv = {folder.write("long.tsv", line + '\t' + line + '\n')};
  wide.output_dir = folder / "wide";
  wide.hidden_size = 2048;
  wide.num_layers = 1;
  wide.max_length = 999;
  wide.stall_timeout = std::chrono::milliseconds(100);
  Trainer stalled(wide);
  EXPECT_THAT(error_of<Error>([&] { stalled.train(); }), HasSubstr("made no progress"));
  EXPECT_EQ(Trainer(config).train().step, 6);
}

TEST_F(Library, AMemberThatIsEmplacedOrChangedInPlaceIsGiven) {
  config.hidden_size.reset();
  *config.hidden_size = 12;
  config.beam_size = 2;
  Trainer(config).train();
  EXPECT_THAT(folder.read("run/last/config.json"), HasSubstr(R"("hidden_size": 12)"));
  decoding.beam_size.emplace(5);  // the default, over the model's own
  EXPECT_EQ(*Translator(decoding).config().beam_size, 5);
}

TEST_F(Library, AMemberThatIsAssignedAnotherKeepsItsOwnDefault) {
  DecodeConfig other;
  other.beam_size = 3;
  other.top_k = other.beam_size;
  EXPECT_TRUE(other.top_k.given());
  other.top_k.reset();
  EXPECT_EQ(*other.top_k, 0);
  other.beam_size = other.n_best;  // which is empty
  EXPECT_EQ(*other.beam_size, 5);
}

class SeededDecoding : public Library, public testing::WithParamInterface<int> {
 protected:
  int draw(int least, int most) {
    return least + static_cast<int>(derive_key(GetParam(), draws++) % (most - least + 1));
  }

  // Empty if all goes well.
  [[nodiscard]] std::string refusal_of(const DecodeConfig& options) const try {
    Translator translator(options);
    if (scores) {
      translator.score(lines, lines);
    } else {
      translator.search(lines);
    }
    return "";
  } catch (const OutOfMemory& error) {
    return error.what();
  }

  int draws = 0;
  const bool scores = GetParam() % 5 == 0;
  Translator::Lines lines;
};
INSTANTIATE_TEST_SUITE_P(, SeededDecoding, testing::Range(0, 24));

TEST_P(SeededDecoding, TheLimitThatARefusalAdvisesWorksAndIsNearTheLeast) {
  std::string text;
  for (int pair = 0, words = draw(5, 3000); pair < 70; ++pair) {
    std::string& line = lines.emplace_back();
    for (int left = pair == 0 ? 30 : draw(1, 20); left > 0; --left)
      line += fmt::format("{} ", draw(0, words));
    text += line + '\t' + line + '\n';
  }
  config.train_tsv = {folder.write("pairs.tsv", text)};
  config.train_steps = 1;
  config.tie_embeddings = static_cast<Tying>(draw(0, 2));
  std::vector<Path> members;
  for (int left = 1 + GetParam() / 2 % 3; left > 0; --left) {
    config.output_dir = members.emplace_back(folder / std::to_string(left));
    config.hidden_size = draw(4, 100);
    config.cell = static_cast<CellKind>(draw(0, 1));
    config.decoder = static_cast<DecoderKind>(draw(0, 1));
    Trainer(config).train();
  }
  decoding.model.reset();
  decoding.ensemble = members;
  decoding.precision = GetParam() % 2 == 0 ? "int8" : GetParam() % 7 == 0 ? "bf16" : "fp32";
  decoding.devices = fmt::format("cpu:0-{}", draw(0, 2));
  decoding.n_best = draw(1, 20);
  decoding.temperature = draw(0, 3) / 3;
  decoding.max_input_length = 30;
  decoding.max_output_length = draw(1, 4);
  decoding.gpu_allow_growth = draw(0, 1) == 0;

  decoding.memory_limit = {1024};
  const std::string refusal = refusal_of(decoding);
  ASSERT_THAT(refusal, HasSubstr("  --memory-limit "));
  const int64_t advised = 1024 * std::stoll(refusal.substr(refusal.find("  --memory-limit ") + 17));
  decoding.memory_limit = {advised};
  EXPECT_EQ(refusal_of(decoding), "");
  decoding.memory_limit = {advised * 100 / 106};
  EXPECT_THAT(refusal_of(decoding), HasSubstr("does not fit"));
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
