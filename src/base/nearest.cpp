#include "src/base/nearest.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace nmt {
namespace {

// Swapping two neighbours is one edit.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> rows(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(rows[0].begin(), rows[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    rows[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = rows[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      rows[i][j] = std::min({replaced, rows[i - 1][j] + 1, rows[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        rows[i][j] = std::min(rows[i][j], rows[i - 2][j - 2] + 1);
    }
  }
  return rows.back().back();
}

std::string initials(std::string_view name) {
  std::string letters;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i == 0 || name[i - 1] == '-') letters += name[i];
  }
  return letters;
}

}  // namespace

std::optional<std::string_view> nearest(std::string_view name,
                                        std::span<const std::string_view> candidates) {
  constexpr size_t kLongestName = 64;
  name = name.substr(0, kLongestName);
  std::optional<std::string_view> best;
  size_t fewest = SIZE_MAX;
  for (const std::string_view candidate : candidates) {
    const size_t edits = edit_distance(name, candidate);
    const bool shortened = name.size() > 3 ? candidate.find(name) != std::string_view::npos
                                           : name.size() > 1 && name == initials(candidate);
    if ((shortened || 4 * edits <= std::max(name.size(), candidate.size())) && edits < fewest) {
      best = candidate;
      fewest = edits;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view name, std::span<const std::string_view> candidates) {
  const std::optional<std::string_view> found = nearest(name, candidates);
  return found ? "; did you mean '" + std::string(*found) + "'?" : "";
}

}  // namespace nmt
