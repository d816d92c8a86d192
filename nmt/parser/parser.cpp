#include "nmt/parser/parser.h"

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include "nmt/io/unicode.h"
#include "nmt/parser/foreign_names.h"
#include "nmt/parser/yaml_file.h"
#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/base/nearest.h"
#include "src/mpi/launcher.h"

namespace nmt {
namespace {

namespace po = boost::program_options;

constexpr size_t kMaxNameBytes = 64;  // Longer than any option's name.

// Underscores in the name, up to any "=", become dashes.
std::string with_dashes(std::string word) {
  std::replace(word.begin(), std::find(word.begin(), word.end(), '='), '_', '-');
  return word;
}

std::optional<std::string_view> option_meant(std::string_view name, const OptionTable& options) {
  if (const auto ours = our_name_for(name))
    return options.find(*ours) != nullptr ? ours : std::nullopt;
  std::vector<std::string_view> names(options.rows().size());
  std::ranges::transform(options.rows(), names.begin(), &OptionInfo::name);
  return nearest(name, names);
}

po::options_description describe_for_boost(const OptionTable& options) {
  po::options_description description;
  for (const OptionInfo& option : options.rows()) {
    po::typed_value<Words>* value = po::value<Words>();
    if (option.type.is_list()) value->multitoken();
    if (option.type.kind == ValueType::Kind::kFlag) value->implicit_value({"true"}, "");
    description.add_options()(std::string(option.name).c_str(), value);
  }
  return description;
}

[[noreturn]] void refuse_option(const Parser& parser, std::string_view given) {
  const auto& [command, options, all] = parser;
  const std::string_view name = given.substr(0, kMaxNameBytes);
  const auto hint = [](std::string_view meant) {
    return fmt::format("did you mean --{}? If not, ", meant);
  };
  if (all.find(name) != nullptr) {
    std::string advice;
    if (name == "model" && command == "train") advice = hint("output-dir");  // as in Marian
    if (name == "model" && command == "bench") advice = hint("decode --model");
    throw InputError("{0} has no option --{1}; {2}see nmt_train {0} --help", command, name, advice);
  }
  const std::string_view meant = option_meant(name, options).value_or("");
  throw InputError("unknown option --{}; {}see nmt_train {} --help", name,
                   meant.empty() ? "" : hint(meant), command);
}

// A command that takes several models or inputs, or a shell, takes them without the option's name
// too.
std::string positional_option(const OptionTable& options) {
  for (const char* name : {"model", "input"}) {
    const OptionInfo* option = options.find(name);
    if (option != nullptr && option->type.kind == ValueType::Kind::kPaths) return name;
  }
  return options.find("shell") ? "shell" : "";
}

// Lists of any length add up; of any other option the last value wins.
OptionValues read_command_line(const Parser& parser, std::vector<std::string> arguments) {
  for (std::string& argument : arguments) {
    if (argument.starts_with("--")) argument = with_dashes(argument);
  }
  namespace style = po::command_line_style;
  const po::options_description description = describe_for_boost(parser.options);
  std::vector<po::option> parsed;
  try {
    parsed = po::command_line_parser(arguments)
                 .options(description)
                 .style(style::allow_long | style::long_allow_adjacent | style::long_allow_next)
                 .allow_unregistered()
                 .run()
                 .options;
  } catch (const po::error& error) {
    throw InputError("{}", error.what());
  }

  OptionValues values;
  for (po::option& argument : parsed) {
    if (argument.string_key.empty()) argument.string_key = positional_option(parser.options);
    if (argument.string_key.empty()) {
      throw InputError("'{}' belongs to no option; see nmt_train {} --help",
                       argument.original_tokens.front(), parser.command);
    }
    const OptionInfo* option = parser.options.find(argument.string_key);
    if (option == nullptr) refuse_option(parser, argument.string_key);
    const Words given = argument.value.empty() ? Words{"true"} : argument.value;
    if (given.front().starts_with("--")) throw InputError("--{} needs a value", option->name);
    Words& words = values[argument.string_key];
    if (!option->type.is_list() || option->type.count > 0) {
      if (!words.empty() && words != given) {
        warn("--{} is given more than once, and only the last counts{}", option->name,
             option->name == "model" ? "; to combine models, give them all to --ensemble" : "");
      }
      words.clear();
    }
    words.insert(words.end(), given.begin(), given.end());
  }
  return values;
}

Words words_in(const YAML::Node& value, std::string_view name) {
  if (value.IsNull()) return {};
  if (value.IsScalar()) return {value.Scalar()};
  if (value.IsMap()) throw InputError("{} takes a value, not further keys", name);
  Words words;
  for (const YAML::Node& item : value) {
    if (!item.IsScalar()) throw InputError("a list for {} can hold only plain values", name);
    // Aliases could repeat one long value without end.
    words.push_back(item.Scalar().substr(0, kMaxWordBytes + 1));
    if (words.size() > kMaxListWords) break;
  }
  return words;
}

// Checks an entry of a config, whichever command it is meant for.
Words read_entry(const std::string& name, const YAML::Node& value, const Parser& parser,
                 const Path& folder) {
  const OptionInfo* option = parser.options.find(name);
  if (option == nullptr) option = parser.all.find(name);
  if (option == nullptr) {
    const auto meant = option_meant(name, parser.all);
    throw InputError("unknown option '{}'; {}", name,
                     meant ? fmt::format("did you mean '{}'?", *meant) : "--help lists the names");
  }
  if (name == "config" || name == "help" || name == "version") {
    throw InputError("--{} works only on the command line", name);
  }
  Words words = option->checked(words_in(value, name));
  for (std::string& word : words) {
    if (option->type.is_path(word)) word = folder / word;
  }
  return words;
}

// For a config with a key that is another project's and not ours.
std::string import_advice(const YAML::Node& config, const Path& file, const OptionTable& all) {
  for (const auto& entry : config) {
    const std::string key = entry.first.Scalar().substr(0, kMaxNameBytes);
    const std::optional<std::string_view> project = project_with_key(key);
    if (!project || all.find(with_dashes(key)) != nullptr) continue;
    return fmt::format(
        "\n'{}' is a setting of {}; convert its configs with: nmt_train import-config {}", key,
        *project, file.string());
  }
  return "";
}

// Every process of a job reads its own copy, before they have met.
OptionValues read_own_config(const Parser& parser, const Path& file) try {
  return parser.read_config(file);
} catch (const InputError& error) {
  std::error_code ignored;
  if (mpi::error_prefix().empty() || std::filesystem::exists(file, ignored)) throw;
  throw InputError("{}; every host needs a copy of each --config, and {} has none", error.what(),
                   mpi::host_name());
}

}  // namespace

OptionValues Parser::read_config(const Path& file) const {
  OptionValues values;
  std::map<std::string, int> lines;
  const YAML::Node config = load_yaml(file);
  for (const auto& entry : config) {
    const std::string name = with_dashes(entry.first.Scalar().substr(0, kMaxNameBytes));
    const int line = entry.first.Mark().line + 1;
    try {
      if (!lines.emplace(name, line).second) {
        throw InputError("'{}' is repeated; it was first set on line {}", name, lines[name]);
      }
      values[name] = read_entry(name, entry.second, *this, file.parent_path());
    } catch (const InputError& error) {
      throw InputError("{}:{}: {}{}", file.string(), line, error.what(),
                       import_advice(config, file, all));
    }
  }
  return values;
}

OptionValues Parser::parse(std::vector<std::string> arguments) const {
  return apply(read_command_line(*this, std::move(arguments)));
}

std::string Parser::name_of(const std::string& spelling) const {
  std::string name = with_dashes(spelling);
  if (options.find(name) == nullptr) refuse_option(*this, name);
  return name;
}

OptionValues Parser::apply(const OptionValues& values) const {
  OptionValues direct;
  for (const auto& [spelling, words] : values) direct[name_of(spelling)] = words;
  if (const auto configs = direct.find("config"); configs != direct.end()) {
    for (const std::string& file : configs->second) options.set(read_own_config(*this, file));
  }
  options.set(direct);
  for (const OptionInfo& option : options.rows()) {
    if (option.traits & kRequired && !option.given())
      throw InputError("{0} needs --{1}; see nmt_train {0} --help", command, option.name);
  }
  return direct;
}

void ignore_described_hardware(TrainConfig& config, const OptionValues& direct) {
  if (!direct.contains("hardware")) config.hardware.reset();
  if (!direct.contains("hosts")) config.hosts.reset();
  if (!direct.contains("host-memory")) config.host_memory.reset();
}

}  // namespace nmt
