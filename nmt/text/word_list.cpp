#include "nmt/text/word_list.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "nmt/io/formats.h"
#include "nmt/io/json_records.h"
#include "nmt/io/quoting.h"
#include "nmt/text/vocabulary.h"
#include "src/base/errors.h"
#include "src/base/yaml.h"

namespace nmt {
namespace {

using Words = std::vector<std::string>;
using NumberedWords = std::vector<std::pair<double, std::string>>;

// The parsers take up to fifty times this in memory.
constexpr size_t kMaxMapBytes = size_t{32} << 20;

bool is_number(std::string_view field) {
  const std::string text = unquote(field).value_or(std::string(field));
  double value = 0;
  return std::from_chars(text.data(), text.data() + text.size(), value).ptr ==
         text.data() + text.size();
}

Words parse_lines(std::string_view text, const std::string& name) {
  std::unordered_map<std::string_view, int64_t> first_lines;
  Words entries;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(line.size() + 1);
    std::vector<std::string_view> fields = split_words(line, " \t\r");
    if (fields.size() == 3 && fields[2] == "#fairseq:overwrite") fields.pop_back();
    // Some lists have a space, a tab or a CR as a token, which text here never has.
    const bool is_space =
        line.starts_with(" \t") || line.starts_with("\t\t") || line.starts_with('\r');
    if (fields.empty() || (is_space && fields.size() == 1 && is_number(fields[0]))) continue;
    if (fields.size() > 2 || (fields.size() == 2 && !is_number(fields[1]))) {
      throw InputError("{}:{}: expected one token, alone or with a count, but found \"{:.60}\"",
                       name, number, line);
    }
    const auto [first, is_new] = first_lines.emplace(fields[0], number);
    if (!is_new) {
      throw InputError("{}: \"{}\" is on both line {} and line {}; remove one", name, fields[0],
                       first->second, number);
    }
    entries.emplace_back(fields[0]);
    if (entries.size() > kMaxVocabulary) {
      throw InputError("{} has more than the limit of {} tokens", name, kMaxVocabulary);
    }
    // Our own files start with the specials, and may list "</s>" again as an ordinary word.
    if (std::ranges::equal(entries, kSpecialTokens)) {
      std::erase_if(first_lines,
                    [](const auto& entry) { return entry.first != kSpecialTokens[kUnknownId]; });
    }
  }
  return entries;
}

// Ids rise, and hardly skip. Any other numbers are counts or scores, of which the largest is first.
Words in_order(NumberedWords entries, const std::string& name) {
  std::set<double> numbers;
  for (const auto& entry : entries) numbers.insert(entry.first);
  const bool are_ids =
      numbers.size() == entries.size() && !numbers.empty() && *numbers.begin() >= 0 &&
      *numbers.rbegin() <= 2.0 * static_cast<double>(entries.size()) + kSpecialCount;
  std::ranges::stable_sort(entries, {},
                           [&](const auto& entry) { return are_ids ? entry.first : -entry.first; });
  Words words;
  std::set<std::string_view> seen;
  for (const auto& [number, word] : entries) {
    if (!seen.insert(word).second)
      throw InputError("{} has \"{:.60}\" twice; remove one", name, word);
    // Text is split at white space, so it never has such a token.
    const bool is_word =
        normalize(word, Normalization::kNone) == word && word.find(' ') == std::string::npos;
    if (is_word) words.push_back(word);
  }
  return words;
}

[[noreturn]] void refuse_entry(const std::string& name, std::string_view key) {
  throw InputError(
      "{}: expected a map from tokens to ids, but \"{:.60}\" has no number; give just the "
      "vocabulary",
      name, key);
}

Words parse_json(std::string_view text, const std::string& name) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);  // It does not recurse.
  if (json.is_discarded())
    throw InputError("{} is JSON that is broken or cut off; save it again", name);
  NumberedWords entries;
  for (const auto& item : json.items()) {
    if (json.is_array() && item.value().is_string()) {
      entries.emplace_back(entries.size(), item.value().get<std::string>());
    } else if (json.is_object() && item.value().is_number()) {
      entries.emplace_back(item.value().get<double>(), item.key());
    } else {
      refuse_entry(name, item.key());
    }
  }
  return in_order(std::move(entries), name);
}

Words parse_yaml_map(const std::string& text, const std::string& name) {
  size_t bytes = 0;
  NumberedWords entries;
  for (const auto& entry : parse_yaml(text, name, "'token: id'")) {
    int64_t id = 0;
    // YAML takes these tokens for null unless they are quoted, and writers do not all quote them.
    const size_t start = entry.first.Mark().pos;
    const std::string word = entry.first.IsNull()
                                 ? text.substr(start, text.find(':', start) - start)
                                 : entry.first.Scalar();
    if (!YAML::convert<int64_t>::decode(entry.second, id)) refuse_entry(name, word);
    if ((bytes += word.size()) > 2 * text.size())
      throw InputError("{} repeats tokens by aliases", name);
    entries.emplace_back(id, word);
  }
  return in_order(std::move(entries), name);
}

// Nearly every line is as in "the: 7".
bool is_yaml_map(std::string_view text) {
  const std::vector<std::string_view> lines = split_words(text.substr(0, 1 << 16), "\n");
  const auto entries = std::ranges::count_if(lines, [](std::string_view line) {
    const size_t colon = line.rfind(": ");
    return colon != std::string_view::npos && is_number(trim(line.substr(colon + 2)));
  });
  return entries > 1 && entries > std::ssize(lines) / 2;
}

// As in "the,17" or "the;17".
bool is_csv_row(std::string_view entry) {
  const size_t last = entry.find_last_of(",;");
  return last != std::string_view::npos && last + 1 < entry.size() &&
         is_number(entry.substr(last + 1));
}

void remove_quotes(Words& entries) {
  QuotingEvidence quoting;
  for (const std::string& entry : entries) quoting.observe(entry);
  if (quoting.is_certain()) {
    for (std::string& entry : entries) entry = unquote(entry).value_or(entry);
  }
}

}  // namespace

Words read_word_list(const Path& path) {
  LineReader reader(path, {.documents = true});
  const std::string_view first = trim(reader.first_line());
  // A plain list may start with a token such as [].
  const bool json =
      first.size() > kMaxLineBytes || (first.size() != 2 && is_json(format_of(reader)));
  const std::string text = read_text(reader, kMaxDocumentBytes);
  if (text.size() > kMaxMapBytes && (json || is_yaml_map(text))) {
    throw InputError(
        "{} is over the limit of {} bytes for JSON and YAML; give a token on each line",
        reader.name(), kMaxMapBytes);
  }
  Words words;
  if (json) {
    words = parse_json(text, reader.name());
  } else if (is_yaml_map(text)) {
    words = parse_yaml_map(text, reader.name());
  } else {
    words = parse_lines(text, reader.name());
    if (words.size() >= kSpecialCount &&
        std::equal(kSpecialTokens.begin(), kSpecialTokens.end(), words.begin()))
      return {words.begin() + kSpecialCount, words.end()};
    if (std::ranges::count_if(words, is_csv_row) > std::ssize(words) * 9 / 10) {
      throw InputError("{} has a comma or a semicolon before each count; save it with tabs instead",
                       reader.name());
    }
    remove_quotes(words);
  }
  std::erase_if(words, [](const std::string& word) {
    return word.empty() || word == "<blank>" ||  // OpenNMT's padding
           std::ranges::count(kSpecialTokens, word) > 0;
  });
  return words;
}

}  // namespace nmt
