#include "nmt/import/conversion.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "nmt/data/training_data.h"
#include "src/base/errors.h"
#include "src/base/json.h"
#include "src/base/log.h"

namespace nmt {
namespace {

// What both projects do, and our defaults do not.
constexpr std::pair<std::string_view, std::string_view> kCommonOptions[] = {
    {"tokenizer", "whitespace"},   {"normalization", "none"},
    {"bleu-tokenizer", "none"},    {"tie-embeddings", "none"},
    {"label-smoothing", "0"},      {"lr-schedule", "constant"},
    {"warmup-steps", "0"},         {"norm", "none"},
    {"scale-embeddings", "false"}, {"valid-size", "0"},
    {"best-metric", "perplexity"},
};

bool covers(const LeftOut& row, std::string_view key) {
  return std::ranges::any_of(split_words(row.names), [&](std::string_view name) {
    return name.ends_with('*') ? key.starts_with(name.substr(0, name.size() - 1)) : key == name;
  });
}

// As YAML reads it back, on one line.
std::string scalar(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '/' || c == '-';
  };
  const bool is_syntax =
      word.empty() || word.starts_with('-') || word == "null" || word == "Null" || word == "NULL";
  return !is_syntax && std::ranges::all_of(word, is_plain) ? word : to_text(Json(word));
}

std::string comma_list(Words words) {
  std::ranges::transform(words, words.begin(), scalar);
  return fmt::format("{}", fmt::join(words, ", "));
}

}  // namespace

bool Project::knows(std::string_view key) const {
  const std::string section = std::string(key) + '.';
  const auto has = [&](const Key& row) { return row.name == key || row.name.starts_with(section); };
  return std::ranges::any_of(keys, has) ||
         std::ranges::any_of(left_out, [&](const LeftOut& row) { return covers(row, key); });
}

std::string Conversion::run() {
  for (const auto& [option, value] : kCommonOptions) set(option, value);
  project_.convert(*this);
  for (const Key& key : project_.keys) {
    if (!key.option.empty() && !(words(key.name).empty() && key.fallback.empty()))
      set(key.option, words(key.name), key.name);
  }
  for (const auto& [key, setting] : settings_) {
    if (!project_.knows(key))
      warn("{}: {} is unknown, and is left out", setting.place, scalar(key));
  }
  return comments() + '\n' + options();
}

Words Conversion::words(std::string_view key) {
  const auto row = std::ranges::find(project_.keys, key, &Key::name);
  if (row == project_.keys.end()) throw Error("{} has no key {}", project_.name, key);
  read_.emplace(key);
  if (const auto given = settings_.find(key); given != settings_.end()) return given->second.words;
  return row->fallback.empty() ? Words() : Words{std::string(row->fallback)};
}

std::string Conversion::text(std::string_view key) {
  const Words value = words(key);
  if (value.size() > 1) refuse(key, "it takes one value, not a list");
  return value.empty() ? "" : value.front();
}

template <class T>
T Conversion::parsed(std::string_view key) {
  const std::string word = text(key);
  try {
    return word.empty() ? T() : value_of<T>({word});
  } catch (const InputError& error) {
    refuse(key, fmt::format("it {}", error.what()));
  }
}

double Conversion::number(std::string_view key) { return parsed<double>(key); }

bool Conversion::flag(std::string_view key) { return parsed<bool>(key); }

int64_t Conversion::count(std::string_view key) {
  const double value = number(key);
  if (value < 0 || value > 0x1p53 || value != std::floor(value))
    refuse(key, "it takes a whole number from 0 to 2^53");
  return static_cast<int64_t>(value);
}

std::string_view Conversion::choose(std::string_view key, std::span<const ForeignChoice> choices) {
  const std::string value = text(key);
  Words names;
  for (const ForeignChoice& choice : choices) {
    if (choice.theirs == value.substr(value.rfind('.') + 1)) {
      if (!choice.difference.empty()) note(key, choice.difference);
      return choice.ours;
    }
    names.emplace_back(choice.theirs);
  }
  refuse(key, fmt::format("nmt_train cannot build that; set it to {}{}",
                          names.size() > 1 ? "one of " : "", comma_list(names)));
}

void Conversion::set(std::string_view option, Words value, std::string_view key) {
  const OptionInfo& row = *table_.find(option);
  // Their paths are relative to the working folder, and ours to the config.
  for (std::string& word : value) {
    if (row.type.is_path(word)) word = std::filesystem::absolute(word);
  }
  try {
    row.set(row.checked(std::move(value)));
  } catch (const InputError& error) {
    refuse(key, error.what());
  }
}

void Conversion::note(std::string_view key, std::string_view difference) {
  read_.emplace(key);
  notes_ += fmt::format("#   {}: {}\n", key, difference);
}

void Conversion::refuse(std::string_view key, std::string_view reason) {
  const Words value = words(key);
  const auto given = settings_.find(key);
  throw InputError("{}: {} is {:.200}: {}",
                   given != settings_.end() ? given->second.place
                                            : fmt::format("by default in {}", project_.name),
                   key, value.empty() ? "empty" : comma_list(value), reason);
}

void Conversion::set_length_limit(std::string_view option, std::string_view key) {
  set(option, count(key) > 0 ? count(key) : kMaxSentenceLength, key);
  if (count(key) > 0) note(key, "longer pairs are dropped here, not cropped");
}

void Conversion::set_length_penalty(std::string_view key) {
  set("length-penalty", number(key), key);
  if (number(key) != 0) note(key, "the divisor is length^X here, not ((5 + length) / 6)^X");
}

void Conversion::set_decay(int64_t start, int64_t period, std::string_view factor_key) {
  const double factor = number(factor_key);
  if (factor <= 0 || factor > 1) refuse(factor_key, "it must be above 0 and at most 1");
  if (factor == 1) return;
  if (factor != 0.5) note(factor_key, "the rate is halved here, at the same average pace");
  set("lr-schedule", "halving");
  set("decay-start", start, factor_key);
  set("halve-every", std::max(1.0, std::round(period / -std::log2(factor))), factor_key);
}

std::string Conversion::comments() const {
  Words rest;
  for (const auto& [key, setting] : settings_) {
    if (!read_.contains(key)) rest.push_back(key);
  }
  std::string left_out;
  const auto leave_out = [&](std::string_view reason, const auto& applies) {
    Words keys;
    std::ranges::copy_if(rest, std::back_inserter(keys), applies);
    std::erase_if(rest, applies);
    if (!keys.empty()) left_out += fmt::format("#   {}: {}\n", comma_list(keys), reason);
  };
  for (const LeftOut& row : project_.left_out)
    leave_out(row.reason, [&](const std::string& key) { return covers(row, key); });
  leave_out("no effect beside the other settings",
            [&](const std::string& key) { return project_.knows(key); });
  leave_out("unknown", [](const std::string&) { return true; });

  return fmt::format(
      "# Imported from {}, with its defaults for what was not set. Here dropout also precedes\n"
      "# the softmax, and weights start uniform in +-min(0.1, 1.6 / sqrt(hidden-size)).\n{}{}",
      project_.name, notes_.empty() ? "" : "#\n# Approximated:\n" + notes_,
      left_out.empty() ? "" : "#\n# Left out:\n" + left_out);
}

std::string Conversion::options() const {
  std::string text;
  for (const OptionInfo& row : table_.rows()) {
    if (!row.given()) continue;
    const std::string value = comma_list(row.get());
    text += fmt::format("{}: {}\n", row.name, row.get().size() > 1 ? '[' + value + ']' : value);
  }
  return text;
}

}  // namespace nmt
