#include "nmt/config/defaults.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "nmt/config/settings.h"
#include "nmt/config/values.h"
#include "nmt/data/mixture.h"
#include "placement/plan_file.h"
#include "src/base/log.h"

namespace nmt {
namespace {

// The model and the batch for corpora of up to so many characters.
struct Size {
  double characters;
  int units, encoder_layers, decoder_layers, batch;
};

constexpr Size kWordSizes[] = {
    {1e6, 128, 1, 2, 32}, {3e7, 256, 1, 2, 64}, {INFINITY, 512, 2, 2, 128}};
constexpr Size kSentenceSizes[] = {
    {1e6, 128, 1, 2, 32}, {3e7, 256, 1, 2, 64}, {5e8, 512, 2, 2, 128}, {INFINITY, 1024, 4, 4, 256}};

constexpr uint64_t kLeastPairsToSpare = 500;
constexpr size_t kLeastGroupsToSpare = 100;
constexpr size_t kLeastPairsToRank = 100;  // Fewer outputs give scores that are mostly luck.
constexpr double kValidations = 10;        // in a run of short epochs
constexpr double kShortRunSteps = 2000;
constexpr int64_t kMostStepsBetweenValidations = 5000;

double rounded(double value, int digits) {
  return value_of<double>({fmt::format("{:.{}g}", value, digits)});
}

// A conversation's turns are on both sides, and count once.
double characters_in(const CorpusDescription& corpus) {
  return static_cast<double>(corpus.target.characters +
                             (corpus.dialogues ? 0 : corpus.source.characters));
}

const Size& size_for(const CorpusDescription& corpus) {
  const std::span<const Size> sizes =
      corpus.is_of_words() ? std::span<const Size>(kWordSizes) : kSentenceSizes;
  return *std::ranges::lower_bound(sizes, characters_in(corpus), {}, &Size::characters);
}

}  // namespace

template <class T>
void DataDefaults::choose(const char* name, Option<T>& option, std::type_identity_t<T> value,
                          std::string reason) {
  if (option.given()) return;
  const Words words = words_of(value);
  choices_.emplace_back(words.size() == 1 ? fmt::format("{}: {}", name, words[0])
                                          : fmt::format("{}: [{}]", name, fmt::join(words, ", ")),
                        std::move(reason));
  option = std::move(value);
}

void DataDefaults::choose_reading() {
  if (data_options(config_).valid.empty() && corpus_.pairs >= kLeastPairsToSpare &&
      corpus_.groups >= kLeastGroupsToSpare) {
    choose("valid-size", config_.valid_size,
           static_cast<int>(std::min<uint64_t>(corpus_.pairs / 20, 2000)),
           "there are no validation files; 0 trains on every pair");
  }
  if (fine_tuning_) {
    const TokenizerSettings settings = tokenizer_settings(config_);
    for (const Side side : kSides) {
      const TextUnit unit = (side == Side::kSource ? corpus_.source : corpus_.target).unit;
      if (!corpus_.is_of_words() || unit != TextUnit::kWords ||
          settings[side].kind != TokenizerKind::kWhitespace)
        continue;
      warn(
          "each {} is a word or two, and the model of --init-from takes words whole, so it cannot "
          "spell new ones; to use characters, leave --init-from out",
          side_name(side));
    }
    return;
  }
  choose_tokenizers();
  choose_normalizations();
  const TokenizerSettings settings = tokenizer_settings(config_);
  const bool learns_subwords = settings.uses(TokenizerKind::kSentencePiece) &&
                               !config_.sentencepiece_model &&
                               !settings.uses(TokenizerKind::kWhitespace);
  if (const auto plan = config_.plan ? read_outline(*config_.plan) : std::nullopt) {
    const auto layers = [&](std::string_view stack) {
      const auto count = std::ranges::count_if(plan->layers, [&](std::string_view name) {
        return name.starts_with(stack) && !name.ends_with("_reverse");
      });
      return std::clamp(static_cast<int>(count), 1, kMaxLayers);
    };
    if (learns_subwords)
      choose("vocab-size", config_.vocab_size, plan->vocabulary, "as in the plan");
    if (!config_.num_layers.given()) {
      choose("encoder-layers", config_.encoder_layers, layers("encoder."), "as in the plan");
      choose("decoder-layers", config_.decoder_layers, layers("decoder."), "as in the plan");
    }
  }
  if (!learns_subwords) return;
  const double size = std::min(2 * std::sqrt(characters_in(corpus_)), 32'000.0);
  const int least = 2 * corpus_.alphabet + 200 +
                    static_cast<int>(config_.reserved_tokens ? config_.reserved_tokens->size() : 0);
  choose("vocab-size", config_.vocab_size,
         std::max(static_cast<int>(rounded(size, size < 10'000 ? 1 : 2)), least),
         fmt::format("for {:.0f} characters of text, {} of them different", characters_in(corpus_),
                     corpus_.alphabet));
}

void DataDefaults::choose_tokenizers() {
  using enum TokenizerKind;
  if (config_.tokenizer.given()) return;
  const auto best = [&](const SideDescription& side,
                        bool has_list) -> std::pair<TokenizerKind, const char*> {
    if (has_list && side.unit != TextUnit::kWords)
      return {kWhitespace, "a list of words was given"};
    if (config_.sentencepiece_model) return {kSentencePiece, "its model was given"};
    if (!corpus_.is_of_words())
      return {has_list ? kWhitespace : kSentencePiece, "the text is sentences"};
    const bool one_vocabulary =
        config_.tie_embeddings == Tying::kAll && corpus_.source.unit != corpus_.target.unit;
    if (side.unit == TextUnit::kSymbols && !one_vocabulary)
      return {kWhitespace, "symbols between spaces"};
    return {kChar, side.has_tags ? "single words, with a token for each tag" : "single words"};
  };
  const bool has_lists = config_.source_vocab || config_.target_vocab;
  const auto source = best(corpus_.source, has_lists);
  const auto target = best(corpus_.target, has_lists);
  if (source.first == target.first && !config_.source_tokenizer && !config_.target_tokenizer)
    return choose("tokenizer", config_.tokenizer, source.first, source.second);
  choose("source-tokenizer", config_.source_tokenizer, source.first, source.second);
  choose("target-tokenizer", config_.target_tokenizer, target.first, target.second);
}

void DataDefaults::choose_normalizations() {
  using enum Normalization;
  if (config_.normalization.given()) return;
  const TokenizerSettings settings = tokenizer_settings(config_);
  const auto best = [&](const SideDescription& side,
                        Side which) -> std::pair<Normalization, std::string> {
    if (which == Side::kTarget && side.is_decomposed && corpus_.is_of_words())
      return {kNone, "the targets are written decomposed, and outputs should equal them"};
    const bool learnt = !(which == Side::kSource ? config_.source_vocab : config_.target_vocab);
    if (settings[which].kind == TokenizerKind::kChar && learnt &&
        4 * side.decomposed_alphabet < 3 * side.alphabet)
      return {kNfd, fmt::format("its {} characters are made of {}", side.alphabet,
                                side.decomposed_alphabet)};
    return {kNfc, "decomposing would not shrink the vocabulary much"};
  };
  const auto source = best(corpus_.source, Side::kSource);
  const auto target = best(corpus_.target, Side::kTarget);
  if (source.first == target.first && !config_.source_normalization &&
      !config_.target_normalization)
    return choose("normalization", config_.normalization, source.first, source.second);
  choose("source-normalization", config_.source_normalization, source.first, source.second);
  choose("target-normalization", config_.target_normalization, target.first, target.second);
}

void DataDefaults::choose_training(const TrainingData& data) {
  double pairs =
      data.corpus_weights.empty() ? static_cast<double>(data.corpus.size()) : 0;  // in an epoch
  for (size_t i = 0; i < data.corpus_weights.size(); ++i)
    pairs += static_cast<double>(
        weighted_size(data.corpus.summary().file_sizes[i], data.corpus_weights[i]));
  if (!fine_tuning_) choose_shape();
  if (*config_.batch_type == BatchType::kSentences)
    choose("batch-size", config_.batch_size, size_for(corpus_).batch, "for the size of the corpus");
  const bool chose_length = !config_.epochs && !config_.train_steps;
  if (chose_length)
    choose("epochs", config_.epochs, usual_epochs(pairs),
           fmt::format("for {:.0f} pairs{}", pairs, fine_tuning_ ? " and a trained model" : ""));

  const BatchSize batch = batch_size(config_);
  const double tokens_a_pair =
      batch.type == BatchType::kTokens ? data.lengths().longest_target / 3.0 + 1 : 1;
  const double epoch_steps = std::ceil(pairs * tokens_a_pair / batch.size);
  const double steps = expected_steps(pairs, epoch_steps);
  const bool adam =
      *config_.optimizer == Optimizer::kAdam && *config_.norm != NormKind::kNone && !fine_tuning_;
  const int units = *config_.hidden_size;
  // Such a run ends long before it could overfit, so it takes larger steps, and forgets sooner.
  const bool is_short = adam && units > 128 && units <= 256 && corpus_.translates &&
                        !corpus_.is_of_words() && steps <= kShortRunSteps &&
                        steps <= 6 * epoch_steps;
  choose("learning-rate", config_.learning_rate,
         adam && units <= 128 ? 0.005
         : is_short           ? 0.004
                              : usual_rate(config_),
         fmt::format("for {} and {} units{}", name_of(*config_.optimizer), units,
                     is_short                           ? ", in a short run"
                     : *config_.norm == NormKind::kNone ? ", without a norm"
                                                        : ""));
  choose(
      "warmup-steps", config_.warmup_steps,
      static_cast<int64_t>(std::clamp(rounded(steps / 100, 1), std::min(steps / 4, 200.0), 4000.0)),
      fmt::format("for a run of {:.0f} steps{}", steps, length_note()));
  if (!fine_tuning_) choose_regularization(pairs, steps / epoch_steps, is_short);
  if (!data.validation.pairs.empty())
    choose_validation(data.validation.pairs.size(), chose_length ? steps : 0, epoch_steps);
}

// Whoever gives the width designs the model, and gets the depth that `plan` and `bench` assume.
void DataDefaults::choose_shape() {
  const Size& size = size_for(corpus_);
  const bool designed = config_.hidden_size.given();
  const char* reason = designed ? "as for any --hidden-size" : "for the size of the corpus";
  choose("hidden-size", config_.hidden_size, size.units, reason);
  if (config_.num_layers.given()) return;
  choose("encoder-layers", config_.encoder_layers,
         designed ? *config_.num_layers : size.encoder_layers, reason);
  choose("decoder-layers", config_.decoder_layers,
         designed ? *config_.num_layers : size.decoder_layers, reason);
}

// A small corpus is read many times, so that the run has enough steps, and a huge one only twice.
// Replies are soon learnt by heart, and a model that is fine-tuned for long forgets.
int64_t DataDefaults::usual_epochs(double pairs) const {
  const bool follows_source = corpus_.translates || corpus_.is_of_words();
  const double least = follows_source ? std::clamp(2e7 / pairs, 2.0, 8.0) : 3;
  return std::llround(std::clamp(260'000 / pairs, least, fine_tuning_ ? 8.0 : 50.0));
}

// Unless the rate's decay ends with the run, stopping and going on must give what one run does. The
// limits then say nothing of its length.
double DataDefaults::expected_steps(double pairs, double epoch_steps) const {
  if (*config_.lr_schedule != RateDecay::kLinear)
    return static_cast<double>(usual_epochs(pairs)) * epoch_steps;
  if (config_.decay_steps) return static_cast<double>(*config_.decay_steps);
  return static_cast<double>(last_step(config_, 0, {}, std::llround(epoch_steps)));
}

const char* DataDefaults::length_note() const {
  return *config_.lr_schedule == RateDecay::kLinear ? "" : ", as this --lr-schedule assumes";
}

void DataDefaults::choose_regularization(double pairs, double passes, bool is_short) {
  const std::string often =
      fmt::format("for about {:.3g} passes over the data{}", passes, length_note());
  if (!config_.dropout.given() && passes > 20 && !corpus_.is_of_words())
    choose("word-dropout", config_.word_dropout, 0.1, often);
  choose("dropout", config_.dropout, passes <= 6 ? 0.1 : passes <= 20 ? 0.2 : 0.3, often);
  if (corpus_.dialogues)
    choose("label-smoothing", config_.label_smoothing, 0,
           "it would put noise into sampled replies");
  if (*config_.norm == NormKind::kNone || *config_.optimizer != Optimizer::kAdam) return;
  // A normalised layer's input cannot shrink as the weights grow, so without decay its gates and
  // the output's tanh saturate. Decay also makes the weights forget, so it weakens with the corpus.
  choose("weight-decay", config_.weight_decay,
         rounded((is_short ? 0.5 : 0.4) * std::min(1.0, 30'000 / pairs), 2),
         fmt::format("for a normalised model and {:.0f} pairs", pairs));
  choose("adam-betas", config_.adam_betas, {0.9, 0.98}, "for a normalised model");
}

// `steps` is 0 if the user gave the length, and may yet change it.
void DataDefaults::choose_validation(size_t validation_pairs, double steps, double epoch_steps) {
  const auto metric = [&](BestMetric value, const char* reason) {
    choose("best-metric", config_.best_metric, value, reason);
  };
  if (validation_pairs < kLeastPairsToRank) {
    metric(BestMetric::kPerplexity, "there are too few validation pairs to rank outputs");
  } else if (corpus_.is_of_words()) {
    metric(BestMetric::kAccuracy, "each output is right or wrong");
  } else if (corpus_.translates) {
    metric(BestMetric::kBleu, "the targets are translations");
  } else {
    metric(BestMetric::kPerplexity, "the targets do not look like translations");
  }

  const bool takes_time = validation_pairs >= kLeastPairsToRank;
  const double epochs_between = takes_time ? std::floor(steps / epoch_steps / kValidations) : 1;
  const Period period = epoch_steps > 2 * kMostStepsBetweenValidations
                            ? Period{.steps = kMostStepsBetweenValidations}
                        : epochs_between > 1 && epoch_steps < 500
                            ? Period{.steps = std::llround(epochs_between * epoch_steps)}
                            : Period{.epoch = true};
  if (config_.valid_every.given()) return;
  choose("valid-every", config_.valid_every, period,
         fmt::format("an epoch has {:.0f} steps", epoch_steps));
  if (period.steps > 0 && epoch_steps < 500)
    choose("save-every", config_.save_every, period, "with each validation");
}

std::string DataDefaults::text() const {
  if (choices_.empty()) return "";
  std::string text =
      "# Defaults from the data. To change any, edit these lines and give them as a --config.\n";
  for (const auto& [setting, reason] : choices_)
    text += fmt::format("{:30} # {}\n", setting, reason);
  return text;
}

}  // namespace nmt
