// The commands that use a trained model: translate, chat and score.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "nmt/cli/commands.h"
#include "nmt/cli/output_file.h"
#include "nmt/cli/terminal.h"
#include "nmt/io/dialogue.h"
#include "nmt/io/line_reader.h"
#include "nmt/translator.h"
#include "src/base/errors.h"
#include "src/base/json.h"
#include "src/base/log.h"
#include "src/base/nearest.h"
#include "src/base/progress.h"
#include "src/mpi/launcher.h"

namespace nmt {
namespace {

constexpr size_t kBatchesAhead = 16;  // Read at once, so that they can be sorted by length.
constexpr size_t kBytesAhead = size_t{1} << 20;

struct Decode : Command {
  DecodeConfig config;
  Option<Path> output = Default{"-"};
  Option<bool> jsonl = Default{false};
  int64_t printed = 0;  // sources
  bool wrote_separator = false;

  Decode() {
    options = OptionTable(config);
    options.add(
        Section::kInputOutput,
        {{"jsonl", jsonl, kFlag,
          "Write each translation as a JSON object with its text, scores, tokens and alignment"},
         encoding_option()});
  }

  OptionInfo output_option() {
    return {"output", output, kFile, "Where the results go; - is standard output"};
  }

  // The best, or the n-best list.
  std::string lines_of(const std::vector<Translation>& found) {
    std::string lines;
    for (const auto& [text, score, tokens, token_scores, alignment, truncated] : found) {
      if (*jsonl) {
        lines += to_ordered_text({{"index", printed},
                                  {"text", text},
                                  {"score", score},
                                  {"tokens", tokens},
                                  {"token_scores", token_scores},
                                  {"alignment", alignment},
                                  {"truncated", truncated}}) +
                 '\n';
      } else if (config.n_best) {
        lines += fmt::format("{} ||| {} ||| {:.6f}\n", printed, text, score);
        if (text.find("|||") != std::string::npos && !std::exchange(wrote_separator, true))
          warn("a translation holds |||, so its n-best line is ambiguous; give --jsonl");
      } else {
        lines += text + '\n';
      }
    }
    ++printed;
    return lines;
  }
};

struct Translate final : Decode {
  Option<Path> input = Default{"-"}, prefixes_file;

  Translate() {
    options.add(
        Section::kInputOutput,
        {{"input", input, kFile, "Text, translated line for line; - is standard input"},
         {"target-prefixes", prefixes_file, kFile,
          "How each output must start: a line, which may be empty, for each of the input's"},
         format_option(),
         source_field_option(),
         columns_option(),
         output_option()});
  }

  int run() override {
    check_output(*output, options);
    Translator translator(config);
    SentenceReader reader = open_sentences(*input, Content::kSource);
    std::optional<LineReader> prefixes;
    if (prefixes_file)
      prefixes.emplace(*prefixes_file, LineReader::Options{.encoding = encoding.value_or("")});
    translator.search({});  // A failure to start creates no output.
    if (reader.ready()) reader.check_format();
    OutputFile file(*output);
    // Through a pipe too, translations may reach the terminal, and would run into the line.
    const bool shown = shows_progress() && writes_to_file() && !reads_terminal();
    ProgressBar progress(shown ? "translating" : "", shown ? count_sources() : 0);
    const size_t most = kBatchesAhead * *translator.config().decode_batch_size;
    for (;;) {
      // Waits for one line, and takes more only if they are already there.
      std::vector<std::string> lines;
      size_t bytes = 0;
      for (std::string line; lines.size() < most && bytes < kBytesAhead &&
                             (lines.empty() || reader.ready()) && reader.next(line);)
        bytes += lines.emplace_back(line).size();
      if (lines.empty()) break;
      std::vector<std::string> starts(prefixes ? lines.size() : 0);
      for (std::string& start : starts) {
        if (!prefixes->next(start)) refuse_prefixes(*prefixes, "fewer");
      }
      progress.expect(static_cast<double>(printed + std::ssize(lines)));
      std::string results;
      for (const auto& found :
           translator.search(lines, {reader.name(), printed + 1}, starts, /*align=*/*jsonl))
        results += lines_of(found);
      file.write(results);
      progress.set(static_cast<double>(printed), fmt::format("{} lines", printed));
    }
    for (std::string extra; prefixes && prefixes->next(extra);) {
      if (!is_blank(extra)) refuse_prefixes(*prefixes, "more");
    }
    if (printed == 0 && *input == "-" && *output != "-" && !mpi::error_prefix().empty()) {
      throw InputError(
          "the launcher gave this process no standard input, and it would empty --output; run "
          "translate without a launcher");
    }
    file.commit();
    return 0;
  }

