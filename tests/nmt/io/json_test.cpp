// JSON as Python writes it, on one long line, and from a pipe.
#include <nlohmann/json.hpp>

#include "nmt/io/conversations.h"
#include "nmt/io/sentence_reader.h"
#include "nmt/io/strict_json.h"
#include "nmt/io/unicode.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using testing::ElementsAre;

Lines sources_in(std::string_view text) {
  return SentenceReader(TempFolder().write("text", text), {}).read_all().lines;
}

TEST(PythonsJson, MayHaveNumbersThatAreNotFiniteAndHalfPairs) {
  const Lines records = {
      R"({"src": "NaN \"Infinity\\", "tgt": "x", "score": NaN, "range": [-Infinity, Infinity]})",
      R"({"src": "\ud83d\ude00 \\ud83d", "tgt": "x", "id": "\udc80"})",
      R"({"src": "\ud83d\ud83d\ude00\ude00 cut\uD83D", "tgt": "x"})",
      R"({"src": NaN, "tgt": "x"})"};
  const auto joined = [&](const std::string& between) {
    return records[0] + between + records[1] + between + records[2] + between + records[3];
  };
  for (const std::string& text :
       {joined("\n"), '[' + joined(",") + ']', "[\n" + joined(",\n") + "\n]"}) {
    Lines found;
    EXPECT_THAT(log_of([&] { found = sources_in(text); }), mentions("surrogate", "U+FFFD"));
    EXPECT_THAT(found,
                ElementsAre("NaN \"Infinity\\", "😀 \\ud83d", "\ufffd😀\ufffd cut\ufffd", ""));
  }
}

TEST(PythonsJson, MayHoldConversations) {
  const TempFolder folder;
  LineReader reader(folder.write("text", R"({"turns": ["a __eou__", "b"], "rating": NaN})"));
  Lines turns;
  read_conversations(reader, "train", [&](const Conversation& conversation) {
    for (const Turn& turn : conversation) turns.push_back(turn.text);
  });
  EXPECT_THAT(turns, ElementsAre("a __eou__", "b"));
}

TEST(PythonsJson, MayBeCutAnywhere) {
  const std::string line = R"([-Infinity, "\ud83d\ude00\ud83d\\", NaN, "\"NaN"])"
                           "\n";
  for (size_t cut = 0; cut < line.size(); ++cut) {
    StrictJson strict;
    const std::string start = strict.convert(line.substr(0, cut));
    EXPECT_EQ(start + strict.convert(line.substr(cut)),
              R"([null, "\ud83d\ude00\ufffd\\", null, "\"NaN"])"
              "\n");
  }
}

TEST(OneLineArray, IsReadInPartsThatEndOnCharacters) {
  const std::string sentence = repeat("😀", 250);
  for (const int shift : {0, 1, 2, 3}) {
    const std::string text =
        '[' + std::string(shift, ' ') + repeat('"' + sentence + "\", ", 5'000) + "\"end\"]";
    const TempFolder folder;
    LineReader reader(folder.write("text", text), {.documents = true});
    std::string whole;
    for (std::string part; reader.next_part(part); whole += part) {
      EXPECT_LT(part.size(), 3 * kMaxLineBytes);
      EXPECT_EQ(reader.line_number(), 1);
    }
    EXPECT_TRUE(whole == text + '\n');
    if (shift == 0) {
      EXPECT_EQ(std::ranges::count(sources_in(text), sentence), 5'000);
    }
  }
}

TEST(OneLineArray, HasALimitForEachRecord) {
  EXPECT_THAT(error_of([] { sources_in("[\"" + std::string(kMaxRecordBytes * 5 / 4, 'a')); }),
              mentions("text:1: a record is longer than the limit"));
}

TEST(OneLineMarkup, IsReadInPartsToo) {
  const std::string segment = "<seg>" + std::string(1'000, 'a') + "</seg>";
  EXPECT_EQ(sources_in("<srcset>" + repeat(segment, 3'000) + "</srcset>").size(), 3'000);
  EXPECT_THAT(error_of([&] { sources_in("<b>" + repeat(segment, 3'000)); }),
              mentions("text:1: the line is longer"));
}

TEST(ALoneBracket, IsASentenceUnlessRecordsFollow) {
  for (const std::string second : {"a", "\"Hi,\" he said", "\"open", "[laughs]", "7", "{name}"})
    EXPECT_THAT(sources_in("[\n" + second + "\n"), ElementsAre("[", second));
  EXPECT_THAT(sources_in("["), ElementsAre("["));
  EXPECT_THAT(sources_in("[\n\n \"a\"]"), ElementsAre("a"));
  EXPECT_THAT(sources_in("[\n]"), ElementsAre());
  EXPECT_THAT(error_of([] { sources_in("[\n{\"src\": 'a'}\n]"); }), mentions("one JSON array"));
}

TEST(ALoneBracket, InAPipeIsReadAtOnce) {
  Pipe pipe;
  SentenceReader reader(pipe.path(), {});
  std::string sentence;
  for (const std::string line : {"[", "a", "\"b\","}) {
    pipe.send(line + '\n');
    ASSERT_TRUE(reader.next(sentence));
    EXPECT_EQ(sentence, line);
  }
}

TEST(ALoneBracket, ThatOpenedAnArrayAfterAllIsAnError) {
  Pipe pipe;
  SentenceReader reader(pipe.path(), {});
  std::string sentence;
  pipe.send("[\n");
  ASSERT_TRUE(reader.next(sentence));
  pipe.send(" \"a\",\n");
  EXPECT_THAT(error_of([&] { reader.next(sentence); }), mentions("is a JSON array", "jq -r"));
}

}  // namespace
}  // namespace nmt
