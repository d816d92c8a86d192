#include "nmt/config/settings.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "nmt/config/option_table.h"
#include "nmt/engine/devices.h"
#include "placement/all_reduce.h"
#include "placement/hardware.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

// For plans, benchmarks, and runs that began before defaults followed the data.
constexpr int kBatchSentences = 64;
constexpr int kEpochs = 8;
constexpr double kAdamRate = 0.003;
constexpr double kAdamRateWidth = 256;

constexpr int kBatchTokens = 1024;
constexpr double kSgdRate = 1;
constexpr int64_t kMaxWorkloadTokens = 50'000'000;

double peak_rate(const JobConfig& config) {
  const double rate = config.learning_rate.value_or(usual_rate(config));
  const int batch = batch_size(config).size;
  return rate * (static_cast<double>(batch) / config.lr_reference_batch.value_or(batch));
}

std::optional<Columns> tsv_columns(const TrainConfig& config) {
  if (config.tsv_columns && config.tsv_columns->target.empty())
    throw InputError("--tsv-columns takes the source's and the target's column, as in 1,2");
  return config.tsv_columns;
}

}  // namespace

ModelConfig model_config(JobConfig config, int source_vocabulary, int target_vocabulary,
                         bool joint) {
  config.embedding_size = config.embedding_size.value_or(*config.hidden_size);
  config.encoder_layers = config.encoder_layers.value_or(*config.num_layers);
  config.decoder_layers = config.decoder_layers.value_or(*config.num_layers);
  config.tie_embeddings = config.tie_embeddings.value_or(joint ? Tying::kAll : Tying::kTarget);
  if (*config.tie_embeddings == Tying::kAll && !joint) {
    throw InputError(
        "--tie-embeddings all needs one vocabulary for both sides, but they differ; give the same "
        "file for both, or use --tie-embeddings target");
  }
  ModelConfig model{.source_vocab_size = source_vocabulary,
                    .target_vocab_size = target_vocabulary,
                    .frozen = config.freeze.value_or(std::vector<std::string>())};
  const OptionTable table(config);
  for (const OptionInfo& row : table.rows()) {
    if (row.to_model) row.to_model(model);
  }
  // A choice that changes nothing gives way to the default, so that a model has one description.
  if (model.reverse_layers() == 1) model.encoder = EncoderKind::kGnmt;
  model.residual = *config.residual || std::max(model.encoder_layers, model.decoder_layers) <= 2;
  check_frozen(model);
  return model;
}

BatchSize batch_size(const JobConfig& config) {
  const int usual = *config.batch_type == BatchType::kTokens ? kBatchTokens : kBatchSentences;
  return {.type = *config.batch_type, .size = config.batch_size.value_or(usual)};
}

double usual_rate(const JobConfig& config) {
  if (*config.optimizer == Optimizer::kSgd) return kSgdRate;
  return kAdamRate * std::min(1.0, kAdamRateWidth / *config.hidden_size);
}

TokenizerSettings tokenizer_settings(const TrainConfig& config) {
  const auto splitting = [&](const Option<TokenizerKind>& own_kind,
                             const Option<Normalization>& form) {
    const TokenizerKind kind = own_kind.value_or(*config.tokenizer);
    return Splitting{kind == TokenizerKind::kAuto ? TokenizerKind::kSentencePiece : kind,
                     form.value_or(*config.normalization)};
  };
  return {splitting(config.source_tokenizer, config.source_normalization),
          splitting(config.target_tokenizer, config.target_normalization),
          config.bpe_marker.value_or("")};
}

void check_training_precision(const JobConfig& config) {
  if (*config.precision != name_of(Precision::kInt8)) return;
  throw InputError(
      "--precision int8 is only for decoding; train in another, and give it to translate, chat, "
      "score or bench --decode");
}

PlanRequest plan_request(const JobConfig& config) {
  KernelOptions kernels;
  if (*config.lstm_kernel != LstmKernel::kAuto)
    kernels.cudnn = *config.lstm_kernel == LstmKernel::kCudnn;
  if (*config.cuda_graphs != "auto") kernels.graphs = *config.cuda_graphs == "true";
  return {.layout = {config.replicas.value_or(0), config.vocab_shards.value_or(0),
                     config.micro_batches.value_or(0), config.time_chunks.value_or(0),
                     config.layer_shards.value_or(0)},
          .file = config.plan,
          .advice = {.batch_size = batch_size(config).size,
                     .model_is_fixed = false,
                     .has_memory_fraction = (*config.gpu_memory_fraction < 1),
                     .has_hosts = (*config.hosts > 1)},
          .kernels = kernels};
}

Cluster described_cluster(const JobConfig& config) {
  Cluster cluster{.processes = *config.hosts};
  cluster.network.bandwidth = 0.8 * *config.network_gbits * 1e9 / 8;
  return cluster;
}

std::vector<Hardware> described_hardware(const JobConfig& config) {
  if (!config.hardware) {
    if (!config.host_memory) return {};
    throw InputError("--host-memory describes the host of --hardware; give both, or neither");
  }
  DeviceOptions options = device_options(config);
  if (config.host_memory) options.host_memory = config.host_memory->count;
  std::error_code not_a_file;
  const bool is_file = std::filesystem::exists(*config.hardware, not_a_file);
  std::vector<Hardware> candidates;
  for (const std::string_view word : split_words(*config.hardware, is_file ? "" : ",")) {
    const std::string name(trim(word));
    candidates.push_back({name, with_cudnn(described_devices(name, options), *config.lstm_kernel)});
  }
  if (candidates.empty()) throw InputError("--hardware needs a name, as in 8xa100-80gb");
  return candidates;
}

