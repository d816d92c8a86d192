// Vocabularies that are lists: of words that white space separates, or of characters.
#include <algorithm>
#include <unordered_map>

#include "nmt/text/characters.h"
#include "nmt/text/vocabulary.h"
#include "nmt/text/word_list.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr std::string_view kUnknownToken = kSpecialTokens[kUnknownId];
constexpr size_t kMaxCountedWords = 2'000'000;
constexpr int kLeastGrowth = 10'000;

class ListVocabulary : public Vocabulary {
 public:
  // `words` follow the specials.
  ListVocabulary(std::vector<std::string> words, Splitting splitting) : words_(std::move(words)) {
    if (splitting.kind == TokenizerKind::kChar) characters_.emplace(words_);
    for (const std::string_view special : kSpecialTokens) (file_ += special) += '\n';
    for (int32_t i = 0; i < std::ssize(words_); ++i) {
      (file_ += words_[i]) += '\n';
      ids_.emplace(words_[i], kSpecialCount + i);
    }
    // A file may spell a word in another form than the text will have. An exact entry wins.
    for (int32_t i = 0; i < std::ssize(words_); ++i) {
      ids_.try_emplace(normalize(words_[i], splitting.normalization), kSpecialCount + i);
    }
  }

  Ids encode(std::string_view text) const override {
    Ids ids;
    for (const std::string& token : split(text)) {
      const auto found = ids_.find(token);
      ids.push_back(found == ids_.end() ? kUnknownId : found->second);
    }
    return ids;
  }

  std::vector<std::string> split(std::string_view text) const override {
    if (characters_) return characters_->split(text);
    const std::vector<std::string_view> words = split_words(text);
    return {words.begin(), words.end()};
  }

  std::string join(const std::vector<std::string>& tokens) const override {
    if (characters_) return characters_->join(tokens);
    std::string text;
    for (const std::string& word : tokens) text += text.empty() ? word : ' ' + word;
    return text;
  }

  std::string token(int32_t id) const override { return words_[id - kSpecialCount]; }
  int size() const override { return kSpecialCount + static_cast<int>(words_.size()); }
  std::string_view file_bytes() const override { return file_; }

 private:
  std::vector<std::string> words_;
  std::unordered_map<std::string, int32_t> ids_;
  std::string file_;
  std::optional<CharacterSplitter> characters_;
};

using WordCounts = std::unordered_map<std::string, int64_t>;

// Bounds the memory for counting by dropping the rarest words, until half of `limit` remain.
void prune_rare_words(WordCounts& counts, size_t limit) {
  for (int64_t rare = 1; counts.size() > limit / 2; rare *= 2) {
    std::erase_if(counts, [&](const auto& entry) { return entry.second <= rare; });
  }
}

bool has_tags(const SideText& text) {
  return std::ranges::any_of(kSides, [&](Side side) {
    if (text.side.value_or(side) != side) return false;
    TagSurvey survey;
    SideText{text.text, text.settings, side}.for_each(
        [&](std::string_view line, Normalization form) { survey.add(normalize(line, form)); });
    return survey.has_tags();
  });
}

// Appends the most frequent of the text's other tokens to `tokens`, up to `max_size` with the
// specials.
SharedVocabulary extended(std::vector<std::string> tokens, const SideText& text, int max_size,
                          bool with_tags) {
  const bool by_characters = text.splitting().kind == TokenizerKind::kChar;
  const CharacterSplitter characters =
      by_characters ? CharacterSplitter(tokens, with_tags) : CharacterSplitter();
  const size_t limit = std::max<size_t>(kMaxCountedWords, 4 * static_cast<size_t>(max_size));
  WordCounts counts;
  text.for_each([&](std::string_view sentence, Normalization form) {
    const std::string normal = normalize(sentence, form);
    if (by_characters) {
      for (const std::string& token : characters.split(normal)) ++counts[token];
    } else {
      for (const std::string_view word : split_words(normal)) ++counts[std::string(word)];
    }
    if (counts.size() > limit) prune_rare_words(counts, limit);
  });
  counts.erase(std::string(kUnknownToken));
  if (counts.empty()) throw InputError("the training text has no words to learn");
  for (const std::string& token : tokens) {
    counts.erase(token);
    counts.erase(normalize(token, text.splitting().normalization));
  }

  std::vector<std::pair<int64_t, std::string_view>> ranking;  // By falling count, then spelling.
  ranking.reserve(counts.size());
  for (const auto& [word, times] : counts) ranking.emplace_back(-times, word);
  std::sort(ranking.begin(), ranking.end());
  const size_t room = max_size - kSpecialCount - tokens.size();
  if (by_characters && ranking.size() > room) {
    warn(
        "the text has {} different characters, too many for --vocab-size {}; the rarest {} will "
        "be unknown",
        ranking.size(), max_size, ranking.size() - room);
  }
  ranking.resize(std::min(ranking.size(), room));
  for (const auto& entry : ranking) tokens.emplace_back(entry.second);
  return std::make_shared<ListVocabulary>(std::move(tokens), text.splitting());
}

}  // namespace

SharedVocabulary load_list(const Path& path, Splitting splitting, int max_size) {
  std::vector<std::string> words = read_word_list(path);
  if (words.empty()) throw InputError("the vocabulary {} has no words", path.string());
  if (std::ssize(words) > max_size - kSpecialCount) {
    inform("Using the first {} of the {} words in {}, for --vocab-size {}",
           max_size - kSpecialCount, words.size(), path.string(), max_size);
    words.resize(max_size - kSpecialCount);
  }
  return std::make_shared<ListVocabulary>(std::move(words), splitting);
}

SharedVocabulary learn_list(const SideText& text, int max_size,
                            const std::vector<std::string>& reserved) {
  return extended(reserved, text, max_size,
                  text.splitting().kind == TokenizerKind::kChar && has_tags(text));
}

// At most to twice its size, since every word costs time and memory.
SharedVocabulary grow_list(const Vocabulary& old, const SideText& text) {
  std::vector<std::string> tokens;
  for (int32_t id = kSpecialCount; id < old.size(); ++id) tokens.push_back(old.token(id));
  const int size = std::min(old.size() + std::max(old.size(), kLeastGrowth), kMaxVocabulary);
  return extended(std::move(tokens), text, size, /*with_tags=*/false);
}

}  // namespace nmt
