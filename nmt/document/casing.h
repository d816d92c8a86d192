// Capitals, by ICU's rules for no language in particular.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nmt {

enum class Casing : uint8_t {
  kOther,
  kFirst,  // It starts with a capital.
  kTitle,  // So do all its words, of which there are at least four.
  kUpper,  // It has capitals alone, and they are most of its letters.
};

Casing casing_of(std::string_view text);
std::string upper_case(std::string_view text);
std::string in_capitals(std::string_view text);  // The same, but with the capital sharp s, not SS.
std::string capitalized(std::string_view text);  // Only the first letter changes.

bool has_capital(std::string_view text);
bool has_letter(std::string_view text);
bool has_letter_or_digit(std::string_view text);

}  // namespace nmt
