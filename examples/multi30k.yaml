# English to German on Multi30k (Elliott, Frank, Sima'an and Specia, 2016): raw, cased text. All but
# the files follows from the data; --dry-run prints it.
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
