#!/usr/bin/env bash
# Installs what is missing, builds nmt_train, and trains a translation model.
#
#   scripts/quickstart.sh
#       trains on a synthetic English-German corpus with the model split over two devices, then
#       translates sentences that it has not seen
#   scripts/quickstart.sh --train-source FILE --train-target FILE [OPTION...]
#       trains on your files instead; any option of `nmt_train train` may follow
#
# Run it again and it continues the run. RUNS_DIR moves the output out of runs/. NMT_TRAIN names a
# program that is already built, which skips the installation and the build.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

nmt_train=${NMT_TRAIN:-$build_dir/nmt_train}
runs=$(realpath -m "${RUNS_DIR:-$root/runs}")

heading() { printf '\n== %s\n' "$*" >&2; }

has_device() { grep -q "^$1 " <<<"$present"; }

# show_translations SOURCES TRANSLATIONS REFERENCES: the first few, right or wrong, and the count.
show_translations() {
  paste "$@" | awk -F '\t' '
    NR <= 4 || ($3 ~ /,/ && ++with_two_clauses <= 3) {
      printf "English    %s\nmodel      %s\nreference  %s\n\n", $1, $2, $3
    }
    $2 == $3 { ++exact }
    END { printf "%d of %d unseen sentences are translated exactly.\n", exact, NR }'
}

train_on_synthetic_corpus() {
  local data=$runs/quickstart/synthetic-data run=$runs/quickstart/model devices=cpu:0-1
  if has_device cuda:0 && has_device cuda:1; then devices=cuda:0-1; fi
  local threads=$(($(nproc) < 4 ? 2 : 4)) # More would only wait on so small a model.

  heading "Generating a synthetic English-German corpus in $data"
  (cd "$root" && python3 -m scripts.synthetic.corpus --output-dir "$data")

  heading "Training one model split over $devices"
  "$nmt_train" train --config "$root/examples/quickstart.yaml" --output-dir "$run" \
    --train-source "$data/train.en" --train-target "$data/train.de" \
    --valid-source "$data/valid.en" --valid-target "$data/valid.de" \
    --devices "$devices" --threads "$threads" --replicas 1 --log-device-placement

  heading "Translating sentences that are not in the training data"
  "$nmt_train" translate --model "$run" --devices "$devices" --threads "$threads" \
    --input "$data/test.en" --output "$run/test.de"
  show_translations "$data/test.en" "$run/test.de" "$data/test.de"

  heading "Try your own; the words it knows are in scripts/synthetic/lexicon.py"
  printf "echo 'Today the old man helps my sister.' | %q translate --model %q\n" \
    "$nmt_train" "$run" >&2
}

train_on_own_files() {
  local devices=cpu:0-1
  if has_device cuda:0; then devices=auto; fi
  # The defaults go in a config, so that the user's options and configs override them.
  mkdir -p "$runs"
  printf 'devices: %s\noutput-dir: my-model\n' "$devices" >"$runs/quickstart-defaults.yaml"

  heading "Training on your files"
  "$nmt_train" train --config "$runs/quickstart-defaults.yaml" "$@"

  heading "To translate (with your own --output-dir, if you gave one)"
  printf '%q translate --model %q < input.txt\n' "$nmt_train" "$runs/my-model" >&2
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}"
  exit 0
fi

if [[ ! ${NMT_TRAIN:-} ]]; then
  heading "Building nmt_train"
  "$root/scripts/setup.sh"
  configure_native --log-level=WARNING
  build nmt_train
fi

present=$("$nmt_train" devices)
if (($#)); then train_on_own_files "$@"; else train_on_synthetic_corpus; fi
