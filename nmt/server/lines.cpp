#include "nmt/server/api.h"

namespace nmt {

size_t add_lines(std::string_view text, Translator::Lines& lines) {
  const size_t before = lines.size();
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    if (end - start > kMostLineBytes) {
      throw Refusal(413, fmt::format("a line is over {} KiB; break it between sentences",
                                     kMostLineBytes >> 10));
    }
    if (lines.size() == kMostRequestLines) {
      throw Refusal(413, fmt::format("there are over {} lines; send them in several requests",
                                     kMostRequestLines));
    }
    std::string& line = lines.emplace_back(text.substr(start, end - start));
    if (line.ends_with('\r')) line.pop_back();
    start = end + 1;
  }
  return lines.size() - before;
}

Translation joined(std::span<const std::vector<Translation>> lines, size_t rank) {
  Translation whole;
  for (const std::vector<Translation>& found : lines) {
    const Translation& line = found[std::min(rank, found.size() - 1)];
    whole.text += (&found == lines.data() ? "" : "\n") + line.text;
    whole.tokens.insert(whole.tokens.end(), line.tokens.begin(), line.tokens.end());
    whole.token_scores.insert(whole.token_scores.end(), line.token_scores.begin(),
                              line.token_scores.end());
    whole.truncated |= line.truncated;
  }
  return whole;
}

}  // namespace nmt
