#include "nmt/document/casing.h"

#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <boost/algorithm/string/replace.hpp>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

UChar32 take(std::string_view& text) { return static_cast<UChar32>(take_character(text)); }

bool has_any(std::string_view text, UBool (*test)(UChar32)) {
  while (!text.empty()) {
    if (test(take(text))) return true;
  }
  return false;
}

}  // namespace

Casing casing_of(std::string_view text) {
  int letters = 0;
  int capitals = 0;
  int small = 0;
  int words = 0;
  int capitalized_words = 0;
  bool starts_with_capital = false;
  for (bool in_word = false; !text.empty();) {
    const UChar32 character = take(text);
    in_word &= character != ' ';
    if (!u_isalpha(character)) continue;
    const bool capital = u_isupper(character);
    starts_with_capital |= capital && letters == 0;
    ++letters;
    capitals += capital ? 1 : 0;
    small +=
        u_islower(character) && u_toupper(character) != character ? 1 : 0;  // ß has no capital.
    if (std::exchange(in_word, true)) continue;
    ++words;
    capitalized_words += capital ? 1 : 0;
  }
  if (small == 0 && capitals > 1 && 2 * capitals > letters) return Casing::kUpper;
  if (words >= 4 && capitalized_words == words) return Casing::kTitle;
  return starts_with_capital ? Casing::kFirst : Casing::kOther;
}

std::string upper_case(std::string_view text) {
  std::string upper;
  const icu::StringPiece bytes(text.data(), static_cast<int32_t>(text.size()));
  return icu::UnicodeString::fromUTF8(bytes).toUpper(icu::Locale::getRoot()).toUTF8String(upper);
}

std::string in_capitals(std::string_view text) {
  return upper_case(boost::replace_all_copy(std::string(text), "\u00df", "\u1e9e"));
}

std::string capitalized(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const UChar32 character = take(text);
    append_character(result, u_totitle(character));
    if (u_isalnum(character)) break;
  }
  return result += text;
}

bool has_capital(std::string_view text) { return has_any(text, u_isupper); }
bool has_letter(std::string_view text) { return has_any(text, u_isalpha); }
bool has_letter_or_digit(std::string_view text) { return has_any(text, u_isalnum); }

}  // namespace nmt
