#include "nmt/parser/foreign_names.h"

#include <algorithm>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

constexpr std::pair<std::string_view, std::string_view> kTheirNames[] = {
    {"train-source",
     "source-files path-src train-sets input-pipeline-train train-src train-prefix"},
    {"train-target", "target-files path-tgt train-tgt"},
    {"train-tsv", "tsv"},
    {"valid-source", "valid-sets input-pipeline-dev valid-src dev-prefix"},
    {"valid-target", "valid-tgt"},
    {"source-vocab", "vocab-source src-vocab vocabs vocab-prefix"},
    {"target-vocab", "vocab-target tgt-vocab"},
    {"sentencepiece-model", "src-subword-model tgt-subword-model"},
    {"vocab-size", "src-vocab-size tgt-vocab-size dim-vocabs"},
    {"max-source-length", "source.max-seq-len src-seq-length src-max-len"},
    {"max-target-length", "target.max-seq-len tgt-seq-length tgt-max-len"},
    {"num-layers", "layers"},
    {"encoder-layers", "enc-layers enc-depth"},
    {"decoder-layers", "dec-layers dec-depth"},
    {"hidden-size", "num-units rnn-size dim-rnn"},
    {"embedding-size", "embedding.dim word-vec-size dim-emb"},
    {"cell", "cell-class rnn-type enc-cell dec-cell unit-type"},
    {"encoder", "encoder-type"},
    {"decoder", "input-feed"},
    {"norm", "layer-norm layer-normalization"},
    {"attention", "global-attention"},
    {"tie-embeddings",
     "share-decoder-embeddings share-embeddings tied-embeddings tied-embeddings-all"},
    {"dropout", "dropout-input-keep-prob dropout-rnn"},
    {"batch-size", "mini-batch"},
    {"batch-type", "mini-batch-words"},
    {"micro-batches", "backward-passes-per-step accum-count optimizer-delay"},
    {"optimizer", "optimizer.name optim"},
    {"learning-rate", "optimizer.learning-rate learn-rate"},
    {"lr-reference-batch", "mini-batch-words-ref"},
    {"warmup-steps", "lr-warmup"},
    {"lr-schedule", "decay-method lr-decay-inv-sqrt decay-scheme"},
    {"clip-norm", "optimizer.clip-gradients max-grad-norm max-gradient-norm"},
    {"train-steps", "after num-train-steps"},
    {"best-metric", "early-stopping-criteria valid-metrics"},
    {"output-dir", "save-model out-dir"},
    {"init-from", "train-from reset-optim pretrained-model"},
    {"valid-every", "eval-every-n-steps valid-steps valid-freq"},
    {"log-every", "report-every disp-freq"},
    {"save-every", "save-checkpoints-steps save-checkpoints-secs save-checkpoint-steps save-freq"},
    {"keep-checkpoints", "keep-checkpoint-max keep-checkpoint overwrite keep-best"},
    {"devices", "gpu-ranks num-gpus gpu gpus"},
    {"replicas", "world-size sync-sgd"},
    {"all-reduce", "gpu-backend no-nccl"},
    {"memory-limit", "workspace"},
    {"trace", "timeline-filename"},
    {"stall-timeout", "stall-check-shutdown-time-seconds"},
    {"beam-size", "beam-width num-beams"},
    {"length-penalty", "length-penalty-weight normalize"},
    {"max-output-length", "max-decode-length max-length-factor"},
    {"temperature", "random-sampling-temp output-sampling"},
    {"top-k", "random-sampling-topk"},
    {"top-p", "random-sampling-topp"},
    {"no-repeat-ngram", "block-ngram-repeat"},
    {"replace-unk", "unk-replace"},
    {"attention-output", "attn-debug alignment"},
};

}  // namespace

std::optional<std::string_view> our_name_for(std::string_view name) {
  for (const auto& [ours, theirs] : kTheirNames) {
    if (std::ranges::count(split_words(theirs), name) > 0) return ours;
  }
  return std::nullopt;
}

}  // namespace nmt
