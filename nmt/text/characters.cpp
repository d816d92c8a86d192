#include "nmt/text/characters.h"

#include <algorithm>

#include "nmt/io/text_check.h"
#include "nmt/io/unicode.h"

namespace nmt {
namespace {

constexpr std::string_view kSeparators = ";|,";
constexpr size_t kMaxTags = 1000;

size_t first_separator(std::string_view word) {
  const size_t place = word.find_first_of(kSeparators);
  return place > 0 && place < word.size() - 1 ? place : word.npos;
}

bool is_in_capitals(std::string_view word) {
  const auto between = [](char first, char last) {
    return [=](char letter) { return letter >= first && letter <= last; };
  };
  return is_ascii(word) && std::ranges::none_of(word, between('a', 'z')) &&
         (std::ranges::any_of(word, between('A', 'Z')) ||
          std::ranges::all_of(word, between('0', '9')));
}

// Lists if the line has any, and otherwise its words in capitals, but never all its words.
std::vector<bool> tag_words(const std::vector<std::string_view>& words) {
  const auto is_list = [](std::string_view word) { return first_separator(word) != word.npos; };
  const bool has_list = std::ranges::any_of(words, is_list);
  std::vector<bool> tags;
  tags.reserve(words.size());
  for (const std::string_view word : words)
    tags.push_back(has_list ? is_list(word) : is_in_capitals(word));
  if (std::ranges::count(tags, false) == 0) tags.assign(words.size(), false);
  return tags;
}

std::vector<std::string> split_tags(std::string_view word) {
  const size_t first = first_separator(word);
  const char separator = first == word.npos ? kSeparators[0] : word[first];
  std::vector<std::string> tags;
  for (const std::string_view tag : split_words(word, {&separator, 1}))
    tags.push_back(separator + std::string(tag));
  return tags;
}

}  // namespace

bool is_tag(std::string_view token) {
  return token.size() > 1 && kSeparators.find(token[0]) != kSeparators.npos;
}

CharacterSplitter::CharacterSplitter(const std::vector<std::string>& tokens, bool has_tags)
    : has_tags_(has_tags) {
  for (const std::string& token : tokens) {
    has_tags_ |= is_tag(token);
    if (!is_tag(token) && characters_of(token).size() > 1) reserved_.push_back(token);
  }
  std::ranges::stable_sort(reserved_, std::greater(), &std::string::size);
}

void CharacterSplitter::split_word(std::string_view word, std::vector<std::string>& tokens) const {
  while (!word.empty()) {
    const auto whole =
        std::ranges::find_if(reserved_, [&](auto& token) { return word.starts_with(token); });
    if (whole == reserved_.end()) {
      append_character(tokens.emplace_back(), take_character(word));
    } else {
      word.remove_prefix(tokens.emplace_back(*whole).size());
    }
  }
}

std::vector<std::string> CharacterSplitter::split(std::string_view text) const {
  const std::vector<std::string_view> words = split_words(text);
  const std::vector<bool> tags = has_tags_ ? tag_words(words) : std::vector<bool>(words.size());
  std::vector<std::string> tokens;
  for (size_t i = 0; i < words.size(); ++i) {
    if (i > 0) tokens.emplace_back(kPieceMarker);
    if (tags[i]) {
      std::ranges::move(split_tags(words[i]), std::back_inserter(tokens));
    } else {
      split_word(words[i], tokens);
    }
  }
  return tokens;
}

std::string CharacterSplitter::join(const std::vector<std::string>& tokens) const {
  std::string text;
  for (const std::string& token : tokens) {
    const bool opens_list = is_tag(token) && (text.empty() || text.back() == ' ');
    text += token == kPieceMarker ? " " : token.substr(opens_list ? 1 : 0);
  }
  return text;
}

void TagSurvey::add(std::string_view line) {
  if (tags_.size() > kMaxTags) return;
  const std::vector<std::string_view> words = split_words(line);
  const std::vector<bool> tags = tag_words(words);
  ++lines_;
  tagged_lines_ += std::ranges::count(tags, true) > 0 ? 1 : 0;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!tags[i]) continue;
    for (std::string& tag : split_tags(words[i])) {
      ++occurrences_;
      tags_.insert(std::move(tag));
    }
  }
}

bool TagSurvey::has_tags() const {
  return !tags_.empty() && tags_.size() <= kMaxTags && 10 * tagged_lines_ >= 9 * lines_ &&
         occurrences_ >= 3 * std::ssize(tags_);
}

std::vector<std::string_view> untagged_words(std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  const std::vector<bool> tags = tag_words(words);
  std::vector<std::string_view> others;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!tags[i]) others.push_back(words[i]);
  }
  return others;
}

}  // namespace nmt
