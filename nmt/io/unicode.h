// Characters, white space and normalisation.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "nmt/types.h"

namespace nmt {

constexpr char32_t kByteOrderMark = 0xfeff;
constexpr char32_t kBrokenByte = 0x110000;  // Beyond Unicode.

// Removes the first character from `text`, which is not empty. Where that is not valid UTF-8,
// removes one byte and returns kBrokenByte.
char32_t take_character(std::string_view& text);
void append_character(std::string& text, char32_t character);
std::u32string characters_of(std::string_view text);

bool is_ascii(std::string_view text);
// Unicode's white space, as Python's str.split() has it.
bool is_space(char32_t character);
// Whether there is nothing but white space and control characters.
bool is_blank(std::string_view text);

// The text that tokenizers see: in the given form, with single spaces between words and none at the
// ends. Control characters and line separators count as spaces; no-break spaces stay.
std::string normalize(std::string_view text, Normalization form);

// With U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);
// As Python's str.lower().
std::string lower_case(std::string_view text);
// Whether its last mark, before any quotes, is a full stop or its like in any script.
bool ends_as_sentence(std::string_view text);
// With spaces for NULs, at which parsers would stop.
std::string without_nuls(std::string_view text);
// With spaces for line ends, and trimmed.
std::string one_line(std::string text);

// Without spaces and tabs at the ends.
std::string_view trim(std::string_view text);

// The non-empty parts of `text` between any of the ASCII `separators`.
std::vector<std::string_view> split_words(std::string_view text, std::string_view separators = " ");

}  // namespace nmt
