// Vocabularies of SentencePiece subwords.
#include <malloc.h>
#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <protozero/pbf_writer.hpp>
#include <set>
#include <unordered_map>

#include "nmt/io/quoting.h"
#include "nmt/text/piece_rules.h"
#include "nmt/text/vocabulary.h"
#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/base/progress.h"
#include "src/base/random.h"
#include "src/base/units.h"

namespace nmt {
namespace {

constexpr size_t kMaxModelBytes = size_t{256} << 20;
constexpr uint64_t kSampleBytes = 12'000'000;
constexpr uint64_t kLeastSampleBytes = 100'000;
// Learning takes this, and so many bytes for each of the sample's.
constexpr int64_t kLearningBytes = 24 * kMiB;
constexpr int64_t kLearningFactor = 32;
constexpr size_t kMaxSampleLineBytes = 4'000;  // Before NFKC, which may make 11 bytes of one.
// The trainer's own sign for an unknown character. It skips each sentence that has one.
constexpr std::string_view kTrainersUnknown = "\u2585";
// SentencePiece's time is quadratic in a run of unknown characters, so longer words are cut.
constexpr size_t kMaxWordBytes = size_t{32} << 10;
// Sums are rounded differently for each number of threads, so the number is fixed.
constexpr int kLearningThreads = 4;
// Of ModelProto, and of each of its pieces.
constexpr int kPiecesField = 1, kTextField = 1, kScoreField = 2;
constexpr float kRareScore = -15;  // A log-probability. No longer piece competes with an added one.

// SentencePiece's own class, and from 0.2.2 Abseil's.
using Status = decltype(sentencepiece::SentencePieceProcessor().status());

// Up to 0.1.96, SentencePiece has a string_view of its own.
absl::string_view piece_view(std::string_view text) { return {text.data(), text.size()}; }

// Removes the text up to where a word passes kMaxWordBytes, or else all of it.
std::string_view take_part(std::string_view& text) {
  const std::string_view whole = text;
  if (text.size() <= kMaxWordBytes) text = {};
  for (size_t word_start = text.size();
       !text.empty() && word_start - text.size() < kMaxWordBytes;) {
    if (take_character(text) == ' ') word_start = text.size();
  }
  return whole.substr(0, whole.size() - text.size());
}

class PieceVocabulary : public Vocabulary {
 public:
  PieceVocabulary(std::string model, const std::string& name) : model_(std::move(model)) {
    if (!has_sound_rules(model_) || !processor_.LoadFromSerializedProto(model_).ok()) {
      throw InputError("{} is not a SentencePiece model (a .model file), or is damaged", name);
    }
    // Whatever ids the model gives its specials, ours come first and its pieces follow in order.
    pieces_.resize(kSpecialCount);
    for (int piece = 0; piece < processor_.GetPieceSize(); ++piece) {
      const bool special = processor_.IsUnknown(piece) || processor_.IsControl(piece);
      ids_.push_back(special ? kUnknownId : static_cast<int32_t>(pieces_.size()));
      if (!special) pieces_.push_back(piece);
    }
  }

  Ids encode(std::string_view text) const override {
    Ids ids = encode_as<int32_t>(text);
    for (int32_t& id : ids) id = ids_[id];
    return ids;
  }

  std::vector<std::string> split(std::string_view text) const override {
    return encode_as<std::string>(text);
  }

  std::string join(const std::vector<std::string>& tokens) const override {
    return processor_.DecodePieces(tokens);
  }

  std::string token(int32_t id) const override { return processor_.IdToPiece(pieces_[id]); }
  int size() const override { return static_cast<int>(pieces_.size()); }
  std::optional<int32_t> space_id() const override {
    const int32_t id = ids_[processor_.PieceToId(piece_view(kPieceMarker))];
    return id == kUnknownId ? std::nullopt : std::optional(id);
  }
  std::string_view file_bytes() const override { return model_; }

 private:
  template <class Token>
  [[nodiscard]] std::vector<Token> encode_as(std::string_view text) const {
    std::vector<Token> tokens;
    for (std::vector<Token> more; !text.empty();) {
      const Status status = processor_.Encode(piece_view(take_part(text)), &more);
      if (!status.ok()) throw Error("SentencePiece failed: {}", status.ToString());
      tokens.insert(tokens.end(), more.begin(), more.end());
    }
    return tokens;
  }

