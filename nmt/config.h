// The library's options. Each member is the command line's option of that name, which
// `nmt_train COMMAND --help` describes, with the default of those that show none here. A new
// training run replaces many of these defaults by ones that follow from its data.
#pragma once

#include <string>
#include <vector>

#include "nmt/types.h"

namespace nmt {

struct DeviceConfig {
  Option<std::string> devices = Default{"auto"};
  Option<int> threads;
  Option<std::string> precision = Default{"auto"};
  Option<LstmKernel> lstm_kernel = Default{LstmKernel::kAuto};
  Option<bool> peer_access = Default{true};
  Option<Duration> stall_timeout = Default{std::chrono::minutes(10)};
  Option<std::vector<int64_t>> memory_limit;  // bytes: one for all devices, or one for each
  Option<double> gpu_memory_fraction = Default{1.0};
  Option<bool> gpu_allow_growth = Default{true};
};

struct SearchConfig {
  Option<int> beam_size = Default{5};
  Option<double> length_penalty = Default{1.0};
  Option<int> max_output_length;
  Option<int> min_length = Default{0}, no_repeat_ngram = Default{0}, top_k = Default{0};
  Option<double> temperature, top_p = Default{1.0};
  Option<bool> replace_unk = Default{false};
  Option<int> max_input_length = Default{250}, decode_batch_size;
};

// The model, how it trains, and its layout: what training and planning share.
struct JobConfig : DeviceConfig {
  Option<int> num_layers = Default{2}, encoder_layers, decoder_layers;
  Option<int> hidden_size = Default{256}, embedding_size;
  Option<CellKind> cell = Default{CellKind::kLstm};
  Option<EncoderKind> encoder = Default{EncoderKind::kGnmt};
  Option<DecoderKind> decoder = Default{DecoderKind::kGnmt};
  Option<bool> residual = Default{true};
  Option<NormKind> norm = Default{NormKind::kRms};
  Option<bool> scale_embeddings = Default{true};
  Option<AttentionKind> attention = Default{AttentionKind::kAdditive};
  Option<Tying> tie_embeddings;
  Option<double> dropout = Default{0.2}, word_dropout = Default{0.0};

  Option<int> batch_size, lr_reference_batch, sampled_softmax = Default{0};
  Option<BatchType> batch_type = Default{BatchType::kSentences};
  Option<Optimizer> optimizer = Default{Optimizer::kAdam};
  Option<double> learning_rate, label_smoothing = Default{0.1}, clip_norm = Default{5.0};
  Option<std::vector<double>> adam_betas = Default{std::vector{0.9, 0.999}};
  Option<double> adam_epsilon = Default{1e-8}, weight_decay = Default{0.0};
  Option<LossNormalization> loss_normalization = Default{LossNormalization::kTokens};
  Option<std::vector<std::string>> freeze;
  Option<int64_t> seed = Default{1};

  Option<RateDecay> lr_schedule = Default{RateDecay::kLinear};
  Option<int64_t> warmup_steps = Default{200}, decay_steps, epochs, train_steps;
  Option<int64_t> decay_start, halve_every;
  Option<Duration> time_limit;
  Option<int> early_stopping = Default{0};
  Option<BestMetric> best_metric = Default{BestMetric::kAuto};

  Option<int> replicas, vocab_shards, layer_shards, micro_batches, time_chunks;
  Option<std::string> all_reduce = Default{"auto"}, cuda_graphs = Default{"auto"};
  Option<Offload> offload = Default{Offload::kAuto};
  Option<Path> plan, trace;

  // Only for `plan` and a dry run.
  Option<std::string> hardware;  // Commas separate candidates.
  Option<Bytes> host_memory;
  Option<int> hosts = Default{1};
  Option<double> network_gbits = Default{100.0};
};

// The search options become the model's defaults.
struct TrainConfig : JobConfig, SearchConfig {
  Option<std::vector<Path>> train_source, train_target, train_tsv, train_jsonl, train_dialogues;
  Option<std::vector<Path>> valid_source, valid_target, valid_tsv, valid_jsonl, valid_dialogues;
  Option<std::string> encoding, source_field, target_field;
  Option<NamedFormat> format;
  Option<Columns> tsv_columns;
  Option<int> context_turns, valid_size = Default{0}, max_length = Default{100};
  Option<int> max_source_length, max_target_length;
  Option<std::vector<double>> corpus_weights;
  Option<double> max_unknown_rate = Default{0.5};

  Option<TokenizerKind> tokenizer = Default{TokenizerKind::kAuto};
  Option<TokenizerKind> source_tokenizer, target_tokenizer;
  Option<int> vocab_size;
  Option<Path> sentencepiece_model, source_vocab, target_vocab;
  Option<Normalization> normalization = Default{Normalization::kNfc};
  Option<Normalization> source_normalization, target_normalization;
  Option<std::string> bpe_marker;
  Option<std::vector<std::string>> reserved_tokens;
  Option<BleuTokenizer> bleu_tokenizer = Default{BleuTokenizer::k13a};

  Option<Path> output_dir = Default{"runs/default"}, cache_dir, init_from;
  Option<Period> log_every = Default{Period{.steps = 100}}, save_every;
  Option<Period> valid_every = Default{Period{.epoch = true}};
  Option<int> keep_checkpoints = Default{5};
  Option<bool> log_device_placement = Default{false};
};

struct PlanConfig : JobConfig {
  Option<int> vocab_size = Default{8000}, source_length = Default{16}, target_length = Default{16};
};

// What is not assigned comes from the model, if it has saved a value.
struct DecodeConfig : DeviceConfig, SearchConfig {
  Option<Path> model, attention_output, glossary;
  Option<SplitSentences> split_sentences = Default{SplitSentences::kAuto};
  Option<std::vector<Path>> ensemble;
  Option<int> n_best, context_turns;
  Option<int64_t> seed;
};

}  // namespace nmt
