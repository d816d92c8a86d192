#include <gmock/gmock.h>

#include <set>

#include "nmt/cli/help.h"
#include "nmt/config/settings.h"
#include "nmt/engine/devices.h"
#include "nmt/parser/parser.h"
#include "src/base/random.h"
#include "src/base/units.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Paths = std::vector<Path>;

// As `train` does, in a program whose only other command is `translate`.
template <class Config = TrainConfig>
Config parse(std::string_view line) {
  Config config;
  DecodeConfig other;
  Option<Paths> configs;
  OptionTable options(config);
  options.add(Section::kGeneral, {{"config", configs, kFiles, ""}});
  TrainConfig train;
  OptionTable all(other);
  all.add(Section::kGeneral, OptionTable(train).rows());
  all.add(Section::kGeneral, options.rows());
  const std::vector<std::string_view> words = split_words(line);
  Parser{"train", options, all}.parse({words.begin(), words.end()});
  return config;
}

template <class Config>
class Tables : public testing::Test {};
using Configs = testing::Types<TrainConfig, PlanConfig, DecodeConfig>;
TYPED_TEST_SUITE(Tables, Configs);

TYPED_TEST(Tables, AreConsistentAndAllInTheHelp) {
  TypeParam config;
  const OptionTable table(config);
  const std::string help = describe_options(table);
  std::set<std::string_view> names;
  for (const OptionInfo& option : table.rows()) {
    EXPECT_TRUE(names.insert(option.name).second) << option.name;
    EXPECT_THAT(help, HasSubstr("  --" + std::string(option.name)));
    EXPECT_FALSE(option.given());
    if (option.get().empty()) continue;
    EXPECT_EQ(option.checked(option.get()), option.get());
  }
  for (const std::string_view line : split_words(help, "\n")) EXPECT_LE(line.size(), 100U);
}

TEST(OptionTable, ANewOptionIsOneMemberAndOneRow) {
  struct Extended : TrainConfig {
    Option<int> patience = Default{3};
  } config;
  OptionTable table(config);
  table.add(Section::kTraining, {{"patience", config.patience, integer(1, 9), "How long", kKept}});

  EXPECT_THAT(describe_options(table), HasSubstr("How long (default: 3)"));
  const TempFolder folder;
  Parser{"train", table, table}.parse({"--patience=4"});
  EXPECT_EQ(*config.patience, 4);
  table.set(Parser{"train", table, table}.read_config(folder.write("c.yaml", "patience: 5")));
  EXPECT_THAT(table.kept().at("patience"), ElementsAre("5"));
  EXPECT_THAT(error_of([&] { table.set({{"patience", {"10"}}}); }), HasSubstr("from 1 to 9"));
}

