#include <gmock/gmock.h>

#include <set>

#include "nmt/cli/help.h"
#include "nmt/cli/option_table.h"
#include "nmt/cli/parser.h"
#include "nmt/cli/settings.h"
#include "nmt/engine/team.h"
#include "src/base/random.h"
#include "src/base/units.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Paths = std::vector<Path>;

Options parse(std::string_view line, std::string_view command = "train") {
  const std::vector<std::string_view> words = split_words(line);
  return parse_options(command, {words.begin(), words.end()});
}

TEST(OptionTable, IsConsistentAndAllInTheHelp) {
  for (const OptionGroup& group : option_table()) {
    for (const std::string_view command : split_words(group.commands)) {
      const std::vector<std::string_view> all = option_names(command);
      EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size()) << command;
      const std::string help = describe_options(command);
      for (const OptionInfo& option : group.options) {
        EXPECT_THAT(help, HasSubstr("  --" + std::string(option.name)));
        if (option.default_value.empty()) continue;
        const Words fallback = {std::string(option.default_value)};
        EXPECT_EQ(option.checked(fallback), fallback);
      }
      for (const std::string_view line : split_words(help, "\n")) EXPECT_LE(line.size(), 100U);
    }
  }
}

TEST(CommandLine, ReadsEveryKindOfValue) {
  const Options options = parse(
      "--hidden_size=32 --train-steps 5 --train_steps 1e3 --train-source a_1 b --dry-run "
      "--train-source c --gpu_allow_growth false --memory-limit 6GiB,1.5GB --time-limit 1.5h "
      "--save-every 30m --valid-every 7 --attention general --output-dir=my_run --precision fp32");
  EXPECT_EQ(options.get<int>("hidden-size"), 32);
  EXPECT_EQ(options.get<Paths>("train-source"), (Paths{"a_1", "b", "c"}));
  EXPECT_EQ(options.get<Path>("output-dir"), "my_run");
  EXPECT_TRUE(options.get<bool>("dry-run"));
  EXPECT_FALSE(team_options(options).allow_growth);
  EXPECT_THAT(device_options(options).memory_limits, ElementsAre(6 * kGiB, 1'500'000'000));
  EXPECT_EQ(device_options(options).precision, Precision::kFp32);
  EXPECT_EQ(options.get<AttentionKind>("attention"), AttentionKind::kGeneral);
  const TrainingSettings settings = training_settings(options);
  EXPECT_EQ(settings.steps, 1000);
  EXPECT_EQ(settings.time_limit, 5400);
  EXPECT_EQ(settings.save_every.seconds, 1800);
  EXPECT_EQ(settings.valid_every.steps, 7);
}

TEST(CommandLine, RefusalsNameTheOption) {
  const std::pair<std::string, const char*> cases[] = {
      {"--hiden-size 3", "did you mean --hidden-size?"},
      {"--lr 3", "did you mean --learning-rate?"},
      {"--warmup 3", "did you mean --warmup-steps?"},
      {"--n-best 3", "train has no option --n-best"},
      {"--epochs 3 4", "'4' belongs to no option"},
      {"--epochs", "--epochs"},
      {"--output-dir --epoks", "--output-dir needs a value"},
      {"--epochs 2.5", "--epochs takes a whole number from 1 to 1000000, not '2.5'"},
      {"--batch-size -1", "--batch-size takes a whole number"},
      {"--hidden-size 99999999999999999999", "from 1 to 65536"},
      {"--dropout nan", "--dropout takes a number"},
      {"--dropout 0,2", "--dropout takes a number"},
      {"--attention dot", "--attention takes one of additive|general, not 'dot'"},
      {"--memory-limit 6", "--memory-limit takes sizes with a unit"},
      {"--memory-limit 6GiB,", "--memory-limit takes sizes"},
      {"--save-every 1.5", "--save-every takes a number of steps"},
      {"--time-limit soon", "--time-limit takes a time"},
      {"--dry-run maybe", "--dry-run takes true or false"},
      {"--devices " + std::string(5000, 'x'), "at most 4096 bytes"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(error_of([&line = line] { parse(line); }), HasSubstr(message));
  }
}

TEST(Config, LaterFilesAndThenTheCommandLineWin) {
  const TempFolder folder;
  const Path first = folder.write("first.yaml",
                                  "\xef\xbb\xbf# Saved on Windows\r\n---\r\nhidden_size: 32\r\n"
                                  "epochs: 3\r\nseed: 4\r\nencoder-layers: 3\r\nn-best: 2\r\n"
                                  "train-source: [a.en, /b.en]\r\nvalid-size: 10");
  const Path second = folder.write("second.yaml", "epochs: 5\nseed: 6\nvalid-tsv: v.tsv\n");
  const Options options = parse(fmt::format("--seed 7 --num-layers 1 --config {} --config {}",
                                            first.c_str(), second.c_str()));
  EXPECT_EQ(options.get<int>("hidden-size"), 32);
  EXPECT_EQ(options.get<int>("epochs"), 5);
  EXPECT_EQ(options.get<int>("seed"), 7);
  EXPECT_EQ(model_config(options, {9, 9}).encoder_layers, 1);
  EXPECT_EQ(options.get<int>("valid-size"), 0);
  EXPECT_EQ(options.get<Paths>("train-source"), (Paths{folder / "a.en", "/b.en"}));
  EXPECT_EQ(parse("--config " + first.string(), "translate").get<int>("n-best"), 2);
}

TEST(Config, RefusalsNameTheLine) {
  const std::pair<std::string, const char*> cases[] = {
      {"seed: 1\r\nbach-size: 3\r\n",
       "c.yaml:2: unknown option 'bach-size'; did you mean 'batch-size'"},
      {"hidden-size: 1\n\nhidden_size: 2\n",
       "c.yaml:3: 'hidden-size' is repeated; it was first set on line 1"},
      {"seed: 1\nepochs:\n", "c.yaml:2: --epochs needs a value"},
      {"epochs: [1, 2]\n", "c.yaml:1: --epochs takes one value"},
      {"n-best: many\n", "c.yaml:1: --n-best takes a whole number"},
      {"epochs:\n  count: 1\n", "not further keys"},
      {"train-source: &a [*a]\n", "only plain values"},
      {"config: other.yaml\n", "only on the command line"},
      {"seed: 1\nepochs: [1\n", "c.yaml:3:"},
      {"seed=1\n", "lines of 'option: value'"},
      {"seed: 1\n---\nseed: 2\n", "more than one YAML document"},
      {"seed: " + std::string(100'000, '['), "nested too deeply"},
      {"# " + std::string(kMaxConfigBytes, 'x'), "c.yaml"},
  };
  const TempFolder folder;
  for (const auto& [text, message] : cases) {
    const Path file = folder.write("c.yaml", text);
    EXPECT_THAT(error_of([&] { read_config(file, "train"); }), HasSubstr(message));
  }
}

TEST(Config, AnyDamageIsReadOrRefused) {
  const TempFolder folder;
  const std::string whole = "train-source: [a, 'b c']\nepochs: 3\nmemory-limit:\n  - 1GiB\n";
  constexpr std::string_view kLetters = "[]{}:,-&*!|>'\"#?%\n\t x0";
  int refused = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    std::string text = whole;
    for (uint64_t i = 0; i < 6; i += 2) {
      text[derive_key(seed, i) % text.size()] = kLetters[derive_key(seed, i + 1) % kLetters.size()];
    }
    const Path file = folder.write("c.yaml", text);
    refused += error_of([&] { read_config(file, "train"); }).starts_with(file.string()) ? 1 : 0;
  }
  EXPECT_GT(refused, 250);
}

TEST(Settings, DefaultsAreTheMulti30kRecipe) {
  const Options options = parse("");
  EXPECT_EQ(model_config(options, {8000, 8000}),
            (ModelConfig{8000, 8000, 256, 256, 2, 2, AttentionKind::kAdditive, Tying::kAll}));
  const TrainingSettings settings = training_settings(options);
  EXPECT_EQ(settings.rate.peak, 0.003);
  EXPECT_EQ(settings.rate.decay, RateDecay::kLinear);
  EXPECT_EQ(settings.rate.warmup_steps, 200);
  EXPECT_EQ(settings.batch_size.size, 64);
  EXPECT_EQ(settings.epochs, 8);
  EXPECT_EQ(settings.step.dropout, 0.2F);
  EXPECT_EQ(settings.step.label_smoothing, 0.1F);
  EXPECT_EQ(settings.step.clip_norm, 5);
  EXPECT_EQ(settings.validation.search.beam_size, 5);
  EXPECT_TRUE(settings.valid_every.epoch && settings.save_every.epoch);
}

TEST(Settings, SomeDefaultsFollowOtherOptions) {
  const auto settings = [](const char* line) { return training_settings(parse(line)); };
  EXPECT_DOUBLE_EQ(settings("--hidden-size 1024").rate.peak, 0.00075);
  EXPECT_DOUBLE_EQ(settings("--hidden-size 64").rate.peak, 0.003);
  EXPECT_DOUBLE_EQ(settings("--learning-rate 1 --lr-reference-batch 16").rate.peak, 4);
  EXPECT_EQ(settings("--batch-type tokens").batch_size.size, 1024);
  EXPECT_EQ(settings("--train-steps 5").epochs, std::nullopt);

  const VocabularySizes separate{.source = 9, .target = 9, .joint = false};
  EXPECT_EQ(model_config(parse(""), separate).tying, Tying::kTarget);
  EXPECT_THAT(error_of([&] { model_config(parse("--tie-embeddings all"), separate); }),
              HasSubstr("needs one vocabulary"));
}

TEST(Options, CheckpointsKeepNoTraceOfThePlacement) {
  const OptionValues kept =
      parse("--train-tsv a --devices cpu:0-3 --replicas 2 --memory-limit 1GiB --threads 2")
          .to_keep();
  EXPECT_EQ(kept, parse("--train-tsv a").to_keep());
  EXPECT_THAT(kept.at("train-tsv"), ElementsAre(std::filesystem::absolute("a")));
  EXPECT_THAT(kept.at("dropout"), ElementsAre("0.2"));
}

}  // namespace
}  // namespace nmt
