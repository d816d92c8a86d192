# The model that scripts/quickstart.sh trains on the synthetic corpus. The script gives the paths.

vocab-size: 400

num-layers: 2
hidden-size: 96
tie-embeddings: none
dropout: 0

batch-size: 32
learning-rate: 0.007
lr-schedule: linear
label-smoothing: 0
clip-norm: 1
train-steps: 1000

log-every: 100
valid-every: 500
save-every: 500
