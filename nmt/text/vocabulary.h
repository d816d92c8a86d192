// The kinds of vocabulary behind a Tokenizer. All see only normalised text.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/text/ids.h"
#include "nmt/text/tokenizer.h"

namespace nmt {

constexpr std::array<std::string_view, 4> kSpecialTokens = {"<pad>", "<unk>", "<s>", "</s>"};
constexpr int kSpecialCount = kSpecialTokens.size();

class Vocabulary {
 public:
  virtual ~Vocabulary() = default;

  // Without </s>. Of the specials, text can give only <unk>.
  [[nodiscard]] virtual Ids encode(std::string_view text) const = 0;
  [[nodiscard]] virtual std::vector<std::string> split(std::string_view text) const = 0;
  [[nodiscard]] virtual std::string join(const std::vector<std::string>& tokens) const = 0;
  [[nodiscard]] virtual std::string token(int32_t id) const = 0;  // Not for the specials.
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual std::optional<int32_t> space_id() const { return std::nullopt; }
  [[nodiscard]] virtual std::string_view file_bytes() const = 0;
};

using SharedVocabulary = std::shared_ptr<const Vocabulary>;

// The sentences that a vocabulary is for: those of one side, or of both.
struct SideText {
  using Visitor = std::function<void(std::string_view sentence, Normalization form)>;

  const TrainingText& text;
  const TokenizerSettings& settings;
  std::optional<Side> side;

  void for_each(const Visitor& visit) const {
    text.for_each([&](std::string_view source, std::string_view target) {
      if (side != Side::kTarget) visit(source, settings.source.normalization);
      if (side != Side::kSource) visit(target, settings.target.normalization);
    });
  }
  [[nodiscard]] Splitting splitting() const { return settings[side.value_or(Side::kSource)]; }
};

SharedVocabulary load_pieces(const Path& model);
// `reserved` become SentencePiece's user-defined symbols. It takes at most about `memory` bytes.
SharedVocabulary learn_pieces(const SideText& text, int max_size, std::vector<std::string> reserved,
                              int64_t memory);
SharedVocabulary grow_pieces(const Vocabulary& old, const SideText& text);

// Lists of words or of characters. This keeps the first `max_size` entries, specials included.
SharedVocabulary load_list(const Path& path, Splitting splitting, int max_size);
// `reserved`, and then the most frequent tokens.
SharedVocabulary learn_list(const SideText& text, int max_size,
                            const std::vector<std::string>& reserved);
SharedVocabulary grow_list(const Vocabulary& old, const SideText& text);

}  // namespace nmt
