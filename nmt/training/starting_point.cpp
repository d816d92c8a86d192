#include "nmt/training/starting_point.h"

#include <fmt/ranges.h>

#include "nmt/checkpoint/run_folder.h"
#include "nmt/config/defaults.h"
#include "nmt/config/option_table.h"
#include "nmt/config/settings.h"
#include "nmt/data/side_check.h"
#include "nmt/decoding/search.h"
#include "nmt/metrics/bleu_tokenizers.h"
#include "nmt/training/validation.h"
#include "src/base/folders.h"
#include "src/base/log.h"
#include "src/base/overwrite.h"

namespace nmt {
namespace {

using Differences = std::vector<std::string>;

std::string shown(const OptionValues& values, std::string_view name) {
  const auto found = values.find(name);
  if (found == values.end() || found->second == Words{""}) return "unset";
  return fmt::format("{}", fmt::join(found->second, " "));
}

// Of the options that have this trait, or of all.
Differences compare(const OptionValues& before, const OptionValues& now, int trait = 0) {
  Differences differences;
  TrainConfig any;
  const OptionTable table(any);
  for (const OptionInfo& row : table.rows()) {
    if ((row.traits & trait) != trait || shown(before, row.name) == shown(now, row.name)) continue;
    differences.push_back(fmt::format("--{} was {} and is now {}", row.name,
                                      shown(before, row.name), shown(now, row.name)));
  }
  return differences;
}

// Fine-tuning may have added more to `b`.
bool starts_with_tokens(const Tokenizer& b, const Tokenizer& a, Side side) {
  if (a.size(side) > b.size(side)) return false;
  for (int32_t id = 0; id < a.size(side); ++id) {
    if (a.token(side, id) != b.token(side, id)) return false;
  }
  return true;
}

// The config's model against a saved one, whose vocabulary `may_have_grown`.
Differences compare_models(const TrainConfig& config, const ModelInfo& saved, bool may_have_grown) {
  const TokenizerSettings& settings = saved.tokenizer.settings();
  Differences found =
      compare(given_values(config_for(saved.config, settings)),
              given_values(config_for(model_config(config, 0, 0), tokenizer_settings(config))));
  const int tokens = std::max(saved.config.source_vocab_size, saved.config.target_vocab_size);
  if (!may_have_grown && config.vocab_size.value_or(tokens) < tokens) {
    found.push_back(
        fmt::format("--vocab-size is {}, but there are {} tokens", *config.vocab_size, tokens));
  }
  if (!found.empty()) return found;

  // Each tokenizer file that the config names must hold the model's own tokens.
  const auto check = [&](const char* name, const Option<Path>& file, Side side, bool pieces) {
    if (!file) return;
    TokenizerOptions alone{.settings = {settings[side], settings[side]},
                           .vocab_size = config.vocab_size};
    (pieces ? alone.sentencepiece_model : alone.source_vocab) = *file;
    alone.target_vocab = alone.source_vocab;
    if (!starts_with_tokens(saved.tokenizer, Tokenizer::create(alone, {}), side))
      found.push_back(fmt::format("{} {} holds other tokens", name, file->string()));
  };
  check("--sentencepiece-model", config.sentencepiece_model,
        settings.source.kind == TokenizerKind::kSentencePiece ? Side::kSource : Side::kTarget,
        true);
  check("--source-vocab", config.source_vocab, Side::kSource, false);
  check("--target-vocab", config.target_vocab, Side::kTarget, false);
  return found;
}

[[noreturn]] void refuse_to_continue(const TrainConfig& config, const Differences& differences) {
  throw InputError(
      "cannot continue the run in {0}: {1}. Choose another --output-dir to start a new run; with "
      "--init-from {0} it starts from this one's weights, shape and tokenizer",
      config.output_dir->string(), fmt::join(differences, "; "));
}

TrainConfig continued_config(const TrainConfig& given, const Checkpoint& checkpoint) {
  const ModelInfo& model = checkpoint.model().info();
  TrainConfig saved = checkpoint.state().config;
  if (given.epochs || given.train_steps) {  // Either one lifts the other.
    saved.epochs.reset();
    saved.train_steps.reset();
  }
  // A dialogue model's input length follows its longest source, unless it was given another.
  if (saved.context_turns && *saved.max_input_length == data_options(saved).source_limit())
    saved.max_input_length.reset();
  TrainConfig config =
      resolve<TrainConfig>(config_for(model.config, model.tokenizer.settings()), saved, given);

  // Spelling out the size that the vocabulary was given by default changes nothing.
  if (!saved.vocab_size && config.vocab_size) {
    const int size = *config.vocab_size;
    const bool words = !model.tokenizer.settings().uses(TokenizerKind::kSentencePiece);
    if (size == (words ? kDefaultWords : kDefaultPieces) ||
        size == std::max(model.config.source_vocab_size, model.config.target_vocab_size)) {
      saved.vocab_size = size;
    }
  }
  const std::optional<Origin>& origin = checkpoint.state().origin;
  const Differences in_model = compare_models(config, model, origin && !origin->model.empty());
  if (!in_model.empty()) {
    throw InputError(
        "cannot continue the run in {}: {}. Choose another --output-dir to train a new model",
        config.output_dir->string(), fmt::join(in_model, "; "));
  }
  const Differences in_training = compare(kept_values(saved), kept_values(config), kFixed);
  if (!in_training.empty()) refuse_to_continue(config, in_training);
  return config;
}

// A job that is started again repeats its --init-from, which may have moved on or gone since.
void check_origin(const TrainConfig& given, const RunState& state) {
  if (!given.init_from) return;
  const Path& model = *given.init_from;
  if (!state.origin) {
    warn("--init-from {} is only for a new run; to start from it, give another --output-dir",
         model.string());
    return;
  }
  const Origin& origin = *state.origin;
  if (!origin.model.empty()) {
    if (is_same_path(origin.model, model)) return;
    if (std::filesystem::exists(model) &&
        open_model(model).weights().data_checksum() == origin.weights_checksum)
      return;
  }
  throw InputError(
      "{} holds a run that started from {}. To start from --init-from {}, choose another "
      "--output-dir; to continue that run, leave --init-from out",
      given.output_dir->string(), origin.model.empty() ? "random weights" : origin.model.string(),
      model.string());
}

// Whether the run can go on without being told where its corpus is.
bool finds_its_corpus(const TrainConfig& saved) {
  const auto present = [](const Option<std::vector<Path>>& files) {
    return !files || std::ranges::all_of(*files, [](const Path& file) {
      std::error_code unreadable;
      return std::filesystem::is_regular_file(file, unreadable);
    });
  };
  return present(saved.train_source) && present(saved.train_target) && present(saved.train_tsv) &&
         present(saved.train_jsonl) && present(saved.train_dialogues);
}

// Whether the run has trained with these options before, as when a script of stages is run again.
bool is_earlier_stage(const TrainConfig& given, const Progress& progress) {
  return std::ranges::any_of(progress.pinned, [&](int64_t step) {
    try {
      const TrainConfig then = read_state(checkpoint_folder(*given.output_dir, step)).config;
      return compare(kept_values(then), kept_values(resolve<TrainConfig>(then, given)), kSteers)
          .empty();
    } catch (const InputError&) {
      return false;  // The user has removed it.
    }
  });
}

// For --init-from. The seed and what suited the earlier conversations belong to the earlier run.
TrainConfig inherited_config(const TrainConfig& given, const ModelInfo& model) {
  DecodeConfig decoding = model.decoding;
  decoding.seed.reset();
  if (given.train_dialogues || decoding.context_turns) decoding.max_input_length.reset();
  if (!given.train_dialogues) decoding.context_turns.reset();
  return resolve<TrainConfig>(config_for(model.config, model.tokenizer.settings()), decoding,
                              given);
}

void check_reserved_tokens(const TrainConfig& config, const Tokenizer& inherited) {
  if (!config.reserved_tokens) return;
  for (const Side side : {Side::kSource, Side::kTarget}) {
    if (const auto token = inherited.first_missing(side, *config.reserved_tokens)) {
      throw InputError(
          "--init-from keeps the tokenizer of {}, which lacks the reserved token {}; leave it out "
          "of --reserved-tokens, or train without --init-from",
          config.init_from->string(), *token);
    }
  }
}

// What decides validation's translations, given the weights.
auto search_key(const TrainConfig& config) {
  return std::tuple(*config.beam_size, *config.length_penalty, config.max_output_length.value_or(0),
                    *config.min_length, *config.no_repeat_ngram);
}

TrainConfig without_auto(TrainConfig config) {
  for (Option<TokenizerKind>* kind :
       {&config.tokenizer, &config.source_tokenizer, &config.target_tokenizer}) {
    if (*kind == TokenizerKind::kAuto) kind->reset();
  }
  if (*config.best_metric == BestMetric::kAuto) config.best_metric.reset();
  return config;
}

}  // namespace

StartingPoint::StartingPoint(const TrainConfig& options)
    : given_(without_auto(options)), config_(given_) {
  const TrainConfig& given = given_;
  if (holds_model(*given.output_dir)) {
    throw InputError(
        "--output-dir {0} is a model, not a run; to train on from it, give "
        "--init-from {0} and another --output-dir",
        given.output_dir->string());
  }
  checkpoint_ = newest_checkpoint(*given.output_dir);
  if (checkpoint_) {
    check_origin(given, checkpoint_->state());
    config_ = continued_config(given, *checkpoint_);
  } else if (given.init_from) {
    initial_ = open_model(*given.init_from);
    config_ = inherited_config(given, initial_->info());
    const Differences differences =
        compare_models(config_, initial_->info(), /*may_have_grown=*/false);
    if (!differences.empty()) {
      throw InputError("--init-from keeps the shape and the tokenizer of {}, but {}",
                       given.init_from->string(), fmt::join(differences, "; "));
    }
    check_reserved_tokens(config_, initial_->info().tokenizer);
  }
  // A dialogue model decodes with contexts like those it learnt from.
  if (config_.train_dialogues) {
    config_.context_turns = config_.context_turns.value_or(kDefaultContextTurns);
    if (!config_.max_input_length.given())
      config_.max_input_length = data_options(config_).source_limit();
  } else if (config_.context_turns || config_.valid_dialogues) {
    throw InputError("--context-turns and --valid-dialogues need --train-dialogues");
  }
}

const SavedModel* StartingPoint::model() const {
  if (checkpoint_) return &checkpoint_->model();
  return initial_ ? &*initial_ : nullptr;
}

DataOptions StartingPoint::data_options_for(bool dry_run) const {
  DataOptions options = data_options(config_);
  if (dry_run) options.cache_dir.clear();
  options.train.by_early_rules = options.valid.by_early_rules =
      checkpoint_ && checkpoint_->state().by_early_rules;
  options.grows_tokenizer = initial_.has_value();
  return options;
}

CorpusDescription StartingPoint::inspect(DataFiles& files) {
  const CorpusSample sample = sample_corpus(files.train);
  check_sides(sample, files.valid ? sample_corpus(*files.valid) : CorpusSample());
  if ((config_.source_field || config_.target_field) && !files.train.has_fields() &&
      !(files.valid && files.valid->has_fields())) {
    throw InputError(
        "--source-field and --target-field name JSON's fields or a header's columns, but no file "
        "has them: {}. Correct the names, or leave them out",
        files.train.names());
  }
  profile_ = profile_of(sample);
  // A model that is trained further still knows what it saw before.
  if (initial_) {
    const ModelInfo& model = initial_->info();
    profile_->add(model.profile.value_or(profile_of(model.tokenizer)));
  }
  return describe(sample);
}

TrainingData StartingPoint::load_data(bool dry_run) {
  const DataOptions options = data_options_for(dry_run);
  if (options.train.empty()) {
    throw InputError(
        "there is no run to continue in {}. To start one, give --train-source and --train-target, "
        "--train-tsv, --train-jsonl or --train-dialogues; see --help",
        config_.output_dir->string());
  }
  // Other runs may be writing to the same cache.
  remove_partial_files(options.cache_dir, /*idle=*/std::chrono::hours(24));
  DataFiles files(options);
  std::optional<DataDefaults> defaults;
  if (checkpoint_) {
    profile_ = checkpoint_->model().info().profile;
  } else {
    defaults.emplace(config_, inspect(files), initial_.has_value()).choose_reading();
  }
  search_options(config_, tokenizer_settings(config_),
                 {});  // The model must not save what it refuses.
  if (*config_.early_stopping > 0 && !files.valid && *config_.valid_size == 0)
    throw InputError("--early-stopping needs validation files or --valid-size");

  TrainingData data =
      prepare_data(files, data_options_for(dry_run),
                   model() ? std::optional(model()->info().tokenizer) : std::nullopt);
  if (defaults) {
    defaults->choose_training(data);
    defaults_ = defaults->text();
  }
  if (*config_.best_metric == BestMetric::kAuto) config_.best_metric = BestMetric::kPerplexity;
  choose_bleu_tokenizer(data.validation.references);
  return data;
}

void StartingPoint::choose_bleu_tokenizer(std::span<const std::string> references) {
  const std::optional<BleuTokenizer> better = better_tokenizer(references, *config_.bleu_tokenizer);
  if (!better) return;
  if (config_.bleu_tokenizer.given()) {
    warn(
        "the validation references have no spaces between their words, so BLEU with "
        "--bleu-tokenizer {} means nothing; give --bleu-tokenizer {}",
        name_of(*config_.bleu_tokenizer), name_of(*better));
  } else {
    inform(
        "note: the validation references have no spaces between their words, so BLEU uses "
        "--bleu-tokenizer {}",
        name_of(*better));
    config_.bleu_tokenizer = *better;
  }
}

RunState StartingPoint::state(const TrainingData& data) const {
  const bool validates = !data.validation.pairs.empty();
  RunState state{.progress = {.validation_due = initial_ && validates},
                 .config = config_from<TrainConfig>(kept_values(config_)),
                 .corpus = data.corpus.fingerprint(),
                 .validation = validation_fingerprint(data.validation, config_)};
  if (!checkpoint_) {
    state.origin = initial_ ? Origin{std::filesystem::absolute(*config_.init_from),
                                     initial_->weights().data_checksum()}
                            : Origin();
    return state;
  }

  const RunState& saved = checkpoint_->state();
  if (saved.corpus != state.corpus) refuse_to_continue(config_, {"the training corpus differs"});
  for (const std::string& change : compare(kept_values(saved.config), kept_values(config_), kKept))
    inform("changed: {}", change);
  state.origin = saved.origin;
  state.by_early_rules = saved.by_early_rules;
  state.progress = saved.progress;
  if (!compare(kept_values(saved.config), kept_values(config_), kSteers).empty()) {
    state.progress.pinned.insert(saved.progress.step);
    if (saved.progress.best) state.progress.pinned.insert(saved.progress.best->step);
  }
  state.progress.validation_due &= validates;
  const bool by_search = *config_.best_metric != BestMetric::kPerplexity;
  if (saved.progress.best && (saved.validation != state.validation ||
                              (by_search && search_key(saved.config) != search_key(config_)))) {
    inform(
        "changed: the validation set, metric or search, so the best checkpoint will be chosen "
        "afresh");
    state.progress.pinned.insert(saved.progress.best->step);
    state.progress.best.reset();
    state.progress.validations_without_gain = 0;
  }
  return state;
}

void StartingPoint::check_same_experiment(bool finished) const {
  if (!checkpoint_) return;
  const RunState& saved = checkpoint_->state();
  const std::string run = given_.output_dir->string();
  const auto changes = [&](int trait) {
    return compare(kept_values(saved.config), kept_values(config_), trait);
  };
  if (finished && (changes(kSteers).empty() || is_earlier_stage(given_, saved.progress))) return;

  // A command that names no corpus can only mean to continue.
  if (!changes(kDefines).empty() && !data_options(given_).train.empty() &&
      finds_its_corpus(saved.config)) {
    throw InputError(
        "{0} holds a run with other options: {1}. For a new run, choose another --output-dir. To "
        "change this one from step {2} on, name no training data: give only --output-dir {0} and "
        "what is to change",
        run, fmt::join(changes(kDefines), "; "), saved.progress.step);
  }
  if (finished) {
    throw InputError(
        "{} holds a run that finished at step {} with other options: {}. For a new run, choose "
        "another --output-dir; to train this one further, raise --epochs, --train-steps or "
        "--early-stopping",
        run, saved.progress.step, fmt::join(changes(kSteers), "; "));
  }
}

}  // namespace nmt
