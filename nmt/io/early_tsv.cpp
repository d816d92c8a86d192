#include "nmt/io/early_tsv.h"

#include "nmt/io/header.h"
#include "nmt/io/quoting.h"
#include "nmt/io/unicode.h"

namespace nmt {
namespace {

void read_cells(const TableText& text, const Columns& columns, const PairVisitor& visit) {
  bool at_top = true;  // A title, which has no target, may come before the header.
  read_rows(text, {}, [&](Row& row) {
    row.cells.resize(std::max<size_t>({row.cells.size(), static_cast<size_t>(columns.source[0]),
                                       static_cast<size_t>(columns.target[0])}));
    const std::string& source = row.cells[columns.source[0] - 1];
    const std::string& target = row.cells[columns.target[0] - 1];
    bool is_header = false;
    if (std::exchange(at_top, at_top && (source.empty() || target.empty()))) {
      Row names{{source, target}};
      for (std::string& name : names.cells) std::erase(name, '"');
      is_header = usual_columns(names).has_value();
    }
    if (!is_header) visit(source, target);
    return true;
  });
}

}  // namespace

void read_early_tsv(const TableText& text, const Columns& columns, const PairVisitor& visit) {
  QuotingEvidence quoting;
  read_cells(text, columns, [&](std::string_view source, std::string_view target) {
    quoting.observe(source);
    quoting.observe(target);
  });
  const auto cell = [&](std::string_view field) {
    return (quoting.is_certain() ? unquote(field) : std::nullopt).value_or(std::string(field));
  };
  read_cells(text, columns, [&](std::string_view source, std::string_view target) {
    visit(cell(source), cell(target));
  });
}

}  // namespace nmt
