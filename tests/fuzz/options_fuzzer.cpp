// The command line, with one argument on each line of the input, and config files, ours and
// foreign.
#include "nmt/config/settings.h"
#include "nmt/io/unicode.h"
#include "nmt/parser/parser.h"
#include "nmt/parser/yaml_file.h"
#include "tests/fuzz/fuzz.h"

namespace nmt {
namespace {

template <class Config>
void check_arguments(const std::vector<std::string>& arguments) {
  Config config;
  Option<std::vector<Path>> files;
  OptionTable options(config);
  options.add(Section::kGeneral, {{"config", files, kFiles, ""}});
  const auto parse = [&] { return Parser{"command", options, options}.parse(arguments), true; };
  if (!unless_refused(parse)) return;
  require(given_values(resolve<Config>(config)) == given_values(config),
          "checked values pass their check unchanged");
  if constexpr (std::is_same_v<Config, TrainConfig>) {
    step_settings(config);
    data_options(config);
  }
}

void check_import(const Path& file) {
  const auto yaml = unless_refused([&] { return import_configs({read_foreign_config(file)}); });
  if (!yaml) return;
  TrainConfig config;
  const OptionTable options(config);
  const Parser parser{"train", options, options};
  require(unless_refused([&] { return parser.read_config(MemoryFile(*yaml).path()); }).has_value(),
          "an imported config is one of ours");
}

}  // namespace

// Parsing is slow, so each input meets one parser and one config.
void fuzz(std::string_view input) {
  const auto check =
      std::array{check_arguments<TrainConfig>, check_arguments<TrainConfig>,
                 check_arguments<DecodeConfig>, check_arguments<PlanConfig>}[input.size() % 4];
  // The input must not choose files to read.
  if (input.starts_with("--") && input.find("--config") == std::string_view::npos) {
    const std::vector<std::string_view> lines = split_words(input, "\n");
    check({lines.begin(), lines.end()});
  } else {
    const MemoryFile file(input);
    check({"--config", file.path()});
    check_import(file.path());
  }
}

}  // namespace nmt
