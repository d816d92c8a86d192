#include "nmt/cli/help.h"

#include <fmt/ranges.h>

namespace nmt {
namespace {

constexpr size_t kHelpColumn = 32;
constexpr size_t kLineWidth = 100;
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
    if (!option.type.shown.empty()) line += fmt::format(" {}", option.type.shown);
    if (option.traits & kFromData) {
      help += " (default: from the data)";
    } else if (!option.type.shown.empty() && !option.get().empty()) {
      help += fmt::format(" (default: {})", fmt::join(option.get(), " "));
    }
    if (line.size() >= kHelpColumn) text += std::exchange(line, "") + '\n';
    for (const std::string_view word : split_words(help)) {
      if (line.size() + 1 + word.size() > kLineWidth) text += std::exchange(line, "") + '\n';
      line = fmt::format("{:{}} {}", line, kHelpColumn, word);
    }
    text += line + '\n';
  }
  return text;
}

}  // namespace nmt
