#include "nmt/metrics/bleu_tokenizers.h"

#include <utf8proc.h>

#include <algorithm>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

using Characters = std::u32string;

bool is_digit(char32_t c) { return c >= '0' && c <= '9'; }
bool is_not_digit(char32_t c) { return !is_digit(c); }
bool is_period_or_comma(char32_t c) { return c == '.' || c == ','; }
bool is_dash(char32_t c) { return c == '-'; }
bool is_ascii_symbol(char32_t c) {
  return std::u32string_view(U"!\"#$%&()*+/:;<=>?@[\\]^_`{|}~").find(c) != Characters::npos;
}

char category(char32_t c) { return *utf8proc_category_string(static_cast<utf8proc_int32_t>(c)); }
bool is_not_number(char32_t c) { return category(c) != 'N'; }
bool is_punctuation(char32_t c) { return category(c) == 'P'; }
bool is_symbol(char32_t c) { return category(c) == 'S'; }

using CharacterClass = bool (*)(char32_t);

Characters set_apart(const Characters& text, CharacterClass wanted) {
  Characters result;
  for (const char32_t c : text) result += wanted(c) ? Characters{' ', c, ' '} : Characters{c};
  return result;
}

enum class Apart { kFirst, kSecond };

// Puts spaces round one character of each matching pair. Like the regular expressions that define
// the tokenizers, it takes matches from the left and never lets them overlap.
Characters split_pairs(const Characters& text, CharacterClass first, CharacterClass second,
                       Apart apart) {
  Characters result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i + 1 < text.size() && first(text[i]) && second(text[i + 1])) {
      result += apart == Apart::kFirst ? Characters{' ', text[i], ' ', text[i + 1]}
                                       : Characters{text[i], ' ', text[i + 1], ' '};
      ++i;
    } else {
      result += text[i];
    }
  }
  return result;
}

void replace_all(Characters& text, std::u32string_view from, std::u32string_view to) {
  for (size_t at = text.find(from); at != Characters::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

Characters space_punctuation(Characters text) {
  text = set_apart(text, is_ascii_symbol);
  text = split_pairs(text, is_not_digit, is_period_or_comma, Apart::kSecond);
  text = split_pairs(text, is_period_or_comma, is_not_digit, Apart::kFirst);
  return split_pairs(text, is_digit, is_dash, Apart::kSecond);
}

Characters space_13a(Characters text) {
  replace_all(text, U"<skipped>", U"");
  replace_all(text, U"-\n", U"");
  replace_all(text, U"&quot;", U"\"");
  replace_all(text, U"&amp;", U"&");
  replace_all(text, U"&lt;", U"<");
  replace_all(text, U"&gt;", U">");
  return space_punctuation(U' ' + text + U' ');
}

Characters space_intl(Characters text) {
  text = split_pairs(text, is_not_number, is_punctuation, Apart::kSecond);
  text = split_pairs(text, is_punctuation, is_not_number, Apart::kFirst);
  return set_apart(text, is_symbol);
}

using CharacterRange = std::pair<char32_t, char32_t>;

bool is_among(char32_t c, std::initializer_list<CharacterRange> ranges) {
  return std::ranges::any_of(ranges,
                             [c](auto range) { return c >= range.first && c <= range.second; });
}

// sacreBLEU's ranges as they act: the one meant to start at U+20000 covers U+2001 to U+2A6D.
bool is_chinese_for_bleu(char32_t c) {
  return is_among(c, {{0x2001, 0x2a6d},
                      {0x2e80, 0x2fdf},
                      {0x2ff0, 0x303f},
                      {0x3100, 0x312f},
                      {0x31a0, 0x31ef},
                      {0x3200, 0x4db5},
                      {0x4e00, 0x9fbb},
                      {0xf900, 0xfa2d},
                      {0xfa30, 0xfa6a},
                      {0xfa70, 0xfad9},
                      {0xfe10, 0xfe1f},
                      {0xfe30, 0xfe4f},
                      {0xff00, 0xffef}});
}

Characters space_zh(Characters text) {
  text.erase(text.begin(), std::ranges::find_if_not(text, is_space));
  return space_punctuation(set_apart(text, is_chinese_for_bleu));
}

bool is_han(char32_t c) { return is_among(c, {{0x3400, 0x4dbf}, {0x4e00, 0x9fff}}); }

// Thai, Lao, Tibetan, Myanmar, Khmer and kana.
bool is_other_unspaced(char32_t c) {
  return is_among(c, {{0xe00, 0x109f}, {0x1780, 0x17ff}, {0x3040, 0x30ff}});
}

}  // namespace

std::string tokenize_for_bleu(std::string_view line, BleuTokenizer tokenizer) {
  Characters text = characters_of(line);
  while (!text.empty() && is_space(text.back())) text.pop_back();
  if (tokenizer == BleuTokenizer::k13a) text = space_13a(text);
  if (tokenizer == BleuTokenizer::kIntl) text = space_intl(text);
  if (tokenizer == BleuTokenizer::kZh) text = space_zh(text);

  std::string words;
  bool apart = false;
  for (const char32_t c : text) {
    if (!is_space(c)) {
      if (apart && !words.empty()) words += ' ';
      append_character(words, c);
    }
    apart = is_space(c) || tokenizer == BleuTokenizer::kChar;
  }
  return words;
}

std::optional<BleuTokenizer> better_tokenizer(std::span<const std::string> references,
                                              BleuTokenizer tokenizer) {
  constexpr size_t kSample = 1000;
  references = references.first(std::min(references.size(), kSample));
  int64_t characters = 0;
  int64_t words = 0;
  int64_t han = 0;
  int64_t others = 0;
  for (const std::string& line : references) {
    const Characters text = characters_of(line);
    characters += std::ssize(text);
    words += std::ssize(split_words(line));
    han += std::ranges::count_if(text, is_han);
    others += std::ranges::count_if(text, is_other_unspaced);
  }
  // Text that a segmenter has been through has short words, and several on a line.
  const bool unspaced = 3 * (han + others) > characters &&
                        (han + others > 6 * words || 2 * words < 3 * std::ssize(references));
  const BleuTokenizer best = han > 9 * others ? BleuTokenizer::kZh : BleuTokenizer::kChar;
  if (!unspaced || tokenizer == best || tokenizer == BleuTokenizer::kChar) return std::nullopt;
  return best;
}

}  // namespace nmt
