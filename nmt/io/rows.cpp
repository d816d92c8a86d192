#include "nmt/io/rows.h"

#include <csv.h>

#include <algorithm>
#include <map>

#include "nmt/io/header.h"
#include "nmt/io/line_reader.h"
#include "nmt/io/quoting.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr size_t kSniffedLines = 100;

bool names_delimiter(std::string_view line) { return line.starts_with("sep=") && line.size() == 5; }

bool is_direction(std::string_view line, char delimiter) {
  return names_delimiter(line) || (line.starts_with('#') && line.find(':') != line.npos &&
                                   line.find(delimiter) == line.npos);
}

// libcsv, a line at a time.
class CsvParser {
 public:
  CsvParser(char delimiter, bool strict) {
    csv_init(&parser_, strict ? CSV_STRICT | CSV_REPALL_NL : CSV_REPALL_NL);
    csv_set_delim(&parser_, delimiter);
    csv_set_space_func(&parser_, [](unsigned char byte) -> int { return byte == ' '; });
    csv_set_term_func(&parser_, [](unsigned char byte) -> int { return byte == '\n'; });
  }
  CsvParser(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  // False at a quote that is out of place, or that is not closed within a line's limit.
  bool add(std::string_view line) {
    if (!in_row()) cells.clear();
    row_bytes_ += line.size() + 1;
    return row_bytes_ <= 2 * kMaxLineBytes && parse(line) && parse("\n");
  }
  [[nodiscard]] bool in_row() const { return row_bytes_ > 0; }

  std::vector<std::string> cells;  // of the latest row

 private:
  bool parse(std::string_view bytes) {
    const auto end_cell = [](void* cell, size_t size, void* self) {
      static_cast<CsvParser*>(self)->cells.push_back(
          size == 0 ? "" : one_line({static_cast<char*>(cell), size}));
    };
    const auto end_row = [](int, void* self) { static_cast<CsvParser*>(self)->row_bytes_ = 0; };
    return csv_parse(&parser_, bytes.data(), bytes.size(), end_cell, end_row, this) == bytes.size();
  }

  csv_parser parser_{};
  size_t row_bytes_ = 0;
};

void split(std::string_view line, char delimiter, std::vector<std::string>& cells) {
  cells.clear();
  for (size_t start = 0; start <= line.size();) {
    const size_t end = std::min(line.find(delimiter, start), line.size());
    cells.emplace_back(trim(line.substr(start, end - start)));
    start = end + 1;
  }
}

// Returns the line of a row whose quotes are out of place, or 0.
int64_t parse_rows(const TableText& text, Dialect dialect, const RowVisitor& visit) {
  CsvParser parser(dialect.delimiter, /*strict=*/true);
  Row row;
  int64_t number = 0;
  bool at_top = true;
  bool sound = true;
  text.for_each_line([&](std::string_view line) {
    ++number;
    if (at_top && is_direction(line, dialect.delimiter)) return true;
    at_top &= is_blank(line);
    if (!parser.in_row()) row.line = number;
    if (!dialect.quoted) {
      split(line, dialect.delimiter, row.cells);
      return visit(row);
    }
    sound = parser.add(line);
    if (!sound || parser.in_row()) return sound;
    row.cells.swap(parser.cells);
    return visit(row);
  });
  return sound && !parser.in_row() ? 0 : row.line;
}

// The share of the rows that have the commonest number of cells, if that is several.
double regularity(const std::vector<std::string>& lines, char delimiter) {
  CsvParser parser(delimiter, /*strict=*/false);
  std::map<size_t, int> rows;  // by their cells
  int all = 0;
  for (const std::string& line : lines) {
    if (!parser.add(line) || parser.in_row()) continue;
    ++all;
    ++rows[parser.cells.size()];
  }
  int most = 0;
  for (const auto& [cells, count] : rows) most = std::max(most, cells > 1 ? count : 0);
  return static_cast<double>(most) / std::max(all, 1);
}

char find_delimiter(const TableText& text) {
  std::vector<std::string> lines;
  text.for_each_line([&](std::string_view line) {
    if (!is_blank(line) || line.find('\t') != line.npos) lines.emplace_back(line);
    return lines.size() < kSniffedLines;
  });
  if (!lines.empty() && names_delimiter(lines[0])) return lines[0].back();
  std::erase_if(lines, [](const std::string& line) { return is_direction(line, '\t'); });
  const bool csv = text.format == NamedFormat::kCsv;
  const auto tabbed =
      std::ranges::count_if(lines, [](auto& line) { return line.find('\t') != line.npos; });
  const double commas = regularity(lines, ',');
  const double semicolons = regularity(lines, ';');
  const bool starts_as_csv = !lines.empty() && lines[0].find('\t') == lines[0].npos &&
                             lines[0].find_first_of(",;") != lines[0].npos;
  if (!csv &&
      (text.format == NamedFormat::kTsv || (2 * tabbed > std::ssize(lines) && !starts_as_csv) ||
       std::max(commas, semicolons) < std::max(0.5, regularity(lines, '\t') + 0.01))) {
    return '\t';
  }
  if (commas == semicolons && !csv) {
    throw InputError(
        "{}: commas and semicolons both divide the lines evenly. If commas are between the "
        "columns, give --format csv; otherwise add a first line of only sep=;",
        text.name);
  }
  return commas >= semicolons ? ',' : ';';
}

// Whether some rows have other numbers of cells than the rest, titles and blank rows apart.
class Raggedness {
 public:
  void observe(const Row& row) {
    if (row.width() == 0 ||
        (cells_ == 0 && row.cells.size() == 1 && !row.cells[0].starts_with('"')))
      return;
    if (cells_ == 0) cells_ = row.cells.size();
    found |= row.cells.size() != cells_;
  }

