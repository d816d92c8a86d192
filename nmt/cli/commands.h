// The commands. To add one, derive from Command, and give it a row in commands.cpp.
#pragma once

#include <memory>
#include <span>

#include "nmt/config/option_table.h"
#include "nmt/io/sentence_reader.h"

namespace nmt {

// Its constructor binds `options` to its members.
struct Command {
  virtual ~Command() = default;
  virtual int run() = 0;  // Returns the exit status, or throws.

  OptionTable options;
  OptionValues command_line;  // what did not come from a config file
  Option<std::vector<Path>> config_files;
  Option<bool> help_or_version;

 protected:
  OptionInfo json_option() { return {"json", json, kFlag, "Print one JSON object"}; }
  OptionInfo encoding_option() {
    return {"encoding",
            encoding,
            {ValueType::Kind::kText, "NAME"},
            "Of the input, as iconv names it (default: UTF-8)"};
  }
  OptionInfo format_option() {
    return {"format", format, kChoiceOf<NamedFormat>, "Of the input; auto goes by its first line"};
  }
  OptionInfo source_field_option() {
    return {"source-field", source_field, kField,
            "The sources' name in a header, or their path in JSON, as in translation.en; + joins "
            "several"};
  }
  OptionInfo target_field_option() {
    return {"target-field", target_field, kField,
            "The targets' name in a header, or their path in JSON, as in translation.de"};
  }
  OptionInfo columns_option() {
    return {"tsv-columns", columns, kColumnsType,
            "A table's columns, from 1, as in 1+3,2; for one side alone, only its own"};
  }

  SentenceReader open_sentences(const Path& file, Content content, bool quiet = false) const;

  Option<bool> json = Default{false};
  Option<NamedFormat> format = Default{NamedFormat::kAuto};
  Option<std::string> encoding, source_field, target_field;
  Option<Columns> columns;
};

std::unique_ptr<Command> train_command(), translate_command(), chat_command(), score_command(),
    evaluate_command(), export_command(), plan_command(), bench_command(), bench_decoding_command(),
    devices_command(), import_config_command(), serve_command(), completion_command();

struct CommandInfo {
  std::string_view name;
  std::unique_ptr<Command> (*make)();
  std::string_view summary;
  std::string_view example;
};

// The first is the one that needs no name.
std::span<const CommandInfo> all_commands();
// With the general options too.
std::unique_ptr<Command> make_command(const CommandInfo& info);

// Writes a result to standard output at once. A failed write throws.
void print(std::string_view text);

// The whole program: from the arguments after its name to the exit status.
int run_program(const std::vector<std::string>& arguments);

}  // namespace nmt
