// Wrong inputs and bad runs must not pass in silence.
#include <nlohmann/json.hpp>

#include "tests/nmt/commands/program.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

using testing::HasSubstr;
using testing::Not;

class Misuse : public ProgramTest {
 protected:
  Outcome feed(const std::string& command, const std::string& text) const {
    folder.write("input", text);
    return run(command + " --model run --devices cpu:0 --threads 1 < input");
  }
  nlohmann::json evaluate(const std::string& options) const {
    return nlohmann::json::parse(run("evaluate --json " + options).output);
  }
};

TEST_F(Misuse, EvaluateTakesSeveralReferencesPiecesAndABaseline) {
  folder.write("ours", repeat("▁The ▁c at ▁sat ▁down ▁here\n", 5));
  folder.write("theirs", repeat("a dog sat down there\n", 5));
  folder.write("a", repeat("the cat sat down here\n", 5));
  folder.write("b", repeat("one cat lay\n", 5));
  EXPECT_THAT(run("evaluate --hypotheses ours --references a"), ExitsWith(0, "joined first"));
  const auto scores =
      evaluate("--hypotheses ours --references a --references b --lowercase --baseline theirs");
  EXPECT_NEAR(scores["bleu"], 100, 1e-9);
  EXPECT_LT(scores["p_value"], 0.01);
  EXPECT_THAT(scores["signature"].get<std::string>(),
              HasSubstr("nrefs:2|bs:1000|case:lc|eff:no|tok:13a|smooth:exp|"));
  EXPECT_EQ(evaluate("--hypotheses theirs --references a b --baseline theirs")["p_value"], 1);
  folder.write("split", repeat("the cat sat down here .\n", 5));
  EXPECT_THAT(run("evaluate --hypotheses split --references a"),
              ExitsWith(0, "split is tokenised"));
}

TEST_F(Misuse, TextWithoutSpacesGetsItsBleuTokenizer) {
  folder.write("zh", repeat("小猫坐在垫子上面。\n", 6));
  EXPECT_THAT(run("evaluate --hypotheses zh --references zh"),
              ExitsWith(0, "BLEU uses --bleu-tokenizer zh"));
  EXPECT_THAT(run("evaluate --hypotheses zh --references zh --bleu-tokenizer 13a"),
              ExitsWith(0, "give --bleu-tokenizer zh"));
  EXPECT_THAT(train("run", "--valid-target zh --epochs 1"),
              ExitsWith(0, "BLEU uses --bleu-tokenizer zh"));
  EXPECT_THAT(train("run", "--valid-target zh --epochs 2").log, Not(HasSubstr("bleu-tokenizer")));
  EXPECT_THAT(train("other", "--valid-target zh --bleu-tokenizer 13a --dry-run"),
              ExitsWith(0, "means nothing"));
}

TEST_F(Misuse, InputThatIsUnlikeTheTrainingTextBringsAWarning) {
  ASSERT_THAT(train("run", "--epochs 1"), Succeeds());
  EXPECT_EQ(feed("translate", "a b c\nd e x\n").log, "");
  EXPECT_THAT(feed("translate", "v w x y a\n"), ExitsWith(0, "4 of 5 tokens (80%) are unknown"));
  EXPECT_THAT(feed("translate --split-sentences false", repeat("a ", 21)),
              ExitsWith(0, "21 tokens, and the longest"));
  const std::string record = R"({"translation": {"en": "a b"}})";
  EXPECT_THAT(feed("translate", record), ExitsWith(2, "translation.en"));
  const std::string plain = feed("translate --n-best 1", "a b\n").output;
  EXPECT_EQ(feed("translate --n-best 1 --source-field translation.en", record).output, plain);
  EXPECT_EQ(feed("translate --n-best 1", "<srcset>\n<seg>a b</seg>\n</srcset>\n").output, plain);
}

TEST_F(Misuse, AModelOfPiecesWritesWords) {
  folder.write("pieces.tsv", repeat("▁a b ▁c\t▁X y ▁Z\n", 8));
  const std::string data = "--train-tsv pieces.tsv --valid-tsv pieces.tsv ";
  EXPECT_THAT(train("other", data + "--tokenizer sentencepiece --dry-run"),
              ExitsWith(0, "already split by SentencePiece"));
  EXPECT_THAT(
      train("run",
            data + "--epochs 150 --hidden-size 32 --dropout 0 --valid-every 0 --save-every 0"),
      ExitsWith(0, "reference:   Xy Z"));
  EXPECT_EQ(feed("translate", "▁a b ▁c\n").output, "Xy Z\n");
  EXPECT_THAT(feed("translate", "ab c ab c\n"), ExitsWith(0, "split with the SentencePiece model"));
}

