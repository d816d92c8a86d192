// What kind of text a corpus is.
#pragma once

#include "nmt/data/sample.h"
#include "nmt/document/profile.h"

namespace nmt {

enum class TextUnit : uint8_t {
  kSentences,
  kWords,    // or short names, perhaps with tags
  kSymbols,  // from a small set, between spaces: phonemes, or text that is already split
};

struct SideDescription {
  TextUnit unit = TextUnit::kSentences;
  bool has_tags = false;
  bool is_decomposed = false;  // as it is written
  int alphabet = 0;            // different characters, in NFC
  int decomposed_alphabet = 0;
  uint64_t characters = 0;
};

struct CorpusDescription {
  uint64_t pairs = 0;
  size_t groups = 0;  // as CorpusSample has them
  SideDescription source, target;
  int alphabet = 0;  // of both sides
  bool dialogues = false;
  bool translates = false;  // As far as the lengths show, a target says what its source does.

  [[nodiscard]] bool is_of_words() const {
    return !dialogues && source.unit != TextUnit::kSentences && target.unit != TextUnit::kSentences;
  }
};

CorpusDescription describe(const CorpusSample& sample);
SourceProfile profile_of(const CorpusSample& sample);

}  // namespace nmt
