#include "nmt/document/boundaries.h"

#include <unicode/brkiter.h>
#include <unicode/regex.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <memory>

#include "nmt/document/casing.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr size_t kLongestAbbreviation = 24;  // bytes
constexpr std::string_view kDigits = "0123456789";

// Repeats are bounded or possessive, so the time is linear. The last alternative is a number.
constexpr const char16_t* kLiteralPattern =
    uR"((?xi)
    (?<![a-z0-9]) (?: [a-z][a-z0-9+]{1,15}+:// | www\. | mailto: ) [^\s<>"\u3000-\u9fff\uff00-\uff65]++
  | (?<![a-z0-9_.%+-]) [a-z0-9_.%+-]{1,64}+ @ [a-z0-9-]{1,63}+ (?: \. [a-z0-9-]{1,63}+ ){1,8}+
  | (?<![\w@\#&]) [@\#] [a-z0-9_]{2,}+
  | (?<![a-z0-9.-]) (?: [a-z0-9-]{1,63}+ \. ){1,8}
      (?: [a-z]{2,12} (?::\d{1,5})? / [^\s<>"\u3000-\u9fff\uff00-\uff65]*+
        | (?-i: com|org|net|edu|gov|info|io|co|uk|de|fr|ru|jp|cn|eu ) (?![a-z0-9]) )
  | ( [+\p{Sc}]? \d (?: [.,:/-]? \d ){2,200}+ %? )
)";

void check(UErrorCode status) {
  if (U_FAILURE(status)) throw Error("ICU failed: {}", u_errorName(status));
}

icu::LocalUTextPointer utext_of(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  icu::LocalUTextPointer utext(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  check(status);
  return utext;
}

// Those after the start.
template <auto kCreate>
std::vector<size_t> boundaries(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  thread_local const std::unique_ptr<icu::BreakIterator> iterator(
      kCreate(icu::Locale::getRoot(), status));
  if (!iterator) throw Error("ICU has no rules for boundaries; install its data");
  iterator->setText(utext_of(text).getAlias(), status);
  check(status);
  std::vector<size_t> places;
  for (int32_t place = 0; (place = iterator->next()) != icu::BreakIterator::DONE;)
    places.push_back(place);
  return places;
}

bool starts_in_lower_case(std::string_view text) {
  return !text.empty() && u_islower(static_cast<UChar32>(take_character(text)));
}

// Besides those that training showed: initials, "e.g" and the like, and "Mr" or "vs" without a
// vowel.
bool is_abbreviation(std::string_view word, const std::set<std::string>& known) {
  word.remove_prefix(std::min(word.find_first_not_of("([\"'"), word.size()));
  if (known.contains(abbreviation_key(word))) return true;
  const auto is_initial = [](std::string_view part) {
    return has_letter(part) && characters_of(part).size() == 1;
  };
  const std::vector<std::string_view> parts = split_words(word, ".");
  if (!parts.empty() && std::ranges::all_of(parts, is_initial)) return true;
  const auto is_consonant = [](char letter) {
    return std::string_view("bcdfghjklmnpqrstvwxz").find(letter) != std::string_view::npos;
  };
  return word.size() >= 2 && word.size() <= 3 && casing_of(word) != Casing::kUpper &&
         std::ranges::all_of(lower_case(word), is_consonant);
}

// The length of "runs." in "runs.The", whose space is missing; otherwise 0.
size_t run_on_length(std::string_view word) {
  const size_t stop = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  if (stop < 3 || stop >= word.size() - 1 || word[stop] != '.') return 0;
  const std::string_view next = word.substr(stop + 1);
  return casing_of(next) == Casing::kFirst && next.find_first_of("./(_") == next.npos ? stop + 1
                                                                                      : 0;
}

// Where a stop or its space is missing. Some words must come before, and one in lower case after.
void add_unmarked_starts(std::string_view text, const std::set<std::string>& openers,
                         std::vector<size_t>& starts) {
  constexpr int kLeastWords = 2;
  const std::vector<std::string_view> words = split_words(text);
  const std::vector<size_t> marked = starts;
  int run = 0;  // words since the sentence's start
  for (size_t i = 0; i + 1 < words.size(); ++i, ++run) {
    const size_t place = words[i].data() - text.data();
    if (std::ranges::binary_search(marked, place)) run = 0;
    if (run < kLeastWords || !starts_in_lower_case(words[i + 1])) continue;
    const bool opens = run > kLeastWords && openers.contains(std::string(words[i])) &&
                       !u_ispunct(static_cast<UChar32>(characters_of(words[i - 1]).back()));
    if (!opens && run_on_length(words[i]) == 0) continue;
    starts.push_back(place + run_on_length(words[i]));
    run = 0;
  }
  std::ranges::sort(starts);
}

// Without the marks that end the sentence or close a bracket round it.
std::string_view without_trailing_marks(std::string_view link) {
  const bool opens = link.find('(') != link.npos;
  for (;;) {
    const std::u32string last =
        characters_of(link.substr(link.size() - std::min<size_t>(link.size(), 3)));
    const auto character = static_cast<UChar32>(last.back());
    if (!u_hasBinaryProperty(character, UCHAR_TERMINAL_PUNCTUATION) &&
        !u_hasBinaryProperty(character, UCHAR_QUOTATION_MARK) && character != ']' &&
        (character != ')' || opens)) {
      return link;
    }
    link.remove_suffix(U8_LENGTH(character));
  }
}

}  // namespace

std::vector<TextSpan> words_and_marks(std::string_view text) {
  std::vector<TextSpan> spans;
  size_t begin = 0;
  for (const size_t end : boundaries<icu::BreakIterator::createWordInstance>(text)) {
    while (begin < end && text[begin] == ' ') ++begin;  // A space takes the marks that follow it.
    if (begin < end) spans.push_back({begin, end});
    begin = end;
  }
  return spans;
}

std::string abbreviation_key(std::string_view word) {
  if (word.size() > kLongestAbbreviation) return "";
  return !word.empty() && word.size() <= 2 && word.find_first_not_of(kDigits) == word.npos
             ? "0"
             : lower_case(word);
}

std::vector<size_t> sentence_starts(std::string_view text, const SentenceHints& hints) {
  // ICU starts no sentence in lower case, so it is shown capitals where case is no evidence.
  const bool cased = has_capital(text);
  std::string shown(text);
  for (size_t stop = 1; (stop = text.find(". ", stop)) != text.npos; ++stop) {
    std::string_view rest = text.substr(stop + 2);
    if (text[stop - 1] == '.' || (cased && text[stop - 1] != ' ') || !starts_in_lower_case(rest))
      continue;
    take_character(rest);
    std::fill(shown.begin() + static_cast<ptrdiff_t>(stop + 2), shown.end() - std::ssize(rest),
              'X');
  }
  boost::replace_all(shown, "\u2026", "...");  // of the same length
  for (const Literal& literal : find_literals(text))
    shown.replace(literal.begin, literal.end - literal.begin, literal.end - literal.begin, 'X');

  std::vector<size_t> starts = {0};
  for (const size_t place : boundaries<icu::BreakIterator::createSentenceInstance>(shown)) {
    if (place == text.size() || (text[place - 1] != ' ' && is_ascii(text.substr(place - 1, 2))))
      continue;
    const size_t reach = std::min(place, kLongestAbbreviation + 3);
    const std::string_view before = trim(text.substr(place - reach, reach));
    const std::string_view word = before.substr(before.rfind(' ') + 1);
    if (word.size() > 1 && word.ends_with('.') &&
        is_abbreviation(word.substr(0, word.size() - 1), hints.abbreviations))
      continue;
    if (cased && word.size() > 1 && starts_in_lower_case(std::string_view(shown).substr(place)))
      continue;
    starts.push_back(place);
  }
  add_unmarked_starts(text, hints.openers, starts);
  return starts;
}

std::vector<Literal> find_literals(std::string_view text) {
  std::vector<Literal> literals;
  for (const std::string_view word : split_words(text)) {
    if (word.substr(0, word.size() - 1).find_first_of("0123456789@#.:") == word.npos) continue;
    UErrorCode status = U_ZERO_ERROR;
    thread_local icu::RegexMatcher matcher(kLiteralPattern, 0, status);
    const icu::LocalUTextPointer utext = utext_of(word);
    matcher.setStackLimit(0, status);  // A long link takes a frame for each character.
    matcher.reset(utext.getAlias());
    while (matcher.find(status)) {
      const size_t begin = word.data() - text.data() + matcher.start(status);
      const std::string_view found =
          text.substr(begin, matcher.end(status) - matcher.start(status));
      literals.push_back(
          {{begin, begin + without_trailing_marks(found).size()}, matcher.start(1, status) >= 0});
    }
    check(status);
  }
  return literals;
}

bool is_unspaced(char32_t character) {
  const auto code = static_cast<UChar32>(character);
  return uscript_hasScript(code, USCRIPT_HAN) || uscript_hasScript(code, USCRIPT_HIRAGANA) ||
         uscript_hasScript(code, USCRIPT_KATAKANA) ||
         u_getIntPropertyValue(code, UCHAR_EAST_ASIAN_WIDTH) == U_EA_FULLWIDTH;
}

}  // namespace nmt
