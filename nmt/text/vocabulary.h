// The two kinds of vocabulary behind a Tokenizer. Both see only normalised text.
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

SharedVocabulary load_pieces(const Path& model);
// `reserved` become SentencePiece's user-defined symbols. It takes at most about `memory` bytes.
SharedVocabulary learn_pieces(const TrainingText& text, Normalization form, int max_size,
                              std::vector<std::string> reserved, int64_t memory);

// Keeps the first `max_size` entries, specials included.
SharedVocabulary load_words(const Path& path, Normalization form, int max_size);
// `reserved`, and then the most frequent words of one side or, given none, of both.
SharedVocabulary learn_words(const TrainingText& text, std::optional<Side> side, Normalization form,
                             int max_size, const std::vector<std::string>& reserved);

}  // namespace nmt
