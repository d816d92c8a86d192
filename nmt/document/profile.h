// What a model's training showed it, which decides how other text is prepared for it.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "nmt/document/boundaries.h"
#include "nmt/text/tokenizer.h"

namespace nmt {

enum class SourceKind : uint8_t {
  kSentences,
  kParagraphs,
  kWords,    // such as their pronunciations or their forms
  kReplies,  // or any other targets that do not say what the source does
};

constexpr std::string_view names(SourceKind) { return "sentences|paragraphs|words|replies"; }

struct SourceProfile {
  SourceKind kind = SourceKind::kSentences;
  std::set<char32_t> characters;  // in NFC, without the very rare
  SentenceHints hints;
  bool copies_numbers = true;
  bool has_capitals = false;  // Lines in capitals are usual.

  void add(const SourceProfile& earlier);  // that of the model which is fine-tuned
};

// What the vocabulary shows, for a model that has recorded nothing.
SourceProfile profile_of(const Tokenizer& tokenizer);

constexpr int kOutputSlack = 10;  // tokens

// In tokens, without </s>. 0: unknown.
struct TrainingLengths {
  int longest_source = 0;
  int longest_target = 0;
  double ratio = 0;  // All but one pair in 1,000 have target <= ratio * source + kOutputSlack.

  void add(const TrainingLengths& earlier);
  [[nodiscard]] int output_limit(int source_length) const;
};

}  // namespace nmt
