#include "nmt/cli/commands.h"

#include <algorithm>
#include <csignal>

#include "nmt/cli/help.h"
#include "nmt/cli/terminal.h"
#include "nmt/parser/parser.h"
#include "src/base/errors.h"
#include "src/base/files.h"
#include "src/base/log.h"
#include "src/base/nearest.h"
#include "src/mpi/launcher.h"

namespace nmt {
namespace {

constexpr CommandInfo kCommands[] = {
    {"train", train_command, "Train a model, or continue a run",
     "--train-source train.en --train-target train.de --valid-size 1000 \\\n"
     "    --output-dir runs/en-de"},
    {"translate", translate_command, "Translate text, line for line",
     "--model runs/en-de < test.en > output.de"},
    {"chat", chat_command,
     "Converse with a dialogue model; /reset forgets the context and /quit ends",
     "--model runs/dailydialog --temperature 0.7 --top-p 0.9"},
    {"serve", serve_command, "Serve a model over HTTP, with a page and the usual interfaces",
     "--model runs/en-de --source-language en --target-language de"},
    {"score", score_command, "Print each target's natural-log probability, </s> included",
     "--model runs/en-de --source test.en --target test.de"},
    {"evaluate", evaluate_command, "Measure BLEU, chrF, accuracy, error rates and distinct n-grams",
     "--hypotheses output.de --references test.de"},
    {"export", export_command, "Write a model without optimiser state, or the average of several",
     "--output-dir models/en-de --last 5 runs/en-de\n"
     "  python -m nmt_train.onnx runs/en-de en-de-onnx   # writes ONNX"},
    {"plan", plan_command, "Place a model on present or described hardware, without running it",
     "--hardware 8xa100-80gb --num-layers 4 --hidden-size 1024 \\\n"
     "    --vocab-size 32000 --batch-size 1024"},
    {"bench", bench_command,
     "Measure tokens/s of real training steps on random ids, or decoding with --decode",
     "--num-layers 4 --hidden-size 512 --vocab-size 32000 --scaling"},
    {"bench --decode", bench_decoding_command,
     "Measure a trained model's sentences/s, and one sentence's latency",
     "--model runs/en-de --input test.en --precision int8"},
    {"devices", devices_command, "List devices, their memory and their links",
     "--devices cpu:0-1 --memory-limit 4GiB"},
    {"import-config", import_config_command,
     "Print configs of tf-seq2seq or tensorflow/nmt as one config of ours",
     "nmt_small.yml train_seq2seq.yml > small.yaml"},
    {"completion", completion_command, "Print a shell's script for completing these commands",
     "bash > ~/.local/share/bash-completion/completions/nmt_train"},
};

const CommandInfo& find_command(std::string_view name) {
  std::vector<std::string_view> all;
  for (const CommandInfo& command : kCommands) {
    if (command.name == name) return command;
    all.push_back(command.name);
  }
  const std::string hint = did_you_mean(name, all);
  throw InputError("unknown command '{}'{} See nmt_train --help", name, hint.empty() ? "." : hint);
}

std::string overview() {
  std::string text =
      "nmt_train trains and runs recurrent sequence-to-sequence models on one device or many.\n\n"
      "Commands (each has its own --help; without one, nmt_train trains):\n";
  for (const CommandInfo& command : kCommands) {
    text += fmt::format("  {:14} {}\n", command.name, command.summary);
  }
  return text + '\n';
}

std::string help(const CommandInfo& command, const OptionTable& options) {
  return fmt::format("Usage: nmt_train {0} [options]\n{1}.\n\nExample:\n  nmt_train {0} {2}\n{3}",
                     command.name, command.summary, command.example, describe_options(options));
}

int dispatch(std::vector<std::string> arguments) {
  const bool named = !arguments.empty() && !arguments.front().starts_with('-');
  if (named && arguments.front() == "bench" && std::erase(arguments, "--decode") > 0)
    arguments.front() = "bench --decode";
  const CommandInfo& command = named ? find_command(arguments.front()) : kCommands[0];
  if (named) arguments.erase(arguments.begin());

  const std::unique_ptr<Command> instance = make_command(command);
  const auto has = [&](std::string_view word) {
    return std::find(arguments.begin(), arguments.end(), word) != arguments.end();
  };
  if (has("--help") || has("-h")) {
    print((named ? "" : overview()) + help(command, instance->options));
    return 0;
  }
  if (has("--version")) {
    print("nmt_train " NMT_VERSION "\n");
    return 0;
  }
  std::vector<std::unique_ptr<Command>> others;
  OptionTable all = instance->options;
  for (const CommandInfo& other : kCommands) {
    for (const OptionInfo& row : others.emplace_back(other.make())->options.rows())
      all.add(row.section, {row});
  }
  instance->command_line = Parser{command.name, instance->options, all}.parse(std::move(arguments));
  return instance->run();
}

}  // namespace

std::span<const CommandInfo> all_commands() { return kCommands; }

std::unique_ptr<Command> make_command(const CommandInfo& info) {
  std::unique_ptr<Command> command = info.make();
  command->options.add(Section::kGeneral,
                       {{"config", command->config_files, kFiles,
                         "YAML files of options; later ones, then the command line, win", kLocal},
                        {"help", command->help_or_version, kFlag, "Show this help"},
                        {"version", command->help_or_version, kFlag, "Show the version"}});
  return command;
}

SentenceReader Command::open_sentences(const Path& file, Content content, bool quiet) const {
  SentenceReader::Options reading{
      .content = content,
      .lines = {.quiet = quiet, .encoding = encoding.value_or(""), .format = *format}};
  if (content == Content::kHypothesis) return {file, reading};
  const bool source = content == Content::kSource;
  reading.field = (source ? source_field : target_field).value_or("");
  if (columns)
    reading.columns = source || columns->target.empty() ? columns->source : columns->target;
  // A config's choice may be meant for training alone.
  reading.is_chosen = command_line.contains(source ? "source-field" : "target-field") ||
                      command_line.contains("tsv-columns") || *format == NamedFormat::kTsv ||
                      *format == NamedFormat::kCsv;
  return {file, reading};
}

void print(std::string_view text) {
  write_to_log("");  // The results may go to the same terminal.
  FileWriter output = FileWriter::standard_output();
  output.write(text);
  output.flush();
}

int run_program(const std::vector<std::string>& arguments) {
  // Failed writes are reported like any other failure, and a lost log does not end a run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return dispatch(arguments);
  } catch (const std::exception&) {
    const Failure failure = describe_failure(std::current_exception());
    inform("error: {}{}", mpi::error_prefix(), failure.cause);
    return failure.exit_status;
  }
}

}  // namespace nmt
