# The best recipe for Multi30k (Elliott, Frank, Sima'an and Specia, 2016), on the terms of published
# results: lowercased, tokenised text, scored as it is. docs/performance.md has its score,
# for which training had --precision bf16. That saves time on a CPU with AVX512-BF16 or AMX.
#
#   scripts/download_multi30k.py --tokenized
#   build/nmt_train train --config examples/multi30k-best.yaml
#   build/nmt_train translate --model runs/multi30k-best \
#     --input data/multi30k/test_2016_flickr.lc.norm.tok.en.gz > runs/multi30k-best/test.de
#   build/nmt_train evaluate --bleu-tokenizer none --hypotheses runs/multi30k-best/test.de \
#     --references data/multi30k/test_2016_flickr.lc.norm.tok.de.gz

train-source: ../data/multi30k/train.lc.norm.tok.en.gz
train-target: ../data/multi30k/train.lc.norm.tok.de.gz
valid-source: ../data/multi30k/val.lc.norm.tok.en.gz
valid-target: ../data/multi30k/val.lc.norm.tok.de.gz
output-dir: ../runs/multi30k-best
bleu-tokenizer: none

vocab-size: 8000
encoder-layers: 1
decoder-layers: 2
hidden-size: 256

dropout: 0.35
word-dropout: 0.1
label-smoothing: 0.2
weight-decay: 0.3
adam-betas: [0.9, 0.98]

batch-size: 128
learning-rate: 0.004
warmup-steps: 200
epochs: 54
valid-every: 1362

beam-size: 10
