// The commands that use a trained model: translate, chat and score.
#include <unistd.h>

#include <cstdio>

#include "nmt/commands/commands.h"
#include "nmt/commands/inference.h"
#include "nmt/engine/engine.h"
#include "nmt/text/training_data.h"
#include "nmt/training/engine_setup.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr size_t kBatchesAhead = 16;  // Read at once, so that they can be sorted by length.

// Results appear as they come, so the output cannot also be one of the `inputs`.
void check_output(const Options& options, std::initializer_list<const char*> inputs) {
  const auto output = options.get<Path>("output");
  if (output == "-") return;
  for (const char* name : inputs) {
    const auto input = options.get<Path>(name);
    std::error_code missing;
    if (std::filesystem::is_regular_file(output) &&
        std::filesystem::equivalent(input == "-" ? "/dev/stdin" : input, output, missing)) {
      throw InputError("--output {} would overwrite --{}", output.string(), name);
    }
  }
}

FileWriter open_output(const Options& options) {
  const auto output = options.get<Path>("output");
  return output == "-" ? FileWriter::standard_output()
                       : FileWriter(output, FileWriter::Mode::kTruncate);
}

// Waits for one line, and takes more only if they are already there.
std::vector<Source> read_sources(LineReader& reader, const Inference& inference, size_t most) {
  std::vector<Source> sources;
  std::string line;
  while (sources.size() < most && (sources.empty() || reader.ready()) && reader.next(line)) {
    sources.push_back(inference.source_of(line, reader));
  }
  return sources;
}

Batch read_pairs(const Inference& inference) {
  LineReader sources(inference.options().get<Path>("source"));
  LineReader targets(inference.options().get<Path>("target"));
  Batch pairs;
  std::string source;
  std::string target;
  while (true) {
    const bool has_source = sources.next(source);
    const bool has_target = targets.next(target);
    if (!has_source && !has_target) break;
    if (!has_source || !has_target) continue;  // Only to count the rest.
    pairs.push_back({inference.source_of(source, sources).ids,
                     inference.tokenizer().encode(Side::kTarget, target)});
    if (pairs.back().target.size() > kMaxSentenceLength + 1) {
      throw InputError("{}:{}: a target can have at most {} tokens", targets.name(),
                       targets.line_number(), kMaxSentenceLength);
    }
  }
  if (sources.line_number() != targets.line_number()) {
    throw InputError("{} has {} lines, but {} has {}", sources.name(), sources.line_number(),
                     targets.name(), targets.line_number());
  }
  return pairs;
}

}  // namespace

int run_translate(const Options& options) {
  check_output(options, {"input"});
  const Inference inference(options);
  const int batch_size = inference.options().get<int>("decode-batch-size");
  LineReader input(options.get<Path>("input"));
  Responder responder(inference, batch_size);
  FileWriter output = open_output(options);

  while (true) {
    const std::vector<Source> sources = read_sources(input, inference, kBatchesAhead * batch_size);
    if (sources.empty()) break;
    for (const auto& response : responder.respond(sources)) output.write(response.lines);
    output.flush();
  }
  output.commit();
  return 0;
}

int run_chat(const Options& options) {
  const Inference inference(options);
  LineReader input("-");
  Responder responder(inference, 1);
  if (inference.context_turns() == 0) {
    inform("note: this model was not trained on conversations, so it answers each line alone");
  }
  const bool terminal = ::isatty(STDIN_FILENO) != 0;
  if (terminal) inform("/reset starts a new conversation; /quit or Ctrl-D ends.");

  Turns conversation;
  for (std::string line;;) {
    if (terminal) std::fputs("> ", stderr);
    if (!input.next(line) || trim(line) == "/quit") return 0;
    if (trim(line) == "/reset") {
      conversation.clear();
      responder.restart_sampling();
      continue;
    }
    const Turns said = split_turns(line);
    conversation.insert(conversation.end(), said.begin(), said.end());
    const Source source = inference.source_of(said.empty() ? said : conversation, input);
    const Responder::Response response = responder.respond({&source, 1}).front();
    print(response.lines);
    if (!is_blank(response.best)) conversation.push_back(response.best);
    const auto forgotten = std::max<int64_t>(0, std::ssize(conversation) - kMaxContextTurns);
    conversation.erase(conversation.begin(), conversation.begin() + forgotten);
  }
}

int run_score(const Options& options) {
  check_output(options, {"source", "target"});
  const Inference inference(options);
  const Batch pairs = read_pairs(inference);
  Job job;
  for (const SentencePair& pair : pairs) make_room_to_score(job, pair);
  const int batch_size = inference.options().get<int>("decode-batch-size");
  const std::unique_ptr<Engine> engine = inference.start(job, batch_size);
  FileWriter output = open_output(options);

  std::vector<double> scores(pairs.size());
  for (const auto& group : group_by_length(pairs, {.size = batch_size})) {
    Batch batch;
    for (const size_t index : group) batch.push_back(pairs[index]);
    const std::vector<double> found = engine->score(batch);
    for (size_t i = 0; i < group.size(); ++i) scores[group[i]] = found[i];
  }
  for (const double score : scores) output.write(fmt::format("{:.6f}\n", score));
  output.commit();
  return 0;
}

}  // namespace nmt
