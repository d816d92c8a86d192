// Runs that are given little more than their files.
#include <nlohmann/json.hpp>

#include "tests/nmt/commands/program.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

class Defaults : public ProgramTest {
 protected:
  // Each word is spelt out in capitals, with spaces.
  void write_lexicon(const std::string& name, int words,
                     const Lines& letters = {"a", "b", "c", "d", "e", "f"}) const {
    Dice dice(words);
    std::string text;
    for (int i = 0; i < words; ++i) {
      std::string symbols;
      for (size_t left = 3 + dice.below(3); left > 0; --left) {
        const std::string& letter = letters[dice.below(letters.size())];
        text += letter;
        symbols += letter + "ː ";
      }
      text += '\t' + symbols + '\n';
    }
    folder.write(name, text);
  }
  void write_sentences(const std::string& name, int pairs) const {
    Dice dice(pairs);
    std::string text;
    for (int i = 0; i < pairs; ++i) {
      const int length = 3 + static_cast<int>(dice.below(9));
      text += fmt::format("{}number{}.\t{}Nummer{}.\n", repeat("little ", length), i,
                          repeat("kleine ", length), i);
    }
    folder.write(name, text);
  }
  Outcome go(const std::string& options) const {
    return run(options + " --devices cpu:0 --threads 1");
  }
  std::string chosen(const std::string& options) const {
    const Outcome outcome = go("--dry-run " + options);
    EXPECT_THAT(outcome, Succeeds());
    return outcome.output.substr(0, outcome.output.find("\n\n"));
  }
};

TEST_F(Defaults, FollowTheKindAndTheSizeOfTheCorpus) {
  write_lexicon("words", 2400);
  EXPECT_THAT(chosen("--train-tsv words"),
              mentions("source-tokenizer: char", "target-tokenizer: whitespace", "valid-size: 120",
                       "best-metric: accuracy", "dropout: 0.3"));
  write_lexicon("syllables", 20,
                {"가", "각", "간", "나", "낙", "난", "고", "곡", "곤", "노", "녹", "논"});
  EXPECT_THAT(
      chosen("--train-tsv syllables"),
      testing::AllOf(mentions("source-normalization: nfd"), testing::Not(mentions("valid-size"))));
  write_sentences("sentences", 2400);
  EXPECT_THAT(chosen("--train-tsv sentences --epochs 3"),
              mentions("\ntokenizer: sentencepiece", "best-metric: bleu", "dropout: 0.1",
                       "weight-decay: 0.4"));
  EXPECT_THAT(chosen("--train-tsv sentences sentences --corpus-weights 100 25"),
              mentions("weight-decay: 0.042"));
  for (const std::string other : {"--norm none", "--optimizer sgd"})
    EXPECT_THAT(chosen("--train-tsv words " + other), testing::Not(mentions("weight-decay")));
}

TEST_F(Defaults, ReasonsNameTheOptionsThatChangeThem) {
  write_lexicon("words", 600);
  const std::string options = "--train-tsv words --epochs 2";
  EXPECT_THAT(chosen(options), mentions("128 units\n", "2 passes over the data\n"));
  EXPECT_THAT(chosen(options + " --norm none --lr-schedule constant"),
              mentions("128 units, without a norm", "steps, as this --lr-schedule assumes",
                       "50 passes over the data, as this --lr-schedule assumes"));
}

TEST_F(Defaults, GivenBackAsAConfigTheyTrainTheSameModelAndAContinuedRunKeepsThem) {
  write_lexicon("words", 600);
  const std::string options = "--train-tsv words --hidden-size 8 --train-steps 6 --decay-steps 9 ";
  folder.write("chosen.yaml", chosen(options));
  EXPECT_THAT(go(options + "--output-dir a"), ExitsWith(0, "source-tokenizer: char"));
  const Outcome given = go(options + "--output-dir b --config chosen.yaml");
  EXPECT_THAT(given.log, testing::Not(mentions("Defaults from the data")));
  EXPECT_TRUE(folder.read("a/last/model.safetensors") == folder.read("b/last/model.safetensors"));
  const Outcome continued =
      go(options +
         "--output-dir a --train-steps 900 --time-limit 0.001 --tokenizer auto --best-metric auto");
  EXPECT_THAT(continued, ExitsWith(75, "changed: --train-steps"));
  EXPECT_EQ(continued.log.find("changed:"), continued.log.rfind("changed:"));
}

TEST_F(Defaults, AModelOfCharactersTakesRawWordsAndGrowsForNewOnes) {
  write_lexicon("words", 300);
  write_lexicon("dev", 30);
  const std::string quick =
      " --dropout 0 --learning-rate 0.02 --train-steps 300 --valid-every 50 --save-every 0 "
      "--best-metric bleu";
  ASSERT_THAT(go("--train-tsv words --valid-tsv dev --hidden-size 32 --output-dir a" + quick),
              ExitsWith(0, "accuracy"));
  ASSERT_THAT(go("translate --model a --input dev --tsv-columns 1,2 --output found"), Succeeds());
  EXPECT_GT(nlohmann::json::parse(
                run("evaluate --json --hypotheses found --references dev --tsv-columns 1,2")
                    .output)["accuracy"],
            80);

  write_lexicon("more", 300, {"a", "ő", "ű"});
  ASSERT_THAT(go("--init-from a --train-tsv more --output-dir b" + quick),
              ExitsWith(0, "grows from 10 to 12"));
  EXPECT_EQ(go("translate --model b <<END\nőaű\nEND\n#").output, "őː aː űː\n");
  EXPECT_THAT(go("--init-from a --train-tsv more --output-dir b" + quick),
              ExitsWith(0, "nothing is left"));
}

TEST_F(Defaults, AMetricThatTiesFallsToThePerplexity) {
  folder.write("words", repeat("ab\tba\nbc\tcb\n", 4));
  const Outcome outcome =
      go("--train-tsv words --valid-tsv words --best-metric bleu --early-stopping 2 --hidden-size "
         "8 --train-steps 40 --valid-every 10");
  EXPECT_THAT(outcome, ExitsWith(0, "the best bleu was 0.00, at step 40"));
  folder.write("found", "ba\ncb\n");
  EXPECT_THAT(run("evaluate --hypotheses found --references found"),
              ExitsWith(0, "BLEU means nothing here"));
}

TEST_F(Defaults, APlanKeepsTheDepthAndTheVocabularyThatItWasMadeFor) {
  write_sentences("sentences", 300);
  folder.write("plan.json", go("plan --json --vocab-size 40").output);
  EXPECT_THAT(chosen("--train-tsv sentences --plan plan.json"),
              mentions("vocab-size: 40", "encoder-layers: 2"));
}

TEST_F(Defaults, AFieldThatNoFileHasIsRefused) {
  EXPECT_THAT(train("run", "--source-field en --target-field de"),
              ExitsWith(2, "no file has them"));
}

}  // namespace
}  // namespace nmt
