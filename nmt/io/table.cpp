#include "nmt/io/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "nmt/io/header.h"
#include "nmt/io/quoting.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr size_t kTopRows = 50;
constexpr size_t kColumnsShown = 12;
constexpr size_t kMaxHeaderBytes = 500;

// As in the Tatoeba pairs that are published for Anki.
bool has_attribution(const Row& row) {
  if (row.width() != 3) return false;
  const std::string_view cell = row.cells[2];
  return cell.substr(cell.starts_with('"') ? 1 : 0).starts_with("CC") &&
         cell.find("Attribution:") != cell.npos;
}

bool is_title(const Row& row) {
  return std::ranges::count_if(row.cells, [](auto& cell) { return !cell.empty(); }) < 2;
}

// Empty unless the header has all the parts. A name may itself have a "+".
std::vector<int> columns_named(const Row& header, std::string_view field) {
  if (field.empty()) return {};
  if (const std::optional<int> whole = column_named(header, field)) return {*whole};
  std::vector<int> columns;
  for (const std::string_view part : split_words(field, "+")) {
    const std::optional<int> column = column_named(header, trim(part));
    if (!column) return {};
    columns.push_back(*column);
  }
  return columns;
}

std::string describe_columns(const Row& row) {
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(row.width(), kColumnsShown); ++i)
    shown.push_back(fmt::format("{} \"{:.30}\"", i + 1, row.cells[i]));
  return fmt::format("{}", fmt::join(shown, ", "));
}

// Tags join the source. Numbers are likely to be ids.
std::string likely_columns(const Row& row) {
  std::vector<size_t> texts;
  std::string tags;
  for (size_t i = 0; i < row.width(); ++i) {
    const std::string& cell = row.cells[i];
    if (cell.find_first_of(";|") != cell.npos && cell.find(' ') == cell.npos) {
      tags = fmt::format("+{}", i + 1);
    } else if (!cell.empty() && !is_numeric(cell)) {
      texts.push_back(i + 1);
    }
  }
  return texts.size() < 2 ? "1,2" : fmt::format("{}{},{}", texts[0], tags, texts[1]);
}

std::string joined(const Row& row, const std::vector<int>& columns) {
  std::string text;
  for (const int column : columns) {
    const std::string& cell = row.cells[column - 1];
    (text += text.empty() || cell.empty() ? "" : " ") += cell;
  }
  return text;
}

// By each delimiter.
std::vector<Row> readings_of(std::string_view line) {
  std::vector<Row> rows;
  for (const char* delimiter : {"\t", ",", ";"}) {
    Row& row = rows.emplace_back();
    for (const std::string_view cell : split_words(line, delimiter))
      row.cells.push_back(unquote(trim(cell)).value_or(std::string(trim(cell))));
  }
  return rows;
}

}  // namespace

Table::Table(const TableText& text, const ColumnChoice& choice)
    : name_(text.name), dialect_(find_dialect(text)), has_options_(choice.has_options) {
  std::vector<Row> top;  // without blank rows
  read_rows(text, dialect_, [&](Row& row) {
    if (row.width() > 0) top.push_back(row);
    return top.size() < kTopRows;
  });
  if (top.empty()) return;
  by_names_ = !choice.numbers && choose_by_names(top, choice);
  if (!by_names_) choose_by_places(top, choice, text.quiet);
  if (!choice.needs_source) columns_.source.clear();
  if (!choice.needs_target) columns_.target.clear();
}

bool Table::choose_by_names(const std::vector<Row>& top, const ColumnChoice& choice) {
  const auto& [source, target] = choice.names;
  const Row* widest = &top.front();
  for (const Row& row : top) {
    try {
      columns_ = {columns_named(row, source), columns_named(row, target)};
    } catch (const InputError& error) {
      throw InputError("{}:{}: {}", name_, row.line, error.what());
    }
    if (row.width() > widest->width() && is_title(*widest)) widest = &row;
    if (columns_.source.empty() && columns_.target.empty()) {
      if (&row != widest || is_title(row)) continue;
      break;
    }
    const bool lacks_source = choice.needs_source && columns_.source.empty();
    if (lacks_source || (choice.needs_target && columns_.target.empty()) ||
        columns_.source == columns_.target) {
      throw InputError("{}:{}: --{}-field must name another of the columns, which are {}", name_,
                       row.line, lacks_source ? "source" : "target", describe_columns(row));
    }
    header_line_ = row.line;
    width_ = row.cells.size();
    return chosen_ = true;
  }
  // Of two sides, the names may be meant for the run's JSON files.
  const bool may_be_pairs = choice.needs_source && choice.needs_target && widest->width() <= 2;
  if ((source.empty() && target.empty()) || may_be_pairs || has_attribution(*widest)) return false;
  throw InputError(
      "{}:{}: no column is named {}; the first row has {}. Correct --{}-field, or leave it out",
      name_, widest->line, source.empty() ? target : source, describe_columns(*widest),
      source.empty() ? "target" : "source");
}

