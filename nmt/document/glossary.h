// Terms, and the translations that must be used for them.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "nmt/types.h"

namespace nmt {

class Glossary {
 public:
  Glossary() = default;
  explicit Glossary(const Path& file);  // A table of two columns. Throws InputError.

  // A term in lower case matches any case. One with capitals matches only itself, or text that is
  // wholly in capitals. Null if there is none.
  [[nodiscard]] const std::string* find(std::string_view text) const;
  // Whether a term starts with this text, in any case.
  [[nodiscard]] bool may_continue(std::string_view text) const;

 private:
  struct Entry {
    std::string term, translation;
  };

  std::multimap<std::string, Entry> entries_;  // by the term in capitals
};

}  // namespace nmt
