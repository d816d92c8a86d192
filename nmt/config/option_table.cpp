#include "nmt/config/option_table.h"

#include <algorithm>

namespace nmt {
namespace {

constexpr std::pair<std::string_view, std::string_view> kAlternatives[] = {
    {"num-layers", "encoder-layers decoder-layers"},
    {"tokenizer", "source-tokenizer target-tokenizer"},
    {"normalization", "source-normalization target-normalization"},
    {"model", "ensemble"},
    {"ensemble", "model"},
    {"train-source", "train-tsv train-jsonl train-dialogues"},
    {"train-tsv", "train-source train-target train-jsonl train-dialogues"},
    {"train-jsonl", "train-source train-target train-tsv train-dialogues"},
    {"train-dialogues", "train-source train-target train-tsv train-jsonl"},
    {"valid-source", "valid-tsv valid-jsonl valid-dialogues valid-size"},
    {"valid-tsv", "valid-source valid-target valid-jsonl valid-dialogues valid-size"},
    {"valid-jsonl", "valid-source valid-target valid-tsv valid-dialogues valid-size"},
    {"valid-dialogues", "valid-source valid-target valid-tsv valid-jsonl valid-size"},
    {"valid-size", "valid-source valid-target valid-tsv valid-jsonl valid-dialogues"},
};

}  // namespace

bool ValueType::is_path(std::string_view word) const {
  if (kind == Kind::kPathOrName) {
    return word.ends_with(".yaml") || word.ends_with(".yml") || word.find('/') != word.npos;
  }
  return (kind == Kind::kPath || kind == Kind::kPaths) && word != "-";
}

void OptionTable::add(Section section, std::vector<OptionInfo> rows) {
  for (OptionInfo& row : rows) row.section = section;
  rows_.insert(std::ranges::upper_bound(rows_, section, {}, &OptionInfo::section), rows.begin(),
               rows.end());
}

void OptionTable::erase(std::string_view names) {
  for (const std::string_view name : split_words(names))
    std::erase_if(rows_, [&](const OptionInfo& row) { return row.name == name; });
}

void OptionTable::default_to_data(std::string_view names) {
  for (const std::string_view name : split_words(names)) {
    OptionInfo& row = *std::ranges::find(rows_, name, &OptionInfo::name);
    row.traits |= kFromData;
    row.help = row.help.substr(0, row.help.find(" (default"));
  }
}

const OptionInfo* OptionTable::find(std::string_view name) const {
  const auto row = std::ranges::find(rows_, name, &OptionInfo::name);
  return row == rows_.end() ? nullptr : &*row;
}

void OptionTable::displace_alternatives(
    const std::function<bool(std::string_view)>& is_given) const {
  for (const auto& [name, alternatives] : kAlternatives) {
    if (!is_given(name) || !find(name)) continue;
    for (const std::string_view other : split_words(alternatives)) {
      if (const OptionInfo* row = find(other)) row->set({});
    }
  }
}

void OptionTable::set(const OptionValues& values) const {
  displace_alternatives([&](std::string_view name) { return values.contains(name); });
  for (const auto& [name, words] : values) {
    if (const OptionInfo* row = find(name)) row->set(row->checked(words));
  }
}

void OptionTable::set(const OptionTable& other) const {
  displace_alternatives(
      [&](std::string_view name) { return other.find(name) && other.find(name)->given(); });
  for (const OptionInfo& theirs : other.rows_) {
    if (const OptionInfo* row = theirs.given() ? find(theirs.name) : nullptr)
      row->assign(theirs.value());
  }
}

void OptionTable::check() const {
  for (const OptionInfo& row : rows_) {
    if (row.given()) row.checked(row.get());
  }
}

OptionValues OptionTable::given() const {
  OptionValues values;
  for (const OptionInfo& row : rows_) {
    if (row.given()) values.emplace(row.name, row.get());
  }
  return values;
}

OptionValues OptionTable::kept() const {
  OptionValues values;
  for (const OptionInfo& row : rows_) {
    Words words = row.get();
    if (!(row.traits & (kKept | kFixed)) || words.empty() || words.front().empty()) continue;
    for (std::string& word : words) {
      if (row.type.is_path(word)) word = std::filesystem::absolute(word);
    }
    values.emplace(row.name, words);
  }
  return values;
}

TrainConfig config_for(const ModelConfig& model) {
  TrainConfig config;
  const OptionTable table(config);
  for (const OptionInfo& row : table.rows()) {
    if (row.from_model) row.from_model(model);
  }
  return config;
}

}  // namespace nmt
