#include "nmt/io/quoting.h"

namespace nmt {

std::optional<std::string> unquote(std::string_view field) {
  if (field.size() < 2 || field.front() != '"' || field.back() != '"') return std::nullopt;
  const std::string_view inside = field.substr(1, field.size() - 2);
  std::string cell;
  for (size_t i = 0; i < inside.size(); ++i) {
    if (inside[i] == '"' && !inside.substr(++i).starts_with('"')) return std::nullopt;
    cell += inside[i];
  }
  return cell;
}

std::string quote(std::string_view cell) {
  std::string field = "\"";
  for (const char letter : cell) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

void QuotingEvidence::observe(std::string_view field) {
  if (has_bare_quote_ || field.empty()) return;
  ++fields_;
  by_commas_ &= field.starts_with('"') == (field.find(',') != std::string_view::npos);
  if (field.find('"') == std::string_view::npos) return;
  if (const std::optional<std::string> cell = unquote(field)) {
    ++quoted_;
    has_doubled_quote_ |= cell->find('"') != std::string::npos;
  } else {
    has_bare_quote_ = true;
  }
}

}  // namespace nmt
