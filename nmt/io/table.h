// Reads pairs, or one side of them, from the columns of a table.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "nmt/io/json_records.h"
#include "nmt/io/rows.h"

namespace nmt {

using PairVisitor = std::function<void(std::string_view source, std::string_view target)>;

struct ColumnChoice {
  std::optional<Columns> numbers;
  Fields names;  // of a header's columns, joined by "+". They give way to the numbers.
  bool needs_source = true;
  bool needs_target = true;
  bool has_options = true;  // with which the user could choose other columns
};

class Table {
 public:
  // Reads the text through. Without numbers, or names that its header has, it must have two
  // columns or the usual names. Throws InputError, and logs what it skips.
  Table(const TableText& text, const ColumnChoice& choice);

  // Visits every row below the header, but for blank ones at the end.
  void read(const TableText& text, const PairVisitor& visit) const;

  [[nodiscard]] bool is_by_names() const { return by_names_; }

 private:
  bool choose_by_names(const std::vector<Row>& top, const ColumnChoice& choice);
  void choose_by_places(const std::vector<Row>& top, const ColumnChoice& choice, bool quiet);
  void check_width(const Row& row) const;

  std::string name_;
  Dialect dialect_;
  Columns columns_;
  int64_t header_line_ = 0;  // 0: there is none
  size_t width_ = 2;         // The most cells that a row may fill.
  bool chosen_ = false;      // Otherwise it is taken for two columns.
  bool by_names_ = false;
  bool has_options_;
};

// Whether this first line of a file is a header with the field, or with the usual names.
bool is_header_with(std::string_view line, std::string_view field);
// Whether it could be one with other names.
bool could_be_header(std::string_view line);

// For a table that cannot be read twice.
TableText table_in_memory(LineReader& reader);

}  // namespace nmt
