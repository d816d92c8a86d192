// Python's json module writes NaN, Infinity and halves of surrogate pairs, which are not JSON.
#pragma once

#include <string>
#include <string_view>

namespace nmt {

// Turns those numbers into null, and each half into U+FFFD. A NUL becomes a space.
class StrictJson {
 public:
  // A line may come in parts, of which the last has the LF. Until then a few bytes are held back.
  std::string convert(std::string_view part);
  [[nodiscard]] bool found_half_pair() const { return found_half_pair_; }

 private:
  void take_escape(std::string_view& text, std::string& json);

  std::string held_;
  bool in_string_ = false;
  bool found_half_pair_ = false;
};

}  // namespace nmt
