// tensorflow/nmt: its hparams, with the defaults of the flags in nmt/nmt.py.
#include <algorithm>

#include "nmt/import/conversion.h"

namespace nmt {
namespace {

constexpr Key kKeys[] = {
    {"src"},
    {"tgt"},
    {"train_prefix"},
    {"dev_prefix"},
    {"vocab_prefix"},
    {"share_vocab", "false"},
    {"subword_option"},
    {"src_max_len", "50"},
    {"tgt_max_len", "50"},

    {"num_units", "32", "hidden-size"},
    {"num_layers", "2"},
    {"num_encoder_layers"},
    {"num_decoder_layers"},
    {"unit_type", "lstm"},
    {"forget_bias", "1"},
    {"encoder_type", "uni"},
    {"residual", "false"},
    {"attention"},
    {"attention_architecture", "standard"},
    {"pass_hidden_state", "true"},
    {"dropout", "0.2", "dropout"},
    {"language_model", "false"},
    {"use_char_encode", "false"},

    {"batch_size", "128", "batch-size"},
    {"num_train_steps", "12000", "train-steps"},
    {"random_seed", "", "seed"},
    {"optimizer", "sgd"},
    {"learning_rate", "1", "learning-rate"},
    {"max_gradient_norm", "5", "clip-norm"},
    {"num_sampled_softmax", "", "sampled-softmax"},
    {"warmup_steps", "0", "warmup-steps"},
    {"decay_scheme"},

    {"out_dir", "", "output-dir"},
    {"steps_per_stats", "100", "log-every"},
    {"metrics", "bleu"},
    {"num_keep_ckpts", "5", "keep-checkpoints"},
    {"log_device_placement", "", "log-device-placement"},

    {"infer_mode"},
    {"beam_width", "0"},
    {"length_penalty_weight", "0"},
    {"sampling_temperature", "0"},
    {"infer_batch_size", "32", "decode-batch-size"},
    {"src_max_len_infer"},
    {"tgt_max_len_infer"},

    // Of its earlier versions.
    {"bpe_delimiter", "", "bpe-marker"},
    {"source_reverse", "false"},
    {"learning_rate_decay_scheme"},
    {"start_decay_step", "0"},
    {"decay_steps", "10000"},
    {"decay_factor", "1"},
};

constexpr LeftOut kLeftOut[] = {
    {"test_prefix", "score a test set with translate and evaluate"},
    {"max_train", "the whole corpus is used"},
    {"num_buckets", "batches are always of similar lengths"},
    {"sos eos check_special_token", "the special tokens are always <pad>, <unk>, <s> and </s>"},
    {"embed_prefix src_embed_file tgt_embed_file", "pretrained embeddings cannot be loaded"},
    {"init_op init_weight", "the initial range is fixed"},
    {"output_attention", "the softmax always sees the context"},
    {"warmup_scheme", "warm-up is always linear"},
    {"steps_per_external_eval", "every validation measures BLEU"},
    {"avg_ckpts", "export --last averages checkpoints"},
    {"coverage_penalty_weight", "there is no coverage penalty"},
    {"num_translations_per_input inference_indices", "see translate --n-best and --input"},
    {"num_gpus colocate_gradients_with_ops num_embeddings_partitions num_enc_emb_partitions "
     "num_dec_emb_partitions time_major num_inter_threads num_intra_threads",
     "the planner lays the work out; see --devices and --threads"},
    {"src_vocab_* tgt_vocab_* num_residual_layers num_encoder_residual_layers "
     "num_decoder_residual_layers",
     "tensorflow/nmt derives these from other settings"},
    {"epoch_step best_* avg_best_* override_loaded_hparams", "the state of its run"},
};

constexpr ForeignChoice kCells[] = {{"lstm", "lstm"}, {"gru", "gru", kGruDifference}};
constexpr ForeignChoice kEncoders[] = {
    {"uni", "unidirectional"}, {"bi", "bidirectional"}, {"gnmt", "gnmt"}};
constexpr ForeignChoice kAttentions[] = {
    {"luong", "general"},
    {"scaled_luong", "general", "scores have no learnt scale here"},
    {"bahdanau", "additive"},
    {"normed_bahdanau", "additive", "the score's weight is not normalised here"},
};
constexpr ForeignChoice kDecoders[] = {
    {"standard", "input-feeding",
     "the context itself is fed here, not the attention layer's output"},
    {"gnmt", "gnmt", "the upper layers get this step's context here, and the first layer none"},
    {"gnmt_v2", "gnmt", "the first layer gets no context here"},
};
constexpr ForeignChoice kOptimizers[] = {{"sgd", "sgd"}, {"adam", "adam"}};
constexpr ForeignChoice kSubwords[] = {
    {"bpe", "@@"},
    {"spm", "", "pieces are not joined again; give raw text and --sentencepiece-model instead"},
    {""},
};
constexpr ForeignChoice kInferModes[] = {
    {"greedy", "greedy"}, {"beam_search", "beam_search"}, {"sample", "sample"}};

struct DecayScheme {
  std::string_view key, name;
  int sixths;  // of the run, before the decay starts
  int halvings;
};
constexpr DecayScheme kDecaySchemes[] = {
    {"decay_scheme", "luong5", 3, 5},
    {"decay_scheme", "luong10", 3, 10},
    {"decay_scheme", "luong234", 4, 4},
    {"learning_rate_decay_scheme", "luong", 3, 5},
    {"learning_rate_decay_scheme", "luong10", 3, 10},
};

void convert_layers(Conversion& c) {
  const auto or_both = [&](const char* key) { return c.count(key) > 0 ? key : "num_layers"; };
  const std::string_view encoder_key = or_both("num_encoder_layers");
  const std::string_view decoder_key = or_both("num_decoder_layers");
  const int64_t layers = c.count(encoder_key);
  const std::string_view encoder = c.choose("encoder_type", kEncoders);
  // Each direction of a `bi` encoder counts as a layer there.
  const int directions = encoder == "bidirectional" ? 2 : 1;
  if (layers % directions != 0)
    c.refuse(encoder_key, "it counts both directions of a bi encoder, so it must be even");
  c.set("encoder", encoder);
  c.set("encoder-layers", layers / directions, encoder_key);
  c.set("decoder-layers", c.count(decoder_key), decoder_key);

  const bool same_depth = layers == c.count(decoder_key);
  c.set("residual", c.flag("residual"));
  if (c.flag("residual") && !(encoder == "gnmt" && same_depth))
    c.note("residual", "the connections start at the third layer here, not the second");
  if (same_depth && c.flag("pass_hidden_state"))
    c.note("pass_hidden_state", "the decoder starts from a zero state here");
}

void convert_model(Conversion& c) {
  if (c.flag("language_model"))
    c.refuse("language_model", "every model here has an encoder; set it to false");
  if (c.flag("use_char_encode"))
    c.refuse("use_char_encode", "there is no character encoder here; set it to false");
  c.set("attention", c.choose("attention", kAttentions));
  c.set("decoder", c.choose("attention_architecture", kDecoders));
  const std::string_view cell = c.choose("unit_type", kCells);
  c.set("cell", cell);
  if (cell == "lstm" && c.number("forget_bias") != 0) c.note("forget_bias", kLstmDifference);
  convert_layers(c);
}

// A file's name is PREFIX.LANGUAGE.
void set_files(Conversion& c, std::string_view option, std::string_view prefix,
               std::string_view language) {
  if (c.text(prefix).empty()) return;
  if (c.text(language).empty())
    c.refuse(language, fmt::format("{} needs it; set it to the files' suffix", prefix));
  c.set(option, c.text(prefix) + '.' + c.text(language), prefix);
}

void convert_data(Conversion& c) {
  set_files(c, "train-source", "train_prefix", "src");
  set_files(c, "train-target", "train_prefix", "tgt");
  set_files(c, "valid-source", "dev_prefix", "src");
  set_files(c, "valid-target", "dev_prefix", "tgt");
  set_files(c, "source-vocab", "vocab_prefix", "src");
  set_files(c, "target-vocab", "vocab_prefix", c.flag("share_vocab") ? "src" : "tgt");
  if (c.flag("share_vocab")) {
    c.set("tie-embeddings", "all");
    c.note("share_vocab", "the softmax shares the embedding too here");
  }
  if (const std::string_view marker = c.choose("subword_option", kSubwords); !marker.empty())
    c.set("bpe-marker", marker);
  c.set_length_limit("max-source-length", "src_max_len");
  c.set_length_limit("max-target-length", "tgt_max_len");
  if (c.flag("source_reverse")) c.note("source_reverse", "sources are not reversed here");
}

void convert_decay(Conversion& c) {
  for (const DecayScheme& scheme : kDecaySchemes) {
    if (c.text(scheme.key) != scheme.name) continue;
    const int64_t steps = c.count("num_train_steps"), start = steps * scheme.sixths / 6;
    c.set("lr-schedule", "halving");
    c.set("decay-start", start, "num_train_steps");
    c.set("halve-every", std::max<int64_t>((steps - start) / scheme.halvings, 1),
          "num_train_steps");
    return;
  }
  for (const char* key : {"decay_scheme", "learning_rate_decay_scheme"}) {
    if (!c.text(key).empty()) c.refuse(key, "use a decay_scheme of luong5, luong10 or luong234");
  }
  c.set_decay(c.count("start_decay_step"), c.count("decay_steps"), "decay_factor");
}

void convert_training(Conversion& c) {
  c.set("optimizer", c.choose("optimizer", kOptimizers));
  c.set("loss-normalization", "sentences");
  if (c.count("warmup_steps") > 0)
    c.note("warmup_steps", "the rate rises linearly here, not exponentially");
  convert_decay(c);
  for (const char* option : {"valid-every", "save-every"})
    c.set(option, 10 * c.count("steps_per_stats"), "steps_per_stats");
  const Words metrics = c.words("metrics");
  if (std::ranges::count(metrics, "bleu") > 0) c.set("best-metric", "bleu");
  if (metrics != Words{"bleu"}) c.note("metrics", "validation measures perplexity and BLEU");
}

void convert_decoding(Conversion& c) {
  // Versions without infer_mode went by the other settings.
  const auto implied = [&] { return c.count("beam_width") > 0 ? "beam_search" : "sample"; };
  const std::string_view mode =
      c.text("infer_mode").empty() ? implied() : c.choose("infer_mode", kInferModes);
  c.set("beam-size", mode == "beam_search" ? c.count("beam_width") : 1, "beam_width");
  if (mode == "sample" && c.number("sampling_temperature") != 0)
    c.set("temperature", c.number("sampling_temperature"), "sampling_temperature");
  c.set_length_penalty("length_penalty_weight");
  for (const auto& [option, key] : {std::pair("max-input-length", "src_max_len_infer"),
                                    std::pair("max-output-length", "tgt_max_len_infer")}) {
    if (c.count(key) > 0) {
      c.set(option, c.count(key), key);
    } else {
      c.note(key, fmt::format("without it the default of --{} applies", option));
    }
  }
}

void convert(Conversion& c) {
  convert_model(c);
  convert_data(c);
  convert_training(c);
  convert_decoding(c);
}

}  // namespace

const Project kTensorflowNmt = {"tensorflow/nmt", kKeys, kLeftOut, convert};

}  // namespace nmt
