# English to German on Multi30k (Elliott, Frank, Sima'an and Specia, 2016): raw, cased text.
#
#   scripts/download_multi30k.py
#   build/nmt_train train --config examples/multi30k.yaml
#   zcat data/multi30k/test_2016_flickr.en.gz |
#     build/nmt_train translate --model runs/multi30k > runs/multi30k/test.de
#   build/nmt_train evaluate --hypotheses runs/multi30k/test.de \
#     --references data/multi30k/test_2016_flickr.de.gz

train-source: ../data/multi30k/train.en.gz
train-target: ../data/multi30k/train.de.gz
valid-source: ../data/multi30k/val.en.gz
valid-target: ../data/multi30k/val.de.gz
output-dir: ../runs/multi30k

tokenizer: sentencepiece
vocab-size: 8000

num-layers: 2
hidden-size: 256
norm: rms
scale-embeddings: true
attention: additive
tie-embeddings: all
dropout: 0.2

batch-size: 64
batch-type: sentences
optimizer: adam
learning-rate: 0.003
adam-betas: [0.9, 0.98]
weight-decay: 0.4
warmup-steps: 200
lr-schedule: linear
label-smoothing: 0.1
clip-norm: 5
epochs: 8

beam-size: 5
