#include "nmt/training/origin.h"

#include <fmt/format.h>

#include "nmt/checkpoint/run_folder.h"
#include "nmt/cli/option_table.h"
#include "nmt/cli/settings.h"
#include "nmt/training/validation.h"
#include "src/base/log.h"

namespace nmt {
namespace {

using Differences = std::vector<std::string>;

std::string shown(const OptionValues& values, std::string_view name) {
  const auto found = values.find(name);
  if (found == values.end() || found->second == Words{""}) return "unset";
  return fmt::format("{}", fmt::join(found->second, " "));
}

std::string describe_change(const OptionValues& before, const OptionValues& now,
                            std::string_view name) {
  return fmt::format("--{} was {} and is now {}", name, shown(before, name), shown(now, name));
}

// An older release did not save the options that came after it.
OptionValues with_defaults(const OptionValues& saved) {
  return Options("train").over(saved).to_keep();
}

// Of the options that fare this way when a run is continued.
Differences compare(const OptionValues& before, const OptionValues& now, OnResume fate) {
  Differences differences;
  for (const std::string_view name : option_names("train")) {
    if (find_option("train", name)->on_resume != fate) continue;
    if (shown(before, name) == shown(now, name)) continue;
    differences.push_back(describe_change(before, now, name));
  }
  return differences;
}

bool same_tokens(const Tokenizer& a, const Tokenizer& b, Side side) {
  if (a.size(side) != b.size(side)) return false;
  for (int32_t id = 0; id < a.size(side); ++id) {
    if (a.token(side, id) != b.token(side, id)) return false;
  }
  return true;
}

// Each tokenizer file that the options name must hold the model's own tokens.
void compare_tokenizer_files(const Options& options, const Tokenizer& saved, Differences& found) {
  for (const std::string_view name : {"sentencepiece-model", "source-vocab", "target-vocab"}) {
    const std::optional<Path> file = options.find<Path>(name);
    if (!file) continue;
    TokenizerOptions alone{.settings = saved.settings(),
                           .vocab_size = options.find<int>("vocab-size")};
    if (name == "sentencepiece-model") {
      alone.sentencepiece_model = *file;
    } else {
      alone.source_vocab = alone.target_vocab = *file;
    }
    const Side side = name == "source-vocab" ? Side::kSource : Side::kTarget;
    if (!same_tokens(Tokenizer::create(alone, {}), saved, side)) {
      found.push_back(fmt::format("--{} {} holds other tokens", name, file->string()));
    }
  }
}

// The options' model against a saved one.
Differences compare_models(const Options& options, const ModelInfo& saved) {
  const ModelConfig wanted = model_config(options, {});
  const OptionValues before = options_for(saved.config, saved.tokenizer.settings());
  const OptionValues now = options_for(wanted, tokenizer_options(options).settings);
  Differences found;
  for (const auto& [name, words] : before) {
    if (now.at(name) != words) found.push_back(describe_change(before, now, name));
  }
  const int tokens = std::max(saved.config.source_vocab_size, saved.config.target_vocab_size);
  if (const auto most = options.find<int>("vocab-size"); most && *most < tokens) {
    found.push_back(fmt::format("--vocab-size is {}, but there are {} tokens", *most, tokens));
  }
  if (found.empty()) compare_tokenizer_files(options, saved.tokenizer, found);
  return found;
}

OptionValues options_of(const ModelInfo& model, OptionValues others) {
  others.merge(options_for(model.config, model.tokenizer.settings()));
  return others;
}

[[noreturn]] void refuse_to_continue(const Options& options, const Differences& differences) {
  const std::string run = options.get<std::string>("output-dir");
  throw InputError(
      "cannot continue the run in {0}: {1}. Choose another --output-dir to start a new run; with "
      "--init-from {0} it starts from this one's weights, shape and tokenizer",
      run, fmt::join(differences, "; "));
}

Options continued_options(const Options& given, const Checkpoint& checkpoint) {
  const ModelInfo& model = checkpoint.model().info();
  OptionValues saved = checkpoint.state().options;
  if (given.given("epochs") || given.given("train-steps")) {  // Either one lifts the other.
    saved.erase("epochs");
    saved.erase("train-steps");
  }
  // A dialogue model's input length follows its --max-length, unless it was given another.
  if (saved.contains("context-turns") &&
      shown(saved, "max-input-length") == shown(saved, "max-length")) {
    saved.erase("max-input-length");
  }
  Options options = given.over(options_of(model, saved));

  // Spelling out the size that the vocabulary was given by default changes nothing.
  if (!saved.contains("vocab-size") && options.given("vocab-size")) {
    const int size = options.get<int>("vocab-size");
    const bool words = model.tokenizer.settings().kind == TokenizerKind::kWhitespace;
    if (size == (words ? kDefaultWords : kDefaultPieces) ||
        size == std::max(model.config.source_vocab_size, model.config.target_vocab_size)) {
      saved["vocab-size"] = options.words_of("vocab-size");
    }
  }
  Differences differences = compare_models(options, model);
  if (differences.empty()) {
    differences = compare(with_defaults(saved), options.to_keep(), OnResume::kFixed);
  }
  if (!differences.empty()) refuse_to_continue(options, differences);
  return options;
}

// Whether validation would find other translations with the same weights.
bool search_differs(const OptionValues& before, const OptionValues& now) {
  constexpr std::array kNames{"beam-size", "length-penalty", "max-output-length", "min-length",
                              "no-repeat-ngram"};
  return std::ranges::any_of(
      kNames, [&](const char* name) { return shown(before, name) != shown(now, name); });
}

// For --init-from. The seed and what suited the earlier conversations belong to the earlier run.
OptionValues inherited_options(const Options& given, const ModelInfo& model) {
  OptionValues decoding = model.decoding;
  decoding.erase("seed");
  const bool dialogues = given.given("train-dialogues");
  if (dialogues || decoding.contains("context-turns")) decoding.erase("max-input-length");
  if (!dialogues) decoding.erase("context-turns");
  return options_of(model, decoding);
}

// Only a dialogue model has --context-turns, and it decodes with contexts like those it learnt
// from.
Options with_dialogue_defaults(const Options& options) {
  if (options.given("train-dialogues")) {
    return options.over({{"context-turns", {std::to_string(kDefaultContextTurns)}},
                         {"max-input-length", options.words_of("max-length")}});
  }
  if (options.given("context-turns") || options.given("valid-dialogues")) {
    throw InputError("--context-turns and --valid-dialogues need --train-dialogues");
  }
  return options;
}

}  // namespace

Origin::Origin(const Options& given) : options_(given) {
  const auto run = given.get<Path>("output-dir");
  if (holds_model(run)) {
    throw InputError(
        "--output-dir {0} is a model, not a run; to train on from it, give "
        "--init-from {0} and another --output-dir",
        run.string());
  }
  checkpoint_ = newest_checkpoint(run);
  if (checkpoint_) {
    options_ = continued_options(given, *checkpoint_);
  } else if (const auto folder = given.find<Path>("init-from")) {
    initial_ = open_model(*folder);
    options_ = given.over(inherited_options(given, initial_->info()));
    const Differences differences = compare_models(options_, initial_->info());
    if (!differences.empty()) {
      throw InputError("--init-from keeps the shape and the tokenizer of {}, but {}",
                       folder->string(), fmt::join(differences, "; "));
    }
  }
  options_ = with_dialogue_defaults(options_);
  // The model must not be saved with a default that it would then refuse.
  replaces_unknowns(options_, options_.get<TokenizerKind>("tokenizer"));
}

const SavedModel* Origin::model() const {
  if (checkpoint_) return &checkpoint_->model();
  return initial_ ? &*initial_ : nullptr;
}

RunState Origin::state(const TrainingData& data, const ValidationSettings& validation) const {
  const bool validates = !data.validation.pairs.empty();
  RunState state{.progress = {.validation_due = initial_ && validates},
                 .options = options_.to_keep(),
                 .corpus = data.corpus.fingerprint(),
                 .validation = validation_fingerprint(data.validation, validation)};
  if (!checkpoint_) return state;

  const RunState& saved = checkpoint_->state();
  if (saved.corpus != state.corpus) refuse_to_continue(options_, {"the training corpus differs"});
  const OptionValues before = with_defaults(saved.options);
  for (const std::string& change : compare(before, state.options, OnResume::kKept)) {
    inform("changed: {}", change);
  }
  state.progress = saved.progress;
  state.progress.validation_due &= validates;
  const bool by_search = validation.best_metric != BestMetric::kPerplexity;
  if (saved.progress.best && (saved.validation != state.validation ||
                              (by_search && search_differs(before, state.options)))) {
    inform(
        "changed: the validation set, metric or search, so the best checkpoint will be chosen "
        "afresh");
    state.progress.best.reset();
    state.progress.validations_without_gain = 0;
  }
  return state;
}

}  // namespace nmt
