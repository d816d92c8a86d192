#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pointwise;
using testing::StartsWith;

// The run in format-1/ is of the first format. It must work for ever: never remake it.
class Decode : public ProgramTest {
 protected:
  Decode() { fs::copy(NMT_STORED "/format-1", folder / "run", fs::copy_options::recursive); }

  static std::string with_model(const std::string& command, const std::string& options) {
    return command + " --model run --devices cpu:0 --threads 1 " + options;
  }
  Outcome translate(const std::string& text, const std::string& options = "") const {
    folder.write("input", text);
    return run(with_model("translate", options + " < input"));
  }
  Outcome score(const std::string& options = "") const {
    return run(with_model("score", "--source valid.src --target valid.tgt " + options));
  }
};

TEST_F(Decode, TheFirstFormatStillScoresAndContinues) {
  EXPECT_THAT(numbers_in(score().output),
              Pointwise(DoubleNear(1e-4), numbers_in(folder.read("run/valid.scores"))));
  // Without dropout and with all pairs in each batch, only the checkpoint decides the outcome.
  ASSERT_THAT(train("run", "--train-steps 13 --dropout 0 --batch-size 40"),
              ExitsWith(0, "continuing from"));
  EXPECT_THAT(numbers_in(score("--model run/last").output),
              Pointwise(DoubleNear(1e-3), numbers_in(folder.read("run/continued.scores"))));
}

// A run with its plan, as b86dd1b left it on two devices: never remake it.
TEST_F(Decode, TheSecondFormatStillScoresAndContinuesWithItsPlan) {
  fs::copy(NMT_STORED "/format-2", folder / "second", fs::copy_options::recursive);
  EXPECT_THAT(numbers_in(score("--model second").output),
              Pointwise(DoubleNear(1e-4), numbers_in(folder.read("second/valid.scores"))));
  ASSERT_THAT(train("second", "--train-steps 13 --devices cpu:0-1"),
              AllOf(ExitsWith(0, "continuing from"), ExitsWith(0, "3 time chunks")));
  EXPECT_THAT(numbers_in(score("--model second/last").output),
              Pointwise(DoubleNear(1e-3), numbers_in(folder.read("second/continued.scores"))));
}

// Each was written by the release that brought in its format.
TEST_F(Decode, APlanOfEachFormatStillRuns) {
  for (const std::string format : {"1", "2", "3"}) {
    EXPECT_THAT(
        train(format, "--train-steps 2 --devices cpu:0-1 --plan " NMT_STORED "/plans/format-" +
                          format + ".json"),
        ExitsWith(0, "3 time chunks"));
  }
}

TEST_F(Decode, OpenMpsBindingTakesNoCoresAway) {
  const auto devices_under = [&](const char* setting) {
    return Process(folder.path(), "devices --devices cpu:0", setting).finish().output;
  };
  const auto threads_in = [](const std::string& text) { return text.substr(text.rfind(',')); };
  EXPECT_EQ(threads_in(devices_under("export OMP_PROC_BIND=true")), threads_in(devices_under(":")));
}

TEST_F(Decode, ANamedFormatOverrulesTheGuess) {
  const std::string page = "<html>\na b\n";
  EXPECT_THAT(translate(page), ExitsWith(2, "is a web page"));
  EXPECT_THAT(translate(page, "--format text").output, testing::EndsWith("\nA B\n"));
  EXPECT_EQ(translate("\"a b\"\n", "--format json").output, "A B\n");
  EXPECT_THAT(translate("a b\n", "--format parlai"), ExitsWith(2, "cannot take --format parlai"));
  folder.write("pairs.tsv", "a\tA\n");
  EXPECT_THAT(run("--train-tsv pairs.tsv --format json --dry-run"), ExitsWith(2, "--format auto"));
}

TEST_F(Decode, ARunThatDidNotRecordItsOriginTakesAnyInitFrom) {
  EXPECT_THAT(train("run", "--train-steps 11 --init-from gone"),
              ExitsWith(0, "only for a new run"));
}

TEST_F(Decode, AnswersLineForLine) {
  const Outcome outcome = translate("a b\r\n\nc d e f g a\n \nc d e", "--max-input-length 3");
  EXPECT_THAT(outcome, ExitsWith(0, "standard input:3: cropped from 6 tokens"));
  EXPECT_EQ(outcome.output, "A B\n\nC D E\n\nC D E\n");
  EXPECT_THAT(translate(""), Succeeds());
  EXPECT_EQ(translate("\n").output, "\n");
}

TEST_F(Decode, NeighboursBatchSizeAndPlacementChangeNothing) {
  std::string text = folder.read("valid.src");
  std::string alone;
  Process process(folder.path(), with_model("translate", ""));
  for (const std::string_view line : split_words(text, "\n")) {
    alone += process.ask(std::string(line) + '\n');  // It answers with more still to come.
  }
  EXPECT_THAT(process.finish(), Succeeds());
  EXPECT_EQ(split_words(alone, "\n").size(), 6U);

  for (int i = 0; i < 200; ++i) text += "a b ";
  for (const char* options : {"", "--decode-batch-size 2", "--devices cpu:0-2"}) {
    EXPECT_THAT(translate(text, options).output, StartsWith(alone)) << options;
    EXPECT_THAT(numbers_in(score(options).output),
                Pointwise(DoubleNear(1e-4), numbers_in(folder.read("run/valid.scores"))));
  }
}