void Table::choose_by_places(const std::vector<Row>& top, const ColumnChoice& choice, bool quiet) {
  auto first = std::ranges::find_if_not(top, is_title);
  if (first == top.end()) first = top.begin();
  const std::optional<Columns> usual = usual_columns(*first);
  if (!choice.numbers && first->width() == 2 && usual == Columns(2, 1)) {
    throw InputError(
        "{}:{}: the header puts the target first; swap the two columns, or give --tsv-columns 2,1",
        name_, first->line);
  }
  const bool one_column =
      choice.needs_source != choice.needs_target &&
      std::ranges::all_of(top, [](const Row& row) { return row.cells.size() == 1; });
  columns_ = choice.numbers.value_or(usual.value_or(Columns(1, one_column ? 1 : 2)));
  chosen_ = choice.numbers || usual || one_column;
  if (chosen_) width_ = first->cells.size();
  if (usual || looks_like_header(*first, {first + 1, top.end()})) header_line_ = first->line;
  if (quiet) return;
  if (header_line_ > 0) {
    inform("note: {}: skipping the header on line {}, with {}{}", name_, header_line_,
           describe_columns(*first), usual ? "" : "; if that is a pair, put a header above it");
  }
  if (!chosen_ && std::ranges::any_of(top, has_attribution))
    inform("note: {}: the attribution column is ignored", name_);
}

void Table::check_width(const Row& row) const {
  const char* between = dialect_.delimiter == '\t'  ? "tab"
                        : dialect_.delimiter == ',' ? "comma"
                                                    : "semicolon";
  const std::string cure = fmt::format(
      "mend the row; a cell that holds a {} or a line break must be in quotes", between);
  if (chosen_) {
    int needed = 0;
    for (const auto* side : {&columns_.source, &columns_.target})
      needed = std::reduce(side->begin(), side->end(), needed, std::ranges::max);
    if (std::ssize(row.cells) >= needed && row.width() <= width_) return;
    throw InputError(
        "{}:{}: found {} fields; the chosen columns need {}, and the first row has {}; {}", name_,
        row.line, row.cells.size(), needed, width_,
        std::cmp_greater(needed, width_) ? "correct --tsv-columns" : cure);
  }
  if (row.cells.size() < 2) {
    throw InputError(
        "{}:{}: expected 2 fields, source and target with a {} between, but found 1: {}; {}", name_,
        row.line, between, describe_columns(row),
        row.line == 1 ? "remove any title, and put tabs, commas or semicolons between the columns"
                      : cure);
  }
  if (row.width() <= 2 || has_attribution(row)) return;
  if (!has_options_) {
    throw InputError(
        "{}:{}: expected 2 fields, but found {}; keep two columns, or head those two with source "
        "and target",
        name_, row.line, describe_columns(row));
  }
  throw InputError(
      "{}:{}: expected 2 fields, source and target, but found {}: {}. Choose the two sides, as in "
      "--tsv-columns {}, where + joins columns, or by a header's names with --source-field and "
      "--target-field; or {}",
      name_, row.line, row.cells.size(), describe_columns(row), likely_columns(row), cure);
}

void Table::read(const TableText& text, const PairVisitor& visit) const {
  int64_t blank_rows = 0;
  read_rows(text, dialect_, [&](const Row& row) {
    if (row.line <= header_line_) return true;
    if (std::ranges::all_of(row.cells, is_blank)) {
      ++blank_rows;
      return true;
    }
    check_width(row);
    for (; blank_rows > 0; --blank_rows) visit("", "");
    visit(joined(row, columns_.source), joined(row, columns_.target));
    return true;
  });
}

bool is_header_with(std::string_view line, std::string_view field) {
  return std::ranges::any_of(readings_of(line), [&](const Row& row) {
    if (field.empty()) return usual_columns(row).has_value();
    return std::ranges::count(row.cells, field.substr(0, field.find('+'))) > 0;
  });
}

bool could_be_header(std::string_view line) {
  if (line.size() > kMaxHeaderBytes || line.find(", ") != line.npos || ends_as_sentence(line))
    return false;
  return std::ranges::any_of(readings_of(line), [](const Row& row) {
    return row.cells.size() > 1 && looks_like_header(row, {});
  });
}

TableText table_in_memory(LineReader& reader) {
  const auto text = std::make_shared<std::string>(read_text(reader, kMaxDocumentBytes));
  const auto for_each_line = [text](const TableText::LineVisitor& visit) {
    for (size_t start = 0, end = 0; (end = text->find('\n', start)) != text->npos;
         start = end + 1) {
      if (!visit(std::string_view(*text).substr(start, end - start))) return;
    }
  };
  return {reader.name(), reader.named_format(), for_each_line, reader.quiet()};
}

}  // namespace nmt
