#include "nmt/io/unicode.h"

#include <unicode/uchar.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr char32_t kReplacement = 0xfffd;

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool separates_words(char32_t c) {
  return c <= ' ' || (c >= 0x7f && c <= 0x9f) || c == 0x2028 || c == 0x2029;
}

std::string collapse_spaces(std::string_view text) {
  std::string tidy;
  tidy.reserve(text.size());
  while (!text.empty()) {
    const char32_t character = take_character(text);
    if (separates_words(character)) {
      if (!tidy.empty() && tidy.back() != ' ') tidy += ' ';
    } else if (character != kByteOrderMark) {
      append_character(tidy, character);
    }
  }
  if (tidy.ends_with(' ')) tidy.pop_back();
  return tidy;
}

// Most text needs no work: NFC changes nothing before U+0300, and the others nothing in ASCII.
bool passes_quick_check(std::string_view text, Normalization form) {
  const unsigned char first_unsafe_byte = form == Normalization::kNfc ? 0xcc : 0x80;
  return form == Normalization::kNone || std::all_of(text.begin(), text.end(), [&](char byte) {
           return static_cast<unsigned char>(byte) < first_unsafe_byte;
         });
}

// utf8proc_map() would do all this, but it orders a run of combining marks in quadratic time.
std::string in_form(std::string_view text, Normalization form) {
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (form == Normalization::kNfd ? UTF8PROC_DECOMPOSE : UTF8PROC_COMPOSE) |
      (form == Normalization::kNfkc ? UTF8PROC_COMPAT : 0));
  std::vector<utf8proc_int32_t> characters;
  characters.reserve(text.size());
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the most.
  while (!text.empty()) {
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(take_character(text)),
                                               parts.data(), parts.size(), options, nullptr);
    if (count < 0 || count > std::ssize(parts)) throw Error("cannot normalise text");
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  const auto combining_class = [](utf8proc_int32_t character) {
    return utf8proc_get_property(character)->combining_class;
  };
  for (auto first = characters.begin(); first != characters.end();) {
    const auto end = std::ranges::find(first + 1, characters.end(), 0, combining_class);
    if (end - first > 1) std::ranges::stable_sort(first, end, {}, combining_class);
    first = end;
  }
  characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters), options));
  std::string normal;
  for (const utf8proc_int32_t character : characters) append_character(normal, character);
  return normal;
}

bool is_cased(char32_t c) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(c));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

// Marks, and the punctuation that may lie inside a word.
bool is_case_ignorable(char32_t c) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(c)) == UTF8PROC_CATEGORY_MN ||
         std::u32string_view(U"'.:\u00b7\u2019").find(c) != std::u32string_view::npos;
}

bool starts_with_cased(std::string_view text) {
  while (!text.empty()) {
    if (const char32_t c = take_character(text); !is_case_ignorable(c)) return is_cased(c);
  }
  return false;
}

}  // namespace

char32_t take_character(std::string_view& text) {
  utf8proc_int32_t character = static_cast<unsigned char>(text.front());
  const auto size =
      character < 0x80 ? 1 : utf8proc_iterate(bytes_of(text), std::ssize(text), &character);
  text.remove_prefix(size > 0 ? size : 1);
  return size > 0 ? character : kBrokenByte;
}

void append_character(std::string& text, char32_t character) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  if (character == kBrokenByte) character = kReplacement;
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) characters += take_character(text);
  return characters;
}

bool is_ascii(std::string_view text) {
  return std::reduce(bytes_of(text), bytes_of(text) + text.size(), 0, std::bit_or()) < 0x80;
}

bool is_space(char32_t c) {
  if (c < 0x80) return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= ' ');
  return c == 0x85 || c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 ||
         c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000;
}

bool is_blank(std::string_view text) {
  while (!text.empty()) {
    const char32_t character = take_character(text);
    if (!separates_words(character) && !is_space(character) && character != kByteOrderMark) {
      return false;
    }
  }
  return true;
}

std::string normalize(std::string_view text, Normalization form) {
  if (is_blank(text)) return {};
  std::string tidy = collapse_spaces(text);
  if (passes_quick_check(tidy, form)) return tidy;
  tidy = in_form(tidy, form);
  return form == Normalization::kNfkc ? collapse_spaces(tidy) : tidy;  // NFKC makes new spaces.
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) append_character(valid, take_character(text));
  return valid;
}

std::string lower_case(std::string_view text) {
  std::string lower;
  for (bool after_letter = false; !text.empty();) {
    const char32_t character = take_character(text);
    if (character == U'\u0130') {
      lower += "i\u0307";
    } else if (character == U'\u03a3' && after_letter && !starts_with_cased(text)) {
      lower += "\u03c2";  // A sigma at the end of a word.
    } else {
      append_character(lower, utf8proc_tolower(static_cast<utf8proc_int32_t>(character)));
    }
    if (!is_case_ignorable(character)) after_letter = is_cased(character);
  }
  return lower;
}

bool ends_as_sentence(std::string_view text) {
  const std::u32string characters = characters_of(text);
  for (const char32_t c : std::views::reverse(characters)) {
    const auto character = static_cast<UChar32>(c);
    if (!is_space(c) && !u_hasBinaryProperty(character, UCHAR_QUOTATION_MARK))
      return u_hasBinaryProperty(character, UCHAR_S_TERM);
  }
  return false;
}

std::string without_nuls(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '\0', ' ');
  return spaced;
}

std::string one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return std::string(trim(text));
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::vector<std::string_view> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return words;
}

}  // namespace nmt
