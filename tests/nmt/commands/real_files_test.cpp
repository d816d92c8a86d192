// Whole runs on files as users have them.
#include "tests/nmt/commands/program.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using testing::HasSubstr;
using testing::Not;

class RealFiles : public ProgramTest {
 protected:
  // Trains until the pairs are known by heart, and translates `input`.
  std::string learn_and_translate(const std::string& pairs, const std::string& options,
                                  const std::string& input) const {
    folder.write("pairs.tsv", pairs);
    const Outcome outcome =
        run("--train-tsv pairs.tsv --valid-tsv pairs.tsv --hidden-size 64 --num-layers 1 "
            "--dropout 0 --learning-rate 0.01 --warmup-steps 50 --train-steps 400 --valid-every 0 "
            "--save-every 0 --output-dir run --devices cpu:0 --threads 1 " +
            options);
    EXPECT_THAT(outcome, ExitsWith(0, "BLEU 100.00"));
    folder.write("input", input);
    return run("translate --model run --devices cpu:0 --threads 1 < input").output;
  }
};

TEST_F(RealFiles, WindowsFilesGzipAndPipesTrainTheSameWeightsOverSeveralEpochs) {
  ASSERT_THAT(train("clean", "--epochs 3"), Succeeds());
  const std::string source = folder.read("train.src");
  std::string windows;
  for (const std::string_view line : split_words(source, "\n")) {
    windows += fmt::format("\ufeff{} \r\n", line);
  }
  folder.write("windows.src", windows.substr(0, windows.size() - 2));
  folder.write("packed.txt", gzip(folder.read("train.tgt")));
  ASSERT_THAT(train("messy", "--epochs 3 --train-source windows.src --train-target - <packed.txt"),
              Succeeds());
  EXPECT_TRUE(folder.read("messy/last/model.safetensors") ==
              folder.read("clean/last/model.safetensors"));
}

TEST_F(RealFiles, AContinuedRunFindsItsCacheHoweverThePathsAreSpelt) {
  ASSERT_THAT(train("run", "--train-steps 1"), Succeeds());
  EXPECT_THAT(run("--output-dir run --train-steps 2 --devices cpu:0 --threads 1"),
              ExitsWith(0, "Using the tokenised corpus"));
}

TEST_F(RealFiles, WhatCouldBeMisreadIsUnderstoodOrNamed) {
  folder.write("titled.tsv", "Report\t\n\t\nsource\ttarget\na\tA\n");
  EXPECT_THAT(train("run", "--train-tsv titled.tsv --dry-run"), ExitsWith(0, "pairs: 1 kept"));
  folder.write("swapped.tsv", "target\tsource\nA\ta\n");
  EXPECT_THAT(train("run", "--train-tsv swapped.tsv"), ExitsWith(2, "puts the target first"));
  folder.write("pasted.yaml", "seed:\u00a02\nepochs: 3\n");
  EXPECT_THAT(train("run", "--config pasted.yaml"), ExitsWith(2, "no-break space"));
  folder.write("gpus.yaml", "gpus: [{preset: t4, count: 2.5}]\n");
  EXPECT_THAT(run("plan --hardware gpus.yaml"), ExitsWith(2, "count should be whole"));
  EXPECT_THAT(run("plan --hardware 999999xt4"), ExitsWith(2, "and at most 1024"));
}

TEST_F(RealFiles, ScriptsWithoutSpacesComeBackAsTheyWereWritten) {
  // NFKC would change the Thai vowel, the Chinese comma and the Persian ellipsis.
  EXPECT_EQ(learn_and_translate("water\tน้ำเย็น\ncat\t你好，小猫\nwant\tمی\u200cخواهم…\n",
                                "--bleu-tokenizer char", "cat\nwater\nwant\n"),
            "你好，小猫\nน้ำเย็น\nمی\u200cخواهم…\n");
}

TEST_F(RealFiles, SubwordsOfSubwordNmtAreJoinedForBleuAndOnOutput) {
  EXPECT_EQ(learn_and_translate("un@@ do\tmach es rück@@ gängig !\ndo\tmach es ein@@ fach !\n",
                                "--tokenizer whitespace --bpe-marker @@", "un@@ do\n"),
            "mach es rückgängig !\n");
}

TEST_F(RealFiles, ControlCharactersInFilesAndTheirNamesNeverReachTheTerminal) {
  folder.write("a\x1b[2J.vocab", "\x1b[31m\u009b is no count\n");
  const Outcome outcome = train("run", "--source-vocab 'a\x1b[2J.vocab'");
  EXPECT_THAT(outcome, ExitsWith(2, R"(a\x1b[2J.vocab:1:)"));
  EXPECT_THAT(outcome.log, mentions(R"(\x1b[31m\u009b)"));
  EXPECT_THAT(outcome.log, Not(HasSubstr("\x1b")));
}

TEST_F(RealFiles, FilesPastALimitAreRefusedByName) {
  const std::string deep(100'000, '[');
  const std::string large(5 << 20, ' ');
  std::filesystem::create_directory(folder / "model");
  folder.write("model/model.safetensors", "");
  const struct {
    const char* file;
    std::string bytes;
    std::string arguments;
    const char* message;
  } cases[] = {
      {"plan.json", deep, tiny("run", "--plan plan.json"), "nested over 16 deep"},
      {"plan.json", large, tiny("run", "--plan plan.json"), "over 4 MiB"},
      {"gpus.yaml", deep, "plan --hardware gpus.yaml", "line 1"},
      {"gpus.yaml", large, "plan --hardware gpus.yaml", "over 1 MiB"},
      {"model/config.json", deep, "translate --model model", "nested over 16 deep"},
      {"model/config.json", large, "translate --model model", "over 4 MiB"},
      {"long.tsv", "a\t" + large, tiny("run", "--train-tsv long.tsv"), "limit of 1048576 bytes"},
  };
  for (const auto& row : cases) {
    folder.write(row.file, row.bytes);
    EXPECT_THAT(run(row.arguments),
                testing::AllOf(ExitsWith(2, row.file), ExitsWith(2, row.message)));
  }
}

}  // namespace
}  // namespace nmt
