#include "nmt/translator.h"

#include <algorithm>
#include <csignal>

#include "nmt/config/option_table.h"
#include "nmt/data/training_data.h"
#include "nmt/decoding/line_decoder.h"
#include "src/base/context.h"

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

SearchOptions checked_search(const DecodeConfig& config, const ModelInfo& model) {
  SearchOptions options = search_options(config, model.tokenizer.settings(), model.lengths);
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

}  // namespace

class Translator::Impl {
 public:
  explicit Impl(const DecodeConfig& given)
      : model(given),
        decoder(model),
        own_config(over_model_defaults(given, model.info().decoding)),
        target_check(model.info().tokenizer, Side::kTarget),
        own_crops_(given.max_input_length.given()),
        own_glossary_(open_glossary(given)) {
    configure({});
  }

  // With these over the constructor's options.
  void configure(const DecodeConfig& given) {
    const DecodeConfig config = over_model_defaults(given, own_config);
    options = {.config = config,
               .search = checked_search(config, model.info()),
               .crops = own_crops_ || given.max_input_length.given(),
               .glossary = given.glossary ? open_glossary(given) : own_glossary_};
  }

  // The lines as the decoder takes them.
  LineRequest request_for(const Lines& lines, const Location& from) const {
    LineRequest request{.lines = unwrapped(lines), .from = from};
    for (std::string& line : request.lines) {
      if (options.config.context_turns)
        line = context_of(split_turns(line), *options.config.context_turns);
    }
    return request;
  }

  std::vector<std::vector<Translation>> decode(LineRequest request) {
    request.first_sample = decoded - sampling_start;
    request.first_map = decoded - attention_start;
    auto results = decoder.decode(request, options);
    options.config.decode_batch_size = options.search.batch_size_on(model.device());
    decoded += std::ssize(results);
    return results;
  }

  std::vector<double> score(const Lines& sources, const Lines& targets,
                            const Location& sources_from, const Location& targets_from) {
    Batch pairs;
    for (Ids& source : decoder.encode_whole(request_for(sources, sources_from), options)) {
      const Ids target = model.info().tokenizer.encode(Side::kTarget, targets[pairs.size()]);
      if (target.size() > kMaxSentenceLength + 1) {
        throw InputError("{}:{}: a target can have at most {} tokens", targets_from.name,
                         targets_from.line + pairs.size(), kMaxSentenceLength);
      }
      target_check.add(targets[pairs.size()], target);
      pairs.push_back({std::move(source), target});
    }
    target_check.report(targets_from.name);
    return model.score(pairs, options.search);
  }

  LoadedModel model;
  LineDecoder decoder;
  const DecodeConfig own_config;  // the constructor's
  LineOptions options;            // with set_options
  InputCheck target_check;
  int64_t decoded = 0;  // sources, over all calls
  int64_t sampling_start = 0, attention_start = 0;
  int64_t own_sampling_start = 0;  // A restart under a seed of set_options lasts only as that does.
  bool has_other_seed = false;

 private:
  std::shared_ptr<const Glossary> open_glossary(const DecodeConfig& given) const {
    if (!given.glossary) return nullptr;
    if (decoder.source_kind() == SourceKind::kReplies) {
      throw InputError(
          "--glossary needs a model that translates, and this one's targets did not follow its "
          "sources; leave it out");
    }
    return std::make_shared<Glossary>(*given.glossary);
  }

  const bool own_crops_;
  const std::shared_ptr<const Glossary> own_glossary_;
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

const DecodeConfig& Translator::config() const { return impl_->options.config; }
void Translator::request_stop() noexcept { thread_->context().request_stop(SIGINT); }

void Translator::set_options(const DecodeConfig& options) {
  OptionValues fixed = given_values(static_cast<const DeviceConfig&>(options));
  if (options.model || options.ensemble) fixed[options.model ? "model" : "ensemble"];
  if (!fixed.empty())
    throw InputError("a Translator's --{} cannot change; make a new one", fixed.begin()->first);
  thread_->check_idle();
  impl_->configure(options);
  if (options.attention_output) impl_->attention_start = impl_->decoded;
  if (std::exchange(impl_->has_other_seed, options.seed.has_value()))
    impl_->sampling_start = impl_->own_sampling_start;
  thread_->context().stop_signal = 0;
}

void Translator::restart_sampling() {
  impl_->sampling_start = impl_->decoded;
  if (!impl_->has_other_seed) impl_->own_sampling_start = impl_->decoded;
}

Translator::Lines Translator::translate(const Lines& sources, const Lines& prefixes) {
  Lines best;
  for (const auto& found : search(sources, {}, prefixes, /*align=*/false))
    best.push_back(found.front().text);
  return best;
}

std::vector<std::vector<Translation>> Translator::search(const Lines& sources, const Location& from,
                                                         const Lines& prefixes, bool align) {
  if (!prefixes.empty() && prefixes.size() != sources.size()) {
    throw InputError(
        "there are {} sources but {} target prefixes; give one for each, empty where none is "
        "wanted",
        sources.size(), prefixes.size());
  }
  return call([=](Impl& impl) {
    LineRequest request = impl.request_for(sources, from);
    request.prefixes = prefixes;
    request.align = align;
    return impl.decode(std::move(request));
  });
}

std::vector<Translation> Translator::reply(const Lines& turns, const Location& from) {
  const std::string context = context_of(unwrapped(turns), config().context_turns.value_or(1));
  return call([=](Impl& impl) {
    return impl.decode({.lines = {context}, .from = from, .align = true}).front();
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
