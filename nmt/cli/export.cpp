#include "nmt/checkpoint/export.h"

#include "nmt/cli/commands.h"

namespace nmt {

std::unique_ptr<Command> export_command() {
  struct Export final : Command {
    ExportConfig config;

    Export() { options = options_of(config); }

    int run() override {
      // A config file's is for the devices.
      if (!command_line.contains("precision")) config.precision.reset();
      export_model(config);
      return 0;
    }
  };
  return std::make_unique<Export>();
}

}  // namespace nmt
