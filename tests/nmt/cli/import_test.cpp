#include <gmock/gmock.h>

#include "nmt/cli/commands.h"
#include "nmt/parser/parser.h"
#include "nmt/parser/yaml_file.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

class Import : public testing::Test {
 protected:
  std::string yaml(const Words& texts) const {
    std::vector<ForeignConfig> configs;
    for (const std::string& text : texts)
      configs.push_back(read_foreign_config(folder.write(std::to_string(configs.size()), text)));
    return import_configs(configs);
  }

  // As --config reads it.
  OptionValues read(const std::string& text) const {
    TrainConfig config;
    const OptionTable table(config);
    return Parser{"train", table, table}.read_config(folder.write("ours.yaml", text));
  }

  void expect_options(const Words& texts, const std::string& expected) const {
    EXPECT_THAT(read(yaml(texts)), IsSupersetOf(read(expected))) << texts.back();
  }

  static std::string hparams(std::string_view members) {
    return fmt::format(R"({{"attention": "luong", {}}})", members);
  }

  const TempFolder folder;
};

TEST_F(Import, ConvertsTfSeq2seq) {
  expect_options({R"(
model: seq2seq.models.AttentionSeq2Seq
batch_size: 24
save_checkpoints_secs: 90
keep_checkpoint_max: null
input_pipeline_train:
  class: ParallelTextInputPipeline
  params: {source_files: [/a.en, "/b, #2.en"], target_files: [/a.de, /b.de]}
metrics:
  - class: LogPerplexityMetricSpec
  - {class: BleuMetricSpec, params: {postproc_fn: seq2seq.data.postproc.strip_bpe}}
model_params:
  vocab_source: words.en
  attention.class: AttentionLayerDot
  encoder.params:
    rnn_cell: &cell
      {cell_class: GRUCell, cell_params: {num_units: 48}, dropout_input_keep_prob: 0.7, num_layers: 2}
  decoder: {params: {rnn_cell: {num_layers: 3, <<: *cell}}}
  optimizer.params: {epsilon: 0.00002, beta2: 0.98}
  target.max_seq_len: 30
)"},
                 fmt::format(R"({{
train-source: [/a.en, "/b, #2.en"], train-target: [/a.de, /b.de], source-vocab: "{}",
tokenizer: whitespace, bpe-marker: "@@", max-source-length: 50, max-target-length: 30,
cell: gru, encoder: bidirectional, decoder: input-feeding, attention: dot, residual: false,
norm: none, scale-embeddings: false,
encoder-layers: 2, decoder-layers: 3, hidden-size: 48, embedding-size: 100, tie-embeddings: none,
dropout: 0.3, label-smoothing: 0, batch-size: 24, loss-normalization: tokens, optimizer: adam,
learning-rate: 0.0001, adam-epsilon: 0.00002, adam-betas: [0.9, 0.98], lr-schedule: constant,
warmup-steps: 0, save-every: 90s, keep-checkpoints: 0, beam-size: 1, length-penalty: 0}})",
                             std::filesystem::absolute("words.en").string()));
}

