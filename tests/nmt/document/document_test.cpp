// Lines are prepared, "translated" by a model that copies, and put together again.
#include "nmt/document/assembly.h"
#include "nmt/document/preparation.h"
#include "tests/support/data.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using testing::ElementsAre;

constexpr const char* kCasedText =
    "The A Two He I dog dogs runs run cat sleeps it is a the and said with Mr Bob's "
    "abcdefghijklmnopqrstuvwxyz 0123456789 . , ! ? \" ( ) -";

class Document : public testing::Test {
 protected:
  void learn(const std::string& text) {
    const std::vector<TextPair> pairs(20, {text, text});
    preparer.reset();
    tokenizer = Tokenizer::create({.settings = kWords}, text_of(pairs));
    preparer.emplace(*tokenizer, profile_of(*tokenizer));
  }
  void SetUp() override {
    learn(std::string("dog. runs. runs. ") + kCasedText +
          " a. a. wordsthatarelongenough toshowthatthesearesentences");
  }

  Lines read(std::string_view line) const {
    Lines texts;
    for (const Segment& segment : preparer->prepare(line, options))
      texts.push_back(segment.tag + segment.text);
    return texts;
  }

  // The model attends to each word as it copies it.
  OutputLine copied(std::string_view line) const {
    OutputLine result(/*aligns=*/true);
    for (const Segment& segment : preparer->prepare(line, options)) {
      const std::vector<TextSpan> spans = words_and_marks(segment.text);
      std::vector<std::vector<float>> attention(spans.size(), std::vector<float>(spans.size()));
      for (size_t i = 0; i < spans.size(); ++i) attention[i][i] = 1;
      result.add(segment, {segment.text, 0, spans, spans, attention});
    }
    return result;
  }

  std::optional<Tokenizer> tokenizer;
  std::optional<Preparer> preparer;
  PreparationOptions options{.splits_sentences = true, .longest = 20};
};

TEST(Sentences, EndAtStopsButNotInAbbreviationsOrLinks) {
  const auto count = [](std::string_view text) {
    return sentence_starts(text, {{"prof", "0"}, {"The"}}).size();
  };
  for (const char* one : {"Mr. J. Smith met Prof. Lee in the U.S. Army.",
                          "See a.org/x?Y=1 or 3.5 e.g. here.", "\"Stop!\" he said.", "Am 3. Mai.",
                          "He likes to read The Times.", "We then call System.Out with it."})
    EXPECT_EQ(count(one), 1) << one;
  for (const char* two :
       {"It runs. It sleeps.", "it runs . it sleeps .", "it runs. it sleeps.",
        "It runs.😀 It sleeps.", "It runs… It sleeps.", "A dog runs.The cat sleeps.",
        "A dog is running The cat sleeps", "\"Why?\" It is TV.", "犬が走る。猫が寝る。"})
    EXPECT_EQ(count(two), 2) << two;
}

TEST_F(Document, TheModelReadsWhatItKnows) {
  EXPECT_THAT(read("The dog runs. A cat sleeps!"), ElementsAre("The dog runs.", "A cat sleeps!"));
  EXPECT_THAT(read("He said \u201cBob\u2019s\u00a0d\u00adog\u200b\u201d"),
              ElementsAre("He said \"Bob's dog\""));
  EXPECT_THAT(read("TWO DOGS AND I RUN"), ElementsAre("Two dogs and I run"));
  EXPECT_EQ(copied("TWO DOGS RUN. A cat sleeps.").text(), "TWO DOGS RUN. A cat sleeps.");
  options.splits_sentences = false;
  EXPECT_EQ(read("The dog runs. A cat sleeps!").size(), 1);
}

TEST_F(Document, ALowercasedTokenisedModelGetsSuchTextAndCapitalsComeBack) {
  learn(". , <2de> two dogs running sleeping quietly");
  EXPECT_THAT(read("<2de> Two dogs, running. Dogs."),
              ElementsAre("<2de> two dogs , running .", "<2de> dogs ."));
  EXPECT_EQ(copied("Two dogs").text(), "Two dogs");
  EXPECT_EQ(copied("TWO DOGS").text(), "TWO DOGS");
}