TEST(CommandLine, ReadsEveryKindOfValue) {
  const TrainConfig parsed = parse(
      "--hidden_size=32 --train-steps 5 --train_steps 1e3 --train-source a_1 b --replace-unk "
      "--train-source c --gpu_allow_growth false --memory-limit 6GiB,1.5GB --time-limit 1.5h "
      "--save-every 30m --valid-every 7 --attention general --output-dir=my_run --precision fp32");
  for (const TrainConfig& config : {parsed, resolve<TrainConfig>(parsed)}) {
    EXPECT_EQ(*config.hidden_size, 32);
    EXPECT_EQ(*config.train_source, (Paths{"a_1", "b", "c"}));
    EXPECT_EQ(*config.output_dir, "my_run");
    EXPECT_TRUE(*config.replace_unk);
    EXPECT_FALSE(*config.gpu_allow_growth);
    EXPECT_THAT(device_options(config).memory_limits, ElementsAre(6 * kGiB, 1'500'000'000));
    EXPECT_EQ(device_options(config).precision, Precision::kFp32);
    EXPECT_EQ(*config.attention, AttentionKind::kGeneral);
    EXPECT_EQ(*config.train_steps, 1000);
    EXPECT_EQ(config.time_limit->count(), 5400);
    EXPECT_EQ(config.save_every->seconds, 1800);
    EXPECT_EQ(config.valid_every->steps, 7);
  }
}

TEST(CommandLine, RefusalsNameTheOption) {
  const std::pair<std::string, const char*> cases[] = {
      {"--hiden-size 3", "did you mean --hidden-size?"},
      {"--lr 3", "did you mean --learning-rate?"},
      {"--warmup 3", "did you mean --warmup-steps?"},
      {"--rnn_size 3", "did you mean --hidden-size?"},
      {"--model m", "train has no option --model; did you mean --output-dir?"},
      {"--heads 8", "unknown option --heads; see nmt_train train --help"},
      {"--n-best 3", "train has no option --n-best"},
      {"--epochs 3 4", "'4' belongs to no option"},
      {"--epochs", "--epochs"},
      {"--output-dir --epoks", "--output-dir needs a value"},
      {"--epochs 2.5", "--epochs takes a whole number from 1 to 1000000, not '2.5'"},
      {"--batch-size -1", "--batch-size takes a whole number"},
      {"--hidden-size 99999999999999999999", "from 1 to 65536"},
      {"--dropout nan", "--dropout takes a number"},
      {"--dropout 0,2", "--dropout takes a number"},
      {"--attention luong", "--attention takes one of additive|general|dot, not 'luong'"},
      {"--memory-limit 6", "--memory-limit takes sizes with a unit"},
      {"--memory-limit 6GiB,", "--memory-limit takes sizes"},
      {"--save-every 1.5", "--save-every takes a number of steps"},
      {"--time-limit soon", "--time-limit takes a time"},
      {"--replace-unk maybe", "--replace-unk takes true or false"},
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
  const TrainConfig config = parse(fmt::format("--seed 7 --num-layers 1 --config {} --config {}",
                                               first.c_str(), second.c_str()));
  EXPECT_EQ(*config.hidden_size, 32);
  EXPECT_EQ(*config.epochs, 5);
  EXPECT_EQ(*config.seed, 7);
  EXPECT_EQ(model_config(config, 9, 9).encoder_layers, 1);
  EXPECT_EQ(*config.valid_size, 0);
  EXPECT_EQ(*config.train_source, (Paths{folder / "a.en", "/b.en"}));
  EXPECT_EQ(*parse<DecodeConfig>("--model m --config " + first.string()).n_best, 2);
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
      {" seed: 1\nepochs: 2\n", "c.yaml:2: more than one YAML document"},
      {"seed: 1\n---\nseed: 2\n", "more than one YAML document"},
      {"seed: " + std::string(100'000, '['), "nested too deeply"},
      {"# " + std::string(kMaxConfigBytes, 'x'), "c.yaml"},
  };
  const TempFolder folder;
  for (const auto& [text, message] : cases) {
    const Path file = folder.write("c.yaml", text);
    EXPECT_THAT(error_of([&] { parse("--config " + file.string()); }), HasSubstr(message));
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
    refused +=
        error_of([&] { parse("--config " + file.string()); }).starts_with(file.string()) ? 1 : 0;
  }
  EXPECT_GT(refused, 250);
}

TEST(Settings, DefaultsAreTheMulti30kRecipe) {
  const TrainConfig config;
  EXPECT_EQ(model_config(config, 8000, 8000), (ModelConfig{.source_vocab_size = 8000,
                                                           .target_vocab_size = 8000,
                                                           .embedding_size = 256,
                                                           .hidden_size = 256,
                                                           .encoder_layers = 2,
                                                           .decoder_layers = 2,
                                                           .attention = AttentionKind::kAdditive,
                                                           .tying = Tying::kAll,
                                                           .norm = NormKind::kRms,
                                                           .scale_embeddings = true}));
  EXPECT_EQ(learning_rate(config, 100, 1199), 0.0015);
  EXPECT_EQ(learning_rate(config, 200, 1199), 0.003);
  EXPECT_DOUBLE_EQ(learning_rate(config, 867, 1199), 0.001);
  EXPECT_EQ(batch_size(config).size, 64);
  EXPECT_EQ(last_step(config, 0, {}, 10), 80);
  EXPECT_EQ(step_settings(config).dropout, 0.2F);
  EXPECT_EQ(step_settings(config).label_smoothing, 0.1F);
  EXPECT_EQ(step_settings(config).clip_norm, 5);
  EXPECT_EQ(*config.beam_size, 5);
  EXPECT_TRUE(config.valid_every->epoch);
}

TEST(Settings, SomeDefaultsFollowOtherOptions) {
  const auto peak = [](const char* line) { return learning_rate(parse(line), 200, 1000); };
  EXPECT_DOUBLE_EQ(peak("--hidden-size 1024"), 0.00075);
  EXPECT_DOUBLE_EQ(peak("--hidden-size 64"), 0.003);
  EXPECT_DOUBLE_EQ(peak("--learning-rate 1 --lr-reference-batch 16"), 4);
  EXPECT_EQ(batch_size(parse("--batch-type tokens")).size, 1024);
  EXPECT_EQ(last_step(parse("--train-steps 500"), 0, {}, 10), 500);

  EXPECT_EQ(model_config(parse(""), 9, 9, /*joint=*/false).tying, Tying::kTarget);
  EXPECT_THAT(error_of([&] { model_config(parse("--tie-embeddings all"), 9, 9, false); }),
              HasSubstr("needs one vocabulary"));
}

TEST(Options, CheckpointsKeepNoTraceOfThePlacement) {
  const OptionValues kept = kept_values(
      parse("--train-tsv a --devices cpu:0-3 --replicas 2 --memory-limit 1GiB --threads 2"));
  EXPECT_EQ(kept, kept_values(parse("--train-tsv a")));
  EXPECT_THAT(kept.at("train-tsv"), ElementsAre(std::filesystem::absolute("a")));
  EXPECT_THAT(kept.at("dropout"), ElementsAre("0.2"));
}

}  // namespace
}  // namespace nmt
