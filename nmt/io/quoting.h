// Spreadsheets save the cell `say "hi"` as `"say ""hi"""`, while in other files a quote is text.
// One field is ambiguous, so the choice is made for the whole file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nmt {

// The cell's text, if `field` is quoted as a spreadsheet would do it.
std::optional<std::string> unquote(std::string_view field);
std::string quote(std::string_view cell);

class QuotingEvidence {
 public:
  void observe(std::string_view field);

  // Every quote in the file fits the spreadsheets' rule.
  [[nodiscard]] bool is_possible() const { return quoted_ > 0 && !has_bare_quote_; }
  // In addition, a quote is doubled or every field is quoted.
  [[nodiscard]] bool is_certain() const {
    return is_possible() && (has_doubled_quote_ || quoted_ == fields_);
  }
  // In addition, several fields are quoted, and they are just those that have a comma.
  [[nodiscard]] bool follows_commas() const { return is_possible() && quoted_ > 1 && by_commas_; }

 private:
  int64_t fields_ = 0;
  int64_t quoted_ = 0;
  bool has_doubled_quote_ = false;
  bool has_bare_quote_ = false;
  bool by_commas_ = true;
};

}  // namespace nmt
