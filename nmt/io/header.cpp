#include "nmt/io/header.h"

#include <unicode/locid.h>

#include <algorithm>
#include <set>

#include "nmt/io/json_records.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr std::string_view kUsualNames =
    "answer completion context features form graphemes id index input instruction ipa label lemma "
    "original output phonemes prompt pronunciation question reference reply response sentence "
    "source src summary tags target text tgt transcription translation trg word";
constexpr size_t kMaxNameBytes = 40;
constexpr int kLeastRowsBelow = 3;

// The codes of languages, and their names in English and in themselves.
std::set<std::string> language_names() {
  std::set<std::string> names;
  for (const char* const* code = icu::Locale::getISOLanguages(); *code != nullptr; ++code) {
    if (std::string_view(*code).size() > 2) continue;  // Many of the others are common words.
    const icu::Locale language(*code);
    names.insert({*code, language.getISO3Language()});
    for (const icu::Locale& reader : {icu::Locale::getEnglish(), language}) {
      icu::UnicodeString name;
      std::string utf8;
      names.insert(lower_case(language.getDisplayLanguage(reader, name).toUTF8String(utf8)));
    }
  }
  return names;
}

// Also with a number or a second part, as in "sentence1", "input_text" and "pt-BR".
bool is_usual_name(const std::string& cell) {
  if (cell.empty() || cell.size() > kMaxNameBytes || split_words(cell).size() > 2 ||
      ends_as_sentence(cell)) {
    return false;
  }
  static const std::vector<std::string_view> usual = split_words(kUsualNames);
  static const std::set<std::string> languages = language_names();
  const std::string name = lower_case(cell);
  const auto is_usual = [](std::string_view part) { return std::ranges::count(usual, part) > 0; };
  const std::vector<std::string_view> parts = split_words(name, "_ 0123456789");
  return !parts.empty() && (std::ranges::all_of(parts, is_usual) ||
                            (is_usual(parts.back()) && name.find('_') != name.npos) ||
                            languages.contains(name.substr(0, name.find_first_of("_-"))));
}

bool could_be_name(const std::string& cell) {
  const std::vector<std::string_view> words = split_words(cell);
  return cell.size() <= kMaxNameBytes && words.size() <= 2 && !ends_as_sentence(cell) &&
         std::ranges::none_of(words, [](auto word) { return word.size() < 2 || is_numeric(word); });
}

bool is_sentence(std::string_view cell) {
  return split_words(cell).size() > 2 || ends_as_sentence(cell);
}

}  // namespace

bool is_numeric(std::string_view cell) {
  return cell.find_first_of("0123456789") != cell.npos &&
         cell.find_first_not_of("0123456789.,+-") == cell.npos;
}

std::optional<int> column_named(const Row& header, std::string_view name) {
  for (const bool exact : {true, false}) {
    const std::string wanted =
        exact ? std::string(name) : normalize(lower_case(name), Normalization::kNfc);
    const auto matches = [&](const std::string& cell) {
      return (exact ? cell : normalize(lower_case(cell), Normalization::kNfc)) == wanted;
    };
    const auto found = std::ranges::find_if(header.cells, matches);
    if (found == header.cells.end()) continue;
    if (std::any_of(found + 1, header.cells.end(), matches))
      throw InputError("two columns are named {}; rename one, or give --tsv-columns", name);
    return static_cast<int>(found - header.cells.begin()) + 1;
  }
  return std::nullopt;
}

std::optional<Columns> usual_columns(const Row& header) {
  const auto place = [&](std::string_view name) {
    const auto found = std::ranges::find(header.cells, name, lower_case);
    return found == header.cells.end() ? 0 : static_cast<int>(found - header.cells.begin()) + 1;
  };
  for (const auto& [source, target] : kUsualFields) {
    if (place(source) > 0 && place(target) > 0) return Columns(place(source), place(target));
  }
  return std::nullopt;
}

bool looks_like_header(const Row& row, std::span<const Row> below) {
  std::set<std::string> names;
  std::ranges::copy_if(row.cells, std::inserter(names, names.end()), is_usual_name);
  if (names.size() >= std::min<size_t>(2, row.cells.size())) return true;
  if (!std::ranges::all_of(row.cells, could_be_name)) return false;

  int columns_of_sentences = 0;
  for (size_t column = 0; column < row.cells.size(); ++column) {
    int filled = 0;
    int numbers = 0;
    int sentences = 0;
    for (const Row& other : below) {
      if (column >= other.cells.size() || other.cells[column].empty()) continue;
      ++filled;
      numbers += is_numeric(other.cells[column]) ? 1 : 0;
      sentences += is_sentence(other.cells[column]) ? 1 : 0;
    }
    if (filled > 0 && numbers == filled && row.width() > 1 && is_usual_name(row.cells[column]))
      return true;
    if (filled < kLeastRowsBelow) continue;
    if (numbers == filled && row.width() > 2) return true;
    columns_of_sentences += 10 * sentences >= 9 * filled ? 1 : 0;
  }
  return columns_of_sentences >= 2;
}

}  // namespace nmt
