#include "nmt/metrics/metrics.h"

#include <gtest/gtest.h>

#include <vector>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

using Lines = std::vector<std::string>;

Statistics compare_all(const Lines& hypotheses, const Lines& references, BleuTokenizer tokenizer) {
  Statistics total;
  for (size_t i = 0; i < hypotheses.size(); ++i)
    total += compare(hypotheses[i], {&references[i], 1}, tokenizer);
  return total;
}

Bleu corpus_bleu(const Lines& hypotheses, const Lines& references,
                 BleuTokenizer tokenizer = BleuTokenizer::k13a) {
  return bleu_of(compare_all(hypotheses, references, tokenizer));
}

double corpus_chrf(const Lines& hypotheses, const Lines& references) {
  return chrf_of(compare_all(hypotheses, references, BleuTokenizer::k13a));
}

// The expected scores are sacreBLEU 2.6.0's.
TEST(Metrics, AgreeWithSacreBleu) {
  const Lines hypotheses = {"The cat, aged 3.5, sat on the mat (again).",
                            "Er sagte: „5-mal &amp; mehr“ für 10€…", "猫坐在垫子上。", "", "no"};
  const Lines references = {"The cat, aged 3.5, sat on a mat again.",
                            "Er sagte: „5-mal & mehr“ für 10 €.", "猫坐在地毯上。", "left out",
                            "yes"};
  EXPECT_NEAR(corpus_bleu(hypotheses, references).score, 62.557938, 1e-6);
  EXPECT_NEAR(corpus_bleu(hypotheses, references, BleuTokenizer::kIntl).score, 60.687203, 1e-6);
  EXPECT_NEAR(corpus_bleu(hypotheses, references, BleuTokenizer::kChar).score, 71.007524, 1e-6);
  EXPECT_NEAR(corpus_bleu(hypotheses, references, BleuTokenizer::kNone).score, 39.542376, 1e-6);
  EXPECT_NEAR(corpus_chrf(hypotheses, references), 68.885311, 1e-6);
}

TEST(Metrics, BleuSmoothsOrdersWithoutAMatchAndPenalisesBrevity) {
  const Bleu bleu = corpus_bleu(Lines{"a b x c d"}, Lines{"a b c d e f"});
  EXPECT_NEAR(bleu.score, 24.736930, 1e-6);
  EXPECT_NEAR(bleu.brevity_penalty, 0.818731, 1e-6);
  EXPECT_DOUBLE_EQ(bleu.precisions[3], 12.5);
  EXPECT_EQ(bleu.hypothesis_length, 5);
  EXPECT_EQ(bleu.reference_length, 6);
}

TEST(Metrics, ChrfForgivesOrdersThatAReferenceLacks) {
  EXPECT_NEAR(corpus_chrf(Lines{"abcdefgh", "xy"}, Lines{"abc", "xyz uvw"}), 38.420020, 1e-6);
}

// The values are jiwer 4's.
TEST(Metrics, ErrorRatesCountEditsOverTheReferences) {
  const Statistics total =
      compare_all({"the cat  sat", " é b ", "", "a\u00a0b"},
                  {"the cats sat down", "é b", "x y", "a b"}, BleuTokenizer::k13a);
  EXPECT_DOUBLE_EQ(accuracy_of(total), 25);
  EXPECT_DOUBLE_EQ(total.word_errors.percent(), 100 * 6 / 10.0);
  EXPECT_DOUBLE_EQ(total.character_errors.percent(), 100 * 10 / 26.0);
  const Statistics nearest = compare("b", Lines{"a c", "b"}, BleuTokenizer::k13a);
  EXPECT_EQ(accuracy_of(nearest), 100);
  EXPECT_EQ(nearest.word_errors.percent(), 0);
}

TEST(Metrics, EmptyOutputScoresZero) {
  EXPECT_EQ(corpus_bleu(Lines{""}, Lines{"a b c d"}).score, 0);
  EXPECT_EQ(corpus_chrf(Lines{""}, Lines{"a b c d"}), 0);
  EXPECT_EQ(distinct_ngrams(Lines{""}, 1), 0);
}

TEST(Metrics, SeveralReferencesAndChineseAgreeWithSacreBleu) {
  const auto one = [](const char* hypothesis, const Lines& references) {
    return compare(hypothesis, references, BleuTokenizer::k13a);
  };
  Statistics total = one("The cat sat on the mat today.",
                         {"The cat sat on a mat.", "A cat sat on the mat today, yes."});
  total += one("a a a b c d e", {"a b c d e f g h", "a a b c d e"});
  total += one("ΟΔΟΣ İ", {"οδος i\u0307", "x"});
  EXPECT_NEAR(bleu_of(total).score, 80.105490, 1e-6);
  EXPECT_NEAR(chrf_of(total), 69.708820, 1e-6);
  EXPECT_NEAR(
      corpus_bleu({" 猫坐在“Wi-Fi”上…3.5米。"}, {"猫坐在Wi-Fi上，3.5米。"}, BleuTokenizer::kZh)
          .score,
      25.211936, 1e-6);
  EXPECT_EQ(lower_case("ΟΔΟΣ. ΣΑ Σ İ"), "οδος. σα σ i\u0307");
}

TEST(Metrics, OnlyTextWithoutSpacesNeedsAnotherTokenizer) {
  const auto better = [](const char* line) {
    return better_tokenizer(Lines{line}, BleuTokenizer::k13a);
  };
  EXPECT_EQ(better("小猫坐在垫子上。"), BleuTokenizer::kZh);
  EXPECT_EQ(better("猫がマットの上にいます。"), BleuTokenizer::kChar);
  EXPECT_EQ(better("แมวนั่งบนเสื่อ"), BleuTokenizer::kChar);
  EXPECT_EQ(better("小猫 坐 在 垫子 上 。"), std::nullopt);
  EXPECT_EQ(better("Donaudampfschiff"), std::nullopt);
}

TEST(Metrics, ASmallDifferenceOnFewSentencesIsNotSignificant) {
  const Lines reference = {"a b c d e"};
  const Statistics good = compare("a b c d e", reference, BleuTokenizer::k13a);
  const Statistics poor = compare("a b c x e", reference, BleuTokenizer::k13a);
  const auto p_with = [&](size_t wins, size_t losses) {
    std::vector<Statistics> ours(wins, good);
    std::vector<Statistics> theirs(wins, poor);
    ours.resize(wins + losses, poor);
    theirs.resize(wins + losses, good);
    return p_value(ours, theirs, chrf_of);
  };
  EXPECT_GT(p_with(11, 9), 0.1);
  EXPECT_LT(p_with(1100, 900), 0.01);
}

TEST(Metrics, TokenizersKeepNumbersWhole) {
  const char* line = "It's 1,000.5 (3-4),\u00a0„so“.";
  EXPECT_EQ(tokenize_for_bleu(line, BleuTokenizer::k13a), "It's 1,000.5 ( 3 - 4 ) , „so“ .");
  EXPECT_EQ(tokenize_for_bleu(line, BleuTokenizer::kIntl), "It ' s 1,000.5 ( 3-4 ) , „ so “ .");
}

TEST(Metrics, DistinctCountsAcrossLinesButNotOverTheirEnds) {
  const Lines lines = {"i do not know", "i do", "yes"};
  EXPECT_DOUBLE_EQ(distinct_ngrams(lines, 1), 5.0 / 7);
  EXPECT_DOUBLE_EQ(distinct_ngrams(lines, 2), 3.0 / 4);
}

}  // namespace
}  // namespace nmt
