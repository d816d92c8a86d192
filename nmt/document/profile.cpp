#include "nmt/document/profile.h"

#include <algorithm>
#include <cmath>

#include "nmt/document/casing.h"
#include "nmt/document/spelling.h"
#include "nmt/text/vocabulary.h"

namespace nmt {

void SourceProfile::add(const SourceProfile& earlier) {
  if (kind == SourceKind::kWords && earlier.kind != SourceKind::kReplies)
    kind = earlier.kind;  // a list of terms
  characters.insert(earlier.characters.begin(), earlier.characters.end());
  hints.abbreviations.insert(earlier.hints.abbreviations.begin(),
                             earlier.hints.abbreviations.end());
}

SourceProfile profile_of(const Tokenizer& tokenizer) {
  SourceProfile profile;
  const int tokens = tokenizer.size(Side::kSource) - kSpecialCount;
  int64_t characters = 0;
  int in_capitals = 0;
  for (int32_t id = kSpecialCount; id < tokenizer.size(Side::kSource); ++id) {
    const std::string token = normalize(tokenizer.token(Side::kSource, id), Normalization::kNfc);
    const std::u32string own = characters_of(token);
    profile.characters.insert(own.begin(), own.end());
    characters += std::ssize(own);
    in_capitals += casing_of(token) == Casing::kUpper ? 1 : 0;
  }
  const bool symbols = tokenizer.settings().source.kind != TokenizerKind::kSentencePiece &&
                       tokenizer.marker(Side::kSource).empty() && tokens <= 1000 &&
                       characters <= 3 * int64_t{tokens};
  profile.kind = symbols ? SourceKind::kWords : SourceKind::kSentences;
  profile.has_capitals = symbols || 2 * in_capitals > tokens;

  // A vocabulary has even the rarest character, but it lists the common ones first.
  const auto rank = [&](const std::string& text) {
    const Ids ids = tokenizer.encode(Side::kSource, text);
    return ids.size() < 2 ? 0 : ids[ids.size() - 2] == kUnknownId ? INT32_MAX : ids[ids.size() - 2];
  };
  std::erase_if(profile.characters, [&](char32_t character) {
    std::string written;
    append_character(written, character);
    const std::string plain = plain_form(character);
    const bool joins_letters =
        character == 0x200c || character == 0x200d;  // part of some spellings
    return plain != written && !joins_letters && (is_blank(written) || rank(plain) < rank(written));
  });
  return profile;
}

void TrainingLengths::add(const TrainingLengths& earlier) {
  longest_source =
      earlier.longest_source == 0 ? 0 : std::max(longest_source, earlier.longest_source);
  longest_target = std::max(longest_target, earlier.longest_target);
  ratio = std::max(ratio, earlier.ratio);
}

int TrainingLengths::output_limit(int source_length) const {
  constexpr double kMargin = 1.25;
  const double learnt = std::min(kMargin * ratio * source_length, 2.0 * longest_target);
  return std::max(2 * source_length, static_cast<int>(std::ceil(learnt))) + kOutputSlack;
}

}  // namespace nmt
