#include "nmt/commands/inference.h"

#include <algorithm>

#include "nmt/checkpoint/run_folder.h"
#include "nmt/cli/settings.h"
#include "nmt/commands/attention_map.h"
#include "nmt/commands/crew.h"
#include "nmt/engine/team.h"
#include "nmt/training/engine_setup.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr int kTypicalLength = 32;

// Asking for one way of decoding sets aside a default that would choose the other.
Options over_model_defaults(const Options& given, OptionValues defaults) {
  if (given.given("top-k") || given.given("top-p")) {
    const auto saved = defaults.find("temperature");
    if (saved != defaults.end() && saved->second == Words{"0"}) defaults.erase(saved);
  } else if (given.given("beam-size") && !given.given("temperature")) {
    defaults["temperature"] = {"0"};
  }
  // An n-best list needs a beam as wide as itself.
  Options options = given.over(defaults);
  if (!given.given("n-best") || given.get<int>("n-best") <= options.get<int>("beam-size"))
    return options;
  defaults["beam-size"] = given.words_of("n-best");
  return given.over(defaults);
}

// Not one of the source's </s>.
size_t most_attended_word(const std::vector<float>& weights, const Ids& source) {
  const auto rank = [&](size_t i) { return std::pair(source[i] != kEndId, weights[i]); };
  size_t best = 0;
  for (size_t i = 1; i < source.size(); ++i) {
    if (rank(i) > rank(best)) best = i;
  }
  return best;
}

}  // namespace

Inference::Inference(const Options& given)
    : model_(open_model(given.get<Path>("model"))),
      options_(over_model_defaults(given, model_.info().decoding)),
      context_turns_(options_.find<int>("context-turns").value_or(0)),
      max_length_(options_.get<int>("max-input-length")) {}

template <class Token>
void Inference::crop(std::vector<Token>& tokens) const {
  if (context_turns_ > 0) {
    crop_from_left(tokens, max_length_);
  } else {
    crop_from_right(tokens, max_length_);
  }
}

Source Inference::encode(std::string text, const LineReader& reader) const {
  Ids ids = tokenizer().encode(Side::kSource, text);
  // Earlier turns fall away without a warning, as they did in training.
  const auto latest = std::find(ids.rbegin() + 1, ids.rend(), kEndId) - ids.rbegin() - 1;
  if (latest > max_length_) {
    warn("{}:{}: cropped from {} tokens to --max-input-length {}", reader.name(),
         reader.line_number(), ids.size() - 1, max_length_);
  }
  crop(ids);
  return {std::move(text), std::move(ids)};
}

Source Inference::source_of(std::string_view line, const LineReader& reader) const {
  return context_turns_ > 0 ? source_of(split_turns(line), reader)
                            : encode(std::string(line), reader);
}

Source Inference::source_of(const Turns& conversation, const LineReader& reader) const {
  return encode(context_of(conversation, std::max(context_turns_, 1)), reader);
}

std::vector<std::string> Inference::tokens_of(const Source& source) const {
  std::vector<std::string> tokens = tokenizer().split(Side::kSource, source.text);
  tokens.push_back(tokenizer().token(Side::kSource, kEndId));
  crop(tokens);
  return tokens;
}

std::unique_ptr<Engine> Inference::start(Job job, int batch_size) const {
  job.model = model_.info().config;
  job.typical_batch = {.sentences = batch_size,
                       .source_length = std::clamp(job.longest_source, 1, kTypicalLength),
                       .target_length = std::clamp(job.longest_target, 1, kTypicalLength)};
  Placement placement = place(job, ready_devices(options_), {});
  for (const std::string& note : placement.notes) inform("note: {}", note);
  const auto [allow_growth, stall_seconds] = team_options(options_);
  auto engine = std::make_unique<Engine>(std::move(placement), allow_growth, stall_seconds);
  model_.read(write_to(*engine));
  return engine;
}

Responder::Responder(const Inference& inference, int batch_size)
    : inference_(inference),
      n_best_(inference.options().find<int>("n-best")),
      attention_folder_(inference.options().find<Path>("attention-output")),
      replace_unknowns_(
          replaces_unknowns(inference.options(), inference.tokenizer().settings().kind)),
      search_(search_options(inference.options())) {
  search_.sampling = sampling(inference.options());
  search_.attention = replace_unknowns_ || attention_folder_;
  if (search_.sampling) search_.beam_size = n_best_.value_or(1);
  if (n_best_ > search_.beam_size) {
    throw InputError("--n-best {0} needs a --beam-size of at least {0}", *n_best_);
  }
  if (attention_folder_) create_folders(*attention_folder_);
  Job job;
  make_room_to_search(job, inference.options().get<int>("max-input-length") + 1, search_);
  engine_ = inference.start(job, batch_size);
}

Responder::~Responder() = default;

std::vector<Responder::Response> Responder::respond(std::span<const Source> sources) {
  const auto has_text = [](const Source& source) { return source.ids.size() > 1; };
  std::vector<Ids> wanted;
  std::vector<int64_t> numbers;
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    if (!has_text(sources[i])) continue;
    wanted.push_back(sources[i].ids);
    numbers.push_back(index_ + i - sampling_start_);
  }
  const auto found = search(*engine_, wanted, search_, numbers);

  const std::vector<Hypothesis> nothing(1);
  std::vector<Response> responses;
  auto next = found.begin();
  for (const Source& source : sources) {
    const std::vector<Hypothesis>& hypotheses = has_text(source) ? *next++ : nothing;
    responses.push_back(describe(source, hypotheses));
    if (attention_folder_) write_attention(hypotheses.front(), source);
    ++index_;
  }
  return responses;
}

Responder::Response Responder::describe(const Source& source,
                                        const std::vector<Hypothesis>& found) const {
  Response response;
  for (size_t i = 0; i < std::min<size_t>(n_best_.value_or(1), found.size()); ++i) {
    std::vector<std::string> tokens = tokens_of(found[i], source);
    if (!tokens.empty()) tokens.pop_back();  // </s>
    const std::string text = inference_.tokenizer().join(tokens);
    if (i == 0) response.best = text;
    response.lines +=
        n_best_ ? fmt::format("{} ||| {} ||| {:.6f}\n", index_, text, found[i].score) : text + '\n';
  }
  return response;
}

std::vector<std::string> Responder::tokens_of(const Hypothesis& hypothesis,
                                              const Source& source) const {
  std::vector<std::string> words;
  if (replace_unknowns_) words = inference_.tokens_of(source);
  std::vector<std::string> tokens;
  for (size_t t = 0; t < hypothesis.ids.size(); ++t) {
    tokens.push_back(replace_unknowns_ && hypothesis.ids[t] == kUnknownId
                         ? words[most_attended_word(hypothesis.attention[t], source.ids)]
                         : inference_.tokenizer().token(Side::kTarget, hypothesis.ids[t]));
  }
  return tokens;
}

void Responder::write_attention(const Hypothesis& hypothesis, const Source& source) const {
  const AttentionMap map{inference_.tokens_of(source), tokens_of(hypothesis, source),
                         hypothesis.attention};
  // Waiting for the disk at each file would take longer than decoding.
  const auto write = [&](const char* extension, const std::string& text) {
    FileWriter file(*attention_folder_ / fmt::format("{:06}.{}", index_, extension),
                    FileWriter::Mode::kTruncate);
    file.write(text);
    file.flush();
  };
  write("json", map.json());
  write("svg", map.svg());
}

}  // namespace nmt
