// Dialogue models, and the ways to decode beyond plain search.
#include <nlohmann/json.hpp>
#include <set>

#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;
using Words = std::vector<std::string>;

Words split(std::string_view text, std::string_view separators) {
  const std::vector<std::string_view> parts = split_words(text, separators);
  return {parts.begin(), parts.end()};
}

// The model is barely trained, so it samples every word. Its scores show what it was given.
class Chat : public ProgramTest {
 protected:
  void SetUp() override {
    folder.write("talk", "a b __eou__ c __eou__ d e __eou__ f __eou__\n[\"g\", \"h a\", \"b\"]\n");
    ASSERT_THAT(train("run",
                      "--train-dialogues talk --valid-dialogues talk --context-turns 3 "
                      "--max-length 9 --train-steps 4 --temperature 2 --min-length 2 --seed 5"),
                ExitsWith(0, "2 of the 2 validation conversations"));
  }

  static std::string with_model(const std::string& command) {
    return command + " --model run --devices cpu:0 --threads 1";
  }
  Outcome feed(const std::string& command, const std::string& text) const {
    folder.write("input", text);
    return run(with_model(command) + " < input");
  }
  std::string answer(const std::string& options, const std::string& text) const {
    const Outcome outcome = feed("translate " + options, text);
    EXPECT_THAT(outcome, Succeeds());
    return outcome.output;
  }
};

TEST_F(Chat, KeepsTheContextUntilItIsReset) {
  Process chat(folder.path(), with_model("chat --n-best 1"));
  std::string conversation;
  std::string contexts;
  Words answers;
  for (const std::string line : {"a", "b c", "d"}) {
    answers.push_back(chat.ask(line + '\n'));  // It answers with more still to come.
    contexts += (conversation += line) + '\n';
    conversation += " __eou__" + split(answers.back(), "|")[1] + "__eou__ ";
  }
  EXPECT_EQ(answers[0] + answers[1] + answers[2], answer("--n-best 1", contexts));
  EXPECT_NE(answers[0] + answers[1], answer("--n-best 1", "a\nb c\n"));
  EXPECT_EQ(chat.ask("\n"), "3 |||  ||| 0.000000\n");
  EXPECT_EQ(chat.ask("/reset\na\n"), "4" + answers[0].substr(1));
  EXPECT_EQ(chat.ask("/quit\n"), "");
  EXPECT_THAT(chat.finish(), AllOf(Succeeds(), Not(ExitsWith(0, ">"))));
}

TEST_F(Chat, PromptsOnATerminal) {
  const Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!terminal.is_open() || unlockpt(terminal.number()) != 0) GTEST_SKIP() << "no terminals here";
  Process chat(folder.path(), with_model("chat") + " < " + ptsname(terminal.number()));
  ASSERT_EQ(write(terminal.number(), "a b\n\x04", 5), 5);
  const Outcome outcome = chat.finish();
  EXPECT_THAT(outcome, AllOf(ExitsWith(0, "/reset"), ExitsWith(0, "ends.\n> ")));
  EXPECT_THAT(outcome.log, testing::EndsWith("> "));
  EXPECT_EQ(std::ranges::count(outcome.log, '>'), 2);
  EXPECT_EQ(outcome.output, answer("", "a b\n"));
}

TEST_F(Chat, ScoresSeeTheLastTurnsCroppedFromTheLeft) {
  folder.write("contexts",
               "b __eou__ c __eou__ d\n"
               "a __eou__ b __eou__ c __eou__ d __eou__\n"
               "b c d\n"
               "a b c d __eou__ a b c d\n"
               "h h a b c d __eou__ a b c d\n");
  folder.write("replies", "e\ne\ne\ne\ne\n");
  const Outcome outcome = run(with_model("score --source contexts --target replies"));
  EXPECT_THAT(outcome.log, Not(HasSubstr("cropped")));
  const std::vector<double> scores = numbers_in(outcome.output);
  ASSERT_THAT(scores, SizeIs(5));
  EXPECT_NEAR(scores[0], scores[1], 2e-6);
  EXPECT_GT(std::abs(scores[0] - scores[2]), 2e-5);
  EXPECT_NEAR(scores[3], scores[4], 2e-6);
  EXPECT_THAT(feed("chat", "a a a a a a a a a a\n"), ExitsWith(0, "cropped from 10 tokens"));
}

TEST_F(Chat, SamplesFollowTheSeedAloneAndTheSavedSettings) {
  std::string text;
  for (int i = 0; i < 40; ++i) text += i % 3 == 0 ? "a b\n" : "c\n";
  const std::string sampled = answer("", text);
  const Words lines = split(sampled, "\n");
  ASSERT_THAT(lines, AllOf(SizeIs(40), Each(HasSubstr(" "))));  // --min-length 2
  EXPECT_GT(std::set(lines.begin(), lines.end()).size(), 30U);
  EXPECT_EQ(answer("--seed 5 --temperature 2 --decode-batch-size 1", text), sampled);
  EXPECT_EQ(run(with_model("translate") + " --devices cpu:0-2 < input").output, sampled);
  EXPECT_NE(answer("--seed 6", text), sampled);

  const std::string greedy = answer("--beam-size 1", text);
  EXPECT_THAT(greedy, AllOf(answer("--top-k 1", text), answer("--top-p 0.001", text)));
  EXPECT_EQ(answer("--temperature 0", text), answer("--beam-size 2", text));
  EXPECT_THAT(split(answer("--n-best 7", "a\n"), "\n"), SizeIs(7));
  const Words words = split(answer("--no-repeat-ngram 1 --min-length 6", "a\n"), " \n");
  EXPECT_EQ(std::set(words.begin(), words.end()).size(), 6U);
}

