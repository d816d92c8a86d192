// The one reader for all text: corpora, vocabularies, configs and standard input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "nmt/types.h"
#include "src/base/errors.h"
#include "src/base/files.h"

namespace nmt {

constexpr size_t kMaxLineBytes = size_t{1} << 20;
constexpr size_t kMaxDocumentBytes = size_t{512} << 20;  // Of a file that is held whole.

class ByteSource;

// Reads lines from a file or a pipe, plain or compressed, as valid UTF-8 without their LF or CRLF
// and without byte-order marks. Only LF ends a line. A few undecodable bytes become U+FFFD, and are
// counted with NUL bytes in a warning at the end. More of either throw InputError.
class LineReader {
 public:
  struct Options {
    std::string name;        // What messages call the file; by default its path.
    bool quiet = false;      // No warnings, for a file that has been read before.
    std::string encoding;    // Any name that iconv knows. Empty means UTF-8.
    bool documents = false;  // A first line that opens with a bracket may be a whole document.
    NamedFormat format = NamedFormat::kAuto;  // for format_of
  };

  // The path "-" is standard input.
  explicit LineReader(const Path& path) : LineReader(path, Options{}) {}
  LineReader(const Path& path, Options options);
  ~LineReader();

  // False at the end, with `line` empty. Never waits for input beyond the line that it returns.
  bool next(std::string& line);
  // As next(), but with the LF, and a document on one long line comes in parts.
  bool next_part(std::string& text);
  // Whether next() would return without waiting.
  bool ready();
  // Before any next(), which still returns it: the first line that is not blank, unless that would
  // mean waiting after one that is. Of a document on one line, over kMaxLineBytes or all.
  std::string_view first_line() { return look_ahead(0, /*wait=*/false); }
  // The next such line. Empty if there is none, or none yet.
  std::string_view second_line(bool wait) { return look_ahead(1, wait); }

  // Warns of the last line, unless it has done so before.
  void warn_once(std::string_view message);

  // Puts the file's name and the last line's number before any InputError of a parser.
  void placing_errors(const auto& parse) {
    try {
      parse();
    } catch (const InputError& error) {
      if (failed_) throw;  // The reader's own errors have their place.
      throw InputError("{}:{}: {}", name(), line_number(), error.what());
    }
  }

  [[nodiscard]] const std::string& name() const { return options_.name; }
  [[nodiscard]] NamedFormat named_format() const { return options_.format; }
  [[nodiscard]] bool quiet() const { return options_.quiet; }
  // Of the last line that next() returned, from 1.
  [[nodiscard]] int64_t line_number() const {
    return lines_ + (mid_line_ ? 1 : 0) - std::ssize(ahead_);
  }

 private:
  std::string_view look_ahead(int skipped, bool wait);
  bool take(std::string& line);
  bool read_line(std::string& line);
  void check_utf16_and_crs(const std::string& line, int64_t nuls, bool ends_in_lf);
  bool has_line();
  [[nodiscard]] bool in_document() const;
  bool find_line_end();
  void read_more();
  void convert();
  void repair(std::string& line, int64_t nuls);
  void check_bad_lines() const;
  [[noreturn]] void refuse_encoding(int64_t line) const;
  [[noreturn]] void refuse_long_line() const;
  void finish();

  Options options_;
  std::unique_ptr<ByteSource> source_;
  std::unique_ptr<void, int (*)(void*)> iconv_{nullptr, nullptr};  // Null for UTF-8.
  size_t code_unit_ = 1;                                           // bytes
  std::string unconverted_;
  std::string buffer_;
  std::deque<std::string> ahead_;  // Read by look_ahead().
  size_t start_ = 0;               // Of the next line, in `buffer_`.
  size_t end_ = 0;                 // No LF lies in [start_, end_).
  bool mid_line_ = false;          // What was read last is a part, and its line goes on.
  bool warned_ = false;
  bool exhausted_ = false;
  bool finished_ = false;
  bool failed_ = false;
  bool first_line_has_crs_ = false;
  int utf16_lines_in_a_row_ = 0;
  int64_t lines_ = 0;
  int64_t non_ascii_lines_ = 0;  // That are valid.
  int64_t undecodable_lines_ = 0;
  int64_t bad_lines_ = 0;  // With undecodable or NUL bytes.
  int64_t bad_bytes_ = 0;
  int64_t first_bad_line_ = 0;
};

// The path, or "standard input" for "-".
std::string display_name(const Path& path);

// The rest of the file, with every line ended by LF. Refused if over `max_bytes`.
std::string read_text(LineReader& reader, size_t max_bytes);

}  // namespace nmt
