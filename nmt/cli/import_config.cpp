#include "nmt/cli/commands.h"
#include "nmt/parser/yaml_file.h"

namespace nmt {

std::unique_ptr<Command> import_config_command() {
  struct ImportConfig final : Command {
    Option<std::vector<Path>> files;

    ImportConfig() {
      options.add(
          Section::kInputOutput,
          {{"input", files, kFiles,
            "YAML configs or hparams JSON, also without this name; later ones win", kRequired}});
    }

    int run() override {
      std::vector<ForeignConfig> configs;
      for (const Path& file : *files) configs.push_back(read_foreign_config(file));
      print(import_configs(configs));
      return 0;
    }
  };
  return std::make_unique<ImportConfig>();
}

}  // namespace nmt
