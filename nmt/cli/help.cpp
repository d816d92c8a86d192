#include "nmt/cli/help.h"

#include <fmt/ranges.h>

namespace nmt {
namespace {

constexpr size_t kHelpColumn = 32;
constexpr size_t kColumns = 100;
// In the order of Section.
constexpr const char* kTitles[] = {"Input and output",
                                   "Data",
                                   "Tokens",
                                   "Workload",
                                   "Model",
                                   "Training",
                                   "The course of a run (only train heeds these)",
                                   "Output",
                                   "Decoding",
                                   "Devices",
                                   "Layout (the planner chooses what is not given)",
                                   "Memory",
                                   "General"};

}  // namespace

std::string describe_options(const OptionTable& options) {
  std::string text;
  std::optional<Section> section;
  for (const OptionInfo& option : options.rows()) {
    if (std::exchange(section, option.section) != option.section)
      text += fmt::format("\n{}:\n", kTitles[static_cast<size_t>(option.section)]);
    std::string help(option.help);
    std::string line = fmt::format("  --{}", option.name);
    if (!option.type.shown.empty()) {
      line += fmt::format(" {}", option.type.shown);
      if (const Words fallback = option.get();
          !fallback.empty() && help.find("(default: ") == std::string::npos)
        help += fmt::format(" (default: {})", fmt::join(fallback, " "));
    }
    if (line.size() >= kHelpColumn) text += std::exchange(line, "") + '\n';
    for (const std::string_view word : split_words(help)) {
      if (line.size() + 1 + word.size() > kColumns) text += std::exchange(line, "") + '\n';
      line = fmt::format("{:{}} {}", line, kHelpColumn, word);
    }
    text += line + '\n';
  }
  return text;
}

}  // namespace nmt
