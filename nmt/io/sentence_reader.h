// Reads one side's sentences, for training, translation and scoring alike: plain lines, a test
// set's segments, a table's columns, or a field of JSON records. Other formats are refused.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "nmt/io/formats.h"
#include "nmt/io/test_set.h"

namespace nmt {

class SentenceReader {
 public:
  struct Options {
    Content content = Content::kSource;
    std::string field;         // of JSON records, or of a table's header
    std::vector<int> columns;  // of a table, in place of the field
    // Whether those are meant for this very file. Otherwise plain sentences do without them.
    bool is_chosen = false;
    std::string_view role = "train";  // For messages.
    LineReader::Options lines;
  };

  SentenceReader(const Path& path, Options options);

  // Refuses a file of another format now, rather than at the first read. It waits for a line.
  void check_format() { unit(/*wait=*/false); }

  // As LineReader's. Plain lines and JSON Lines are read as they arrive.
  bool next(std::string& sentence);
  bool ready() { return !pending_.empty() || lines_.ready(); }

  // Instead of next(): the whole file, or each of its texts if it has several references.
  std::vector<Sentences> read_versions();
  Sentences read_all();  // Refuses a file that has several.

  LineReader& lines() { return lines_; }
  [[nodiscard]] const std::string& name() const { return lines_.name(); }
  [[nodiscard]] int64_t count() const { return count_; }                 // of next()'s sentences
  [[nodiscard]] const Sentences& test_set() const { return test_set_; }  // its ids, after next()
  [[nodiscard]] bool has_fields() const { return unit_ == Unit::kRecord || unit_ == Unit::kRow; }

 private:
  enum class Unit : uint8_t { kLine, kRecord, kRow, kSegment };

  Unit unit(bool wait);
  bool is_table(Format format);
  void read_table();
  void refuse_late_array(std::string_view line);

  Options options_;
  LineReader lines_;
  std::optional<Unit> unit_;
  bool may_be_array_ = false;  // A "[" came alone, and is taken for a sentence.
  bool bracket_taken_ = false;
  std::deque<std::string> pending_;
  Sentences test_set_;
  int64_t count_ = 0;
};

}  // namespace nmt
