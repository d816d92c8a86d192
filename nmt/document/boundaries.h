// Where words, sentences, links and numbers begin and end. All text is valid UTF-8, and places in
// it count bytes.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace nmt {

struct TextSpan {
  size_t begin = 0, end = 0;

  [[nodiscard]] std::string_view in(std::string_view text) const {
    return text.substr(begin, end - begin);
  }
  [[nodiscard]] bool overlaps(TextSpan other) const {
    return begin < other.end && other.begin < end;
  }
};

// Words, also in scripts without spaces, and each mark or emoji between them, but not the spaces.
std::vector<TextSpan> words_and_marks(std::string_view text);

// What a corpus shows of its sentences' ends.
struct SentenceHints {
  std::set<std::string> abbreviations;  // as abbreviation_key() spells them
  std::set<std::string> openers;        // Words that start a sentence even if no stop comes before.
};

// The first is 0. The text may be raw or tokenised, and cased or not.
std::vector<size_t> sentence_starts(std::string_view text, const SentenceHints& hints);
// In lower case, and with 0 for any short number, which a stop may make an ordinal.
std::string abbreviation_key(std::string_view word);

struct Literal : TextSpan {
  bool is_number = false;  // of three digits or more; otherwise a link, an address or a handle
};

std::vector<Literal> find_literals(std::string_view text);

// Whether a character's script puts no spaces between its words or its sentences.
bool is_unspaced(char32_t character);

}  // namespace nmt