TEST_F(Import, ConvertsTensorflowNmt) {
  expect_options({hparams(R"("src": "fi", "tgt": "et", "train_prefix": "/t", "dev_prefix": "/d",
      "vocab_prefix": "/v", "share_vocab": true, "subword_option": "bpe", "encoder_type": "bi",
      "num_encoder_layers": 6, "num_layers": 5, "dropout": 0.3, "steps_per_stats": 7,
      "random_seed": null, "out_dir": "", "src_max_len": 0, "tgt_max_len_infer": 70)")},
                 R"({
train-source: /t.fi, train-target: /t.et, valid-source: /d.fi, valid-target: /d.et,
source-vocab: /v.fi, target-vocab: /v.fi, tie-embeddings: all, bpe-marker: "@@",
encoder: bidirectional, encoder-layers: 3, decoder-layers: 5, decoder: input-feeding,
norm: none, scale-embeddings: false,
attention: general, hidden-size: 32, dropout: 0.3, optimizer: sgd, learning-rate: 1,
loss-normalization: sentences, lr-schedule: constant, train-steps: 12000, log-every: 7,
valid-every: 70, max-source-length: 10000, max-target-length: 50, max-output-length: 70})");
  expect_options({hparams(R"("encoder_type": "gnmt", "attention_architecture": "gnmt_v2",
      "num_layers": 6, "residual": true)")},
                 "{encoder: gnmt, decoder: gnmt, encoder-layers: 6, residual: true}");
}

TEST_F(Import, HalvesTheRateAtTheSameSteps) {
  for (const auto& [theirs, ours] : std::vector<std::pair<std::string, std::string>>{
           {R"("num_train_steps": 1001, "decay_scheme": "luong234")", "667, halve-every: 83"},
           {R"("num_train_steps": 1001, "decay_scheme": "luong5")", "500, halve-every: 100"},
           {R"("num_train_steps": 1001, "decay_scheme": "luong10")", "500, halve-every: 50"},
           {R"("start_decay_step": 9, "decay_steps": 4, "decay_factor": 0.5)", "9, halve-every: 4"},
           {R"("decay_steps": 40, "decay_factor": 0.25)", "0, halve-every: 20"}}) {
    expect_options({hparams(theirs)}, "{lr-schedule: halving, decay-start: " + ours + "}");
  }
  // 0.99^69 is a half.
  expect_options({"model_params: {optimizer.lr_decay_type: exponential_decay}"},
                 "{lr-schedule: halving, decay-start: 0, halve-every: 6897}");
}

TEST_F(Import, ChoosesTheSearchAsTensorflowNmtDoes) {
  expect_options({hparams(R"("beam_width": 7)")}, "beam-size: 7");
  expect_options({hparams(R"("beam_width": 7, "infer_mode": "greedy")")}, "beam-size: 1");
  expect_options({hparams(R"("infer_mode": "sample", "sampling_temperature": 0.6)")},
                 "temperature: 0.6");
}

TEST_F(Import, MergesFilesKeyByKeyAndLaterOnesWin) {
  expect_options({"model_params: {embedding.dim: 8, decoder.params: {rnn_cell: {num_layers: 3}}}",
                  "batch_size: 5", "model_params: {embedding: {dim: 9}}"},
                 "{embedding-size: 9, decoder-layers: 3, batch-size: 5}");
}

TEST_F(Import, ReadsByteOrderMarksCarriageReturnsAndTabs) {
  expect_options({"\ufeff{\r\n\t\"attention\":\"bahdanau\",\r\n\t\"num_units\":\t6\r\n}"},
                 "{attention: additive, hidden-size: 6}");
}

TEST_F(Import, NamesWhatItApproximatesOrLeavesOut) {
  std::string text;
  const std::string log = log_of([&] {
    text = yaml({hparams(R"("warmup_steps": 9, "forget_bias": 0, "time_major": true,
        "best_bleu": 3, "infer_mode": "greedy", "beam_width": 4, "odd\nseed": 3)")});
  });
  EXPECT_THAT(text,
              ContainsRegex("Approximated:.*#   warmup_steps: .*Left out:.*#   time_major: "));
  EXPECT_THAT(text, AllOf(HasSubstr("#   best_bleu: "), HasSubstr("#   beam_width: no effect"),
                          HasSubstr(R"(#   "odd\nseed": unknown)"), Not(HasSubstr("forget_bias"))));
  EXPECT_THAT(log, HasSubstr(R"(/0:2: "odd\nseed" is unknown)"));
  EXPECT_THAT(yaml({"model_params: {encoder.params.rnn_cell.cell_params.num_units: 64}"}),
              AllOf(HasSubstr("#   encoder.params.rnn_cell.cell_params.num_units: "),
                    HasSubstr("#   source.reverse: "), Not(HasSubstr("attention.params"))));
}

TEST_F(Import, RefusesWithTheCauseAndTheCure) {
  for (const auto& [texts, message] : std::vector<std::pair<Words, std::string>>{
           {{"batch_size: 3\nmodel_params: {encoder.class: seq2seq.encoders.ConvEncoder}"},
            "/0:2: encoder.class is seq2seq.encoders.ConvEncoder: .* BidirectionalRNNEncoder"},
           {{"model: BasicSeq2Seq"}, "set it to AttentionSeq2Seq"},
           {{"input_pipeline_dev: {params: {source_delimiter: ''}}"}, "put spaces between"},
           {{R"({"num_units": 8})"}, "by default in tensorflow/nmt: attention is empty: .* luong"},
           {{hparams(R"("encoder_type": "bi", "num_layers": 3)")}, "num_layers is 3: .* even"},
           {{hparams(R"("decay_scheme": "cosine")")}, "is cosine: .* luong234"},
           {{hparams(R"("num_units": 0)")}, "num_units is 0: --hidden-size takes"},
           {{hparams(R"("residual": "maybe")")}, "residual is maybe: it takes true or false"},
           {{hparams(R"("train_prefix": "t")")}, "src is empty: train_prefix needs it"},
           {{"buckets: 5", hparams(R"("num_units": 8)")}, "/1 is a config of tensorflow/nmt, but"},
           {{"hidden-size: 8"}, "has no setting of"},
           {{"hooks: &a [*a]"}, "nested too deeply"},
           {{"a: &a [1,1,1,1,1,1,1,1]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a]\n"
             "c: &c [*b,*b,*b,*b,*b,*b,*b,*b]\nd: &d [*c,*c,*c,*c,*c,*c,*c,*c]\n"
             "e: &e [*d,*d,*d,*d,*d,*d,*d,*d]\nf: [*e,*e,*e,*e,*e,*e,*e,*e]"},
            "too large"}}) {
    EXPECT_THAT(error_of([&, &files = texts] { yaml(files); }), ContainsRegex(message));
  }
}

TEST_F(Import, IsAdvisedForAForeignConfig) {
  const auto error = [&](const std::string& text) { return error_of([&] { read(text); }); };
  EXPECT_THAT(error("model_params: {embedding.dim: 8}"),
              ContainsRegex("of tf-seq2seq; .* nmt_train import-config .*ours.yaml"));
  EXPECT_THAT(error(hparams(R"("num_units": 8)")), HasSubstr("of tensorflow/nmt"));
  EXPECT_THAT(error("batch_size: none"), AllOf(HasSubstr("takes"), Not(HasSubstr("import"))));
}

TEST_F(Import, IsACommand) {
  testing::internal::CaptureStdout();
  const int status = run_program({"import-config", folder.write("a.yml", "batch_size: 3"),
                                  folder.write("b.yml", "train_steps: 4")});
  EXPECT_THAT(read(testing::internal::GetCapturedStdout()),
              IsSupersetOf(read("{batch-size: 3, train-steps: 4}")));
  EXPECT_EQ(status, 0);
  EXPECT_EQ(run_program({"import-config", folder.write("c.yml", "model: Image2Seq")}), 2);
}

}  // namespace
}  // namespace nmt