  bool found = false;

 private:
  size_t cells_ = 0;
};

}  // namespace

size_t Row::width() const {
  size_t filled = cells.size();
  while (filled > 0 && cells[filled - 1].empty()) --filled;
  return filled;
}

Dialect find_dialect(const TableText& text) {
  const char delimiter = find_delimiter(text);
  QuotingEvidence evidence;
  Raggedness as_text;
  bool opens_quote = false;
  bool one_column = true;
  parse_rows(text, {delimiter, false}, [&](const Row& row) {
    as_text.observe(row);
    const bool is_header = row.line == 1 && looks_like_header(row, {});
    one_column &= row.cells.size() == 1;
    for (const std::string& cell : row.cells) {
      // Writers that quote all text leave numbers bare, and sometimes the header.
      if (cell.find('"') != cell.npos || !(is_header || is_numeric(cell))) evidence.observe(cell);
      opens_quote |= cell.starts_with('"');
    }
    return true;
  });
  if (!opens_quote) return {delimiter, false};

  Raggedness unquoted;
  bool doubles_quotes = false;
  const int64_t bad_line = parse_rows(text, {delimiter, true}, [&](const Row& row) {
    unquoted.observe(row);
    for (const std::string& cell : row.cells) doubles_quotes |= cell.find('"') != cell.npos;
    return true;
  });
  if (delimiter != '\t') {
    if (bad_line == 0) return {delimiter, true};
    throw InputError(
        "{}:{}: a quote is out of place or never closed; put a cell that has quotes wholly in "
        "quotes, and double those inside it, as spreadsheets do",
        text.name, bad_line);
  }
  // Between tabs, quotes are often just text.
  const bool quoted =
      bad_line == 0 &&
      (evidence.is_certain() || ((as_text.found || doubles_quotes) && !unquoted.found) ||
       evidence.follows_commas() || (one_column && evidence.is_possible()));
  if (text.quiet) return {delimiter, quoted};
  if (quoted) {
    inform("{}: removing the quotes that a spreadsheet put round its fields", text.name);
  } else if (evidence.is_possible()) {
    warn(
        "{}: some fields are wholly in quotes, which are kept as text; if a spreadsheet added "
        "them, save the file without quoting, or as CSV",
        text.name);
  }
  return {delimiter, quoted};
}

void read_rows(const TableText& text, Dialect dialect, const RowVisitor& visit) {
  if (parse_rows(text, dialect, visit) != 0)
    throw InputError("{} changed while being read", text.name);
}

}  // namespace nmt
