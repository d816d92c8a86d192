#include "nmt/io/dialogue.h"

#include "nmt/data/training_data.h"
#include "tests/support/data.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using testing::ElementsAre;

class Dialogues : public testing::Test {
 protected:
  TrainingData prepare(std::string_view text) {
    if (!text.empty()) options.train.dialogues = {folder.write("talk", text)};
    std::optional<TrainingData> data;
    log = log_of([&] { data = prepare_data(options); });
    return std::move(*data);
  }

  static std::string spelt(const TrainingData& data, const SentencePair& pair) {
    std::string text;
    for (const int32_t id : pair.source) text += data.tokenizer.token(Side::kSource, id) + ' ';
    return text + "> " + data.tokenizer.decode(pair.target);
  }
  static Lines pairs_of(const TrainingData& data) {
    Lines lines;
    for (size_t i = 0; i < data.corpus.size(); ++i)
      lines.push_back(spelt(data, data.corpus.pair(i)));
    return lines;
  }

  TempFolder folder;
  DataOptions options{.tokenizer = {.settings = kWords, .joint = true}};
  std::string log;
};

TEST_F(Dialogues, EverySpellingGivesTheSamePairsAndFingerprint) {
  const TrainingData first = prepare("[a] __eou__ b c __eou__ d __eou__ e __eou__\n");
  EXPECT_THAT(pairs_of(first),
              ElementsAre("[a] </s> > b c", "[a] </s> b c </s> > d", "b c </s> d </s> > e"));
  for (
      const char* text : {
          "\n[a]__eou__b c__eou__ __eou__d__eou__e\r\nalone __eou__\n",
          R"(["[a]", "b\nc", " ", "d ", "\u0065"])",
          R"({"id": {"__eou__": 1}, "turns": ["[a]", "b c", "d", "e"]})",
          R"({"messages": [{"role": "system", "content": "x"}, {"role": "user", "content": "[a]"},)"
          R"({"role": "assistant", "content": "b"}, {"role": "assistant", "content": "c"},)"
          R"({"role": "user", "content": "d"}, {"content": "e"}]})",
      }) {
    const TrainingData data = prepare(text);
    EXPECT_EQ(pairs_of(data), pairs_of(first)) << text;
    EXPECT_EQ(data.corpus.fingerprint(), first.corpus.fingerprint()) << text;
  }
}

TEST_F(Dialogues, ContextsAreCroppedFromTheLeftAndLongRepliesDropped) {
  options.max_length = 3;
  options.valid.dialogues = {folder.write("valid", "a b c d __eou__ e __eou__\n")};
  const TrainingData data = prepare("a __eou__ b c d e __eou__ f __eou__ g __eou__ __eou__\n");
  EXPECT_THAT(pairs_of(data), ElementsAre("c d e </s> > f", "e </s> f </s> > g"));
  EXPECT_THAT(log, mentions("1 with an empty side, 1 longer"));
  EXPECT_EQ(spelt(data, data.validation.pairs.at(0)), "b c d </s> > e");
}

TEST_F(Dialogues, ContextsAreCroppedToTheSourcesLimit) {
  options.max_source_length = 2;
  options.valid.dialogues = {folder.write("valid", "a b c __eou__ d e f __eou__\n")};
  const TrainingData data = prepare("a b c __eou__ d e f __eou__\n");
  EXPECT_THAT(pairs_of(data), ElementsAre("b c </s> > d e f"));
  EXPECT_EQ(spelt(data, data.validation.pairs.at(0)), "b c </s> > d e f");
}

TEST_F(Dialogues, TheCacheAndTheFingerprintFollowTheContextTurns) {
  options.cache_dir = folder / "cache";
  const std::string two_turns = prepare("a __eou__ b __eou__ c __eou__\n").corpus.fingerprint();
  prepare("");
  EXPECT_THAT(log, mentions("Using the tokenised corpus"));
  options.train.context_turns = 1;
  const TrainingData data = prepare("");
  EXPECT_THAT(pairs_of(data), ElementsAre("a </s> > b", "b </s> > c"));
  EXPECT_NE(data.corpus.fingerprint(), two_turns);
}

TEST_F(Dialogues, ValidationConversationsThatOccurInTrainingAreCounted) {
  options.valid.dialogues = {
      folder.write("valid", "[\"a  b\", \"c\"]\n[\"a\", \"b c\"]\n[\"a b\", \"c\", \"a\"]\n")};
  prepare("a b __eou__ c __eou__\na b __eou__ c __eou__\nb __eou__ a __eou__\n");
  EXPECT_THAT(log, mentions("1 of the 3 validation conversations also occur in training"));
}

TEST_F(Dialogues, BadLinesAreNamed) {
  const std::pair<std::string, const char*> cases[] = {
      {"no marks", "each end in __eou__"},
      {R"(["a", "b")", "one whole JSON value"},
      {R"(["a", 1e999])", "one whole JSON value"},
      {R"(["a", 2])", "turn 2 must be a string"},
      {R"([{"role": "user", "content": ["a"]}])", "turn 1 must be a string"},
      {R"({"text": "a"})", "expected a list of turns"},
      {repeat("[", 100'000) + repeat("]", 100'000), "turn 1 must be a string"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT(error_of([&] { prepare("a __eou__ b __eou__\n" + bad.first); }),
                mentions("talk:2: ", bad.second));
  }
  EXPECT_THAT(error_of([&] { prepare("a __eou__\nb __eou__\n"); }), mentions("has two turns"));
  options.train.tsv = {"pairs"};
  EXPECT_THAT(error_of([&] { prepare(""); }), mentions("either --train-dialogues or"));
}

}  // namespace
}  // namespace nmt
