#include "nmt/io/unicode.h"

#include <utf8proc.h>

#include <memory>

#include "tests/support/text.h"

namespace nmt {
namespace {

std::string by_utf8proc(const std::string& text, Normalization form) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.c_str());
  const std::unique_ptr<void, decltype(&std::free)> normal(
      form == Normalization::kNfc ? utf8proc_NFC(bytes) : utf8proc_NFKC(bytes), std::free);
  return normalize(static_cast<const char*>(normal.get()), Normalization::kNone);
}

TEST(NormalizationProperty, AgreesWithUtf8proc) {
  const Lines atoms = {"a",      "e",      "ệ",      "\u0301", "\u0308", "\u0323", "\u0327",
                       "\u0344", "\u0345", "\u0f73", "\u1100", "\u1161", "\u11a8", "한",
                       "\ufdfa", "\u212b", "\u0958", "\uff9e", "ｶ",      "\u1f82"};
  for (int seed = 0; seed < 2'000; ++seed) {
    Dice dice(seed);
    std::string text;
    for (size_t left = 1 + dice.below(9); left > 0; --left) text += atoms[dice.below(atoms.size())];
    for (const auto form : {Normalization::kNfc, Normalization::kNfkc})
      ASSERT_EQ(normalize(text, form), by_utf8proc(text, form)) << seed;
  }
}

// In quadratic time, this would far outlast the tests' time limit.
TEST(Normalization, OrdersAMillionMarks) {
  constexpr int kPairs = 500'000;
  EXPECT_TRUE(normalize("x" + repeat("\u0301\u0323", kPairs), Normalization::kNfc) ==
              "x" + repeat("\u0323", kPairs) + repeat("\u0301", kPairs));
}

}  // namespace
}  // namespace nmt
