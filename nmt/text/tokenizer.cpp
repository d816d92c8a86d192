#include "nmt/text/tokenizer.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "nmt/text/vocabulary.h"
#include "src/base/checksum.h"
#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/base/resources.h"

namespace nmt {
namespace {

constexpr const char* kModelFile = "sentencepiece.model";
constexpr const char* kSourceFile = "source.vocab";
constexpr const char* kTargetFile = "target.vocab";

int least_size(const TokenizerOptions& options) {
  return kSpecialCount + (options.settings.kind == TokenizerKind::kSentencePiece ? 2 : 1);
}

void check_options(const TokenizerOptions& options) {
  const bool pieces = options.settings.kind == TokenizerKind::kSentencePiece;
  if (pieces && !(options.source_vocab.empty() && options.target_vocab.empty())) {
    throw InputError(
        "--source-vocab and --target-vocab need --tokenizer whitespace; give a SentencePiece model "
        "as --sentencepiece-model");
  }
  if (!pieces && !options.sentencepiece_model.empty()) {
    throw InputError("--sentencepiece-model cannot be used with --tokenizer whitespace");
  }
  const int least = least_size(options);
  if (const int size = options.vocab_size.value_or(least); size < least || size > kMaxVocabulary) {
    throw InputError("--vocab-size must be from {} to {}, not {}", least, kMaxVocabulary, size);
  }
}

// As the vocabularies see them.
std::vector<std::string> reserved_tokens(const TokenizerOptions& options, int max_size) {
  std::vector<std::string> tokens;
  for (const std::string& given : options.reserved_tokens) {
    const std::string token = normalize(given, options.settings.normalization);
    if (split_words(token).size() != 1) {
      throw InputError("--reserved-tokens takes words without spaces, not \"{}\"", given);
    }
    if (std::ranges::count(kSpecialTokens, token) > 0) {
      throw InputError("{} is a special token; leave it out of --reserved-tokens", given);
    }
    if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  }
  if (const size_t least = least_size(options) + tokens.size(); std::cmp_less(max_size, least)) {
    throw InputError(
        "--reserved-tokens leaves no room for other tokens; raise --vocab-size to at least {}",
        least);
  }
  return tokens;
}

SharedVocabulary create_pieces(const TokenizerOptions& options, const TrainingText& text) {
  if (!options.sentencepiece_model.empty()) {
    SharedVocabulary given = load_pieces(options.sentencepiece_model);
    if (given->size() > options.vocab_size.value_or(kMaxVocabulary)) {
      throw InputError("{} needs {} ids, more than --vocab-size allows; raise it or leave it out",
                       options.sentencepiece_model.string(), given->size());
    }
    return given;
  }
  const int max_size = options.vocab_size.value_or(kDefaultPieces);
  SharedVocabulary learnt =
      learn_pieces(text, options.settings.normalization, max_size,
                   reserved_tokens(options, max_size), resources().free_memory);
  if (learnt->size() < max_size) {
    inform("The text is too small for --vocab-size {}; the vocabulary has {} subwords", max_size,
           learnt->size());
  }
  return learnt;
}

SharedVocabulary create_words(const TokenizerOptions& options, const TrainingText& text,
                              std::optional<Side> side, const Path& given) {
  const Normalization form = options.settings.normalization;
  if (!given.empty()) return load_words(given, form, options.vocab_size.value_or(kMaxVocabulary));
  const int max_size = options.vocab_size.value_or(kDefaultWords);
  SharedVocabulary learnt =
      learn_words(text, side, form, max_size, reserved_tokens(options, max_size));
  if (options.vocab_size && learnt->size() < max_size) {
    inform("The text is too small for --vocab-size {}; the {} vocabulary has {} words", max_size,
           side ? side_name(*side) : "joint", learnt->size());
  }
  return learnt;
}

// Learnt vocabularies have the reserved tokens; given ones may not.
void check_given_files(const Tokenizer& tokenizer, const TokenizerOptions& options) {
  const auto check = [&](const Path& file, Side side, const char* cure) {
    if (file.empty()) return;
    if (const auto token = tokenizer.first_missing(side, options.reserved_tokens)) {
      throw InputError("{} lacks the reserved token {}; {}, or leave it out of --reserved-tokens",
                       file.string(), *token, cure);
    }
  };
  const char* add = options.vocab_size ? "add it there, within --vocab-size" : "add it there";
  check(options.sentencepiece_model, Side::kSource,
        "omit --sentencepiece-model to learn a model that has it");
  check(options.source_vocab, Side::kSource, add);
  check(options.target_vocab, Side::kTarget, add);
}

bool holds_pieces(const Vocabulary& words) {
  const int sample = std::min(words.size(), 1000);
  int pieces = 0;
  for (int32_t id = kSpecialCount; id < sample; ++id)
    pieces += words.token(id).starts_with(kPieceMarker) ? 1 : 0;
  return pieces > 1 && pieces >= sample / 20;
}

std::vector<std::string_view> turns_in(Side side, std::string_view text) {
  if (side == Side::kTarget || text.find(kTurnBreak) == std::string_view::npos) return {text};
  return split_words(text, {&kTurnBreak, 1});
}

}  // namespace

Tokenizer Tokenizer::create(const TokenizerOptions& options, const TrainingText& text) {
  check_options(options);
  Tokenizer result;
  result.settings_ = options.settings;
  if (options.settings.kind == TokenizerKind::kSentencePiece) {
    result.source_ = result.target_ = create_pieces(options, text);
  } else if (options.joint && options.source_vocab.empty() && options.target_vocab.empty()) {
    result.source_ = result.target_ = create_words(options, text, std::nullopt, {});
  } else {
    result.source_ = create_words(options, text, Side::kSource, options.source_vocab);
    result.target_ = create_words(options, text, Side::kTarget, options.target_vocab);
  }
  if (options.settings.kind == TokenizerKind::kWhitespace)
    result.holds_pieces_ = {holds_pieces(*result.source_), holds_pieces(*result.target_)};
  check_given_files(result, options);
  return result;
}

Tokenizer Tokenizer::load(const Path& folder, const TokenizerSettings& settings) {
  if (settings.kind == TokenizerKind::kSentencePiece) {
    return create({.settings = settings, .sentencepiece_model = folder / kModelFile}, {});
  }
  return create({.settings = settings,
                 .source_vocab = folder / kSourceFile,
                 .target_vocab = folder / kTargetFile},
                {});
}

std::vector<Tokenizer::File> Tokenizer::files() const {
  if (settings_.kind == TokenizerKind::kSentencePiece) return {{kModelFile, source_->file_bytes()}};
  return {{kSourceFile, source_->file_bytes()}, {kTargetFile, target_->file_bytes()}};
}

void Tokenizer::save(const Path& folder) const {
  for (const File& file : files()) write_file(folder / file.name, file.bytes);
}

Ids Tokenizer::encode(Side side, std::string_view text) const {
  Ids ids;
  for (const std::string_view turn : turns_in(side, text)) {
    const Ids more = vocabulary(side).encode(normalize(turn, settings_.normalization));
    if (!ids.empty()) ids.push_back(kEndId);
    ids.insert(ids.end(), more.begin(), more.end());
  }
  ids.push_back(kEndId);
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::vector<std::string> tokens;
  for (const int32_t id : ids) {
    if (id != kPadId && id != kStartId && id != kEndId) tokens.push_back(token(Side::kTarget, id));
  }
  return join(tokens);
}

std::vector<std::string> Tokenizer::split(Side side, std::string_view text) const {
  std::vector<std::string> tokens;
  for (const std::string_view turn : turns_in(side, text)) {
    const auto more = vocabulary(side).split(normalize(turn, settings_.normalization));
    if (!tokens.empty()) tokens.emplace_back(kSpecialTokens[kEndId]);
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  return tokens;
}

std::string Tokenizer::token(Side side, int32_t id) const {
  if (id < 0 || id >= size(side)) {
    throw Error("id {} is outside the {} vocabulary of {}", id, side_name(side), size(side));
  }
  return id < kSpecialCount ? std::string(kSpecialTokens[id]) : vocabulary(side).token(id);
}

std::string Tokenizer::join(const std::vector<std::string>& tokens) const {
  // Byte pieces can spell anything, a line end included.
  return undo_bpe(normalize(target_->join(tokens), Normalization::kNone), marker(Side::kTarget));
}

void Tokenizer::count_unknowns(const SentencePair& pair, UnknownCounts& counts) const {
  for (const Side side : {Side::kSource, Side::kTarget}) {
    const UnknownCount count =
        count_unknowns(side, side == Side::kSource ? pair.source : pair.target);
    counts[static_cast<int>(side)].unknown += count.unknown;
    counts[static_cast<int>(side)].tokens += count.tokens;
  }
}

UnknownCount Tokenizer::count_unknowns(Side side, std::span<const int32_t> ids) const {
  const std::optional<int32_t> space = vocabulary(side).space_id();
  UnknownCount count;
  for (const int32_t id : ids) {
    count.unknown += id == kUnknownId ? 1 : 0;
    count.tokens += id != kEndId && id != space ? 1 : 0;
  }
  return count;
}

std::string_view Tokenizer::marker(Side side) const {
  return holds_pieces_[static_cast<int>(side)] ? kPieceMarker : trim(settings_.bpe_marker);
}

std::optional<std::string> Tokenizer::first_missing(Side side,
                                                    std::span<const std::string> words) const {
  for (const std::string& word : words) {
    Ids ids = encode(side, word);
    std::erase(ids, vocabulary(side).space_id());
    if (ids.size() != 2 || ids[0] == kUnknownId) return word;  // One token and </s>.
  }
  return std::nullopt;
}

int Tokenizer::size(Side side) const { return vocabulary(side).size(); }

bool Tokenizer::is_joint() const { return source_->file_bytes() == target_->file_bytes(); }

std::string Tokenizer::fingerprint() const {
  return fmt::format("{}-{:08x}-{:08x}", static_cast<int>(settings_.normalization),
                     checksum(source_->file_bytes()), checksum(target_->file_bytes()));
}

std::string undo_bpe(std::string_view text, std::string_view marker) {
  marker = trim(marker);  // It is often written "@@ ".
  if (marker.empty()) return std::string(text);
  std::string joined;
  if (marker == kPieceMarker) {
    for (const std::string_view piece : split_words(text, " \t")) joined += piece;
    return normalize(boost::replace_all_copy(joined, kPieceMarker, " "), Normalization::kNone);
  }
  bool continues = true;
  for (std::string_view word : split_words(text, " \t")) {
    if (!continues) joined += ' ';
    continues = word.ends_with(marker);
    if (continues) word.remove_suffix(marker.size());
    joined += word;
  }
  return joined;
}

}  // namespace nmt
