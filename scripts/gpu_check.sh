#!/usr/bin/env bash
# Checks nmt_train on this machine's GPUs, after building it if need be. It carries on past a
# failure, and exits with 0 only if nothing failed and every path that the defaults take passed.
#
#   scripts/gpu_check.sh [--report FILE]   the report is gpu-report.txt unless named
#   scripts/gpu_check.sh STEP...           only these steps
#   scripts/gpu_check.sh --cpu             a rehearsal, with the CPU as the device
#   scripts/gpu_check.sh --pack FILE.tar.gz
#                                          an archive that runs this check on another machine
#
# PYTHON names the interpreter that has PyTorch, if python3 does not.
# shellcheck disable=SC2317 # The steps are called by name.
set -uo pipefail

# A path's name, when the defaults take it, and its filter for gpu_tests. The middle column is
# always, never, several (GPUs), or the precision that `auto` must have picked.
readonly paths='
fp32          always   GpuOperation.Agrees*
fused-lstm    always   GpuTraining.MatchesTheCpu/*:GpuTraining.Repeats*:GpuTraining.Scores*:GpuTraining.Paired*
layer-shards  several  GpuTraining.WithLayerShards*
graphs        always   GpuTraining.Graphs*
tf32          tf32     GpuTest.Tf32*
bf16          bf16     GpuOperation.InBf16*:GpuTraining.InBf16*
fp16          fp16     GpuOperation.InFp16*:GpuTraining.InFp16*
cudnn         always   GpuTraining.WithCudnnMatchesTheCpu/*
cudnn-graphs  always   GpuTraining.WithCudnnGraphs*
cudnn-bf16    bf16     GpuTraining.WithCudnnInBf16*
cudnn-fp16    fp16     GpuTraining.WithCudnnInFp16*
copies        several  GpuTest.Copies*:GpuTraining.WithEveryOtherExchange*
offload       never    GpuTraining.Offloaded*
nccl-one-gpu  never    GpuTest.NcclSumsOnOneGpu
nccl          several  GpuTest.NcclSumsBetweenGpus'
# The other steps. Each is a function, with _ for -. The speeds come first, since a time limit loses
# the last steps, and only a card can give those figures.
readonly before_paths=(machine scaling offloaded-step beside-pytorch)
readonly after_paths=(other-tests layout-equivalence short-training-run compute-sanitizer)
# What nmt_train says when it gives up a default.
readonly fallbacks='instead of cuDNN|kernels: cuDNN (could|does) not|NCCL cannot be used|so copies will'\
'|without CUDA graphs'
readonly skipped=77

declare -A default_if filter_of result chosen=()
steps=("${before_paths[@]}")
while read -r name when filter; do
  steps+=("$name") default_if[$name]=$when filter_of[$name]=$filter
done < <(grep . <<<"$paths")
steps+=("${after_paths[@]}")

kit=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python=${PYTHON:-python3}
report=gpu-report.txt
kind=cuda
arguments=("$@")

# usage STATUS
usage() {
  sed -n '2,/^# shellcheck/{/shellcheck/d;s/^# \?//p}' "${BASH_SOURCE[0]}"
  echo "The steps are: ${steps[*]}" | fold -s -w 100
  exit "$1"
}

while (($#)); do
  case $1 in
    --cpu) kind=cpu ;;
    --report) (($# > 1)) || usage 2; report=$2 && shift ;;
    --pack) (($# == 2)) || usage 2; exec "$kit/gpu_pack.sh" "$2" ;;
    -h | --help) usage 0 ;;
    *) printf '%s\n' "${steps[@]}" | grep -qxFe "$1" || usage 2; chosen[$1]=1 ;;
  esac
  shift
done

if [[ -f $kit/gpu_pack.sh ]]; then # In the source tree: check the very folder that would be packed.
  "$kit/gpu_pack.sh" || exit
  exec "${BUILD_DIR:-$kit/../build}/nmt-gpu-check/gpu_check.sh" "${arguments[@]}"
fi

: >"$report" || exit 2
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT

# The toolkit's folders, then those of PyTorch's nvidia wheels.
nvidia_folders() {
  local folder
  for folder in "${CUDA_HOME:-/usr/local/cuda}"/{lib64,lib}; do
    if [[ -d $folder ]]; then echo "$folder"; fi
  done
  "$python" -c 'import glob, nvidia
for root in nvidia.__path__: print(*sorted(glob.glob(root + "/*/lib")), sep="\n")' 2>/dev/null
}

