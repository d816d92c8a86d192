# A dialogue model of 2 + 2 layers with 4,096 units. With Adam it outgrows a 16 GB GPU, so the
# planner spreads it over the visible ones, or keeps some of the optimiser on the host. Bring a large
# corpus of conversations. To compare rentals without GPUs or data:
#
#   build/nmt_train plan --config examples/dialogue-4096.yaml --hardware 1xt4 1xa10 4xv100-16gb

train-dialogues: ../data/dialogue/train.jsonl.gz
valid-dialogues: ../data/dialogue/valid.jsonl.gz
output-dir: ../runs/dialogue-4096

context-turns: 3
max-length: 49
vocab-size: 30000

num-layers: 2
hidden-size: 4096
attention: additive
tie-embeddings: none
dropout: 0.2

batch-size: 64
optimizer: adam
warmup-steps: 2000
lr-schedule: linear
label-smoothing: 0.1
clip-norm: 5
epochs: 2

valid-every: 5000
keep-checkpoints: 2

beam-size: 1
temperature: 0.7
top-p: 0.9
no-repeat-ngram: 3

# For plan and bench, which read no data.
source-length: 50
target-length: 50
