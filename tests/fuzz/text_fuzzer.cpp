// Plain and compressed text, in each format of corpus, dialogue and word list; SentencePiece's
// rules.
#include <algorithm>

#include "nmt/document/assembly.h"
#include "nmt/document/preparation.h"
#include "nmt/io/line_reader.h"
#include "nmt/io/parallel_text.h"
#include "nmt/text/piece_rules.h"
#include "nmt/text/tokenizer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/data.h"
#include "tests/support/lines.h"

namespace nmt {
namespace {

void check_line(const std::string& line) {
  require(line.find('\n') == std::string::npos, "a line holds no line end");
  for (std::string_view rest = line; !rest.empty();) {
    require(take_character(rest) != kBrokenByte, "a line is UTF-8");
  }
  for (const auto form : {Normalization::kNone, Normalization::kNfc, Normalization::kNfkc}) {
    const std::string normal = normalize(line, form);
    require(trim(normal) == normal && normal.find("  ") == std::string::npos, "spaces are tidy");
  }
}

void check_corpus(const CorpusFiles& files) {
  ParallelText text(files, "train", {});
  const auto survey = unless_refused([&] { return text.survey(); });
  if (!survey) return;
  uint64_t bytes = 0;
  text.for_each([&](std::string_view source, std::string_view target) {
    require(!is_blank(source) && !is_blank(target), "a pair has text on both sides");
    bytes += last_turn(source).size() + target.size();
  });
  require(bytes == survey->bytes, "every reading gives the same text");
}

Tokenizer load_vocabulary(const Path& file) {
  return Tokenizer::create({.settings = kWords, .source_vocab = file, .target_vocab = file}, {});
}

void check_vocabulary(const Path& file, std::string_view text) {
  const auto given = unless_refused([&] { return load_vocabulary(file); });
  if (!given) return;
  const Tokenizer saved = load_vocabulary(MemoryFile(given->files()[0].bytes).path());
  require(saved.fingerprint() == given->fingerprint(), "a checkpoint keeps the vocabulary");
  const std::string output = saved.decode(given->encode(Side::kTarget, text));
  require(output.find_first_of("\n\x1b") == std::string::npos, "output is one plain line");
}

void check_preparation(const std::string& line) {
  static const Tokenizer tokenizer =
      Tokenizer::create({.settings = kWords}, text_of({{"The quick dogs, running.", "x"}}));
  static const Preparer preparer(tokenizer, profile_of(tokenizer));
  OutputLine output(/*aligns=*/true);
  for (const Segment& segment : preparer.prepare(line, {.splits_sentences = true, .longest = 3})) {
    output.add(segment, {.text = segment.text});
    for (const Carried& carried : segment.carried)
      require(output.text().find(carried.text) != std::string::npos, "what is carried comes out");
  }
  require(valid_utf8(output.text()) == output.text(), "output is UTF-8");
}

}  // namespace

void fuzz(std::string_view input) {
  has_sound_rules(input);
  const MemoryFile file(input);
  const auto converted = unless_refused([&] { return read_lines(file.path(), "utf-16le"); });
  if (converted) std::ranges::for_each(*converted, check_line);
  const auto lines = unless_refused([&] { return read_lines(file.path()); });
  if (!lines) return;
  for (const std::string& line : *lines) check_line(line);
  check_corpus({.tsv = {file.path()}});
  check_corpus({.source = {file.path()}, .target = {file.path()}});
  check_corpus({.jsonl = {file.path()}});
  check_corpus({.source = {file.path()}, .target = {file.path()}, .fields = {"src", "a.0"}});
  check_corpus({.tsv = {file.path()}, .columns = {{3, 1}}});
  check_corpus({.tsv = {file.path()}, .fields = {"a+b", "c"}, .format = NamedFormat::kCsv});
  check_corpus({.dialogues = {file.path()}});
  check_vocabulary(file.path(), input);
  std::ranges::for_each(*lines, check_preparation);
}

}  // namespace nmt
