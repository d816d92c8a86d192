#include "nmt/config/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "nmt/config/option_table.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

constexpr Unit kNoUnit[] = {{"", 1}};
constexpr Unit kTimeUnits[] = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}};
constexpr Unit kSizeUnits[] = {
    {"b", 1},        {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},     {"m", 0x1p20},
    {"mib", 0x1p20}, {"mb", 1e6},     {"g", 0x1p30},   {"gib", 0x1p30}, {"gb", 1e9},
    {"t", 0x1p40},   {"tib", 0x1p40}, {"tb", 1e12},
};
constexpr double kLargestWhole = 0x1p53;  // A double holds every whole number up to here.

// A number followed by one of `units`.
std::optional<double> quantity(std::string_view word, std::span<const Unit> units) {
  double number = 0;
  const auto [rest, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  std::string name = lower_case({rest, word.end()});
  std::erase(name, ' ');
  for (const Unit& unit : units) {
    if (unit.name == name) return number * unit.factor;
  }
  return std::nullopt;
}

bool is_whole(double number) {
  return number == std::floor(number) && std::abs(number) <= kLargestWhole;
}

std::string checked_number(const ValueType& type, const std::string& word) {
  const bool whole = type.kind == ValueType::Kind::kInteger;
  const std::optional<double> number = quantity(word, kNoUnit);
  if (!number || *number < type.least || *number > type.most || (whole && !is_whole(*number))) {
    throw InputError("takes a {}number from {} to {}, not '{}'", whole ? "whole " : "", type.least,
                     type.most, word);
  }
  return whole ? std::to_string(static_cast<int64_t>(*number)) : fmt::format("{}", *number);
}

Words checked_numbers(const ValueType& type, const Words& words) {
  Words numbers;
  for (const std::string& word : words) {
    for (const std::string_view item : split_words(word, ", "))
      numbers.push_back(checked_number(type, std::string(item)));
  }
  if (numbers.empty()) throw InputError("needs a value");
  if (type.count > 0 && numbers.size() != type.count)
    throw InputError("takes {} numbers, not {}", type.count, numbers.size());
  return numbers;
}

// Messages continue a sentence that starts with the option's name.
Words checked_words(const ValueType& type, Words words) {
  using enum ValueType::Kind;
  if (words.empty()) throw InputError("needs a value");
  if (words.size() > 1 && !type.is_list() && type.kind != kSizes) {
    throw InputError("takes one value, not a list");
  }
  if (words.size() > kMaxListWords) throw InputError("takes at most {} values", kMaxListWords);
  for (const std::string& word : words) {
    if (word.size() > kMaxWordBytes) throw InputError("takes at most {} bytes", kMaxWordBytes);
    if (word.empty() && type.kind != kText) throw InputError("needs a value, but it is empty");
    if (word.find('\0') != std::string::npos) throw InputError("cannot hold a zero byte");
  }
  if (type.kind == kFlag) return {value_of<bool>(words) ? "true" : "false"};
  if (type.kind == kInteger || type.kind == kNumber) return {checked_number(type, words.front())};
  if (type.kind == kNumbers) return checked_numbers(type, words);
  if (type.kind == kColumns) return words_of(value_of<Columns>(words));
  if (type.kind == kDuration) value_of<Duration>(words);
  if (type.kind == kPeriod) value_of<Period>(words);
  if (type.kind == kSize) value_of<Bytes>(words);
  if (type.kind == kSizes) value_of<std::vector<int64_t>>(words);
  if (type.kind == kChoice) {
    const std::vector<std::string_view> choices = split_words(type.shown, "|");
    if (std::count(choices.begin(), choices.end(), words.front()) == 0) {
      throw InputError("takes one of {}, not '{}'", type.shown, words.front());
    }
  }
  return words;
}

}  // namespace

Words OptionInfo::checked(Words words, std::string_view shown_name) const {
  try {
    return checked_words(type, std::move(words));
  } catch (const InputError& error) {
    throw InputError("{} {}",
                     shown_name.empty() ? fmt::format("--{}", name) : std::string(shown_name),
                     error.what());
  }
}

void read_value(const Words& words, bool& value) {
  const std::string word = lower_case(words.front());
  value = word == "true" || word == "yes" || word == "on" || word == "1";
  if (!value && word != "false" && word != "no" && word != "off" && word != "0") {
    throw InputError("takes true or false, not '{}'", words.front());
  }
}

void read_value(const Words& words, double& value) {
  const std::optional<double> number = quantity(words.front(), kNoUnit);
  if (!number) throw InputError("takes a number, not '{}'", words.front());
  value = *number;
}

