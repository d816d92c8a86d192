// Text to ids and back.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/io/parallel_text.h"
#include "nmt/io/unicode.h"
#include "nmt/text/ids.h"
#include "nmt/types.h"
#include "src/base/files.h"

namespace nmt {

enum class Side { kSource, kTarget };

inline constexpr std::array kSides = {Side::kSource, Side::kTarget};

constexpr const char* side_name(Side side) { return side == Side::kSource ? "source" : "target"; }

constexpr int kDefaultPieces = 8'000;
constexpr int kDefaultWords = 50'000;
constexpr int kMaxVocabulary = 10'000'000;

// How one side's text becomes tokens.
struct Splitting {
  TokenizerKind kind = TokenizerKind::kSentencePiece;  // never kAuto
  Normalization normalization = Normalization::kNfc;

  bool operator==(const Splitting&) const = default;
};

// What a checkpoint must record beside the tokenizer's own files.
struct TokenizerSettings {
  Splitting source, target;
  std::string bpe_marker;  // Such as "@@": on output, a token that ends in it joins the next.

  const Splitting& operator[](Side side) const { return side == Side::kSource ? source : target; }
  [[nodiscard]] bool uses(TokenizerKind kind) const {
    return source.kind == kind || target.kind == kind;
  }
  bool operator==(const TokenizerSettings&) const = default;
};

struct TokenizerOptions {
  TokenizerSettings settings;
  // Specials included. Without it, a given vocabulary is used whole and a learnt one has at most
  // kDefaultPieces or kDefaultWords entries.
  std::optional<int> vocab_size;
  bool joint = false;                        // Learn one list for two sides of one kind.
  std::vector<std::string> reserved_tokens;  // Each is one token on both sides.
  // Whatever is not given here is learnt.
  Path sentencepiece_model;
  Path source_vocab;
  Path target_vocab;
};

struct UnknownCount {
  uint64_t unknown = 0;
  uint64_t tokens = 0;

  [[nodiscard]] double rate() const {
    return tokens == 0 ? 0 : static_cast<double>(unknown) / static_cast<double>(tokens);
  }
};

using UnknownCounts = std::array<UnknownCount, 2>;  // Source, target.

// The text to learn from. `for_each` visits every pair, and may be called more than once.
struct TrainingText {
  uint64_t bytes = 0;
  std::function<void(const PairVisitor&)> for_each;
};

class Vocabulary;

// Immutable: cheap to copy, and safe to use from many threads.
class Tokenizer {
 public:
  // Loads the files that the options name and learns the rest from `text`.
  static Tokenizer create(const TokenizerOptions& options, const TrainingText& text);
  // `folder` holds sentencepiece.model for sides of subwords, and source.vocab or target.vocab for
  // the others.
  static Tokenizer load(const Path& folder, const TokenizerSettings& settings);
  void save(const Path& folder) const;

  // With the characters and the commonest words of `text` that it lacks, under new ids.
  [[nodiscard]] Tokenizer grown(const TrainingText& text) const;

  struct File {
    std::string name;
    std::string_view bytes;
  };
  [[nodiscard]] std::vector<File> files() const;  // What save() writes.

  // The result, and each turn of a context, ends in </s>. Blank text gives only </s>.
  [[nodiscard]] Ids encode(Side side, std::string_view text) const;
  // One line of target text, composed again if it was decomposed. <pad>, <s> and </s> are left out.
  [[nodiscard]] std::string decode(std::span<const int32_t> ids) const;

  // The text of each id of encode() but the last; unknown tokens are spelt as they were written.
  [[nodiscard]] std::vector<std::string> split(Side side, std::string_view text) const;
  [[nodiscard]] std::string token(Side side, int32_t id) const;
  // As decode(), from target tokens, among which may be some copied from split().
  [[nodiscard]] std::string join(const std::vector<std::string>& tokens) const;

  // Adds the pair's tokens to `counts`, leaving out </s> and subwords that are just a space: each
  // unknown word brings one of those, which would halve the rate.
  void count_unknowns(const SentencePair& pair, UnknownCounts& counts) const;
  [[nodiscard]] UnknownCount count_unknowns(Side side, std::span<const int32_t> ids) const;

  // For undo_bpe(), if text comes already split: the settings' marker, or kPieceMarker where a word
  // list holds SentencePiece's pieces.
  [[nodiscard]] std::string_view marker(Side side) const;

  // The first of `words` that is unknown or is split on this side.
  [[nodiscard]] std::optional<std::string> first_missing(Side side,
                                                         std::span<const std::string> words) const;

  [[nodiscard]] int size(Side side) const;  // Specials included.
  [[nodiscard]] bool is_joint() const;      // Whether an id means the same on both sides.
  [[nodiscard]] const TokenizerSettings& settings() const { return settings_; }
  // Equal for tokenizers that give the same ids.
  [[nodiscard]] std::string fingerprint() const;

 private:
  void find_pieces();
  [[nodiscard]] const Vocabulary& vocabulary(Side side) const {
    return side == Side::kSource ? *source_ : *target_;
  }

  TokenizerSettings settings_;
  std::shared_ptr<const Vocabulary> source_;
  std::shared_ptr<const Vocabulary> target_;
  std::array<bool, 2> holds_pieces_{};  // by side
};

// With the marker "@@", "un@@ do" becomes "undo", as does "▁un do" with kPieceMarker. An empty
// marker changes nothing.
std::string undo_bpe(std::string_view text, std::string_view marker);

}  // namespace nmt
