// Text as people write it, through a model that knows a few sentences by heart.
#include <nlohmann/json.hpp>
#include <numeric>

#include "tests/nmt/commands/program.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

class RealText : public ProgramTest {
 protected:
  void learn(const std::string& pairs) const {
    folder.write("pairs.tsv", pairs);
    ASSERT_THAT(run("--train-tsv pairs.tsv --valid-tsv pairs.tsv --hidden-size 32 --num-layers 1 "
                    "--dropout 0 "
                    "--learning-rate 0.02 --train-steps 400 --valid-every 0 --save-every 0 "
                    "--output-dir run --threads 1 --devices cpu:0"),
                ExitsWith(0, "BLEU 100.00"));
  }
  Outcome translate(const std::string& text, const std::string& options = "--model run") const {
    folder.write("input", text);
    return run("translate --input input --devices cpu:0 --threads 1 " + options);
  }
};

TEST_F(RealText, NothingIsLostInAnyWayOfDecoding) {
  learn(
      "The soup is cold.\tDie Suppe ist kalt.\nHold the rope.\tHalte das Seil.\nOpen the "
      "door.\tÖffne die Tür.\n");
  folder.write("terms", "rope\tTau\n");
  folder.write("prefixes", "\n\nHalte ½\n\n");
  for (const std::string way : {"--model run", "--model run --top-k 1", "--ensemble run run",
                                "--model run --precision int8", "--model run --devices cpu:0-2"}) {
    const std::string text =
        "Open the do\u00ador. THE SOUP IS COLD. 🥣\nOpen the door www.a.org/b.\nOpen the "
        "door.\nHold the rope.\n";
    const Outcome outcome = translate(text, way + " --glossary terms --target-prefixes prefixes");
    EXPECT_THAT(outcome.output,
                testing::StartsWith(
                    "Öffne die Tür. DIE SUPPE IST KALT. 🥣\nÖffne die Tür www.a.org/b.\nHalte ½"))
        << way;
    EXPECT_THAT(outcome.output, mentions("Tau")) << way;
  }
  EXPECT_THAT(translate("a\n", "--model run --target-prefixes prefixes"),
              ExitsWith(2, "more lines"));
  EXPECT_EQ(translate(repeat("Hold the rope. ", 3000)).output,
            repeat("Halte das Seil. ", 2999) + "Halte das Seil.\n");

  const auto found =
      nlohmann::json::parse(translate("Hold the rope.\n", "--model run --jsonl").output);
  const auto scores = found["token_scores"].get<std::vector<double>>();
  folder.write("target", found["text"].get<std::string>());
  EXPECT_NEAR(
      std::reduce(scores.begin(), scores.end()),
      numbers_in(run("score --model run --source input --target target --devices cpu:0").output)
          .at(0),
      1e-4);
  EXPECT_EQ(found["tokens"].size(), scores.size());
  EXPECT_THAT(found["alignment"].get<std::string>(),
              testing::MatchesRegex("[0-2]-0 [0-2]-1 [0-2]-2"));
  EXPECT_EQ(found["truncated"], false);
  const Outcome cut = translate("Hold the rope.\n", "--model run --jsonl --max-output-length 2");
  EXPECT_THAT(cut, ExitsWith(0, "was cut at 2 tokens"));
  EXPECT_EQ(nlohmann::json::parse(cut.output)["truncated"], true);
}

TEST_F(RealText, OutputsMayBeAsLongAsTheTrainingTargets) {
  const std::string proverb = "A frog in a well believes that the sky is small.";
  learn("井蛙\t" + proverb + "\n你好\tHello there.\n");
  EXPECT_EQ(translate("井蛙\n").output, proverb + '\n');
}

}  // namespace
}  // namespace nmt