# Puts a script for each program in $work, so that only they see the packed libraries. The script
# keeps the LD_LIBRARY_PATH that it is given, since compute-sanitizer adds to it.
# shellcheck disable=SC2016 # The variables are for that script.
wrap_programs() {
  local path loader='' program
  path=$(printf '%q${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}%q' "$kit/lib" \
    "$(nvidia_folders | sed -n 's/^./:&/p' | tr -d '\n')")
  if ! LD_LIBRARY_PATH=$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    "$kit/bin/nmt_train" --version &>/dev/null; then
    loader=$(printf '%q --library-path %q:"$LD_LIBRARY_PATH"' "$kit"/lib/system{/ld.so,})
  fi
  for program in "$kit"/bin/*; do
    printf '#!/usr/bin/env bash\nexport LD_LIBRARY_PATH=%s\nexec %s %q "$@"\n' \
      "$path" "$loader" "$program" >"$work/${program##*/}"
    chmod +x "$work/${program##*/}"
  done
}

# Runs a command in the time that the current step has left.
limited() {
  ((SECONDS < step_deadline)) || return 124
  timeout --kill-after 2 $((step_deadline - SECONDS)) "$@"
}

skip() {
  echo "not run: $*"
  return "$skipped"
}

machine() {
  echo "revision $(<"$kit/revision"), $(date -u '+%F %R UTC'), $(uname -sm), $(nproc) cores"
  limited nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv 2>/dev/null
  echo "The check also looks here for libraries. nmt_train may need LD_LIBRARY_PATH to find them:"
  nvidia_folders | while read -r folder; do
    find "$folder/" -maxdepth 1 -regex '.*/lib\(cublas\|cudnn\|nccl\)\.so\.[0-9]+'
  done
  limited "$work/nmt_train" devices || return
  ((count > 0)) || { echo "no GPU is visible; --cpu rehearses without one" && return 1; }
  [[ ${filter_of[${precision:-unknown}]:-} ]] ||
    { echo "no path checks the default precision, '$precision'; add it to the table" && return 1; }
}

# tests FILTER COMMAND...: a GoogleTest program exits with 0 even if it has run nothing.
tests() {
  limited "${@:2}" --gtest_brief=1 --gtest_color=no --gtest_filter="$1" | tee "$work/log" || return
  grep -q '^\[  PASSED  \] [1-9]' "$work/log" && return
  grep -q '^\[  PASSED  \] 0' "$work/log" || return
  if grep -q '^\[  SKIPPED \]' "$work/log"; then
    skip "its tests were skipped"
  else
    skip "no test matches"
  fi
}

path() {
  [[ $kind == cuda ]] || skip "it needs a GPU" || return
  tests "${filter_of[$1]}" "$work/gpu_tests"
}

# Whatever no path has claimed.
other_tests() {
  if [[ $kind == cpu ]]; then
    tests '*' "$work/operation_tests"
  else
    tests "-$(IFS=: && echo "${filter_of[*]}")" "$work/gpu_tests"
  fi
}

# devices N: that many, naming the GPUs again if there are too few.
devices() {
  local i names=()
  for ((i = 0; i < $1; ++i)); do names+=("$kind:$((i % count))"); done
  (IFS=, && echo "${names[*]}")
}

# train RUN OPTION...
train() {
  limited "$work/nmt_train" train --config "$kit/quickstart.yaml" --cache-dir "$work/cache" \
    --train-source "$kit/data/train.en" --train-target "$kit/data/train.de" \
    --output-dir "$work/$1" "${@:2}"
}

# curve RUN OPTION...: the loss and gradient norm of each of 20 steps, one number a line.
curve() {
  train "$@" --train-steps 20 --log-every 1 --dropout 0.2 --precision fp32 2>"$work/log" ||
    { cat "$work/log" >&2 && return 1; }
  grep -E "$fallbacks" "$work/log" >&2
  grep -oE '"(loss|grad_norm)": ?[^,}]+' "$work/$1/metrics.jsonl" | cut -d : -f 2
}

layout_equivalence() {
  local layout options status=0
  curve one-device --devices "$kind:0" >"$work/expected" || return
  for layout in "2 --replicas 2" "3 --layer-shards 3" \
    "4 --replicas 2 --vocab-shards 2 --micro-batches 2 --time-chunks 3"; do
    read -ra options <<<"$layout"
    echo -n "$(devices "${options[0]}") ${options[*]:1}: "
    curve "${options[0]}-devices" --devices "$(devices "${options[0]}")" "${options[@]:1}" |
      paste "$work/expected" - | awk '
        { gap = ($1 > $2 ? $1 - $2 : $2 - $1) / $1; if (gap > worst) worst = gap }
        $2 ~ /^[0-9]/ && gap <= 1e-4 { ++good }
        END {
          printf "%d of 40 figures within 1e-4 of one device; largest gap %.1e\n", good, worst
          exit good != 40
        }' || status=1
  done
  return "$status"
}

short_training_run() {
  local split
  split=(--devices "$(devices 2)")
  train model "${split[@]}" --replicas 1 || return
  limited "$work/nmt_train" translate --model "$work/model" "${split[@]}" <"$kit/data/test.en" |
    paste - "$kit/data/test.de" | awk -F '\t' '
      $1 == $2 { ++exact }
      END {
        printf "%d of %d unseen sentences are translated exactly\n", exact, NR
        exit exact < 0.8 * NR
      }'
}

