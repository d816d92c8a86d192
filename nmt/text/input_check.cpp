#include "nmt/text/input_check.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/base/log.h"

namespace nmt {
namespace {

constexpr size_t kCharactersShown = 40;

// Whether a model's training text had escapes.
bool knows_escapes(const Tokenizer& tokenizer, Side side) {
  constexpr size_t kMostIds = 6;  // Spelt out, each would take more.
  return std::ranges::any_of(std::array{"&quot;", "&apos;s", "&amp;"}, [&](const char* escape) {
    const Ids ids = tokenizer.encode(side, escape);
    return ids.size() < kMostIds && std::ranges::count(ids, kUnknownId) == 0;
  });
}

}  // namespace

Artifacts expected_artifacts(const TokenizerSettings& settings) {
  Artifacts artifacts;
  if (settings.uses(TokenizerKind::kWhitespace)) artifacts.insert(Artifact::kPieces);
  if (!settings.bpe_marker.empty()) artifacts.insert(Artifact::kBpe);
  return artifacts;
}

InputCheck::InputCheck(const Tokenizer& tokenizer, Side side) : tokenizer_(tokenizer), side_(side) {
  const std::string_view marker = tokenizer.marker(side);
  if (!marker.empty()) known_.insert(marker == kPieceMarker ? Artifact::kPieces : Artifact::kBpe);
  if (knows_escapes(tokenizer, side)) known_.insert(Artifact::kEscapes);
}

void InputCheck::add(std::string_view sentence, std::span<const int32_t> ids) {
  check_.add(sentence);
  const UnknownCount count = tokenizer_.count_unknowns(side_, ids);
  tokens_ += static_cast<int64_t>(count.tokens);
  unknown_ += static_cast<int64_t>(count.unknown);
}

void InputCheck::report(std::string_view name) {
  check_.report(name, known_);
  // Subwords cover nearly all text that is split as theirs was.
  const std::string_view marker = tokenizer_.marker(side_);
  const bool unsplit = !marker.empty() &&
                       tokenizer_.settings()[side_].kind == TokenizerKind::kWhitespace &&
                       !check_.shows(marker == kPieceMarker ? Artifact::kPieces : Artifact::kBpe);
  const double rate =
      static_cast<double>(unknown_) / static_cast<double>(std::max<int64_t>(tokens_, 1));
  if (unknown_ >= 4 && rate > (unsplit ? 0.05 : 0.33) &&
      !std::exchange(warned_of_unknowns_, true)) {
    warn("{}: {} of {} tokens ({:.0f}%) are unknown to this model; {}", name, unknown_, tokens_,
         100 * rate,
         !unsplit
             ? "check the language, and that the case and the splitting are as in its training text"
         : marker == kPieceMarker
             ? "it needs input that is split with the SentencePiece model of its training text"
             : "it needs input that is split with the BPE codes of its training text");
  }
}

void report_missing_characters(const Tokenizer& tokenizer, std::string_view origin,
                               ParallelText& text) {
  std::vector<uint8_t> seen(kBrokenByte + 1);
  text.for_each([&](std::string_view source, std::string_view target) {
    for (const std::string_view side : {source, target}) {
      const std::string normal = normalize(side, tokenizer.settings().target.normalization);
      for (std::string_view rest = normal; !rest.empty();) seen[take_character(rest)] = 1;
    }
  });
  std::vector<std::string> missing;
  for (char32_t character = 0; character < kBrokenByte; ++character) {
    if (seen[character] == 0) continue;
    std::string letter;
    append_character(letter, character);
    if (std::ranges::count(tokenizer.encode(Side::kTarget, letter), kUnknownId) > 0)
      missing.push_back(letter);
  }
  if (missing.empty()) return;
  const size_t count = missing.size();
  missing.resize(std::min(count, kCharactersShown));
  warn(
      "the tokenizer of {} lacks {} characters of this text ({}{}), which the model can never read "
      "or write. Give a model that has seen this text, or leave out --sentencepiece-model",
      origin, count, fmt::join(missing, " "), count > missing.size() ? " ..." : "");
}

}  // namespace nmt