void read_value(const Words& words, std::vector<double>& values) {
  for (const std::string& word : words) values.push_back(value_of<double>({word}));
}

void read_value(const Words& words, Columns& value) {
  const std::string text = fmt::format("{}", fmt::join(words, ","));
  std::vector<std::vector<int>> sides;
  for (const std::string_view side : split_words(text, ", ")) {
    sides.emplace_back();
    for (const std::string_view word : split_words(side, "+")) {
      const double column = quantity(word, kNoUnit).value_or(0);
      const bool sound =
          is_whole(column) && column >= kColumnsType.least && column <= kColumnsType.most;
      sides.back().push_back(sound && !side.ends_with('+') ? static_cast<int>(column) : 0);
    }
  }
  const auto is_wrong = [](const auto& side) {
    return side.empty() || std::ranges::count(side, 0) > 0;
  };
  if (sides.empty() || sides.size() > 2 || std::ranges::any_of(sides, is_wrong) ||
      (sides.size() == 2 && sides[0] == sides[1])) {
    throw InputError(
        "takes different columns from 1 to {} for the source and the target, as in 1,2 or 1+3,2, "
        "not '{}'",
        kColumnsType.most, text);
  }
  sides.resize(2);
  value = {sides[0], sides[1]};
}

Words words_of(const Columns& value) {
  Words words = {fmt::format("{}", fmt::join(value.source, "+"))};
  if (!value.target.empty()) words.push_back(fmt::format("{}", fmt::join(value.target, "+")));
  return words;
}

void read_value(const Words& words, Duration& value) {
  value = Duration(quantity(words.front(), kTimeUnits).value_or(0));
  if (value.count() <= 0) {
    throw InputError("takes a time such as 90s, 30m, 1.5h or 2d, not '{}'", words.front());
  }
}

void read_value(const Words& words, Period& value) {
  const std::string& word = words.front();
  const std::optional<double> steps = quantity(word, kNoUnit);
  const double seconds = quantity(word, kTimeUnits).value_or(0);
  if (word == "epoch") {
    value = {.epoch = true};
  } else if (steps && *steps >= 0 && is_whole(*steps)) {
    value = {.steps = static_cast<int64_t>(*steps)};
  } else if (!steps && seconds > 0) {
    value = {.seconds = seconds};
  } else {
    throw InputError("takes a number of steps, a time such as 30m, or 'epoch', not '{}'", word);
  }
}

void read_value(const Words& words, std::vector<int64_t>& value) {
  for (std::string_view word : words) {
    for (size_t start = 0; start <= word.size();) {
      const size_t end = std::min(word.find(',', start), word.size());
      std::string_view item = word.substr(start, end - start);
      while (item.starts_with(' ')) item.remove_prefix(1);
      const double bytes = quantity(item, kSizeUnits).value_or(0);
      if (bytes < 1 || bytes > kLargestWhole) {
        throw InputError("takes sizes with a unit, such as 512MiB or 6GiB, not '{}'", word);
      }
      value.push_back(static_cast<int64_t>(bytes));
      start = end + 1;
    }
  }
}

void read_value(const Words& words, Bytes& value) {
  const auto sizes = value_of<std::vector<int64_t>>(words);
  if (sizes.size() > 1) throw InputError("takes one size, not a list");
  value = sizes.front();
}

Words words_of(const Bytes& value) { return words_of(std::vector{value.count}); }

// In the largest unit that gives a whole number.
Words words_of(const Duration& value) {
  Unit unit = kTimeUnits[1];
  for (const Unit& larger : std::span(kTimeUnits).subspan(2)) {
    if (is_whole(value.count() / larger.factor)) unit = larger;
  }
  return {fmt::format("{}{}", value.count() / unit.factor, unit.name)};
}

Words words_of(const Period& value) {
  if (value.epoch + (value.steps != 0) + (value.seconds != 0) > 1)
    throw InputError("a Period in a config takes only one of steps, seconds and epoch");
  if (value.epoch) return {"epoch"};
  return value.seconds != 0 ? words_of(Duration(value.seconds)) : words_of(value.steps);
}

Words words_of(const std::vector<double>& values) {
  Words words;
  for (const double value : values) words.push_back(words_of(value).front());
  return words;
}

Words words_of(const std::vector<int64_t>& value) {
  Words words;
  for (const int64_t bytes : value) words.push_back(fmt::format("{}B", bytes));
  return words;
}

}  // namespace nmt
