// The part of settings.h that is about devices, plans and steps.
#include <algorithm>

#include "nmt/cli/settings.h"
#include "nmt/engine/team.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr double kAdamRate = 0.003;  // the Multi30k recipe's, at this width
constexpr double kAdamRateWidth = 256;
constexpr double kSgdRate = 1;
constexpr int64_t kMaxWorkloadTokens = 50'000'000;

}  // namespace

DeviceOptions device_options(const Options& options) {
  return {.devices = options.get<std::string>("devices"),
          .threads = options.find<int>("threads").value_or(0),
          .precision = options.find<Precision>("precision"),
          .memory_limits = options.find<ByteSizes>("memory-limit").value_or(ByteSizes()).bytes,
          .memory_fraction = options.get<double>("gpu-memory-fraction"),
          .peer_access = options.get<bool>("peer-access")};
}

PlanRequest plan_request(const Options& options) {
  return {.layout = {.replicas = options.find<int>("replicas").value_or(0),
                     .vocab_shards = options.find<int>("vocab-shards").value_or(0),
                     .micro_batches = options.find<int>("micro-batches").value_or(0),
                     .time_chunks = options.find<int>("time-chunks").value_or(0)},
          .file = options.find<Path>("plan")};
}

Job workload(const Options& options) {
  const int vocabulary = options.get<int>("vocab-size");
  BatchShape shape{.source_length = options.get<int>("source-length"),
                   .target_length = options.get<int>("target-length")};
  const BatchSize size = batch_size(options);
  const int longest = std::max(shape.source_length, shape.target_length);
  shape.sentences = size.type == BatchType::kTokens ? std::max(1, size.size / longest) : size.size;
  if (int64_t{shape.sentences} * longest > kMaxWorkloadTokens) {
    throw InputError(
        "a batch of {} sentences of {} tokens is over the limit of {} tokens; lower --batch-size",
        shape.sentences, longest, kMaxWorkloadTokens);
  }
  return {.model = model_config(options, {vocabulary, vocabulary}),
          .optimizer = options.get<Optimizer>("optimizer"),
          .typical_batch = shape,
          .sampler = word_sampler(options, std::vector<int64_t>(vocabulary)),
          .all_reduce = all_reduce(options)};
}

std::shared_ptr<const WordSampler> word_sampler(const Options& options,
                                                const std::vector<int64_t>& counts) {
  const int candidates = options.get<int>("sampled-softmax");
  if (candidates == 0) return nullptr;
  if (candidates < std::ssize(counts))
    return std::make_shared<WordSampler>(candidates, rank_by_count(counts));
  inform("note: the vocabulary has only {} words, so the softmax takes them all", counts.size());
  return nullptr;
}

std::optional<AllReduce> all_reduce(const Options& options) {
  return find_all_reduce(options.get<std::string>("all-reduce"));
}

TeamOptions team_options(const Options& options) {
  return {.allow_growth = options.get<bool>("gpu-allow-growth"),
          .stall_seconds = options.get<Duration>("stall-timeout").seconds};
}

StepSettings step_settings(const Options& options) {
  return {.seed = static_cast<uint64_t>(options.get<int64_t>("seed")),
          .learning_rate = static_cast<float>(peak_rate(options)),
          .dropout = options.get<float>("dropout"),
          .label_smoothing = options.get<float>("label-smoothing"),
          .clip_norm = options.get<float>("clip-norm")};
}

double peak_rate(const Options& options) {
  const double adam = kAdamRate * std::min(1.0, kAdamRateWidth / options.get<int>("hidden-size"));
  const bool sgd = options.get<Optimizer>("optimizer") == Optimizer::kSgd;
  const double rate = options.find<double>("learning-rate").value_or(sgd ? kSgdRate : adam);
  const int batch = batch_size(options).size;
  return rate * (batch / options.find<double>("lr-reference-batch").value_or(batch));
}

}  // namespace nmt