DataOptions data_options(const TrainConfig& config) {
  const auto files = [&](const auto&... lists) {
    return CorpusFiles{lists.value_or(std::vector<Path>())...,
                       config.context_turns.value_or(kDefaultContextTurns),
                       config.encoding.value_or(""),
                       tsv_columns(config),
                       {config.source_field.value_or(""), config.target_field.value_or("")},
                       config.format.value_or(NamedFormat::kAuto)};
  };
  return {
      .train = files(config.train_source, config.train_target, config.train_tsv, config.train_jsonl,
                     config.train_dialogues),
      .valid = files(config.valid_source, config.valid_target, config.valid_tsv, config.valid_jsonl,
                     config.valid_dialogues),
      .valid_size = *config.valid_size,
      .max_length = *config.max_length,
      .max_source_length = config.max_source_length,
      .max_target_length = config.max_target_length,
      .corpus_weights = config.corpus_weights.value_or(std::vector<double>()),
      .max_unknown_rate = *config.max_unknown_rate,
      .cache_dir = config.cache_dir.value_or(*config.output_dir / "cache"),
      .threads = config.threads.value_or(std::max(1U, std::thread::hardware_concurrency())),
      .tokenizer = {.settings = tokenizer_settings(config),
                    .vocab_size = config.vocab_size,
                    .joint = config.tie_embeddings.value_or(Tying::kAll) == Tying::kAll,
                    .reserved_tokens = config.reserved_tokens.value_or(std::vector<std::string>()),
                    .sentencepiece_model = config.sentencepiece_model.value_or(""),
                    .source_vocab = config.source_vocab.value_or(""),
                    .target_vocab = config.target_vocab.value_or("")}};
}

std::shared_ptr<const WordSampler> word_sampler(const JobConfig& config,
                                                const std::vector<int64_t>& counts) {
  if (*config.sampled_softmax == 0) return nullptr;
  if (*config.sampled_softmax < std::ssize(counts))
    return std::make_shared<WordSampler>(make_word_sampler(*config.sampled_softmax, counts));
  inform("note: the vocabulary has only {} words, so the softmax takes them all", counts.size());
  return nullptr;
}

Workload synthetic_workload(const PlanConfig& config) {
  check_training_precision(config);
  const BatchSize size = batch_size(config);
  const int longest = std::max(*config.source_length, *config.target_length);
  const int sentences =
      size.type == BatchType::kTokens ? std::max(1, size.size / longest) : size.size;
  if (int64_t{sentences} * longest > kMaxWorkloadTokens) {
    throw InputError(
        "a batch of {} sentences of {} tokens is over the limit of {} tokens; lower --batch-size",
        sentences, longest, kMaxWorkloadTokens);
  }
  return {.model = model_config(config, *config.vocab_size, *config.vocab_size),
          .optimizer = config.optimizer,
          .typical_batch = {sentences, *config.source_length, *config.target_length},
          .sampler = word_sampler(config, std::vector<int64_t>(*config.vocab_size)),
          .all_reduce = find_all_reduce(*config.all_reduce),
          .offload = *config.offload};
}

StepSettings step_settings(const JobConfig& config) {
  return {.seed = static_cast<uint64_t>(*config.seed),
          .learning_rate = static_cast<float>(peak_rate(config)),
          .dropout = static_cast<float>(*config.dropout),
          .word_dropout = static_cast<float>(*config.word_dropout),
          .label_smoothing = static_cast<float>(*config.label_smoothing),
          .clip_norm = static_cast<float>(*config.clip_norm),
          .weight_decay = static_cast<float>(*config.weight_decay),
          .beta1 = config.adam_betas->at(0),
          .beta2 = config.adam_betas->at(1),
          .epsilon = static_cast<float>(*config.adam_epsilon),
          .normalization = *config.loss_normalization};
}

double learning_rate(const JobConfig& config, int64_t step, int64_t last_step) {
  const double peak = peak_rate(config);
  const auto s = static_cast<double>(step);
  const auto w = static_cast<double>(*config.warmup_steps);
  const auto end = static_cast<double>(config.decay_steps.value_or(last_step));
  if (s <= w) return peak * s / w;
  switch (*config.lr_schedule) {
    case RateDecay::kConstant:
      break;
    case RateDecay::kInverseSqrt:
      return peak * std::sqrt(std::max(w, 1.0) / s);
    case RateDecay::kLinear:
      return s > end ? 0 : peak * (end - s + 1) / (end - w);
    case RateDecay::kHalving:
      const int64_t start = config.decay_start.value_or(last_step / 2);
      const int64_t period =
          config.halve_every.value_or(std::max<int64_t>((last_step - start) / 5, 1));
      const int64_t halvings = std::max<int64_t>(step - 1 - start, 0) / period;
      return peak * std::pow(0.5, halvings);
  }
  return peak;
}

int64_t last_step(const JobConfig& config, int64_t taken, DataPosition position,
                  int64_t batches_per_epoch) {
  int64_t last = config.train_steps.value_or(INT64_MAX);
  if (config.epochs || !config.train_steps) {
    // The batch size may have changed on the way, so only what is left can be counted.
    const int64_t left =
        std::max<int64_t>(config.epochs.value_or(kEpochs) - position.epoch, 0) * batches_per_epoch -
        std::min(position.index, batches_per_epoch);
    last = std::min(last, taken + left);
  }
  return std::max(last, taken);
}

}  // namespace nmt