TEST_F(Misuse, AGivenSubwordModelNamesTheCharactersThatItLacks) {
  ASSERT_THAT(train("run", "--epochs 1 --tokenizer sentencepiece"), Succeeds());
  folder.write("new.tsv", "a b c d\tA B č C D ř\n");
  EXPECT_THAT(run("--sentencepiece-model run/last/sentencepiece.model --train-tsv new.tsv "
                  "--output-dir new --devices cpu:0 --dry-run"),
              ExitsWith(0, "lacks 2 characters of this text (č ř)"));
}

TEST_F(Misuse, ARunThatEndsDivergedFails) {
  const Outcome outcome = train("run", "--epochs 2 --learning-rate 30 --lr-schedule constant");
  EXPECT_THAT(outcome, ExitsWith(1, "warning: training has diverged"));
  EXPECT_THAT(outcome.log, Not(HasSubstr("(best)")));
  EXPECT_TRUE(fs::is_empty(folder / "run/checkpoints"));
}

TEST_F(Misuse, ARunCopiedWithoutItsLinksStillGivesItsBest) {
  // Validation's targets contradict training's, so the best comes early.
  folder.write("valid.tgt", repeat("a b c\n", 6));
  ASSERT_THAT(train("run", "--epochs 4"), Succeeds());
  const Path best = fs::canonical(folder / "run/best");
  ASSERT_NE(best, fs::canonical(folder / "run/last"));
  const std::string expected = feed("translate --n-best 1", "a b\n").output;
  fs::remove(folder / "run/best");
  EXPECT_EQ(feed("translate --n-best 1", "a b\n").output, expected);
  folder.write("run/best", "checkpoints/step-00000005");
  EXPECT_EQ(feed("translate --n-best 1", "a b\n").output, expected);
  fs::remove_all(best);
  EXPECT_THAT(feed("translate", "a b\n"), ExitsWith(0, "is missing, so the last is used"));
}

TEST_F(Misuse, ASignalCutsOneBatchOfAValidationShort) {
  // The one batch would take far longer than the test may.
  Process trainer(folder.path(), tiny("run",
                                      "--train-steps 1 --hidden-size 256 --beam-size 1000 "
                                      "--min-length 10000 --max-output-length 10000"));
  trainer.await("step 1/1");
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_THAT(trainer.stop(SIGTERM), ExitsWith(143, "saved run/checkpoints/step-00000001"));
}

TEST_F(Misuse, ThreadsThatHaveToShareACoreGiveTheSameBits) {
  const std::string options =
      "--threads 2 --hidden-size 256 --train-steps 60 --valid-every 0 --save-every 0";
  ASSERT_THAT(train("free", options), Succeeds());
  const std::string confine = fmt::format("taskset -cp {} $$", sched_getcpu());
  ASSERT_THAT(Process(folder.path(), tiny("confined", options), confine).finish(), Succeeds());
  EXPECT_TRUE(folder.read("confined/last/model.safetensors") ==
              folder.read("free/last/model.safetensors"));
}

TEST_F(Misuse, ACorpusWhoseNameIsNotUtf8CanBeContinued) {
  fs::copy(folder / "train.src", folder / "gr\xfcn");
  ASSERT_THAT(train("run", "--epochs 1 --train-source gr\xfcn"), Succeeds());
  EXPECT_THAT(run("--output-dir run --epochs 2 --devices cpu:0 --threads 1"),
              ExitsWith(0, "finished at step 10"));
}

TEST_F(Misuse, RepeatedOptionsChatCommandsAndJsonLines) {
  ASSERT_THAT(train("run", "--epochs 1"), Succeeds());
  EXPECT_THAT(feed("translate --model other", "a\n"), ExitsWith(0, "give them all to --ensemble"));
  const Outcome helped = feed("chat", "/help\n/rest\n");
  EXPECT_THAT(helped, ExitsWith(0, "/reset starts a new conversation"));
  EXPECT_EQ(helped.output, "");
  const auto object = nlohmann::json::parse(feed("translate --jsonl", "a\n").output);
  EXPECT_EQ(fmt::format("{} ||| {} ||| {:.6f}\n", object["index"].get<int>(),
                        object["text"].get<std::string>(), object["score"].get<double>()),
            feed("translate --n-best 1", "a\n").output);
}

}  // namespace
}  // namespace nmt
