#include "nmt/io/strict_json.h"

#include <algorithm>
#include <charconv>

namespace nmt {
namespace {

constexpr size_t kEscapeBytes = 6;  // of a code unit

// Whether the text starts with an escape of one of the 1,024 surrogates from `first` on.
bool starts_with_surrogate(std::string_view text, unsigned first) {
  if (text.size() < kEscapeBytes || !text.starts_with("\\u")) return false;
  unsigned unit = 0;
  std::from_chars(text.data() + 2, text.data() + kEscapeBytes, unit, 16);
  return unit >= first && unit < first + 0x400;
}

bool take_non_finite(std::string_view& text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (!text.starts_with(word)) continue;
    text.remove_prefix(word.size());
    return true;
  }
  return false;
}

}  // namespace

void StrictJson::take_escape(std::string_view& text, std::string& json) {
  const bool high = starts_with_surrogate(text, 0xd800);
  const bool pair = high && starts_with_surrogate(text.substr(kEscapeBytes), 0xdc00);
  const bool half = !pair && (high || starts_with_surrogate(text, 0xdc00));
  const std::string_view escape = text.substr(0, pair ? 2 * kEscapeBytes : half ? kEscapeBytes : 2);
  json += half ? "\\ufffd" : escape;
  found_half_pair_ |= half;
  text.remove_prefix(escape.size());
}

std::string StrictJson::convert(std::string_view part) {
  held_ += part;
  std::ranges::replace(held_, '\0', ' ');
  const size_t lookahead = held_.ends_with('\n') ? 0 : 2 * kEscapeBytes;
  std::string json;
  json.reserve(held_.size());
  std::string_view text = held_;
  while (text.size() > lookahead) {
    if (in_string_ && text[0] == '\\') {
      take_escape(text, json);
    } else if (!in_string_ && take_non_finite(text)) {
      json += "null";
    } else {
      in_string_ ^= text[0] == '"';
      json += text[0];
      text.remove_prefix(1);
    }
  }
  held_.erase(0, held_.size() - text.size());
  return json;
}

}  // namespace nmt
