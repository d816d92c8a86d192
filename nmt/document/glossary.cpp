#include "nmt/document/glossary.h"

#include "nmt/document/casing.h"
#include "nmt/document/spelling.h"
#include "nmt/io/table.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr size_t kMaxTermBytes = 500;

// Without the typography in which a text and a glossary may differ.
std::string plain(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  std::string result;
  for (const char32_t character : characters_of(text)) result += plain_form(character);
  return normalize(result, Normalization::kNfc);
}

}  // namespace

Glossary::Glossary(const Path& file) {
  LineReader reader(file);
  const TableText text = table_in_memory(reader);
  Table(text, {.has_options = false})
      .read(text, [&](std::string_view source, std::string_view target) {
        if (is_blank(source) && is_blank(target)) return;
        const Entry entry{plain(normalize(source, Normalization::kNone)),
                          normalize(target, Normalization::kNone)};
        if (entry.term.empty() || entry.translation.empty() || entry.term.size() > kMaxTermBytes) {
          throw InputError(
              "{}: the row of \"{:.40}\" needs a term of up to {} bytes, and its translation",
              text.name, entry.term.empty() ? entry.translation : entry.term, kMaxTermBytes);
        }
        for (auto [other, end] = entries_.equal_range(upper_case(entry.term)); other != end;
             ++other) {
          if (other->second.term != entry.term) continue;
          if (other->second.translation == entry.translation) return;
          throw InputError("{} has two translations of \"{:.40}\"; remove one", text.name,
                           entry.term);
        }
        entries_.emplace(upper_case(entry.term), entry);
      });
}

const std::string* Glossary::find(std::string_view text) const {
  const std::string written = plain(text);
  const std::string key = upper_case(written);
  const std::string* found = nullptr;
  for (auto [match, end] = entries_.equal_range(key); match != end; ++match) {
    const Entry& entry = match->second;
    if (entry.term == written) return &entry.translation;
    if (!has_capital(entry.term) || (written == key && found == nullptr))
      found = &entry.translation;
  }
  return found;
}

bool Glossary::may_continue(std::string_view text) const {
  if (entries_.empty()) return false;
  const std::string key = upper_case(plain(text));
  const auto next = entries_.lower_bound(key);
  return !key.empty() && next != entries_.end() && next->first.starts_with(key);
}

}  // namespace nmt
