#include "nmt/text/tokenizer.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "nmt/io/names.h"
#include "nmt/text/vocabulary.h"
#include "src/base/checksum.h"
#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/base/resources.h"

namespace nmt {
namespace {

constexpr const char* kModelFile = "sentencepiece.model";

std::string list_file(Side side) { return fmt::format("{}.vocab", side_name(side)); }

const Path& given_list(const TokenizerOptions& options, Side side) {
  return side == Side::kSource ? options.source_vocab : options.target_vocab;
}

int least_size(const TokenizerOptions& options) {
  return kSpecialCount + (options.settings.uses(TokenizerKind::kSentencePiece) ? 2 : 1);
}

void check_options(const TokenizerOptions& options) {
  for (const Side side : kSides) {
    if (options.settings[side].kind != TokenizerKind::kSentencePiece ||
        given_list(options, side).empty())
      continue;
    throw InputError(
        "--source-vocab and --target-vocab need --tokenizer whitespace or char; give a "
        "SentencePiece model as --sentencepiece-model");
  }
  if (!options.settings.uses(TokenizerKind::kSentencePiece) &&
      !options.sentencepiece_model.empty()) {
    throw InputError("--sentencepiece-model cannot be used with --tokenizer {}",
                     name_of(options.settings.source.kind));
  }
  const int least = least_size(options);
  if (const int size = options.vocab_size.value_or(least); size < least || size > kMaxVocabulary) {
    throw InputError("--vocab-size must be from {} to {}, not {}", least, kMaxVocabulary, size);
  }
}

// As the vocabularies see them.
std::vector<std::string> reserved_tokens(const TokenizerOptions& options, const SideText& text,
                                         int max_size) {
  std::vector<std::string> tokens;
  for (const std::string& given : options.reserved_tokens) {
    const std::string token = normalize(given, text.splitting().normalization);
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

SharedVocabulary create_pieces(const TokenizerOptions& options, const SideText& text) {
  if (!options.sentencepiece_model.empty()) {
    SharedVocabulary given = load_pieces(options.sentencepiece_model);
    if (given->size() > options.vocab_size.value_or(kMaxVocabulary)) {
      throw InputError("{} needs {} ids, more than --vocab-size allows; raise it or leave it out",
                       options.sentencepiece_model.string(), given->size());
    }
    return given;
  }
  const int max_size = options.vocab_size.value_or(kDefaultPieces);
  SharedVocabulary learnt = learn_pieces(text, max_size, reserved_tokens(options, text, max_size),
                                         resources().free_memory);
  if (learnt->size() < max_size) {
    inform("The text is too small for --vocab-size {}; the vocabulary has {} subwords", max_size,
           learnt->size());
  }
  return learnt;
}

SharedVocabulary create_vocabulary(const TokenizerOptions& options, const SideText& text) {
  const Splitting splitting = text.splitting();
  if (splitting.kind == TokenizerKind::kSentencePiece) return create_pieces(options, text);
  if (text.side && !given_list(options, *text.side).empty())
    return load_list(given_list(options, *text.side), splitting,
                     options.vocab_size.value_or(kMaxVocabulary));
  const int max_size = options.vocab_size.value_or(kDefaultWords);
  SharedVocabulary learnt = learn_list(text, max_size, reserved_tokens(options, text, max_size));
  if (options.vocab_size && learnt->size() < max_size &&
      splitting.kind == TokenizerKind::kWhitespace) {
    inform("The text is too small for --vocab-size {}; the {} vocabulary has {} words", max_size,
           text.side ? side_name(*text.side) : "joint", learnt->size());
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
  const bool in_source = options.settings.source.kind == TokenizerKind::kSentencePiece;
  check(options.sentencepiece_model, in_source ? Side::kSource : Side::kTarget,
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
  const TokenizerSettings& settings = options.settings;
  const bool learns_one_list =
      options.joint && options.source_vocab.empty() && options.target_vocab.empty();
  if (settings.source.kind == settings.target.kind &&
      (settings.source.kind == TokenizerKind::kSentencePiece || learns_one_list)) {
    result.source_ = result.target_ = create_vocabulary(options, {text, settings});
  } else {
    result.source_ = create_vocabulary(options, {text, settings, Side::kSource});
    result.target_ = create_vocabulary(options, {text, settings, Side::kTarget});
  }
  result.find_pieces();
  check_given_files(result, options);
  return result;
}

void Tokenizer::find_pieces() {
  for (const Side side : kSides) {
    holds_pieces_[static_cast<int>(side)] =
        settings_[side].kind == TokenizerKind::kWhitespace && holds_pieces(vocabulary(side));
  }
}

Tokenizer Tokenizer::load(const Path& folder, const TokenizerSettings& settings) {
  const auto list = [&](Side side) {
    return settings[side].kind == TokenizerKind::kSentencePiece ? Path() : folder / list_file(side);
  };
  return create({.settings = settings,
                 .sentencepiece_model =
                     settings.uses(TokenizerKind::kSentencePiece) ? folder / kModelFile : Path(),
                 .source_vocab = list(Side::kSource),
                 .target_vocab = list(Side::kTarget)},
                {});
}

Tokenizer Tokenizer::grown(const TrainingText& text) const {
  const auto grow = [&](const Vocabulary& old, std::optional<Side> side) {
    const SideText own{text, settings_, side};
    const bool pieces = own.splitting().kind == TokenizerKind::kSentencePiece;
    return pieces ? grow_pieces(old, own) : grow_list(old, own);
  };
  Tokenizer result = *this;
  if (is_joint()) {
    result.source_ = result.target_ = grow(*source_, std::nullopt);
  } else {
    result.source_ = grow(*source_, Side::kSource);
    result.target_ = grow(*target_, Side::kTarget);
  }
  result.find_pieces();
  return result;
}

std::vector<Tokenizer::File> Tokenizer::files() const {
  std::vector<File> files;
  for (const Side side : kSides) {
    const bool pieces = settings_[side].kind == TokenizerKind::kSentencePiece;
    const std::string name = pieces ? kModelFile : list_file(side);
    if (files.empty() || files[0].name != name)
      files.push_back({name, vocabulary(side).file_bytes()});
  }
  return files;
}

void Tokenizer::save(const Path& folder) const {
  for (const File& file : files()) write_file(folder / file.name, file.bytes);
}

Ids Tokenizer::encode(Side side, std::string_view text) const {
  Ids ids;
  for (const std::string_view turn : turns_in(side, text)) {
    const Ids more = vocabulary(side).encode(normalize(turn, settings_[side].normalization));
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
    const auto more = vocabulary(side).split(normalize(turn, settings_[side].normalization));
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
  const bool decomposed = settings_.target.normalization == Normalization::kNfd;
  return undo_bpe(
      normalize(target_->join(tokens), decomposed ? Normalization::kNfc : Normalization::kNone),
      marker(Side::kTarget));
}

void Tokenizer::count_unknowns(const SentencePair& pair, UnknownCounts& counts) const {
  for (const Side side : kSides) {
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

bool Tokenizer::is_joint() const {
  return settings_.source.kind == settings_.target.kind &&
         source_->file_bytes() == target_->file_bytes();
}

std::string Tokenizer::fingerprint() const {
  std::string text;
  for (const Side side : kSides) {
    text += fmt::format("{}-{}-{:08x};", name_of(settings_[side].kind),
                        name_of(settings_[side].normalization),
                        checksum(vocabulary(side).file_bytes()));
  }
  return text;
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
