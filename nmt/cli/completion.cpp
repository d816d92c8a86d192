// Completion scripts, made from the tables of options.
#include <fmt/ranges.h>

#include "nmt/cli/commands.h"
#include "placement/hardware.h"

namespace nmt {
namespace {

using Kind = ValueType::Kind;

// What a shell offers for one command. `bench --decode` counts as part of `bench`.
struct Offer {
  std::string_view command, summary;
  OptionTable options;
  Words operands;  // the choices that need no option's name
};

Words choices_of(const OptionInfo& option) {
  if (option.name == "hardware") {
    Words rentals;
    for (int count = 1; count <= kGpusPerHost; count *= 2) {
      for (const std::string& name : preset_names())
        rentals.push_back(fmt::format("{}x{}", count, name));
    }
    return rentals;
  }
  if (!std::ranges::any_of(option.type.shown,
                           [](char letter) { return letter >= 'a' && letter <= 'z'; }))
    return {};  // as in N or FILE
  const auto choices = split_words(option.type.shown, "|");
  return {choices.begin(), choices.end()};
}

bool is_flag(const OptionInfo& option) { return option.type.shown.empty(); }
bool takes_path(const OptionInfo& option) { return option.type.is_path("a/b"); }

// In single quotes, for any of the shells.
std::string shell_quoted(std::string_view text) {
  std::string result = "'";
  for (const char letter : text) result += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return result + '\'';
}

std::string bash_script(const std::vector<Offer>& offers) {
  std::string values, names, operands;
  std::vector<std::string_view> commands;
  for (const Offer& offer : offers) {
    commands.push_back(offer.command);
    Words all, others;
    for (const OptionInfo& option : offer.options.rows()) {
      all.push_back(fmt::format("--{}", option.name));
      const std::string pattern = fmt::format("{}:--{}", offer.command, option.name);
      if (const Words choices = choices_of(option); !choices.empty()) {
        values += fmt::format("    {}) words='{}' ;;\n", pattern, fmt::join(choices, " "));
      } else if (!is_flag(option) && !takes_path(option)) {
        others.push_back(pattern);
      }
    }
    if (!others.empty()) values += fmt::format("    {}) return ;;\n", fmt::join(others, "|"));
    names += fmt::format("    {}:*:-*) words='{}' ;;\n", offer.command, fmt::join(all, " "));
    if (!offer.operands.empty())
      operands +=
          fmt::format("    {}:*) words='{}' ;;\n", offer.command, fmt::join(offer.operands, " "));
  }
  return fmt::format(R"sh(_nmt_train() {{
  local command=${{COMP_WORDS[1]}} current=$2 previous=$3 words=
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  [[ $command == -* ]] && command=train
  COMPREPLY=()
  if ((COMP_CWORD == 1)) && [[ $current != -* ]]; then words='{}'; fi
  [[ $words ]] || case $command:$previous:$current in
{}  esac
  [[ $words ]] || case $command:$previous in
{}{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
  compopt -o default 2>/dev/null # Files, if no word matches.
}}
complete -F _nmt_train nmt_train
)sh",
                     fmt::join(commands, " "), names, values, operands);
}

std::string zsh_script(const std::vector<Offer>& offers) {
  std::string commands, cases;
  for (const Offer& offer : offers) {
    commands +=
        fmt::format("    {}\n", shell_quoted(fmt::format("{}:{}", offer.command, offer.summary)));
    cases += fmt::format("    {}) _arguments", offer.command);
    for (const OptionInfo& option : offer.options.rows()) {
      std::string help;
      for (const char letter : option.help)
        help += fmt::format("{}{}", letter == '[' || letter == ']' ? "\\" : "", letter);
      const std::string action =
          fmt::format("{{compadd -- {}{}}}", fmt::join(choices_of(option), " "),
                      takes_path(option) ? " || _files" : "");
      cases += " \\\n      " +
               shell_quoted(is_flag(option)
                                ? fmt::format("--{}[{}]", option.name, help)
                                : fmt::format("--{}=[{}]:value:{}", option.name, help, action));
    }
    cases += offer.operands.empty()
                 ? " '*:file:_files' ;;\n"
                 : fmt::format(" ':name:({})' ;;\n", fmt::join(offer.operands, " "));
  }
  return fmt::format(R"sh(#compdef nmt_train
_nmt_train() {{
  local command=train
  local -a commands=(
{}  )
  if [[ $words[2] != -* ]]; then
    if ((CURRENT == 2)); then _describe command commands; return; fi
    command=$words[2]
    shift words
    ((CURRENT--))
  fi
  case $command in
{}  esac
}}
if [[ $funcstack[1] == _nmt_train ]]; then _nmt_train "$@"; else compdef _nmt_train nmt_train; fi
)sh",
                     commands, cases);
}

std::string fish_script(const std::vector<Offer>& offers) {
  std::string script = R"sh(function __nmt_train_runs
    set -l words (commandline -opc) -
    string match -q -- '-*' $words[2]; and set words[2] train
    test $words[2] = $argv[1]
end
)sh";
  for (const Offer& offer : offers) {
    script += fmt::format("complete -c nmt_train -n __fish_is_first_arg -f -a {} -d {}\n",
                          offer.command, shell_quoted(offer.summary));
    const std::string start =
        fmt::format("complete -c nmt_train -n '__nmt_train_runs {}'", offer.command);
    if (!offer.operands.empty())
      script += fmt::format("{} -f -a '{}'\n", start, fmt::join(offer.operands, " "));
    for (const OptionInfo& option : offer.options.rows()) {
      const std::string value =
          is_flag(option) ? ""
                          : fmt::format(" {} -a '{}'", takes_path(option) ? "-r -F" : "-x",
                                        fmt::join(choices_of(option), " "));
      script +=
          fmt::format("{} -l {}{} -d {}\n", start, option.name, value, shell_quoted(option.help));
    }
  }
  return script;
}

struct Completion final : Command {
  Option<std::string> shell;
  Option<bool> decode;

  Completion() {
    options.add(
        Section::kInputOutput,
        {{"shell", shell, {Kind::kChoice, "bash|zsh|fish"}, "Also without this name", kRequired}});
  }

  int run() override {
    std::vector<std::unique_ptr<Command>> commands;
    std::vector<Offer> offers;
    for (const CommandInfo& info : all_commands()) {
      const OptionTable& own = commands.emplace_back(make_command(info))->options;
      if (!info.name.ends_with(" --decode")) {
        offers.push_back({info.name, info.summary, own});
        if (const OptionInfo* operand = own.find("shell"))
          offers.back().operands = choices_of(*operand);
        continue;
      }
      OptionTable& shared = offers.back().options;
      shared.add(Section::kGeneral, {{"decode", decode, kFlag, info.summary}});
      for (const OptionInfo& row : own.rows()) {
        if (!shared.find(row.name)) shared.add(row.section, {row});
      }
    }
    print((*shell == "bash" ? bash_script : *shell == "zsh" ? zsh_script : fish_script)(offers));
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> completion_command() { return std::make_unique<Completion>(); }

}  // namespace nmt