compute_sanitizer() {
  local program tool filter status=0
  program=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) &&
    [[ $kind == cuda ]] || skip "it needs compute-sanitizer and a GPU" || return
  for tool in memcheck racecheck; do
    filter='GpuOperation.InFp16*'
    [[ $tool == racecheck ]] && filter='*InFp16*/ColumnSums:*InFp16*/CrossEntropy:*InFp16*/Attention*'
    tests "$filter" "$program" --tool "$tool" --target-processes all --error-exitcode 1 \
      --report-api-errors no "$work/gpu_tests" || status=1
    grep -q 'Device not supported' "$work/log" && { skip "it refuses this GPU" || return; }
  done
  return "$status"
}

beside_pytorch() {
  limited "$python" -c 'import torch' 2>/dev/null || skip "$python has no PyTorch" || return
  PYTHONPATH=$kit limited "$python" -m scripts.peer.bench "${workloads[@]}" --rounds 1 \
    --binary "$work/nmt_train" --devices "$kind:0"
}

scaling() {
  limited "$work/nmt_train" bench --scaling --devices "$(devices "$count")" "${shape[@]}"
}

offloaded_step() {
  limited "$work/nmt_train" bench --offload optimizer --devices "$kind:0" "${shape[@]}"
}

is_chosen() { [[ $1 == machine || ${#chosen[@]} == 0 || ${chosen[$1]:-} ]]; }

is_default() {
  local when=${default_if[$1]:-never}
  [[ $kind == cuda ]] || return
  [[ $when == always || $when == "$precision" ]] || [[ $when == several && $count -gt 1 ]]
}

row() {
  local label=$1
  is_default "$1" && label+=" (default)"
  printf '%-24s %s\n' "$label" "${result[$1]}"
}

# write_report VERDICT
write_report() {
  local name
  {
    echo "Verdict: $1"
    for name in "${steps[@]}"; do row "$name"; done
    cat "$work/details"
  } >"$report" || exit 2
}

# Runs a step, with its output going straight to the report.
step() {
  local start=$SECONDS limit=$((150 * pace)) command=("${1//-/_}") status
  [[ ${filter_of[$1]:-} ]] && command=(path "$1")
  step_deadline=$((SECONDS + limit < total_seconds ? SECONDS + limit : total_seconds))
  result[$1]="unfinished"
  printf '\n== %s\n' "$1" >>"$work/details"
  write_report "unfinished"
  "${command[@]}" </dev/null 2>&1 | tee -a "$report" "$work/details" >"$work/output"
  status=${PIPESTATUS[0]}
  if ((status == skipped)); then
    result[$1]=$(tail -n 1 "$work/output")
  elif ((status != 0)); then
    result[$1]="FAILED"
    ((SECONDS < step_deadline)) || result[$1]+=": out of time"
  elif grep -qE "$fallbacks" "$work/output"; then
    result[$1]="FAILED: $(grep -m 1 -E "$fallbacks" "$work/output")"
  else
    result[$1]="passed in $((SECONDS - start)) s"
  fi
  row "$1"
}

wrap_programs
if [[ $kind == cpu ]]; then
  count=2 precision=fp32 workloads=(tiny) pace=1 place="in a rehearsal that used no GPU"
  shape=(--num-layers 2 --hidden-size 64 --vocab-size 1000 --batch-size 32 --steps 5)
else
  # A driver that is not kept loaded can take minutes to start eight GPUs.
  count=$(timeout 300 "$work/nmt_train" devices | grep -c '^ *cuda:[0-9]') workloads=(gnmt gnmt-384)
  precision=$(timeout 300 "$work/nmt_train" devices --devices auto | sed -n 's/^cuda:0 *up to .*, //p')
  pace=$((count < 1 ? 1 : count < 4 ? count : 4)) # NCCL takes seconds to start each communicator.
  place="on $count GPU(s)"
  shape=(--num-layers 4 --hidden-size 1024 --vocab-size 32320 --tie-embeddings none --steps 20
    --batch-size 128 --source-length 28 --target-length 28)
fi
total_seconds=$((SECONDS + 470 * pace))

for name in "${steps[@]}"; do result[$name]="not run"; done
for name in "${steps[@]}"; do
  if is_chosen "$name" && [[ $name == machine || $count -gt 0 ]]; then step "$name"; fi
done

failed='' unproven=''
for name in "${steps[@]}"; do
  case ${result[$name]} in
    FAILED*) failed+=" $name" ;;
    "not run"*) if is_chosen "$name" && is_default "$name"; then unproven+=" $name"; fi ;;
  esac
done
verdict="passed $place"
[[ $failed$unproven ]] && verdict="FAILED $place"
((${#chosen[@]})) && verdict+="; only the named steps ran"
verdict+=${failed:+"; failed:$failed"}${unproven:+"; defaults that were not run:$unproven"}
write_report "$verdict"
echo "Verdict: $verdict. The report is $report"
[[ ! $failed$unproven ]]
