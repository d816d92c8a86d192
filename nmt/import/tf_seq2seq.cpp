// google/seq2seq: the flags of bin/train.py, and the parameters of AttentionSeq2Seq.
#include <algorithm>

#include "nmt/import/conversion.h"

namespace nmt {
namespace {

constexpr Key kKeys[] = {
    {"input_pipeline_train.class", "ParallelTextInputPipeline"},
    {"input_pipeline_train.params.source_files", "", "train-source"},
    {"input_pipeline_train.params.target_files", "", "train-target"},
    {"input_pipeline_train.params.source_delimiter", " "},
    {"input_pipeline_train.params.target_delimiter", " "},
    {"input_pipeline_train.params.num_epochs", "", "epochs"},
    {"input_pipeline_dev.class", "ParallelTextInputPipeline"},
    {"input_pipeline_dev.params.source_files", "", "valid-source"},
    {"input_pipeline_dev.params.target_files", "", "valid-target"},
    {"input_pipeline_dev.params.source_delimiter", " "},
    {"input_pipeline_dev.params.target_delimiter", " "},
    {"vocab_source", "", "source-vocab"},
    {"vocab_target", "", "target-vocab"},
    {"source.max_seq_len", "50"},
    {"target.max_seq_len", "50"},
    {"source.reverse", "true"},
    {"metrics.params.postproc_fn"},

    {"model"},
    {"model_class"},  // its name in a run's train_options.json
    {"embedding.dim", "100", "embedding-size"},
    {"embedding.share", "false"},
    {"attention.class", "AttentionLayerBahdanau"},
    {"attention.params.num_units", "128"},
    {"bridge.class", "ZeroBridge"},
    {"encoder.class", "BidirectionalRNNEncoder"},
    {"encoder.params.rnn_cell.cell_class", "BasicLSTMCell"},
    {"encoder.params.rnn_cell.cell_params.num_units", "128"},
    {"encoder.params.rnn_cell.num_layers", "1", "encoder-layers"},
    {"encoder.params.rnn_cell.dropout_input_keep_prob", "1"},
    {"encoder.params.rnn_cell.dropout_output_keep_prob", "1"},
    {"encoder.params.rnn_cell.residual_connections", "false"},
    {"decoder.class", "AttentionDecoder"},
    {"decoder.params.rnn_cell.cell_class", "BasicLSTMCell"},
    {"decoder.params.rnn_cell.cell_params.num_units", "128", "hidden-size"},
    {"decoder.params.rnn_cell.num_layers", "1", "decoder-layers"},
    {"decoder.params.rnn_cell.dropout_input_keep_prob", "1"},
    {"decoder.params.rnn_cell.dropout_output_keep_prob", "1"},
    {"decoder.params.rnn_cell.residual_connections", "false"},

    {"batch_size", "16", "batch-size"},
    {"train_steps", "", "train-steps"},
    {"tf_random_seed", "", "seed"},
    {"optimizer.name", "Adam"},
    {"optimizer.learning_rate", "1e-4", "learning-rate"},
    {"optimizer.clip_gradients", "5", "clip-norm"},
    {"optimizer.clip_embed_gradients", "0.1"},
    {"optimizer.params.beta1", "0.9"},
    {"optimizer.params.beta2", "0.999"},
    {"optimizer.params.epsilon"},
    {"optimizer.lr_decay_type"},
    {"optimizer.lr_decay_steps", "100"},
    {"optimizer.lr_decay_rate", "0.99"},
    {"optimizer.lr_start_decay_at", "0"},
    {"optimizer.lr_staircase", "false"},

    {"output_dir", "", "output-dir"},
    {"eval_every_n_steps", "1000", "valid-every"},
    {"save_checkpoints_steps", "", "save-every"},
    {"save_checkpoints_secs"},
    {"keep_checkpoint_max", "5"},
    {"gpu_memory_fraction", "", "gpu-memory-fraction"},
    {"gpu_allow_growth", "", "gpu-allow-growth"},
    {"log_device_placement", "", "log-device-placement"},

    {"inference.beam_search.beam_width", "0"},
    {"inference.beam_search.length_penalty_weight", "0"},
    {"decoder.params.max_decode_length", "100", "max-output-length"},
};

constexpr LeftOut kLeftOut[] = {
    {"buckets", "batches are always of similar lengths"},
    {"input_pipeline_train.params.shuffle input_pipeline_dev.params.shuffle "
     "input_pipeline_dev.params.num_epochs",
     "training is always shuffled, and validation is one pass"},
    {"embedding.init_scale encoder.params.init_scale decoder.params.init_scale",
     "the initial range is fixed"},
    {"bridge.params*", "there is no bridge"},
    {"encoder.params.rnn_cell.residual_* decoder.params.rnn_cell.residual_*",
     "a residual connection adds the layer's own input"},
    {"optimizer.lr_stop_decay_at optimizer.lr_min_learning_rate", "decay never stops"},
    {"optimizer.sync_replicas*", "replicas are always synchronous; see --replicas"},
    {"hooks* schedule", "the training loop is fixed; see --log-every and --trace"},
    {"metrics* default_params*", "validation measures perplexity and BLEU"},
    {"keep_checkpoint_every_n_hours", "the last checkpoints are kept, and the best"},
    {"inference.beam_search.choose_successors_fn", "the likeliest hypotheses are kept"},
};

constexpr ForeignChoice kPipelines[] = {{"ParallelTextInputPipeline"}};
constexpr ForeignChoice kModels[] = {{"AttentionSeq2Seq"}};
constexpr ForeignChoice kEncoders[] = {
    {"BidirectionalRNNEncoder", "bidirectional"},
    {"UnidirectionalRNNEncoder", "unidirectional"},
    {"StackBidirectionalRNNEncoder", "bidirectional", "the directions meet only at the top here"},
};
constexpr ForeignChoice kDecoders[] = {{"AttentionDecoder", "input-feeding"}};
constexpr ForeignChoice kAttentions[] = {{"AttentionLayerBahdanau", "additive"},
                                         {"AttentionLayerDot", "dot"}};
constexpr ForeignChoice kBridges[] = {
    {"ZeroBridge"},
    {"InitialStateBridge", "", "the decoder starts from a zero state here"},
    {"PassThroughBridge", "", "the decoder starts from a zero state here"},
};
constexpr ForeignChoice kCells[] = {
    {"LSTMCell", "lstm", kLstmDifference},      {"BasicLSTMCell", "lstm", kLstmDifference},
    {"LSTMBlockCell", "lstm", kLstmDifference}, {"GRUCell", "gru", kGruDifference},
    {"GRUBlockCell", "gru", kGruDifference},
};
constexpr ForeignChoice kOptimizers[] = {{"Adam", "adam"}, {"SGD", "sgd"}};
constexpr ForeignChoice kDecays[] = {{"exponential_decay", "halving"}, {"", "constant"}};

constexpr std::string_view kEncoder = "encoder", kDecoder = "decoder";

std::string cell_key(std::string_view stack, std::string_view name) {
  return fmt::format("{}.params.rnn_cell.{}", stack, name);
}

void convert_model(Conversion& c) {
  const std::string_view model = c.text("model_class").empty() ? "model" : "model_class";
  if (c.text(model).empty()) {
    c.note(model, "it is not set, so AttentionSeq2Seq is assumed");
  } else {
    c.choose(model, kModels);
  }
  c.set("encoder", c.choose("encoder.class", kEncoders));
  c.set("decoder", c.choose("decoder.class", kDecoders));
  c.set("attention", c.choose("attention.class", kAttentions));
  c.choose("bridge.class", kBridges);
  if (c.flag("embedding.share")) {
    c.set("tie-embeddings", "all");
    c.note("embedding.share", "the softmax shares the embedding too here");
  }
}

// Each stack has its own cell there. Here the decoder's serves both.
void convert_cells(Conversion& c) {
  const std::string_view encoder_cell = c.choose(cell_key(kEncoder, "cell_class"), kCells);
  const std::string_view cell = c.choose(cell_key(kDecoder, "cell_class"), kCells);
  c.set("cell", cell);
  if (encoder_cell != cell) c.note(cell_key(kEncoder, "cell_class"), "the decoder's is used");

  const int64_t units = c.count(cell_key(kDecoder, "cell_params.num_units"));
  for (const std::string& key :
       Words{cell_key(kEncoder, "cell_params.num_units"), "attention.params.num_units"}) {
    if (c.count(key) != units) c.note(key, "the decoder's width is used");
  }

  c.set("residual", false);
  for (const std::string_view stack : {kEncoder, kDecoder}) {
    const std::string key = cell_key(stack, "residual_connections");
    if (!c.flag(key)) continue;
    c.set("residual", true);
    c.note(key, "both stacks have them here, from the third layer on");
  }
}

void convert_dropout(Conversion& c) {
  const auto kept = [&](std::string_view stack) {
    const std::string output = cell_key(stack, "dropout_output_keep_prob");
    if (c.number(output) != 1) c.note(output, "it joins the dropout of the inputs");
    return c.number(cell_key(stack, "dropout_input_keep_prob")) * c.number(output);
  };
  const double encoder = kept(kEncoder), decoder = kept(kDecoder);
  if (encoder != decoder)
    c.note(cell_key(kEncoder, "dropout_input_keep_prob"), "the decoder's dropout is used");
  c.set("dropout", fmt::format("{:.6g}", 1 - decoder),
        cell_key(kDecoder, "dropout_input_keep_prob"));
}

void convert_data(Conversion& c) {
  for (const std::string pipeline : {"input_pipeline_train", "input_pipeline_dev"}) {
    c.choose(pipeline + ".class", kPipelines);
    for (const char* delimiter : {".params.source_delimiter", ".params.target_delimiter"}) {
      if (c.text(pipeline + delimiter) != " ")
        c.refuse(pipeline + delimiter, "put spaces between the corpus's tokens, and remove it");
    }
  }
  c.set_length_limit("max-source-length", "source.max_seq_len");
  c.set_length_limit("max-target-length", "target.max_seq_len");
  if (c.flag("source.reverse")) c.note("source.reverse", "sources are not reversed here");
  const Words functions = c.words("metrics.params.postproc_fn");
  if (functions.empty()) return;
  if (functions.front().ends_with("strip_bpe")) {
    c.set("bpe-marker", "@@");
  } else {
    c.note("metrics.params.postproc_fn", "output is scored as it is here");
  }
}

void convert_training(Conversion& c) {
  const std::string_view optimizer = c.choose("optimizer.name", kOptimizers);
  c.set("optimizer", optimizer);
  c.set("loss-normalization", "tokens");
  if (optimizer == "adam") {
    Words betas;
    for (const char* key : {"optimizer.params.beta1", "optimizer.params.beta2"}) {
      if (c.number(key) < 0 || c.number(key) >= 1) c.refuse(key, "it must be from 0 to below 1");
      betas.push_back(c.text(key));
    }
    c.set("adam-betas", betas, "optimizer.params.beta2");
    if (const char* key = "optimizer.params.epsilon"; !c.text(key).empty()) {
      c.set("adam-epsilon", c.text(key), key);
      c.note(key, "it is added after the bias correction here, so it damps early steps less");
    }
  }
  c.note("optimizer.clip_embed_gradients", "only the global norm is clipped here");
  if (c.choose("optimizer.lr_decay_type", kDecays) == "halving") {
    c.set_decay(c.count("optimizer.lr_start_decay_at"), c.count("optimizer.lr_decay_steps"),
                "optimizer.lr_decay_rate");
    if (!c.flag("optimizer.lr_staircase"))
      c.note("optimizer.lr_staircase", "the rate falls in steps here");
  }
  if (c.text("train_steps").empty() && c.text("input_pipeline_train.params.num_epochs").empty())
    c.note("train_steps", "without it the run ends after --epochs here");
}

void convert(Conversion& c) {
  convert_model(c);
  convert_cells(c);
  convert_dropout(c);
  convert_data(c);
  convert_training(c);
  if (c.text("save_checkpoints_steps").empty()) {
    const int64_t seconds = c.count("save_checkpoints_secs");
    c.set("save-every", fmt::format("{}s", seconds > 0 ? seconds : 600), "save_checkpoints_secs");
  }
  c.set("keep-checkpoints", c.count("keep_checkpoint_max"), "keep_checkpoint_max");
  const std::string_view beam = "inference.beam_search.beam_width";
  c.set("beam-size", std::max<int64_t>(c.count(beam), 1), beam);
  c.set_length_penalty("inference.beam_search.length_penalty_weight");
}

}  // namespace

const Project kTfSeq2seq = {"tf-seq2seq", kKeys, kLeftOut, convert};

}  // namespace nmt
