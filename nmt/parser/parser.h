// From the command line, or Python's keywords, and config files to a command's options.
#pragma once

#include "nmt/config/option_table.h"

namespace nmt {

constexpr size_t kMaxConfigBytes = size_t{1} << 20;

struct Parser {
  std::string_view command;
  const OptionTable& options;
  const OptionTable& all;  // of every command, since a config file may serve several

  // Sets the options from the arguments after the command's name, and from any --config files.
  // Returns those of the command line.
  OptionValues parse(std::vector<std::string> arguments) const;
  // The same from values by name, which may have underscores. Returns them with dashes.
  OptionValues apply(const OptionValues& values) const;
  // Throws InputError unless the command has this option. Returns its name with dashes.
  std::string name_of(const std::string& spelling) const;
  // Paths are made relative to the working folder.
  OptionValues read_config(const Path& file) const;
};

// A config file may describe hardware for plans and dry runs. This drops that for a real run,
// unless it is among the `direct` values too.
void ignore_described_hardware(TrainConfig& config, const OptionValues& direct);

}  // namespace nmt
