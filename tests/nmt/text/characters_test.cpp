// Vocabularies of characters, sides of different kinds, and growth.
#include "tests/support/data.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

Tokenizer reloaded(const Tokenizer& tokenizer) {
  const TempFolder folder;
  tokenizer.save(folder.path());
  return Tokenizer::load(folder.path(), tokenizer.settings());
}

TEST(Characters, ASpaceIsATokenAndSoIsEachTag) {
  std::vector<TextPair> pairs;
  for (const std::string lemma : {"go", "sit up", "Run", "see"}) {
    pairs.push_back({lemma + " V;PST", lemma + "t"});
    pairs.push_back({lemma + " N", lemma + " PST"});
  }
  const Tokenizer tokenizer = reloaded(Tokenizer::create(
      {.settings = kCharacters, .joint = true, .reserved_tokens = {"<x>"}}, text_of(pairs)));
  EXPECT_EQ(tokenizer.split(Side::kSource, "<x>go up\tV;PST"),
            (Lines{"<x>", "g", "o", "▁", "u", "p", "▁", ";V", ";PST"}));
  for (const char* line : {"sit up V;PST", "Run N", "go PST", "et"})
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(Side::kTarget, line)), line);

  const Tokenizer plain =
      Tokenizer::create({.settings = kCharacters}, text_of({{"a;b c", "x"}, {"ab", "y"}}));
  EXPECT_EQ(plain.split(Side::kSource, "a;b c").size(), 5);
}

TEST(Characters, DecomposedTextComesBackComposed) {
  const Splitting decomposed{TokenizerKind::kChar, Normalization::kNfd};
  const Tokenizer tokenizer =
      reloaded(Tokenizer::create({.settings = {{TokenizerKind::kSentencePiece}, decomposed}},
                                 text_of({{"han geul", "한글"}})));
  EXPECT_FALSE(tokenizer.is_joint());
  const Ids unseen = tokenizer.encode(Side::kTarget, "간");
  EXPECT_EQ(unseen.size(), 4);
  EXPECT_EQ(tokenizer.decode(unseen), "간");
}

TEST(Characters, EveryKindGrowsAndKeepsItsIds) {
  for (const TokenizerSettings& settings : {TokenizerSettings{}, kWords, kCharacters}) {
    for (const bool joint : {false, true}) {
      const Tokenizer old = Tokenizer::create({.settings = settings, .joint = joint},
                                              text_of({{"la mer", "the sea"}}));
      const Tokenizer grown = reloaded(old.grown(text_of({{"la tő", "the 湖"}})));
      EXPECT_EQ(grown.is_joint(), old.is_joint());
      EXPECT_EQ(grown.encode(Side::kSource, "la mer"), old.encode(Side::kSource, "la mer"));
      EXPECT_EQ(grown.decode(grown.encode(Side::kTarget, "the 湖 sea")), "the 湖 sea");
      EXPECT_THAT(grown.encode(Side::kSource, "tő"), testing::Not(testing::Contains(kUnknownId)));
      EXPECT_EQ(old.grown(text_of({{"la mer", "the sea"}})).fingerprint(), old.fingerprint());
    }
  }
}

}  // namespace
}  // namespace nmt
