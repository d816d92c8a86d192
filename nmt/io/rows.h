// The rows of a file with tabs, commas or semicolons between its cells.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/types.h"

namespace nmt {

// A table's lines, which can be read many times.
struct TableText {
  using LineVisitor = std::function<bool(std::string_view)>;  // False ends the reading.

  std::string name;
  NamedFormat format = NamedFormat::kAuto;
  std::function<void(const LineVisitor&)> for_each_line;
  bool quiet = false;  // No notes or warnings, for a file that has been read before.
};

struct Dialect {
  char delimiter = '\t';
  bool quoted = false;  // as by a spreadsheet; otherwise quotes are text
};

struct Row {
  std::vector<std::string> cells;  // trimmed, and on one line
  int64_t line = 0;                // where it starts, from 1

  // The cells but for empty ones at the end, which spreadsheets leave.
  [[nodiscard]] size_t width() const;
};

using RowVisitor = std::function<bool(Row&)>;  // False ends the reading.

// Reads the whole text, and logs what is in doubt. Throws InputError if that is the delimiter, or
// if a CSV file's quotes do not pair up.
Dialect find_dialect(const TableText& text);

// Leaves out directions at the top, such as Excel's "sep=;" and Anki's "#separator:tab".
void read_rows(const TableText& text, Dialect dialect, const RowVisitor& visit);

}  // namespace nmt
