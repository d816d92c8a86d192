// Splits text into characters, and a list of tags such as "V;PST" into a token for each tag.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace nmt {

// A space is spelt U+2581. A tag's token starts with its separator, as in ";V" and ";PST".
class CharacterSplitter {
 public:
  CharacterSplitter() = default;
  // Of a vocabulary's tokens, those of several characters are tags, or else are never split.
  explicit CharacterSplitter(const std::vector<std::string>& tokens, bool has_tags = false);

  [[nodiscard]] std::vector<std::string> split(std::string_view text) const;
  [[nodiscard]] std::string join(const std::vector<std::string>& tokens) const;
  [[nodiscard]] bool has_tags() const { return has_tags_; }

 private:
  void split_word(std::string_view word, std::vector<std::string>& tokens) const;

  std::vector<std::string> reserved_;  // the longest first
  bool has_tags_ = false;
};

bool is_tag(std::string_view token);

// Finds out whether nearly every line has other text beside tags from a small set.
class TagSurvey {
 public:
  void add(std::string_view line);
  [[nodiscard]] bool has_tags() const;

 private:
  std::set<std::string, std::less<>> tags_;
  int64_t lines_ = 0;
  int64_t tagged_lines_ = 0;
  int64_t occurrences_ = 0;
};

// The line's words but for those that could be tags.
std::vector<std::string_view> untagged_words(std::string_view line);

}  // namespace nmt