  std::string model_;
  sentencepiece::SentencePieceProcessor processor_;
  std::vector<int32_t> ids_;  // Our id of each of the model's pieces.
  std::vector<int> pieces_;   // The reverse.
};

// The trainer would delete specials such as "</s>", leaving their characters unknown.
std::string break_up_specials(std::string sentence) {
  for (const std::string_view special : kSpecialTokens) {
    for (size_t at = 0; (at = sentence.find(special, at)) != std::string::npos;) {
      sentence.insert(++at, " ");
    }
  }
  return sentence;
}

// Halved until learning fits, so that a little more or less memory changes no vocabulary.
uint64_t sample_size(const TrainingText& text, int64_t memory) {
  uint64_t size = kSampleBytes;
  const auto fits = [&] {
    return std::cmp_less(kLearningBytes + kLearningFactor * std::min(size, text.bytes), memory);
  };
  while (!fits() && size > kLeastSampleBytes) size /= 2;
  if (!fits()) {
    throw OutOfMemory(
        "{} of free memory is too little to learn subwords; allow more, or give "
        "--sentencepiece-model",
        format_bytes(memory));
  }
  if (size < kSampleBytes) {
    inform("note: only {} of memory is free, so subwords are learnt from {} of the text",
           format_bytes(memory), format_bytes(static_cast<int64_t>(size)));
  }
  return size;
}

// About `size` bytes of sentences from all over the text, and the first that has each character.
std::vector<std::string> draw_sample(const SideText& text, uint64_t size) {
  std::vector<std::string> sample;
  std::vector<uint8_t> seen(kBrokenByte + 1);
  uint64_t index = 0;
  uint64_t bytes = 0;
  text.for_each([&](std::string_view sentence, Normalization form) {
    const bool drawn = derive_key(0, index++) % std::max<uint64_t>(text.text.bytes, 1) < size;
    // A long line is taken in parts, each ending on a character.
    while (!sentence.empty() && bytes < size + size / 4) {
      const std::string_view whole = sentence;
      bool wanted = drawn;
      while (!sentence.empty() && whole.size() - sentence.size() < kMaxSampleLineBytes) {
        wanted |= std::exchange(seen[take_character(sentence)], 1) == 0;
      }
      if (!wanted) continue;
      const std::string_view part = whole.substr(0, whole.size() - sentence.size());
      sample.push_back(break_up_specials(normalize(part, form)));
      bytes += sample.back().size();
    }
  });
  return sample;
}

// Each character needs a piece. If they cannot all have one, the rarest are blanked out, leaving
// a quarter of the vocabulary for longer pieces.
void limit_characters(std::vector<std::string>& sample, int max_size, size_t reserved) {
  std::unordered_map<char32_t, int64_t> counts;
  for (std::string_view rest : sample) {
    while (!rest.empty()) ++counts[take_character(rest)];
  }
  counts.erase(' ');
  const size_t room = max_size - kSpecialCount - reserved - 1;  // One piece stands for the space.
  if (counts.size() <= room) return;

  std::vector<std::pair<int64_t, char32_t>> ranking;
  ranking.reserve(counts.size());
  for (const auto& [character, times] : counts) ranking.emplace_back(-times, character);
  std::sort(ranking.begin(), ranking.end());
  const size_t kept = room - room / 4;
  warn(
      "the text has {} different characters, too many for --vocab-size {}; the rarest {} will be "
      "unknown",
      ranking.size(), max_size, ranking.size() - kept);
  for (size_t i = kept; i < ranking.size(); ++i) counts.erase(ranking[i].second);
  for (std::string& sentence : sample) {
    const std::string original = std::exchange(sentence, {});
    for (std::string_view rest = original; !rest.empty();) {
      const char32_t character = take_character(rest);
      append_character(sentence, counts.contains(character) ? character : ' ');
    }
  }
}

// Returns whether the sample had that sign.
bool blank_out_trainers_unknown(std::vector<std::string>& sample) {
  bool found = false;
  for (std::string& sentence : sample) {
    found |= sentence.find(kTrainersUnknown) != std::string::npos;
    boost::replace_all(sentence, kTrainersUnknown, " ");
  }
  return found;
}

// Without any, the trainer would end the process.
bool has_characters(const std::string& sentence) {
  return boost::replace_all_copy(sentence, kPieceMarker, " ").find_first_not_of(' ') !=
         std::string::npos;
}

class SampleIterator : public sentencepiece::SentenceIterator {
 public:
  explicit SampleIterator(std::vector<std::string> sample) : sample_(std::move(sample)) {}

