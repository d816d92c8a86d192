// From a line as people write it to the segments that one model can translate.
#pragma once

#include <span>

#include "nmt/document/glossary.h"
#include "nmt/document/segment.h"
#include "nmt/document/spelling.h"

namespace nmt {

struct PreparationOptions {
  bool splits_sentences = false;
  int longest = 0;  // A segment of more tokens is divided. 0: none is.
  const Glossary* glossary = nullptr;
};

class Preparer {
 public:
  // The tokenizer must outlive it.
  Preparer(const Tokenizer& tokenizer, SourceProfile profile);
  Preparer(const Preparer&) = delete;

  // Every word of the line is in a segment's text, or is carried. A blank line has no segments.
  [[nodiscard]] std::vector<Segment> prepare(std::string_view line,
                                             const PreparationOptions& options) const;
  // Only the spelling and the case, for text that is not to be translated.
  [[nodiscard]] std::string respell(std::string_view line) const;

  [[nodiscard]] const SourceProfile& profile() const { return profile_; }

 private:
  struct Unit;

  [[nodiscard]] std::vector<Unit> units_of(std::string_view line, std::span<const size_t> starts,
                                           bool carries) const;
  [[nodiscard]] bool is_language_tag(std::string_view word) const;
  Casing recase(std::span<Unit> sentence) const;
  void spell(std::span<Unit> sentence, bool carries) const;
  [[nodiscard]] Segment segment_of(std::span<Unit> sentence, bool carries) const;

  const Tokenizer& tokenizer_;
  SourceProfile profile_;
  Speller speller_;
  bool is_split_;  // The input comes as subwords, so its words are not what they seem.
  bool is_tokenized_;
  bool keeps_case_;  // Capitals mean something to the model, as in its tags.
};

}  // namespace nmt
