// `plan`, with the options of a command line. Of two for one option, the later counts.
#pragma once

#include <nlohmann/json.hpp>

#include "nmt/config/option_table.h"
#include "nmt/plan.h"
#include "src/base/errors.h"

namespace nmt::testing {

inline PlanResult plan_with(const std::string& options) {
  OptionValues values;
  const auto words = split_words(options, " ");
  for (size_t i = 0; i < words.size(); i += 2)
    values[std::string(words[i].substr(2))] = {std::string(words.at(i + 1))};
  return plan(config_from<PlanConfig>(values));
}

inline nlohmann::json report_of(const std::string& options) {
  return nlohmann::json::parse(plan_with(options).json);
}

// Empty if the job fits.
inline std::string refusal_of(const std::string& options) try {
  plan_with(options);
  return "";
} catch (const OutOfMemory& error) {
  return error.what();
}

}  // namespace nmt::testing
