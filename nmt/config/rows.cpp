// The row of every member of nmt/config.h.
#include "nmt/config/option_table.h"
#include "nmt/data/training_data.h"

namespace nmt {
namespace {

using Kind = ValueType::Kind;

constexpr ValueType number(double least, double most) { return {Kind::kNumber, "X", least, most}; }

constexpr ValueType numbers(double least, double most, size_t count = 0) {
  return {Kind::kNumbers, count == 2 ? "X Y" : "X...", least, most, count};
}

constexpr ValueType kSwitch{Kind::kFlag, "true|false"};
constexpr ValueType kTime{Kind::kDuration, "TIME"};
constexpr ValueType kPeriod{Kind::kPeriod, "WHEN"};
constexpr ValueType kLayers = integer(1, kMaxLayers);
constexpr ValueType kWidth = integer(1, kMaxWidth);
constexpr ValueType kLength = integer(1, kMaxSentenceLength);
constexpr ValueType kVocabulary = integer(5, kMaxVocabulary);
constexpr ValueType kSteps = integer(1, 1e9);
constexpr ValueType kTurns = integer(1, kMaxContextTurns);
constexpr ValueType kBatch = integer(1, 1e7);

}  // namespace

// clang-format off
OptionTable::OptionTable(DeviceConfig& c) {
  add(Section::kDevices, {
    {"devices", c.devices, {Kind::kText, "LIST"},
     "As in cpu:0-3, cuda:0-7 or cuda:0,cuda:2; auto is every visible GPU, else the CPU", kLocal},
    {"threads", c.threads, integer(1, 4096),
     "CPU threads in all (default: one for each core)", kLocal},
    {"precision", c.precision, {Kind::kChoice, "auto|fp32|tf32|bf16|fp16|int8"},
     "Of products and activations; auto is 16 bits on GPUs with tensor cores, and otherwise fp32. "
     "int8 is for decoding on CPUs"},
    {"lstm-kernel", c.lstm_kernel, kChoiceOf<LstmKernel>,
     "For training on GPUs: cuDNN, or the project's own; a new run's auto times both"},
    {"peer-access", c.peer_access, kSwitch,
     "Copy directly between GPUs that offer it, instead of through the host", kLocal},
    {"stall-timeout", c.stall_timeout, kTime,
     "End the job if a device or a process stalls for this long"},
  });
  add(Section::kMemory, {
    {"memory-limit", c.memory_limit, {Kind::kSizes, "SIZE"},
     "A cap for each device, as in 6GiB, or a comma list", kLocal},
    {"gpu-memory-fraction", c.gpu_memory_fraction, number(1e-6, 1),
     "A cap as a share of each device's memory", kLocal},
    {"gpu-allow-growth", c.gpu_allow_growth, kSwitch,
     "Take memory as it is needed, instead of the planned peak at the start", kLocal},
  });
}

void OptionTable::add_search(SearchConfig& c) {
  add(Section::kDecoding, {
    {"beam-size", c.beam_size, integer(1, 1000), "Hypotheses kept for each sentence", kKept},
    {"length-penalty", c.length_penalty, number(0, 10),
     "Hypotheses rank by log-probability / length^X", kKept},
    {"max-output-length", c.max_output_length, kLength,
     "In tokens (default: by the source's length, as the training pairs suggest)", kKept},
    {"min-length", c.min_length, integer(0, kMaxSentenceLength),
     "The fewest tokens in an output", kKept},
    {"no-repeat-ngram", c.no_repeat_ngram, integer(0, 100),
     "No run of N tokens comes twice; 0: any may", kKept},
    {"temperature", c.temperature, number(0, 100),
     "Sample at this temperature; 0: search (default: 1 with --top-k or --top-p, else 0)", kKept},
    {"top-k", c.top_k, integer(0, kMaxVocabulary),
     "Sample from the N likeliest tokens; 0: all", kKept},
    {"top-p", c.top_p, number(1e-6, 1), "Sample from the likeliest tokens that sum to X", kKept},
    {"replace-unk", c.replace_unk, kFlag,
     "Write the most attended source word for <unk>; needs --tokenizer whitespace", kKept},
    {"max-input-length", c.max_input_length, kLength,
     "The most tokens at once. A longer source is divided, or cropped if decoding is given this", kKept},
    {"decode-batch-size", c.decode_batch_size, integer(1, 1e5),
     "Sentences at once, if memory allows; default 64, and 512 on GPUs", kKept},
  });
}

void OptionTable::add_job(JobConfig& c) {
  // A checkpoint's config.json fixes the model's shape, however its options spelt it.
  add(Section::kModel, {
    {"num-layers", c.num_layers, kLayers, "Recurrent layers in the encoder and in the decoder"},
    {"encoder-layers", c.encoder_layers, kLayers, "In the encoder (default: --num-layers)",
     &ModelConfig::encoder_layers, 1},
    {"decoder-layers", c.decoder_layers, kLayers, "In the decoder (default: --num-layers)",
     &ModelConfig::decoder_layers, 1},
    {"hidden-size", c.hidden_size, kWidth, "Units in each recurrent layer",
     &ModelConfig::hidden_size, 1},
    {"embedding-size", c.embedding_size, kWidth, "Width of the embeddings (default: --hidden-size)",
     &ModelConfig::embedding_size, 1},
    {"cell", c.cell, kChoiceOf<CellKind>, "Of every recurrent layer", &ModelConfig::cell, 2},
    {"encoder", c.encoder, kChoiceOf<EncoderKind>,
     "Which layers also run in reverse: the first, none, or all", &ModelConfig::encoder, 2},
    {"decoder", c.decoder, kChoiceOf<DecoderKind>, "Where the context goes: to the layers above "
     "the first, or to the first at the next step", &ModelConfig::decoder, 2},
    {"residual", c.residual, kSwitch, "Add each layer's input to its output, from the third on",
     &ModelConfig::residual, 2},
    {"norm", c.norm, kChoiceOf<NormKind>, "Of each recurrent layer's output", &ModelConfig::norm, 3},
    {"scale-embeddings", c.scale_embeddings, kSwitch,
     "Multiply embeddings by the root of their width", &ModelConfig::scale_embeddings, 3},
    {"attention", c.attention, kChoiceOf<AttentionKind>, "How the decoder scores source positions",
     &ModelConfig::attention, 1},
    {"tie-embeddings", c.tie_embeddings, kChoiceOf<Tying>, "Which embeddings are also the softmax "
     "weight (default: all if the vocabulary can be joint, else target)", &ModelConfig::tying, 1},
    {"dropout", c.dropout, number(0, 0.99), "The share of units dropped", kDefines},
    {"word-dropout", c.word_dropout, number(0, 0.99),
     "The share of input tokens that training replaces by <unk>", kDefines},
  });
  add(Section::kTraining, {
    {"batch-size", c.batch_size, kBatch,
     "Over all devices (default: 64 sentences, or 1024 tokens)", kSteers},
    {"batch-type", c.batch_type, kChoiceOf<BatchType>,
     "Tokens are sentences x the longest side", kSteers},
    {"optimizer", c.optimizer, kChoiceOf<Optimizer>, "The update rule", kFixed},
    {"learning-rate", c.learning_rate, number(0, 1e6), "The peak rate (default: 1 for sgd; for "
     "adam 0.003, times 256 / --hidden-size for wider models)", kSteers},
    {"adam-betas", c.adam_betas, numbers(0, 0.999999, 2),
     "The decay of the gradient's mean, and of its square's", kDefines},
    {"adam-epsilon", c.adam_epsilon, number(1e-30, 1), "Added to the gradient's deviation", kDefines},
    {"weight-decay", c.weight_decay, number(0, 1e3),
     "Each step shrinks the weights by this times the learning rate, as in AdamW", kDefines},
    {"loss-normalization", c.loss_normalization, kChoiceOf<LossNormalization>,
     "What the gradient is divided by", kDefines},
    {"freeze", c.freeze, {Kind::kTexts, "NAME..."},
     "Do not train the tensors whose names start so, as in encoder or source_embedding", kFixed},
    {"lr-reference-batch", c.lr_reference_batch, kBatch,
     "Scale the rate by --batch-size / N", kSteers},
    {"label-smoothing", c.label_smoothing, number(0, 1),
     "Probability spread over the vocabulary", kDefines},
    {"sampled-softmax", c.sampled_softmax, integer(0, 1e6),
     "Train against N sampled words, not the whole vocabulary; 0: the whole", kDefines},
    {"clip-norm", c.clip_norm, number(0, 1e12),
     "The largest global gradient norm; 0: no clipping", kSteers},
    {"seed", c.seed, integer(0, 0x1p53), "For initial weights, batches and dropout", kFixed},
  });
  add(Section::kCourse, {
    {"lr-schedule", c.lr_schedule, kChoiceOf<RateDecay>,
     "How the rate falls after the warm-up", kSteers},
    {"warmup-steps", c.warmup_steps, integer(0, 1e9),
     "Steps over which the rate rises; 0: none", kSteers},
    {"decay-steps", c.decay_steps, kSteps,
     "Where linear decay ends (default: the run's last step)", kSteers},
    {"decay-start", c.decay_start, integer(0, 1e9),
     "Where halving starts (default: half of the run)", kSteers},
    {"halve-every", c.halve_every, kSteps,
     "Steps between halvings (default: a fifth of the rest of the run)", kSteers},
    {"epochs", c.epochs, integer(1, 1e6),
     "In all, earlier runs included (default: 8, or no limit with --train-steps)", kKept},
    {"train-steps", c.train_steps, kSteps, "In all, earlier runs included", kKept},
    {"time-limit", c.time_limit, kTime, "Save and exit with status 75 after, say, 4h"},
    {"early-stopping", c.early_stopping, integer(0, 1e6),
     "Stop after N validations without gain; 0: never", kKept},
    {"best-metric", c.best_metric, kChoiceOf<BestMetric>, "What picks the best checkpoint", kKept},
  });
  add(Section::kOutput, {
    {"trace", c.trace, kFile,
     "Draw one step, a row for each device: .svg, or .json for Chrome tracing", kLocal},
  });
  add(Section::kLayout, {
    {"replicas", c.replicas, integer(1, 4096),
     "Equal groups of devices, each with one copy of the model"},
    {"vocab-shards", c.vocab_shards, integer(1, 4096),
     "Devices of a group that share embeddings and softmax"},
    {"layer-shards", c.layer_shards, integer(1, 64),
     "Devices of a group that share each recurrent layer's units"},
    {"micro-batches", c.micro_batches, integer(1, 4096),
     "Parts into which a replica's batch is cut"},
    {"time-chunks", c.time_chunks, integer(1, 4096),
     "Parts into which sentences are cut to overlap layers"},
    {"all-reduce", c.all_reduce, {Kind::kChoice, "auto|nccl|mpi|copy|hierarchical|central"},
     "How replicas combine their gradients"},
    {"cuda-graphs", c.cuda_graphs, {Kind::kChoice, "auto|true|false"},
     "On GPUs: replay steps as graphs; auto times both ways"},
    {"plan", c.plan, kFile, "Run this plan.json as it is"},
  });
  add(Section::kMemory, {
    {"offload", c.offload, kChoiceOf<Offload>, "Keep the optimiser on the host. On GPUs, auto does "
     "for some or all layers, if nothing else fits or if that is faster"},
  });
  add(Section::kDevices, {
    {"hardware", c.hardware, {Kind::kPathOrName, "NAME|FILE..."}, "Plan or dry-run for devices "
     "that are not here, as in 8xa100-80gb, or in a YAML file; several are compared"},
    {"host-memory", c.host_memory, {Kind::kSize, "SIZE"},
     "Of each such host, as in 32GiB (default: whatever the plan needs)"},
    {"hosts", c.hosts, integer(1, 4096), "Plan for N such hosts, with one process on each"},
    {"network-gbits", c.network_gbits, number(0.001, 1e6), "Each host's network, in Gbit/s"},
  });
}

OptionTable::OptionTable(TrainConfig& c) : OptionTable(static_cast<DeviceConfig&>(c)) {
  add(Section::kData, {
    {"train-source", c.train_source, kFiles,
     "Source sentences, one a line, plain or compressed", kKept},
    {"train-target", c.train_target, kFiles, "Their translations, paired in order", kKept},
    {"train-tsv", c.train_tsv, kFiles, "Or both, in a table: TSV or CSV", kKept},
    {"tsv-columns", c.tsv_columns, kColumnsType,
     "The source's and the target's column, from 1; + joins several, as in 1+3,2", kKept},
    {"train-jsonl", c.train_jsonl, kFiles, "Or both, in JSON Lines or a JSON array", kKept},
    {"source-field", c.source_field, kField,
     "The source's name in a header, or its path in JSON, as in translation.en; + joins several", kKept},
    {"target-field", c.target_field, kField, "The same for its target", kKept},
    {"train-dialogues", c.train_dialogues, kFiles,
     "Or conversations: turns ended by __eou__, JSON, ParlAI's, PersonaChat's or Cornell's", kKept},
    {"context-turns", c.context_turns, kTurns,
     "The turns before a reply that are its source (default: 2)", kFixed},
    {"valid-source", c.valid_source, kFiles, "Validation sources", kKept},
    {"valid-target", c.valid_target, kFiles, "Their translations", kKept},
    {"valid-tsv", c.valid_tsv, kFiles, "Or both, in a table", kKept},
    {"valid-jsonl", c.valid_jsonl, kFiles, "Or both, in JSON", kKept},
    {"valid-dialogues", c.valid_dialogues, kFiles, "Or conversations", kKept},
    {"valid-size", c.valid_size, integer(0, kMaxValidationPairs),
     "Or hold N training pairs out", kFixed},
    {"max-length", c.max_length, kLength, "Drop training pairs with more tokens on a side; crop a "
     "conversation's context instead", kSteers},
    {"max-source-length", c.max_source_length, kLength,
     "The same for sources alone (default: --max-length)", kSteers},
    {"max-target-length", c.max_target_length, kLength,
     "The same for targets alone (default: --max-length)", kSteers},
    {"corpus-weights", c.corpus_weights, numbers(0, 1000),
     "How often an epoch takes the pairs of each training file, as in 1 0.25", kFixed},
    {"max-unknown-rate", c.max_unknown_rate, number(0, 1),
     "Refuse a corpus with more unknown tokens", kKept},
    {"cache-dir", c.cache_dir, kFolder,
     "For the tokenised corpus (default: cache in the run folder)", kKept | kLocal},
    {"encoding", c.encoding, {Kind::kText, "NAME"},
     "Of these files, as iconv names it (default: UTF-8)", kKept},
    {"format", c.format, kChoiceOf<NamedFormat>,
     "Of these files (default: auto, by each one's first line)", kKept},
  });
  add(Section::kTokens, {
    {"tokenizer", c.tokenizer, kChoiceOf<TokenizerKind>,
     "Subwords, words between spaces, or characters"},
    {"source-tokenizer", c.source_tokenizer, kChoiceOf<TokenizerKind>, "The same for sources alone"},
    {"target-tokenizer", c.target_tokenizer, kChoiceOf<TokenizerKind>, "The same for targets alone"},
    {"vocab-size", c.vocab_size, kVocabulary, "The most tokens a side, specials included", kFixed},
    {"sentencepiece-model", c.sentencepiece_model, kFile, "Use this model instead of learning one"},
    {"source-vocab", c.source_vocab, kFile, "Use this word list instead of learning one"},
    {"target-vocab", c.target_vocab, kFile, "The same for the target side"},
    {"normalization", c.normalization, kChoiceOf<Normalization>,
     "The Unicode form of all text"},
    {"source-normalization", c.source_normalization, kChoiceOf<Normalization>,
     "The same for sources alone"},
    {"target-normalization", c.target_normalization, kChoiceOf<Normalization>,
     "The same for targets alone"},
    {"bpe-marker", c.bpe_marker, kText, "The text is already split into subwords that end in "
     "this, such as @@; output joins them again", kFixed},
    {"reserved-tokens", c.reserved_tokens, {Kind::kTexts, "TOKEN..."},
     "Tokens that are in the vocabulary and never split, such as <2de>", kFixed},
    {"bleu-tokenizer", c.bleu_tokenizer, kChoiceOf<BleuTokenizer>,
     "How BLEU finds words, as in sacreBLEU; unless given, zh or char for text without spaces",
     kKept},
  });
  add(Section::kOutput, {
    {"output-dir", c.output_dir, kFolder, "The run folder; a run found there is continued", kLocal},
    {"log-every", c.log_every, kPeriod,
     "Steps, a time such as 30s, or 'epoch'; 0: only at the end", kKept},
    {"valid-every", c.valid_every, kPeriod, "The same for validation", kKept},
    {"save-every", c.save_every, kPeriod,
     "The same for checkpoints (default: each epoch, and 30m)", kKept},
    {"keep-checkpoints", c.keep_checkpoints, integer(0, 1e6),
     "Keep the last N, and the best; 0: all", kKept},
    {"log-device-placement", c.log_device_placement, kFlag, "Show what each device holds"},
  });
  add_job(c);
  add_search(c);
  add(Section::kTraining, {
    {"init-from", c.init_from, kFolder,
     "Start a new run with this model's weights, shape and tokenizer"},
  });
  default_to_data(
      "valid-size tokenizer vocab-size normalization num-layers encoder-layers decoder-layers "
      "hidden-size dropout word-dropout batch-size learning-rate adam-betas weight-decay "
      "label-smoothing warmup-steps epochs best-metric valid-every save-every");
}

OptionTable::OptionTable(JobConfig& c) : OptionTable(static_cast<DeviceConfig&>(c)) { add_job(c); }

OptionTable::OptionTable(PlanConfig& c) : OptionTable(static_cast<JobConfig&>(c)) {
  add(Section::kWorkload, {
    {"vocab-size", c.vocab_size, kVocabulary, "Tokens a side, specials included"},
    {"source-length", c.source_length, kLength, "Tokens in each source, </s> included"},
    {"target-length", c.target_length, kLength, "Tokens in each target, </s> included"},
  });
}

OptionTable::OptionTable(DecodeConfig& c) : OptionTable(static_cast<DeviceConfig&>(c)) {
  add_search(c);
  add(Section::kInputOutput, {
    {"model", c.model, kFolder,
     "A checkpoint, or a run folder (its best checkpoint, else its last)"},
    {"ensemble", c.ensemble, {Kind::kPaths, "FOLDER..."},
     "Or several with one tokenizer, whose probabilities are averaged"},
    {"n-best", c.n_best, integer(1, 1000),
     "Write N lines of 'index ||| text ||| score' for each line"},
    {"attention-output", c.attention_output, kFolder,
     "Write each line's attention there, as INDEX.json and INDEX.svg"},
  });
  add(Section::kDecoding, {
    {"seed", c.seed, integer(0, 0x1p53),
     "For sampling (default: the one the model was trained with)"},
    {"split-sentences", c.split_sentences, kChoiceOf<SplitSentences>,
     "Translate a line's sentences one at a time; auto does if the model was trained on such"},
    {"glossary", c.glossary, kFile, "A table of source terms and the translations to use for them"},
    {"context-turns", c.context_turns, kTurns,
     "Answer the last N turns (default: as the model was trained)"},
  });
}
// clang-format on

}  // namespace nmt
