#include "nmt/translator.h"

#include <algorithm>
#include <csignal>

#include "nmt/config/option_table.h"
#include "nmt/data/training_data.h"
#include "nmt/decoding/attention_map.h"
#include "nmt/decoding/loaded_model.h"
#include "nmt/text/input_check.h"
#include "src/base/context.h"
#include "src/base/log.h"

namespace nmt {
namespace {

// Asking for one way of decoding sets aside a default that would choose the other.
DecodeConfig over_model_defaults(const DecodeConfig& given, DecodeConfig defaults) {
  if (given.top_k.given() || given.top_p.given()) {
    if (defaults.temperature.value_or(0) == 0) defaults.temperature.reset();
  } else if (given.beam_size.given()) {
    defaults.temperature = 0;
  }
  defaults.beam_size = std::max(*defaults.beam_size, given.n_best.value_or(1));
  return resolve<DecodeConfig>(defaults, checked(given));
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

SearchOptions checked_search(const DecodeConfig& config, TokenizerKind tokenizer) {
  SearchOptions options = search_options(config, tokenizer);
  options.sampling = {
      .temperature = config.temperature.value_or(*config.top_k > 0 || *config.top_p < 1 ? 1 : 0),
      .top_k = *config.top_k,
      .top_p = *config.top_p,
      .seed = static_cast<uint64_t>(config.seed.value_or(1))};
  options.attention = *config.replace_unk || config.attention_output;
  if (options.sampling) options.beam_size = config.n_best.value_or(1);
  if (config.n_best.value_or(1) > options.beam_size) {
    throw InputError("--n-best {0} needs a --beam-size of at least {0}", *config.n_best);
  }
  if (config.attention_output) create_folders(*config.attention_output);
  return options;
}

// The tokenizer would read a line break as the end of a turn.
Translator::Lines unwrapped(Translator::Lines texts) {
  for (std::string& text : texts) std::ranges::replace(text, kTurnBreak, ' ');
  return texts;
}

struct Source {
  std::string text;  // a sentence, or a context
  Ids ids;           // cropped
};

}  // namespace

class Translator::Impl {
 public:
  explicit Impl(const DecodeConfig& given)
      : model(given),
        tokenizer(model.info().tokenizer),
        own_config(over_model_defaults(given, model.info().decoding)),
        source_check(tokenizer, Side::kSource,
                     own_config.context_turns ? 0 : model.info().longest_source),
        target_check(tokenizer, Side::kTarget, 0) {
    configure(own_config);
  }

  void configure(const DecodeConfig& wanted) {
    options = checked_search(wanted, tokenizer.settings().kind);
    config = wanted;
  }

  Source encode(std::string text, const Location& from, int64_t index) {
    Ids ids = tokenizer.encode(Side::kSource, text);
    source_check.add(text, ids);
    // Earlier turns are dropped without a warning, as they were in training.
    const auto latest = std::find(ids.rbegin() + 1, ids.rend(), kEndId) - ids.rbegin() - 1;
    if (latest > *config.max_input_length) {
      warn("{}:{}: cropped from {} tokens to --max-input-length {}", from.name, from.line + index,
           ids.size() - 1, *config.max_input_length);
    }
    crop(ids);
    return {std::move(text), std::move(ids)};
  }

  std::vector<Source> encode(const Lines& lines, const Location& from) {
    std::vector<Source> sources;
    for (const std::string& line : unwrapped(lines)) {
      sources.push_back(
          encode(config.context_turns ? context_of(split_turns(line), *config.context_turns) : line,
                 from, std::ssize(sources)));
    }
    source_check.report(from.name);
    return sources;
  }

  std::vector<double> score(const Lines& sources, const Lines& targets,
                            const Location& sources_from, const Location& targets_from) {
    Batch pairs;
    for (Source& source : encode(sources, sources_from)) {
      const Ids target = tokenizer.encode(Side::kTarget, targets[pairs.size()]);
      if (target.size() > kMaxSentenceLength + 1) {
        throw InputError("{}:{}: a target can have at most {} tokens", targets_from.name,
                         targets_from.line + pairs.size(), kMaxSentenceLength);
      }
      target_check.add(targets[pairs.size()], target);
      pairs.push_back({std::move(source.ids), target});
    }
    target_check.report(targets_from.name);
    return model.score(pairs, options);
  }

  // An empty source has one translation, which is empty.
  std::vector<std::vector<Translation>> decode(const std::vector<Source>& sources) {
    const auto has_text = [](const Source& source) { return source.ids.size() > 1; };
    std::vector<Ids> wanted;
    std::vector<int64_t> numbers;
    for (int64_t i = 0; i < std::ssize(sources); ++i) {
      if (!has_text(sources[i])) continue;
      wanted.push_back(sources[i].ids);
      numbers.push_back(decoded + i - sampling_start);
    }
    auto found = model.search(wanted, *config.max_input_length + 1, options, numbers);
    config.decode_batch_size = options.batch_size_on(model.device());

    std::vector<std::vector<Translation>> results;
    auto next = found.begin();
    for (const Source& source : sources) {
      std::vector<Hypothesis> hypotheses =
          has_text(source) ? std::move(*next++) : std::vector<Hypothesis>(1);
      hypotheses.resize(std::min<size_t>(config.n_best.value_or(1), hypotheses.size()));
      results.emplace_back();
      for (const Hypothesis& hypothesis : hypotheses) {
        Lines tokens = tokens_of(hypothesis, source);
        if (!tokens.empty()) tokens.pop_back();  // </s>
        results.back().push_back({tokenizer.join(tokens), hypothesis.score});
      }
      if (config.attention_output) write_attention(hypotheses.front(), source);
      ++decoded;
    }
    return results;
  }

