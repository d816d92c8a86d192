// Text that is odd, but that other programs write.
#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

using OddText = ProgramTest;

TEST_F(OddText, APipedBracketIsAnsweredAtOnce) {
  ASSERT_THAT(train("run", "--train-steps 1"), Succeeds());
  Process translate(folder.path(), "translate --model run --jsonl");
  EXPECT_THAT(translate.ask("[\n"), testing::HasSubstr(R"("index":0)"));
  EXPECT_THAT(translate.ask("a b\n"), testing::HasSubstr(R"("index":1)"));
  EXPECT_THAT(translate.finish(), Succeeds());
}

TEST_F(OddText, ACorpusOfPieceMarkersIsRefusedWithTheCure) {
  folder.write("marks", "▁\n▁ ▁\n");
  const std::string files = "--train-source marks --train-target marks --train-steps 1";
  EXPECT_THAT(train("run", files + " --tokenizer sentencepiece"),
              ExitsWith(2, "--tokenizer whitespace"));
  EXPECT_THAT(train("run", files + " --tokenizer whitespace"), Succeeds());
}

TEST_F(OddText, AHugeLineOfJsonIsRefusedEarly) {
  folder.write("huge.sh", R"(printf '["'; head -c 100000000 /dev/zero | tr '\0' a)");
  const Outcome outcome =
      Process(folder.path(), "evaluate --hypotheses pipe --references valid.tgt",
              "mkfifo pipe && (sh huge.sh >pipe &)")
          .finish();
  EXPECT_THAT(outcome, ExitsWith(2, "pipe:1: a record is longer than the limit of 16777216"));
}

}  // namespace
}  // namespace nmt