TEST_F(Chat, ValidationSearchesWhateverTheSampling) {
  ASSERT_THAT(train("searching", "--train-steps 5 --min-length 3 --best-metric chrf"), Succeeds());
  ASSERT_THAT(
      train("sampling", "--train-steps 5 --min-length 3 --best-metric chrf --temperature 50"),
      Succeeds());
  const auto last_line = [&](const char* log) { return split(folder.read(log), "\n").back(); };
  EXPECT_THAT(last_line("sampling/metrics.jsonl"),
              AllOf(last_line("searching/metrics.jsonl"), Not(HasSubstr(R"("chrf":0})"))));
}

TEST_F(Chat, UnknownWordsAreCopiedFromWhereTheAttentionIs) {
  const std::string options = "--min-length 60 --max-output-length 60 --attention-output ";
  const std::string context = "gone __eou__ <x&y> a __eou__ z\uffff\x1b __eou__ \"q\" b\n";
  const Words plain = split(answer(options + "maps", context), " \n");
  const Words replaced = split(answer(options + "more --replace-unk", context), " \n");

  const auto map = nlohmann::json::parse(folder.read("maps/000000.json"));
  const auto source = map["source"].get<Words>();
  ASSERT_EQ(source, (Words{"<x&y>", "a", "</s>", "z\uffff", "</s>", "\"q\"", "b", "</s>"}));
  ASSERT_THAT(plain, AllOf(SizeIs(60), testing::Contains("<unk>")));
  ASSERT_THAT(replaced, SizeIs(60));
  for (size_t t = 0; t < plain.size(); ++t) {
    EXPECT_EQ(map["target"][t], plain[t]);
    auto weights = map["attention"][t].get<std::vector<double>>();
    weights.at(2) = weights.at(4) = weights.at(7) = 0;
    const size_t most = std::max_element(weights.begin(), weights.end()) - weights.begin();
    EXPECT_EQ(replaced[t], plain[t] == "<unk>" ? source[most] : plain[t]);
  }
  EXPECT_THAT(folder.read("maps/000000.svg"),
              AllOf(HasSubstr(">&lt;x&amp;y&gt;</text>"), HasSubstr(">z\ufffd</text>"),
                    HasSubstr("fill-opacity"), Not(HasSubstr("</s>"))));
}

TEST_F(Chat, AVocabularyCannotSteerTheTerminal) {
  folder.write("words", "\x1b[2J\n\u009b1m\n");
  ASSERT_THAT(train("run2",
                    "--source-vocab words --target-vocab words --max-unknown-rate 1 "
                    "--train-steps 1 --max-output-length 40"),
              Succeeds());
  folder.write("input", "a\n");
  const Outcome outcome =
      run(with_model("chat") + " --model run2 --temperature 9 --min-length 40 < input");
  EXPECT_THAT(outcome, ExitsWith(0, "not trained on conversations"));
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("[2J"), HasSubstr("1m"), Not(HasSubstr("\x1b")),
                                    Not(HasSubstr("\u009b"))));
}

TEST_F(Chat, ARunKeepsItsContextTurnsAndANewOneInheritsThem) {
  EXPECT_THAT(run("--output-dir run --train-steps 5"), ExitsWith(0, "continuing from"));
  EXPECT_THAT(run("--output-dir run --context-turns 2"), ExitsWith(2, "--context-turns was 3"));
  ASSERT_THAT(train("more", "--init-from run --train-dialogues talk --train-steps 1"), Succeeds());
  EXPECT_THAT(folder.read("more/last/config.json"),
              AllOf(HasSubstr(R"("context-turns": 3)"), HasSubstr(R"("seed": 1)")));
  ASSERT_THAT(train("pairs", "--init-from run --max-unknown-rate 1 --train-steps 1"), Succeeds());
  EXPECT_THAT(folder.read("pairs/last/config.json"), Not(HasSubstr("context-turns")));
}

TEST_F(Chat, TheInputLengthFollowsAContinuedRunsUnlessItWasGiven) {
  const auto go_on = [&](const std::string& options) {
    return run("--output-dir run --devices cpu:0 --threads 1 " + options);
  };
  EXPECT_THAT(go_on("--train-steps 5 --max-length 20"),
              ExitsWith(0, "--max-input-length was 9 and is now 20"));
  ASSERT_THAT(go_on("--train-steps 6 --max-input-length 7"), Succeeds());
  const Outcome kept = go_on("--train-steps 7 --max-length 30");
  EXPECT_THAT(kept, Succeeds());
  EXPECT_THAT(kept.log, Not(HasSubstr("--max-input-length")));
}

TEST_F(Chat, OptionsThatCannotWorkAreRefused) {
  EXPECT_THAT(train("new", "--context-turns 2"), ExitsWith(2, "need --train-dialogues"));
  EXPECT_THAT(train("new", "--tokenizer sentencepiece --replace-unk"),
              ExitsWith(2, "--tokenizer whitespace"));
  EXPECT_THAT(feed("chat --min-length 7", ""), ExitsWith(2, "over --max-output-length 6"));
  EXPECT_THAT(feed("chat --top-p 0", ""), ExitsWith(2, "--top-p takes a number"));
  EXPECT_THAT(feed("chat --attention-output talk/maps", "a\n"), ExitsWith(1, "talk/maps"));
}

}  // namespace
}  // namespace nmt
