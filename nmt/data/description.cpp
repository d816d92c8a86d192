#include "nmt/data/description.h"

#include <algorithm>
#include <set>

#include "nmt/document/boundaries.h"
#include "nmt/document/casing.h"
#include "nmt/text/characters.h"

namespace nmt {
namespace {

constexpr size_t kMostSymbols = 1000;
constexpr size_t kMostAbbreviations = 500;
constexpr uint64_t kRareCharacter =
    500'000;  // One that comes less than once in so many is not learnt.

TextUnit unit_of(const CorpusSample& sample, Side side, bool has_tags) {
  std::set<std::string> different;
  double words = 0;
  double numbers = 0;
  double characters = 0;
  double sentences = 0;
  for (const SampledPair& pair : sample.pairs) {
    const std::string line = normalize(pair[side], Normalization::kNfc);
    for (const std::string_view word : has_tags ? untagged_words(line) : split_words(line)) {
      ++words;
      numbers += word.find_first_of("0123456789") != word.npos ? 1 : 0;
      characters += std::ssize(characters_of(word));
      if (different.size() <= kMostSymbols) different.emplace(word);
    }
    sentences += ends_as_sentence(line) ? 1 : 0;
  }
  const double lines = std::ssize(sample.pairs);
  if (words >= 2 * lines && characters <= 3 * words && different.size() <= kMostSymbols &&
      (words >= 3 * std::ssize(different) || characters <= 1.5 * words)) {
    return TextUnit::kSymbols;
  }
  // Dates and sums have more parts, and few of them are words. A sequence has a tiny alphabet.
  const double most_words = 3 * numbers > words ? 5 : 2.5;
  const bool is_sequence = words == lines && sample.characters[static_cast<int>(side)].size() <= 30;
  const bool short_entries = words <= most_words * lines &&
                             (characters <= 8 * most_words * lines || is_sequence) &&
                             2 * sentences < lines;
  return short_entries ? TextUnit::kWords : TextUnit::kSentences;
}

SideDescription describe(const CorpusSample& sample, Side side) {
  TagSurvey tags;
  int composed = 0;
  int decomposed = 0;
  for (const SampledPair& pair : sample.pairs) {
    const std::string line = normalize(pair[side], Normalization::kNone);
    tags.add(line);
    composed += line != normalize(line, Normalization::kNfd) ? 1 : 0;
    decomposed += line != normalize(line, Normalization::kNfc) ? 1 : 0;
  }
  SideDescription result{.unit = unit_of(sample, side, tags.has_tags()),
                         .has_tags = tags.has_tags(),
                         .is_decomposed = decomposed > composed};
  std::set<char32_t> parts;
  for (const auto& [character, count] : sample.characters[static_cast<int>(side)]) {
    ++result.alphabet;
    result.characters += count;
    std::string alone;
    append_character(alone, character);
    std::ranges::copy(characters_of(normalize(alone, Normalization::kNfd)),
                      std::inserter(parts, parts.end()));
  }
  result.decomposed_alphabet = static_cast<int>(parts.size());
  return result;
}

// A small sample has the benefit of the doubt.
bool translates(const CorpusSample& sample) {
  Correlation lengths;
  for (const SampledPair& pair : sample.pairs) lengths.add(pair.log_bytes[0], pair.log_bytes[1]);
  return !sample.dialogues && (lengths.count() < 200 || lengths.value() >= 0.4);
}

// The words that come before a full stop within a line more often than at its end.
std::set<std::string> abbreviations_of(const CorpusSample& sample) {
  std::map<std::string, std::array<int, 3>> counts;  // with a stop within, at the end; without one
  for (const SampledPair& pair : sample.pairs) {
    const std::vector<std::string_view> words = split_words(pair[Side::kSource]);
    for (const std::string_view& word : words) {
      const bool stop = word.size() > 1 && word.ends_with('.');
      ++counts[abbreviation_key(word.substr(0, word.size() - (stop ? 1 : 0)))]
              [!stop                    ? 2
               : &word == &words.back() ? 1
                                        : 0];
    }
  }
  std::set<std::string> found;
  for (const auto& [word, count] : counts) {
    if (!word.empty() && count[0] >= 2 &&
        count[0] > count[1] + (word == abbreviation_key("1") ? 0 : count[2]) &&
        found.size() < kMostAbbreviations) {
      found.insert(word);
    }
  }
  return found;
}

// Where sentences often lack their stop: the capitalised words that start many, and come nowhere
// else.
std::set<std::string> openers_of(const CorpusSample& sample) {
  std::map<std::string_view, std::array<size_t, 2>> counts;  // at the start; after a word
  size_t open_ends = 0;
  for (const SampledPair& pair : sample.pairs) {
    const std::vector<std::string_view> words = split_words(pair[Side::kSource]);
    open_ends += ends_as_sentence(pair[Side::kSource]) ? 0 : 1;
    for (size_t i = 0; i < words.size(); ++i) {
      if (has_capital(words[i]) && (i == 0 || !ends_as_sentence(words[i - 1])))
        ++counts[words[i]][i == 0 ? 0 : 1];
    }
  }
  std::set<std::string> found;
  for (const auto& [word, count] : counts) {
    if (50 * open_ends > sample.pairs.size() && count[0] >= 50 * (count[1] + 1))
      found.emplace(word);
  }
  return found;
}

// Not if the model is to spell them out, or to compute with them.
bool copies_numbers(const CorpusSample& sample) {
  constexpr std::string_view kDigits = "0123456789";
  int numbers = 0;
  int copied = 0;
  for (const SampledPair& pair : sample.pairs) {
    const std::string_view source = pair[Side::kSource];
    const std::string_view rest =
        source.substr(std::min(source.find_first_of(kDigits), source.size()));
    const std::string_view number = rest.substr(0, rest.find_first_not_of(kDigits));
    if (number.size() < 3) continue;
    ++numbers;
    copied += pair[Side::kTarget].find(number) != std::string::npos ? 1 : 0;
  }
  return numbers < 10 || 2 * copied > numbers;
}

}  // namespace

CorpusDescription describe(const CorpusSample& sample) {
  auto both = sample.characters[0];
  both.insert(sample.characters[1].begin(), sample.characters[1].end());
  return {.pairs = sample.size,
          .groups = sample.groups,
          .source = describe(sample, Side::kSource),
          .target = describe(sample, Side::kTarget),
          .alphabet = static_cast<int>(both.size()),
          .dialogues = sample.dialogues,
          .translates = translates(sample)};
}

SourceProfile profile_of(const CorpusSample& sample) {
  const CorpusDescription corpus = describe(sample);
  SourceProfile profile{.hints = {abbreviations_of(sample), openers_of(sample)},
                        .copies_numbers = copies_numbers(sample)};
  size_t paragraphs = 0;
  size_t in_capitals = 0;
  for (const SampledPair& pair : sample.pairs) {
    paragraphs += sentence_starts(pair[Side::kSource], profile.hints).size() > 1 ? 1 : 0;
    in_capitals += casing_of(pair[Side::kSource]) == Casing::kUpper ? 1 : 0;
  }
  profile.has_capitals = 20 * in_capitals > sample.pairs.size();
  profile.kind = corpus.is_of_words()                   ? SourceKind::kWords
                 : !corpus.translates                   ? SourceKind::kReplies
                 : 4 * paragraphs > sample.pairs.size() ? SourceKind::kParagraphs
                                                        : SourceKind::kSentences;
  for (const auto& [character, count] : sample.characters[0]) {
    if (profile.kind == SourceKind::kWords || count * kRareCharacter >= corpus.source.characters)
      profile.characters.insert(character);
  }
  return profile;
}

}  // namespace nmt