TEST_F(Document, WhatTheModelCannotTranslateKeepsItsPlace) {
  for (const std::string item :
       {"https://a.org/b_(c)?d=1", "bob@a.co.uk", "👩‍👩‍👧", "48723", "1,000.5",
        "Иван Петров", "(犬)", "£20", "+1 (555) 123-4567", "@bob"}) {
    for (const std::string& line : {item + " A dog runs.", "A dog " + item + " runs.",
                                    "A dog runs " + item + ".", "A dog runs. " + item}) {
      EXPECT_EQ(read(line)[0], "A dog runs.") << line;
      EXPECT_EQ(copied(line).text(), line);
    }
  }
  EXPECT_THAT(read("Привет, мир!"), ElementsAre(""));
  EXPECT_EQ(copied("A Иван Петров dog. It runs").alignment(), "0-0 1-1 2-2 3-3 4-4 5-5");
}

TEST_F(Document, AListsMarkersAreCarried) {
  for (const char* line : {"2. A dog runs.", "1) A dog runs.", "- A dog runs."}) {
    EXPECT_EQ(read(line).back(), "A dog runs.");
    EXPECT_EQ(copied(line).text(), line);
  }
}

TEST_F(Document, APrefixIsNotRepeatedOrCorrected) {
  const Segment segment = preparer->prepare("A dog 48723 runs", options).at(0);
  OutputLine line(/*aligns=*/false);
  line.add(segment, {.text = "48723 Hunde rennen", .prefix = 6});
  EXPECT_EQ(line.text(), "48723 Hunde rennen");
}

TEST(Tags, KeepTheirCaseWhateverTheLemma) {
  const Tokenizer tokenizer = Tokenizer::create(
      {.settings = kCharacters}, text_of(std::vector<TextPair>(5, {"Cafe nplD N;PL", "x"})));
  SourceProfile profile = profile_of(tokenizer);
  profile.has_capitals = false;
  const Preparer preparer(tokenizer, profile);
  EXPECT_EQ(preparer.prepare("Café N;PL", {}).at(0).text, "Cafe N;PL");
  EXPECT_EQ(preparer.prepare("CD N;PL", {}).at(0).casing, Casing::kOther);
}

TEST_F(Document, AGlossarysLongestTermReplacesItsTranslation) {
  const TempFolder folder;
  const Glossary glossary(
      folder.write("terms", "source,target\ndog,Köter\nthe dog,ER\nBob,Robert\ncat,cat\n"));
  options.glossary = &glossary;
  EXPECT_EQ(copied("A dog, a Dog dog and the dog. A cat, bob and Bob.").text(),
            "A Köter, a Köter Köter and ER. A cat, bob and Robert.");
  EXPECT_EQ(copied("DOG").text(), "KÖTER");
  EXPECT_THAT(error_of([&] { Glossary(folder.write("twice", "a\tb\na\tc\n")); }),
              mentions("two translations"));
}

TEST_F(Document, NoInputIsDropped) {
  const Lines parts = {"dog", "The", "RUNS",  " ", " ",         " ",      ". ",
                       ",",   "?",   "(",     ")", "\"",        "-",      "😀",
                       "мир", "語",  "12345", "7", "www.a.org", "a@b.de", "é"};
  const auto letters = [](std::string_view text) {
    std::u32string found = characters_of(upper_case(text));
    std::erase(found, ' ');
    std::ranges::sort(found);
    return found;
  };
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    Dice dice(seed);
    std::string line;
    for (size_t i = dice.below(40); i > 0; --i) line += parts[dice.below(parts.size())];
    options.longest = 1 + static_cast<int>(dice.below(10));
    options.splits_sentences = dice.below(2) == 0;
    ASSERT_TRUE(letters(copied(line).text()) == letters(line)) << line << '\n'
                                                               << copied(line).text();
    for (const std::string& text : read(line))
      ASSERT_LE(split_words(text).size(), options.longest) << line;
  }
}

TEST(Lengths, TheOutputsLimitFollowsTheTrainingPairs) {
  EXPECT_EQ(TrainingLengths().output_limit(7), 24);
  const TrainingLengths lengths{.longest_source = 5, .longest_target = 50, .ratio = 8};
  EXPECT_EQ(lengths.output_limit(5), 60);
  EXPECT_EQ(lengths.output_limit(100), 210);
}

}  // namespace
}  // namespace nmt