  bool writes_to_file() const {
    std::error_code unknown;
    return std::filesystem::is_regular_file(*output == "-" ? "/dev/stdout" : *output, unknown);
  }
  bool reads_terminal() const { return *input == "-" && ::isatty(STDIN_FILENO) != 0; }

  // 0 for a pipe, which can be read only once, and for a fault, which the real reading reports.
  double count_sources() const try {
    const Path file = *input == "-" ? "/dev/stdin" : *input;
    if (!std::filesystem::is_regular_file(file)) return 0;
    SentenceReader reader = open_sentences(file, Content::kSource, /*quiet=*/true);
    for (std::string line; reader.next(line);) continue;
    return static_cast<double>(reader.count());
  } catch (const std::exception&) {
    return 0;
  }

  [[noreturn]] static void refuse_prefixes(const LineReader& prefixes, const char* comparison) {
    throw InputError(
        "{} has {} lines than the input; give one for each, empty where no prefix is wanted",
        prefixes.name(), comparison);
  }
};

struct Chat final : Decode {
  static constexpr std::array<std::string_view, 5> kCommands = {"/reset", "/quit", "/exit", "/help",
                                                                "/?"};
  static constexpr std::string_view kHelp =
      "/reset starts a new conversation; /quit or Ctrl-D ends.";

  int run() override {
    config.decode_batch_size = 1;
    Translator translator(config);
    LineReader input("-", {.encoding = encoding.value_or("")});
    translator.search({});
    if (!translator.config().context_turns) {
      inform("note: this model was not trained on conversations, so it answers each line alone");
    }
    const bool terminal = ::isatty(STDIN_FILENO) != 0;
    if (terminal) inform(kHelp);

    Turns conversation;
    for (std::string line;;) {
      if (terminal) std::fputs("> ", stderr);
      if (!input.next(line) || trim(line) == "/quit" || trim(line) == "/exit") return 0;
      if (trim(line) == "/reset") {
        conversation.clear();
        translator.restart_sampling();
        continue;
      }
      if (trim(line).starts_with('/') && nearest(lower_case(trim(line)), kCommands)) {
        inform(kHelp);
        continue;
      }
      const Turns said = split_turns(line);
      conversation.insert(conversation.end(), said.begin(), said.end());
      const auto replies =
          translator.reply(said.empty() ? said : conversation, {input.name(), input.line_number()});
      print(lines_of(replies));
      if (!is_blank(replies.front().text)) conversation.push_back(replies.front().text);
      const auto forgotten = std::max<int64_t>(0, std::ssize(conversation) - kMaxContextTurns);
      conversation.erase(conversation.begin(), conversation.begin() + forgotten);
    }
  }
};

struct Score final : Decode {
  Option<Path> source, target;

  Score() {
    options.erase(
        "jsonl n-best attention-output seed beam-size length-penalty max-output-length min-length "
        "no-repeat-ngram temperature top-k top-p replace-unk split-sentences glossary");
    options.add(Section::kInputOutput,
                {{"source", source, kFile, "Source sentences, one a line", kRequired},
                 {"target", target, kFile, "The target sentences to score", kRequired},
                 format_option(),
                 source_field_option(),
                 target_field_option(),
                 columns_option(),
                 output_option()});
  }

  int run() override {
    check_output(*output, options);
    Translator translator(config);
    if (columns && columns->target.empty() && command_line.contains("tsv-columns"))
      throw InputError("score needs the source's and the target's column, as in --tsv-columns 1,2");
    const Sentences sources = open_sentences(*source, Content::kSource).read_all();
    const Sentences targets = open_sentences(*target, Content::kReference).read_all();
    check_same_order(sources, targets);
    const auto scores =
        translator.score(sources.lines, targets.lines, {sources.name}, {targets.name});
    std::string results;
    for (const double score : scores) results += fmt::format("{:.6f}\n", score);
    OutputFile file(*output);
    file.write(results);
    file.commit();
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> translate_command() { return std::make_unique<Translate>(); }
std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }
std::unique_ptr<Command> score_command() { return std::make_unique<Score>(); }

}  // namespace nmt
