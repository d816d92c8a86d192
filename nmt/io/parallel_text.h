// Reads sentence pairs from parallel files, tables, JSON or dialogues.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/io/conversations.h"
#include "nmt/io/dialogue.h"
#include "nmt/io/table.h"
#include "nmt/io/text_check.h"
#include "src/base/files.h"

namespace nmt {

// Either `source` and `target`, paired in order, or one of the other lists.
struct CorpusFiles {
  std::vector<Path> source;
  std::vector<Path> target;
  std::vector<Path> tsv;
  std::vector<Path> jsonl;
  // Each turn but the first is a target; earlier turns are its source.
  std::vector<Path> dialogues;
  int context_turns = kDefaultContextTurns;  // The most turns in such a source.
  std::string encoding;                      // Any name that iconv knows. Empty means UTF-8.
  std::optional<Columns> columns;
  Fields fields;
  NamedFormat format = NamedFormat::kAuto;
  // For a run of checkpoint format 1 or 2, whose pairs must stay what they were: see early_tsv.h
  // and HoldOut.
  bool by_early_rules = false;

  // The files that hold both sides.
  [[nodiscard]] const std::vector<Path>& two_sided() const {
    return !tsv.empty() ? tsv : !jsonl.empty() ? jsonl : dialogues;
  }
  [[nodiscard]] bool empty() const {
    return source.empty() && target.empty() && two_sided().empty();
  }
};

struct TextPair {
  std::string source;
  std::string target;
};

// Can be read any number of times, without being held in memory.
class ParallelText {
 public:
  // `role` is "train" or "valid", as in the options' names. Pipes are copied to temporary
  // files in `scratch_folder`; other files are not read yet. The `expected` artifacts bring no
  // warning.
  ParallelText(const CorpusFiles& files, std::string_view role, const Path& scratch_folder,
               Artifacts expected = {});

  struct Survey {
    uint64_t pairs = 0;
    uint64_t bytes = 0;         // Of a context, only the last turn counts.
    uint64_t blank_pairs = 0;   // Blank on either side, and not among `pairs`.
    uint64_t context_only = 0;  // Replies that are marked as no target.
  };

  // The first call reads everything, and reports all errors and warnings.
  const Survey& survey();
  // Visits each pair that has text on both sides, without spaces at the ends. Here and below, a
  // source file and its target file count as one file.
  void for_each(
      const PairVisitor& visit, const std::function<void()>& after_file = [] {});

  // Visits each whole conversation, if these are dialogues.
  void for_each_conversation(const std::function<void(const Turns&)>& visit);

  // During a visit of dialogues: equal for pairs of equal conversations.
  [[nodiscard]] size_t conversation_hash() const { return conversation_hash_; }
  // After a reading: whether any file had fields, or named columns.
  [[nodiscard]] bool has_fields() const { return has_fields_; }
  [[nodiscard]] bool by_early_rules() const { return files_.by_early_rules; }

  // 0 unless these are dialogues.
  [[nodiscard]] int context_turns() const {
    return files_.dialogues.empty() ? 0 : files_.context_turns;
  }
  // All that decides which pairs the files give.
  [[nodiscard]] std::string settings() const;
  [[nodiscard]] size_t file_count() const { return inputs_.size() / inputs_per_file(); }
  [[nodiscard]] const std::string& file_name(size_t file) const {
    return inputs_[file * inputs_per_file()].name;
  }
  [[nodiscard]] const std::string& target_name(size_t file) const {
    return inputs_[(file + 1) * inputs_per_file() - 1].name;
  }
  [[nodiscard]] std::string names() const;
  [[nodiscard]] std::string locations() const;  // Canonical paths.
  // The files' sizes and times, which change when they do. A pipe has none.
  [[nodiscard]] std::optional<std::string> stamp() const;

 private:
  struct Input {
    std::string name;
    Path path;
    std::optional<FileWriter> copy;  // Of a pipe; `path` opens it.
    std::optional<Table> table;      // once it has been read as one
  };

  [[nodiscard]] size_t inputs_per_file() const { return files_.source.empty() ? 1 : 2; }
  [[nodiscard]] LineReader::Options line_options(const Input& input) const;
  void read(const PairVisitor& visit, const std::function<void()>& after_file);
  void read_two_files(const Input& source_file, const Input& target_file, const PairVisitor& visit);
  void read_columns(Input& input, const PairVisitor& visit);
  void read_fields(const Input& input, const PairVisitor& visit);
  void read_dialogues(const Input& input, const ConversationVisitor& visit);
  void read_replies(const Input& input, const PairVisitor& visit);

  CorpusFiles files_;
  std::string role_;
  Artifacts expected_;
  uint64_t context_only_ = 0;  // In the latest reading.
  std::vector<Input> inputs_;  // Source and target files alternate.
  size_t conversation_hash_ = 0;
  bool has_fields_ = false;
  bool read_before_ = false;
  std::optional<Survey> survey_;
};

}  // namespace nmt
