// Between the words of an option and its value. Words of the wrong form throw InputError.
#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "nmt/io/names.h"

namespace nmt {

using Words = std::vector<std::string>;  // One, unless the option takes a list.
using OptionValues = std::map<std::string, Words, std::less<>>;  // By name, without the dashes.

void read_value(const Words& words, bool& value);
void read_value(const Words& words, double& value);
void read_value(const Words& words, std::vector<double>& values);
void read_value(const Words& words, Columns& value);   // as in 1+3 and 2, or only a source's
void read_value(const Words& words, Duration& value);  // as in 90, 90s, 30m, 1.5h or 2d
void read_value(const Words& words, Period& value);  // steps, a duration with its unit, or "epoch"
void read_value(const Words& words,
                std::vector<int64_t>& value);  // bytes, as in 6GiB or 512MB,2GiB
void read_value(const Words& words, Bytes& value);

template <class T>
T value_of(const Words& words) {
  if constexpr (std::is_enum_v<T>) {
    return *from_name<T>(words.front());
  } else if constexpr (std::is_same_v<T, int> || std::is_same_v<T, int64_t>) {
    return static_cast<T>(value_of<double>(words));
  } else if constexpr (std::is_constructible_v<T, std::string>) {
    return fmt::to_string(fmt::join(words, ","));
  } else if constexpr (std::is_same_v<T, std::vector<Path>> || std::is_same_v<T, Words>) {
    return {words.begin(), words.end()};
  } else {
    T value{};
    read_value(words, value);
    return value;
  }
}

Words words_of(const Bytes& value);
Words words_of(const Columns& value);
Words words_of(const Duration& value);
Words words_of(const Period& value);
Words words_of(const std::vector<int64_t>& value);
Words words_of(const std::vector<double>& values);
inline Words words_of(const Words& words) { return words; }
inline Words words_of(const std::vector<Path>& paths) { return {paths.begin(), paths.end()}; }

template <class T>
Words words_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return {name_of(value)};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return {fmt::format("{}", value)};
  } else {
    return {value};
  }
}

}  // namespace nmt
