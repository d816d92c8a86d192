#include "nmt/training/run.h"

#include "nmt/config/settings.h"
#include "placement/all_reduce.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr size_t kCountSample = 1'000'000;
constexpr size_t kLengthSample = 10'000;
constexpr size_t kProbePairs = 16;

BatchShape typical_batch(const Mixture& mixture, BatchSize size) {
  const size_t count = std::min(mixture.size(), kLengthSample);
  int64_t source = 0;
  int64_t target = 0;
  for (size_t i = 0; i < count; ++i) {
    const PairLengths lengths = mixture.lengths(i * mixture.size() / count);
    source += lengths.source;
    target += lengths.target;
  }
  BatchShape shape{.source_length = static_cast<int>(divide_up(source, count)),
                   .target_length = static_cast<int>(divide_up(target, count))};
  const int cost =
      size.type == BatchType::kTokens ? std::max(shape.source_length, shape.target_length) : 1;
  shape.sentences = std::clamp<int64_t>(size.size / cost, 1, mixture.size());
  return shape;
}

// How often each target id occurs, in an even sample of the corpus.
std::vector<int64_t> target_counts(const Run& run) {
  const Corpus& corpus = run.data.corpus;
  std::vector<int64_t> counts(run.model.config.target_vocab_size);
  const size_t pairs = std::min(corpus.size(), kCountSample);
  for (size_t i = 0; i < pairs; ++i) {
    for (const int32_t id : corpus.pair(i * corpus.size() / pairs).target) ++counts[id];
  }
  return counts;
}

}  // namespace

std::vector<size_t> probe_slots(const Mixture& mixture) {
  std::vector<size_t> slots(std::min(mixture.size(), kProbePairs));
  for (size_t i = 0; i < slots.size(); ++i) slots[i] = i * mixture.size() / slots.size();
  return slots;
}

int64_t last_step_of(const Run& run, const Batcher& batcher) {
  const Progress& progress = run.state.progress;
  return last_step(run.config, progress.step, progress.position, batcher.batches_per_epoch());
}

Course course_of(const Run& run, const Batcher& batcher) {
  Course course{.pairs = static_cast<int64_t>(batcher.mixture().size()),
                .epoch_steps = batcher.batches_per_epoch(),
                .steps = last_step_of(run, batcher) - run.state.progress.step,
                .keep_checkpoints = *run.config.keep_checkpoints,
                .saves = {run.config.save_every.value_or(kSaveEvery)}};
  if (!run.data.validation.pairs.empty()) course.saves.push_back(*run.config.valid_every);
  return course;
}

SearchOptions search_of(const Run& run) {
  return search_options(run.config, run.model.tokenizer.settings(), run.model.lengths);
}

Workload training_workload(const Run& run, const Batcher& batcher) {
  const TrainConfig& config = run.config;
  Workload workload{
      .model = run.model.config,
      .optimizer = config.optimizer,
      .typical_batch = typical_batch(batcher.mixture(), batch_size(config)),
      .worst_batches = batcher.worst_shapes(),
      .sampler = *config.sampled_softmax > 0 ? word_sampler(config, target_counts(run)) : nullptr,
      .all_reduce = find_all_reduce(*config.all_reduce),
      .offload = *config.offload};
  const SearchOptions search = search_of(run);
  for (const auto& [source, target] : run.data.validation.pairs)
    workload.make_room(std::ssize(source), std::ssize(target), search.beam_size);
  workload.longest_output = search.longest_output(workload.longest_source) + 1;
  if (workload.sampler) {  // Scoring takes the whole vocabulary, and so may need more than a step.
    for (const size_t slot : probe_slots(batcher.mixture())) {
      const PairLengths lengths = batcher.mixture().lengths(slot);
      workload.make_room(lengths.source, lengths.target);
    }
  }
  return workload;
}

bool out_of_patience(const Run& run) {
  const int patience = *run.config.early_stopping;
  return patience > 0 && run.state.progress.validations_without_gain >= patience;
}

bool is_finished(const Run& run, const Batcher& batcher) {
  if (run.state.progress.validation_due) return false;
  return run.state.progress.step == last_step_of(run, batcher) || out_of_patience(run);
}

void check_schedule(const Run& run, const Batcher& batcher) {
  const TrainConfig& config = run.config;
  const int64_t last = last_step_of(run, batcher);
  if (last < *config.warmup_steps) {
    inform(
        "note: the run ends at step {}, inside its warm-up of {} steps, so the learning rate never "
        "reaches its peak; lower --warmup-steps or train for longer",
        last, *config.warmup_steps);
  }
  if (*config.lr_schedule == RateDecay::kLinear && config.decay_steps.value_or(last) < last) {
    warn("the learning rate is 0 after --decay-steps {}", *config.decay_steps);
  }
}

}  // namespace nmt
