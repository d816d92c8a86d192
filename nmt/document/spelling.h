// Brings words to the characters and the case that a model knows.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nmt/document/profile.h"

namespace nmt {

// The plain twin of a typographic quote, dash, space or compatibility form; nothing for a soft
// hyphen or another invisible character; and otherwise the character itself.
std::string plain_form(char32_t character);

bool has_emoji(std::string_view text);

class Speller {
 public:
  // Both must outlive it.
  Speller(const Tokenizer& tokenizer, const SourceProfile& profile)
      : tokenizer_(tokenizer), profile_(profile) {}

  // The word as it is if the model knows its characters, or else with plain ones, or in another
  // case. Nothing if it still has some that the model lacks.
  [[nodiscard]] std::optional<std::string> respelled(std::string_view word) const;
  // For such a word: without the accents that the model lacks.
  [[nodiscard]] std::string approximated(std::string_view word) const;
  // For a word whose own case says nothing: the case that suits the vocabulary.
  [[nodiscard]] std::string truecased(std::string_view word, bool starts_sentence) const;

  [[nodiscard]] bool is_token(std::string_view word) const { return cost(word) == 1; }
  // Whether the training text had a space before its full stops.
  [[nodiscard]] bool is_tokenized() const;

 private:
  [[nodiscard]] bool knows(std::string_view text) const;
  [[nodiscard]] int cost(std::string_view word) const;  // its tokens; unknown ones count for many

  const Tokenizer& tokenizer_;
  const SourceProfile& profile_;
};

}  // namespace nmt
