#include "nmt/metrics/edits.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

constexpr size_t kMaxCells =
    1'000'000'000;  // of the table of distances, which take a second or two

template <class Item>
Errors errors_between(std::span<const Item> hypothesis, std::span<const Item> reference) {
  const int64_t length = std::ssize(reference);
  if (std::ranges::equal(hypothesis, reference)) return {0, length};
  if (hypothesis.size() * reference.size() > kMaxCells) return {NAN, length};
  std::vector<int> row(reference.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const Item& item : hypothesis) {
    int diagonal = row[0]++;
    for (size_t i = 0; i < reference.size(); ++i) {
      const int least =
          std::min({diagonal + (item == reference[i] ? 0 : 1), row[i] + 1, row[i + 1] + 1});
      diagonal = std::exchange(row[i + 1], least);
    }
  }
  return {static_cast<double>(row.back()), length};
}

std::u32string stripped(std::string_view text) {
  std::u32string characters = characters_of(text);
  while (!characters.empty() && is_space(characters.back())) characters.pop_back();
  return {std::ranges::find_if_not(characters, is_space), characters.end()};
}

// A space divides words, and so does any run of white space; a lone tab or no-break space does not.
std::vector<std::u32string> words_of(std::string_view text) {
  const std::u32string characters = stripped(text);
  std::vector<std::u32string> words(characters.empty() ? 0 : 1);
  for (auto next = characters.begin(); next != characters.end();) {
    const auto end = std::find_if_not(next, characters.end(), is_space);
    if (*next == ' ' || end - next > 1) {
      words.emplace_back();
      next = end;
    } else {
      words.back() += *next++;
    }
  }
  return words;
}

}  // namespace

Errors word_errors(std::string_view hypothesis, std::string_view reference) {
  return errors_between<std::u32string>(words_of(hypothesis), words_of(reference));
}

Errors character_errors(std::string_view hypothesis, std::string_view reference) {
  return errors_between<char32_t>(stripped(hypothesis), stripped(reference));
}

}  // namespace nmt
