# GNMT at the size of NVIDIA's GNMT v2, on eight GPUs with 128 sentences each. Bring a large
# parallel corpus, such as WMT's English-German. To see the layout without GPUs or data:
#
#   build/nmt_train plan --config examples/gnmt-8gpu.yaml --hardware 8xa100-80gb

train-source: ../data/wmt/train.en.gz
train-target: ../data/wmt/train.de.gz
valid-source: ../data/wmt/valid.en.gz
valid-target: ../data/wmt/valid.de.gz
output-dir: ../runs/gnmt

max-length: 75
vocab-size: 32320

num-layers: 4
hidden-size: 1024
attention: additive
tie-embeddings: none
dropout: 0.2

devices: cuda:0-7
batch-size: 1024
optimizer: adam
learning-rate: 0.001
warmup-steps: 200
lr-schedule: linear
label-smoothing: 0.1
clip-norm: 5
epochs: 6

valid-every: 2000
best-metric: bleu
beam-size: 5

# For plan and bench, which read no data: typical lengths. To size memory, give them max-length.
source-length: 28
target-length: 28