  LoadedModel model;
  const Tokenizer& tokenizer;
  const DecodeConfig own_config;  // the constructor's
  DecodeConfig config;            // with set_options
  SearchOptions options;
  InputCheck source_check, target_check;
  int64_t decoded = 0;  // sources, over all calls
  int64_t sampling_start = 0, attention_start = 0;
  int64_t own_sampling_start = 0;  // A restart under a seed of set_options lasts only as that does.
  bool has_other_seed = false;

 private:
  template <class Token>
  void crop(std::vector<Token>& tokens) const {
    const auto crop_side = config.context_turns ? crop_from_left<Token> : crop_from_right<Token>;
    crop_side(tokens, *config.max_input_length);
  }

  Lines tokens_of(const Source& source) const {
    Lines tokens = tokenizer.split(Side::kSource, source.text);
    tokens.push_back(tokenizer.token(Side::kSource, kEndId));
    crop(tokens);
    return tokens;
  }

  Lines tokens_of(const Hypothesis& hypothesis, const Source& source) const {
    const Lines words = *config.replace_unk ? tokens_of(source) : Lines();
    Lines tokens;
    for (size_t t = 0; t < hypothesis.ids.size(); ++t) {
      tokens.push_back(*config.replace_unk && hypothesis.ids[t] == kUnknownId
                           ? words[most_attended_word(hypothesis.attention[t], source.ids)]
                           : tokenizer.token(Side::kTarget, hypothesis.ids[t]));
    }
    return tokens;
  }

  void write_attention(const Hypothesis& hypothesis, const Source& source) const {
    const AttentionMap map{tokens_of(source), tokens_of(hypothesis, source), hypothesis.attention};
    map.write(*config.attention_output, decoded - attention_start);
  }
};

Translator::Translator(const DecodeConfig& config, Logger logger)
    : thread_(
          std::make_shared<CallThread>(checked(config).stall_timeout->count(), std::move(logger))),
      impl_(thread_->call([config] { return std::make_shared<Impl>(config); })) {}

// `work` gets the Impl, and must own all else that it uses.
auto Translator::call(auto work) try {
  return thread_->call([impl = impl_, work = std::move(work)] { return work(*impl); });
} catch (const Interrupted&) {
  thread_->context().stop_signal = 0;
  throw Interrupted("the Translator was asked to stop");
}

const DecodeConfig& Translator::config() const { return impl_->config; }
void Translator::request_stop() noexcept { thread_->context().request_stop(SIGINT); }

void Translator::set_options(const DecodeConfig& options) {
  OptionValues fixed = given_values(static_cast<const DeviceConfig&>(options));
  if (options.model || options.ensemble) fixed[options.model ? "model" : "ensemble"];
  if (!fixed.empty())
    throw InputError("a Translator's --{} cannot change; make a new one", fixed.begin()->first);
  thread_->check_idle();
  impl_->configure(over_model_defaults(options, impl_->own_config));
  if (options.attention_output) impl_->attention_start = impl_->decoded;
  if (std::exchange(impl_->has_other_seed, options.seed.has_value()))
    impl_->sampling_start = impl_->own_sampling_start;
  thread_->context().stop_signal = 0;
}

void Translator::restart_sampling() {
  impl_->sampling_start = impl_->decoded;
  if (!impl_->has_other_seed) impl_->own_sampling_start = impl_->decoded;
}

Translator::Lines Translator::translate(const Lines& sources) {
  Lines best;
  for (const auto& found : search(sources)) best.push_back(found.front().text);
  return best;
}

std::vector<std::vector<Translation>> Translator::search(const Lines& sources,
                                                         const Location& from) {
  return call([=](Impl& impl) { return impl.decode(impl.encode(sources, from)); });
}

std::vector<Translation> Translator::reply(const Lines& turns, const Location& from) {
  const std::string context = context_of(unwrapped(turns), config().context_turns.value_or(1));
  return call([=](Impl& impl) {
    const Source source = impl.encode(context, from, 0);
    impl.source_check.report(from.name);
    return impl.decode({source}).front();
  });
}

std::vector<double> Translator::score(const Lines& sources, const Lines& targets,
                                      const Location& sources_from, const Location& targets_from) {
  if (sources.size() != targets.size()) {
    throw InputError("{} has {} lines, but {} has {}", sources_from.name, sources.size(),
                     targets_from.name, targets.size());
  }
  return call([=](Impl& impl) { return impl.score(sources, targets, sources_from, targets_from); });
}

}  // namespace nmt
