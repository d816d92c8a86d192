// Looks at a sample of sentences, and says when they are not what a command takes them for.
#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>

namespace nmt {

constexpr std::string_view kPieceMarker = "\u2581";  // SentencePiece's

enum class Artifact : uint8_t {
  kMarkup,
  kRecords,
  kColumns,
  kPieces,
  kBpe,
  kWordPieces,
  kJoiners,
  kQuotes,
  kBars,
  kEscapes,
  kCount
};
using Artifacts = std::set<Artifact>;

// Counts the artifacts in the first thousand sentences that are not blank.
class TextCheck {
 public:
  TextCheck() = default;
  explicit TextCheck(std::span<const std::string> sentences);

  void add(std::string_view sentence);
  [[nodiscard]] bool shows(Artifact artifact) const;
  // Warns of each artifact that shows and is not yet among `known`, and adds it to them.
  void report(std::string_view name, Artifacts& known) const;

 private:
  int sentences_ = 0;
  std::array<int, static_cast<size_t>(Artifact::kCount)> counts_{};
};

// Warns if scores would be unfair because only one of the two is tokenised or escaped.
void compare_tokenizing(std::string_view hypotheses_name, std::span<const std::string> hypotheses,
                        std::string_view references_name, std::span<const std::string> references);

}  // namespace nmt
