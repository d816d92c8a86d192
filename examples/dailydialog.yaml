# A chat model from DailyDialog (Li, Su, Shen, Li, Cao and Niu, 2017; CC BY-NC-SA 4.0), sized for
# two cores. docs/dialogue.md says how to lay out the corpus.
#
#   build/nmt_train train --config examples/dailydialog.yaml
#   build/nmt_train chat --model runs/dailydialog

train-dialogues: ../data/dailydialog/train.txt.gz
valid-dialogues: ../data/dailydialog/validation.txt.gz
output-dir: ../runs/dailydialog

context-turns: 2
max-length: 40
vocab-size: 4000

encoder-layers: 1
decoder-layers: 2
hidden-size: 128
# The default norm and scale give the same perplexity, but replies that depend less on the context.
norm: none
scale-embeddings: false
# With narrower embeddings and a warm-up, the loss lingers at a unigram model's.
embedding-size: 256
warmup-steps: 0
tie-embeddings: all
# So short a run needs little dropout, and smoothing would put noise into the samples.
dropout: 0.1
label-smoothing: 0

batch-size: 32
learning-rate: 0.003
lr-schedule: linear
clip-norm: 1
epochs: 3
log-every: 250

# Validation searches greedily, which is quick. Chat samples, unless it is given --beam-size.
beam-size: 1
max-output-length: 40
temperature: 0.7
top-p: 0.9
no-repeat-ngram: 3
min-length: 2