  bool done() const override { return next_ == sample_.size(); }
  void Next() override { std::string().swap(sample_[next_++]); }  // SentencePiece keeps a copy.
  const std::string& value() const override { return sample_[next_]; }
  Status status() const override { return {}; }

 private:
  std::vector<std::string> sample_;
  size_t next_ = 0;
};

}  // namespace

SharedVocabulary load_pieces(const Path& model) {
  const MappedFile file(model);
  if (file.bytes().size() > kMaxModelBytes) {
    throw InputError("{} is larger than the limit of {} bytes for a SentencePiece model",
                     model.string(), kMaxModelBytes);
  }
  return std::make_shared<PieceVocabulary>(std::string(file.bytes()), model.string());
}

SharedVocabulary grow_pieces(const Vocabulary& old, const SideText& text) {
  std::vector<bool> seen(kBrokenByte + 1);
  std::set<char32_t> missing;
  text.for_each([&](std::string_view sentence, Normalization form) {
    for (const char32_t character : characters_of(normalize(sentence, form))) {
      if (seen[character]) continue;
      seen[character] = true;
      std::string alone;
      append_character(alone, character);
      // The model's own rules may respell it.
      const Ids ids = old.encode(alone);
      const std::vector<std::string> pieces = old.split(alone);
      for (size_t i = 0; i < ids.size(); ++i) {
        if (ids[i] == kUnknownId)
          std::ranges::copy(characters_of(pieces[i]), std::inserter(missing, missing.end()));
      }
    }
  });
  // A protocol buffer's list goes on wherever its field is repeated.
  std::string model(old.file_bytes());
  for (const char32_t character : missing) {
    std::string text_of_piece;
    append_character(text_of_piece, character);
    protozero::pbf_writer whole(model);
    protozero::pbf_writer piece(whole, kPiecesField);
    piece.add_string(kTextField, text_of_piece);
    piece.add_float(kScoreField, kRareScore);
  }
  return std::make_shared<PieceVocabulary>(std::move(model), "the grown model");
}

SharedVocabulary learn_pieces(const SideText& text, int max_size, std::vector<std::string> reserved,
                              int64_t memory) {
  std::vector<std::string> sample = draw_sample(text, sample_size(text.text, memory));
  limit_characters(sample, max_size, reserved.size());
  if (blank_out_trainers_unknown(sample) && std::ranges::count(reserved, kTrainersUnknown) == 0)
    reserved.emplace_back(kTrainersUnknown);
  if (std::ranges::none_of(sample, has_characters)) {
    throw InputError(
        "the training text has only spaces and SentencePiece's own signs, {} and {}, so there are "
        "no subwords to learn; check the files, or give --tokenizer whitespace",
        kPieceMarker, kTrainersUnknown);
  }
  inform("Learning up to {} subwords from {} sentences", max_size, sample.size());
  // The trainer reports nothing, so the time goes by the sample's size.
  constexpr double kSecondsPerByte = 1e-6;  // on two Zen 3 cores
  double bytes = 0;
  for (const std::string& sentence : sample) bytes += static_cast<double>(sentence.size());
  const ProgressBar progress("learning subwords", Duration(kSecondsPerByte * bytes));

  std::unordered_map<std::string, std::string> options = {
      {"model_type", "unigram"},
      {"vocab_size", std::to_string(max_size)},
      {"hard_vocab_limit", "false"},
      {"character_coverage", "1"},
      {"normalization_rule_name", "identity"},
      {"max_sentence_length", std::to_string(16 * kMaxSampleLineBytes)},
      {"pad_id", std::to_string(kPadId)},
      {"unk_id", std::to_string(kUnknownId)},
      {"bos_id", std::to_string(kStartId)},
      {"eos_id", std::to_string(kEndId)},
      {"num_threads", std::to_string(kLearningThreads)},
      {"minloglevel", "2"},
  };
  for (const std::string& token : reserved) {
    std::string& csv = options["user_defined_symbols"];
    csv += (csv.empty() ? "" : ",") + quote(token);
  }
  SampleIterator sentences(std::move(sample));
  std::string model;
  const auto status = sentencepiece::SentencePieceTrainer::Train(options, &sentences, &model);
  malloc_trim(0);  // Or else the heap keeps much of what learning took.
  if (!status.ok()) {
    throw InputError("cannot learn subwords from the training text: {}", status.ToString());
  }
  return std::make_shared<PieceVocabulary>(std::move(model), "the learnt model");
}

}  // namespace nmt
