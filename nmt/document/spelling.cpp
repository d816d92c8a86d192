#include "nmt/document/spelling.h"

#include <unicode/uchar.h>

#include <algorithm>

#include "nmt/document/casing.h"

namespace nmt {
namespace {

constexpr int kUnknownCost = 1000;

bool has_property(char32_t character, UProperty property) {
  return u_hasBinaryProperty(static_cast<UChar32>(character), property);
}

}  // namespace

std::string plain_form(char32_t character) {
  if (is_space(character)) return " ";
  if (has_property(character, UCHAR_DEFAULT_IGNORABLE_CODE_POINT)) return "";
  if (character == U'\u3002' || character == U'\u3001') return character == U'\u3002' ? "." : ",";
  if (has_property(character, UCHAR_DASH)) return "-";
  if (std::u32string_view(U"'\u2018\u2019\u201a\u201b\u2039\u203a\u02bc\u00b4").find(character) !=
      std::u32string_view::npos)
    return "'";
  if (has_property(character, UCHAR_QUOTATION_MARK)) return "\"";
  std::string text;
  append_character(text, character);
  // Superscripts, fractions and signs such as the trade mark would change their meaning.
  const int type = u_getIntPropertyValue(static_cast<UChar32>(character), UCHAR_DECOMPOSITION_TYPE);
  const bool same_meaning =
      type != U_DT_SUPER && type != U_DT_SUB && type != U_DT_FRACTION && !has_emoji(text);
  return same_meaning ? normalize(text, Normalization::kNfkc) : text;
}

bool has_emoji(std::string_view text) {
  return std::ranges::any_of(characters_of(text), [](char32_t character) {
    return has_property(character, UCHAR_EXTENDED_PICTOGRAPHIC) ||
           has_property(character, UCHAR_REGIONAL_INDICATOR) || character == 0x20e3;  // a keycap
  });
}

// What is made of parts that the model has seen is known too, if the tokenizer takes it apart.
bool Speller::knows(std::string_view text) const {
  const bool decomposes = tokenizer_.settings().source.normalization == Normalization::kNfd;
  return std::ranges::all_of(characters_of(text), [&](char32_t character) {
    if (character == ' ' || profile_.characters.contains(character)) return true;
    std::string alone;
    append_character(alone, character);
    return decomposes && has_letter(alone) && cost(alone) < kUnknownCost;
  });
}

int Speller::cost(std::string_view word) const {
  const UnknownCount count =
      tokenizer_.count_unknowns(Side::kSource, tokenizer_.encode(Side::kSource, word));
  return static_cast<int>(count.tokens + kUnknownCost * std::min<uint64_t>(count.unknown, 1));
}

std::optional<std::string> Speller::respelled(std::string_view word) const {
  if (knows(word)) return std::string(word);
  const std::string composed =
      is_blank(word) ? std::string(word) : normalize(word, Normalization::kNfc);
  if (knows(composed)) return std::string(word);
  std::string plain;
  for (const char32_t character : characters_of(composed)) {
    if (profile_.characters.contains(character)) {
      append_character(plain, character);
    } else {
      plain += plain_form(character);
    }
  }
  for (const std::string& candidate : {plain, lower_case(plain), upper_case(plain)}) {
    // A model of ordinary text may know a capital and lack the small letter.
    if (knows(candidate) &&
        (profile_.has_capitals || !has_capital(candidate) || candidate == plain))
      return candidate;
  }
  return std::nullopt;
}

std::string Speller::approximated(std::string_view word) const {
  std::string result;
  for (const char32_t character : characters_of(normalize(word, Normalization::kNfc))) {
    std::string written;
    append_character(written, character);
    const std::u32string parts = characters_of(normalize(written, Normalization::kNfd));
    std::string base;
    if (!parts.empty()) append_character(base, parts[0]);
    const bool accented = parts.size() > 1 && has_property(parts[1], UCHAR_DIACRITIC);
    result += respelled(written).value_or(accented ? respelled(base).value_or(written) : written);
  }
  return result;
}

std::string Speller::truecased(std::string_view word, bool starts_sentence) const {
  const std::string lower = lower_case(word);
  std::string title = capitalized(lower);
  const auto price = [&](const std::string& candidate) {
    return knows(candidate) ? cost(candidate) : 2 * kUnknownCost;
  };
  if (starts_sentence && (price(title) < kUnknownCost || price(title) <= price(lower)))
    return title;
  // Either case of a letter is a token, and the commoner has the lower id.
  if (characters_of(word).size() == 1 && price(title) == 1 && price(lower) == 1)
    return tokenizer_.encode(Side::kSource, title) < tokenizer_.encode(Side::kSource, lower)
               ? title
               : lower;
  return std::ranges::min({lower, title, std::string(word)}, {}, price);
}

bool Speller::is_tokenized() const {
  const auto last_id = [&](const char* text) {
    const Ids ids = tokenizer_.encode(Side::kSource, text);
    return ids[ids.size() - 2] == kUnknownId ? INT32_MAX : ids[ids.size() - 2];
  };
  constexpr int32_t kCommonIds = 100;
  return last_id("a .") < std::min(last_id("a."), kCommonIds);
}

}  // namespace nmt
