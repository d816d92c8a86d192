#include "nmt/training/validation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "nmt/distributed/distributed_engine.h"
#include "nmt/io/names.h"
#include "nmt/metrics/metrics.h"
#include "src/base/checksum.h"
#include "src/base/progress.h"

namespace nmt {
namespace {

constexpr size_t kSamples = 3;  // of each set

// The log-probability of some targets.
struct Likelihood {
  double log_probability = 0;
  int64_t tokens = 0;

  void add(double score, const Ids& target) {
    log_probability += score;
    tokens += std::ssize(target);
  }
};

Scores scores_of(const Likelihood& likelihood, std::span<const Statistics> sentences,
                 const Run& run) {
  using enum BestMetric;
  const Statistics total = sum(sentences);
  const BestMetric metric = *run.config.best_metric;
  Scores scores = {
      {kPerplexity, std::exp(-likelihood.log_probability / static_cast<double>(likelihood.tokens))},
      {kBleu, bleu_of(total).score}};
  if (metric == kChrf) scores[kChrf] = chrf_of(total);
  if (metric >= kAccuracy || (run.model.profile && run.model.profile->kind == SourceKind::kWords)) {
    scores.insert({{kAccuracy, accuracy_of(total)},
                   {kWer, total.word_errors.percent()},
                   {kCer, total.character_errors.percent()}});
  }
  return scores;
}

// From the middles of equal parts of the set.
std::string samples_of(const ValidationSet& set, const ValidationData& valid,
                       const std::vector<std::string>& translations) {
  std::string lines;
  const auto add = [&](const char* label, std::string_view text) {
    lines += fmt::format("{}    {:<12} {:.300}", lines.empty() ? "" : "\n", label,
                         normalize(text, Normalization::kNone));
  };
  const size_t count = std::min(kSamples, set.size);
  for (size_t part = 0; part < count; ++part) {
    const size_t index = set.first + (2 * part + 1) * set.size / (2 * count);
    add("source:", spell_context(valid.sources[index]));
    add("reference:", valid.references[index]);
    add("translation:", translations[index]);
  }
  return lines;
}

}  // namespace

bool is_better(const Scores& scores, const Progress::Best& best, BestMetric metric) {
  using enum BestMetric;
  const double score = scores.at(metric);
  if (score == best.score) return metric != kPerplexity && scores.at(kPerplexity) < best.perplexity;
  return metric == kPerplexity || metric == kWer || metric == kCer ? score < best.score
                                                                   : score > best.score;
}

std::optional<Validation> validate(DistributedEngine& engine, const Run& run) {
  const SearchOptions search = search_of(run);
  const TrainingData& data = run.data;
  const ValidationData& valid = data.validation;
  const int batch_size = search.batch_size_on(engine.local().placement().devices.front());
  const auto groups = group_by_length(valid.pairs, {.size = batch_size * engine.processes()});
  constexpr double kSearchCost = 4;  // beside scoring the same tokens
  double tokens = 0, done = 0;
  for (const SentencePair& pair : valid.pairs) tokens += static_cast<double>(pair.source.size());
  ProgressBar progress("validating", (1 + kSearchCost) * tokens);
  const auto count = [&](const std::vector<size_t>& group, double cost) {
    for (const size_t index : group)
      done += cost * static_cast<double>(valid.pairs[index].source.size());
    progress.set(done);
  };
  Likelihood total;
  std::vector<double> log_probabilities(valid.pairs.size());
  for (const std::vector<size_t>& group : groups) {
    Batch batch;
    for (const size_t index : group) batch.push_back(valid.pairs[index]);
    const auto scores = engine.score(batch);
    if (scores.size() < group.size()) return std::nullopt;
    for (size_t i = 0; i < group.size(); ++i) {
      log_probabilities[group[i]] = scores[i];
      total.add(scores[i], batch[i].target);
    }
    count(group, 1);
  }
  // There is nothing to search by if the predictions are not numbers.
  if (!std::isfinite(total.log_probability)) {
    return Validation{.scores = {{BestMetric::kPerplexity, NAN},
                                 {BestMetric::kBleu, NAN},
                                 {*run.config.best_metric, NAN}}};
  }

  std::vector<std::string> translations(valid.pairs.size());
  std::vector<Statistics> sentences(valid.pairs.size());
  for (const std::vector<size_t>& group : groups) {
    std::vector<Ids> sources;
    sources.reserve(group.size());
    for (const size_t index : group) sources.push_back(valid.pairs[index].source);
    const std::vector<Ids> found = engine.translate(sources, search);
    if (found.size() < group.size()) return std::nullopt;
    for (size_t i = 0; i < group.size(); ++i) {
      const size_t index = group[i];
      translations[index] = data.tokenizer.decode(found[i]);
      sentences[index] =
          compare(translations[index], {&valid.references[index], 1}, *run.config.bleu_tokenizer);
    }
    count(group, kSearchCost);
  }

  Validation result{.scores = scores_of(total, sentences, run)};
  for (const ValidationSet& set : valid.sets) {
    Likelihood own;
    for (size_t i = set.first; i < set.first + set.size; ++i)
      own.add(log_probabilities[i], valid.pairs[i].target);
    result.sets.push_back(
        {.name = set.name,
         .scores = scores_of(own, std::span(sentences).subspan(set.first, set.size), run),
         .samples = samples_of(set, valid, translations)});
  }
  return result;
}

std::string validation_fingerprint(const ValidationData& valid, const TrainConfig& config) {
  uint32_t crc = checksum(name_of(*config.best_metric));
  if (*config.best_metric == BestMetric::kBleu) {
    crc = checksum(name_of(*config.bleu_tokenizer), crc);
  }
  for (const SentencePair& pair : valid.pairs) {
    for (const Ids* ids : {&pair.source, &pair.target}) {
      crc = checksum({reinterpret_cast<const char*>(ids->data()), ids->size() * sizeof(int32_t)},
                     crc);
    }
  }
  return fmt::format("{:08x}", crc);
}

}  // namespace nmt