TEST_F(Decode, ListsTheBestWithTheScoresThatScoreGives) {
  const std::string list = translate("\nb a\n", "--n-best 3 --length-penalty 0").output;
  const std::vector<std::string_view> lines = split_words(list, "\n");
  ASSERT_THAT(lines, ElementsAre("0 |||  ||| 0.000000", StartsWith("1 ||| B A ||| -"),
                                 StartsWith("1 ||| "), StartsWith("1 ||| ")));
  std::string targets;
  std::string scores;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    targets += std::string(split_words(line, "|")[1]) + '\n';
    scores += std::string(split_words(line, "|")[2]) + '\n';
  }
  folder.write("valid.src", "b a\nb a\nb a\n");
  folder.write("valid.tgt", targets);
  EXPECT_THAT(numbers_in(score().output), Pointwise(DoubleNear(1e-4), numbers_in(scores)));
}

TEST_F(Decode, OptionsGivenToTrainBecomeTheModelsDefaults) {
  ASSERT_THAT(train("run", "--train-steps 11 --learning-rate 0 --max-output-length 1"), Succeeds());
  const auto words = [&](const std::string& options) {
    return split_words(translate("a b c\n", "--model run/last " + options).output, " \n").size();
  };
  EXPECT_LE(words(""), 1U);
  EXPECT_EQ(words("--max-output-length 5"), 3U);
}

TEST_F(Decode, Int8GivesNearlyTheSame) {
  EXPECT_EQ(translate("a b\nc d e\n", "--precision int8").output, "A B\nC D E\n");
  const std::vector<double> exact = numbers_in(folder.read("run/valid.scores"));
  EXPECT_THAT(numbers_in(score("--precision int8").output),
              AllOf(Pointwise(DoubleNear(0.1), exact), Not(Pointwise(DoubleNear(1e-4), exact))));
}

TEST_F(Decode, BenchTimesTheSentencesThatHaveText) {
  folder.write("input", "a b\n\nc d e\n");
  const std::string command = with_model("bench", "--decode --input input --precision int8");
  EXPECT_THAT(run(command).output, AllOf(StartsWith("2 sentences"), HasSubstr("one at a time")));
  EXPECT_THAT(run(command + " --json").output,
              AllOf(HasSubstr(R"("sentences_per_sec": )"), HasSubstr(R"("latency_seconds": )")));
}

TEST_F(Decode, EvaluatesFiles) {
  folder.write("hypotheses", "the c@@ at sat on the mat\n");
  folder.write("references", "the cat sat on a mat\n");
  const std::string command =
      "evaluate --hypotheses hypotheses --references references --bpe-marker @@";
  // 100 x (5/6 x 3/5 x 2/4 x 1/3) ^ (1/4)
  EXPECT_THAT(run(command).output, AllOf(HasSubstr("BLEU        53.73"), HasSubstr("0.8333")));
  EXPECT_THAT(run(command + " --json").output,
              AllOf(StartsWith(R"({"bleu":53.728)"), HasSubstr(R"("chrf":)")));
}

TEST_F(Decode, EveryFailureHasItsStatusAndCause) {
  const struct {
    std::string arguments;
    int status;
    const char* message;
  } cases[] = {
      {"translat", 2, "did you mean 'translate'"},
      {"translate", 2, "decoding needs --model"},
      {"bench --model run", 2, "did you mean --decode --model"},
      {"bench --decode --model run --input /dev/null", 2, "has no text"},
      {"plan --precision int8", 2, "only for decoding"},
      {"translate --model nowhere", 2, "no model folder nowhere"},
      {"translate --model valid.src", 2, "valid.src is a file; name the folder"},
      {"translate --model .", 2, "holds neither"},
      {with_model("translate", "--input nowhere"), 2, "cannot read nowhere"},
      {with_model("translate", "--n-best 3 --beam-size 2"), 2, "--beam-size of at least 3"},
      {with_model("translate", "--output valid.src < valid.src"), 2, "would overwrite --input"},
      {with_model("score", "--source valid.src --target train.tgt"), 2,
       "6 lines, but train.tgt has 40"},
      {"evaluate --hypotheses valid.tgt --references train.tgt", 2,
       "6 lines, but train.tgt has 40"},
      {with_model("translate", "--memory-limit 1KiB"), 3, "cpu:0"},
      {with_model("translate", "--output /dev/full < valid.src"), 1, "/dev/full: No space left"},
      {with_model("translate", "< valid.src > /dev/full"), 1, "standard output: No space left"},
      {"evaluate --hypotheses valid.tgt --references valid.tgt > /dev/full", 1, "No space left"},
      {"--help > /dev/full", 1, "No space left"},
  };
  for (const auto& [arguments, status, message] : cases) {
    EXPECT_THAT(run(arguments), ExitsWith(status, message)) << arguments;
  }
}

TEST_F(Decode, HelpAndVersionGoToStandardOutput) {
  EXPECT_THAT(run("--version").output, StartsWith("nmt_train "));
  EXPECT_THAT(run("--help").output, AllOf(HasSubstr("  translate "), HasSubstr("--train-source")));
  EXPECT_THAT(run("translate --help").output,
              AllOf(HasSubstr("Example:"), HasSubstr("Decoding:"), HasSubstr("(default: 5)"),
                    Not(HasSubstr("--train-source"))));
}

}  // namespace
}  // namespace nmt
