#!/usr/bin/env bash
# Installs the linters if they are missing, and runs all of them even when one fails.
#
#   scripts/lint.sh           on every file that git does not ignore
#   scripts/lint.sh FILE...   on these files
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

"$root/scripts/setup.sh" lint
clang=$(installed_clang_version) || fail "clang-tidy-$oldest_clang or later is not installed"

files=()
for file; do
  [[ -f $file ]] || fail "$file is not a file"
  files+=("$(realpath --relative-to "$root" "$file")")
done
cd "$root"
if ((${#files[@]} == 0)); then
  listing=$(git -c core.quotePath=false ls-files --cached --others --exclude-standard)
  while read -r file; do
    if [[ -f $file ]]; then files+=("$file"); fi
  done <<<"$listing"
fi

failed=()

# check NAME PATTERN COMMAND...: runs the command on the files whose paths match, if any do.
check() {
  local name=$1 pattern=$2 matching start=$SECONDS
  shift 2
  mapfile -t matching < <(printf '%s\n' "${files[@]}" | grep -E "$pattern")
  ((${#matching[@]})) || return 0
  "$@" "${matching[@]}" || failed+=("$name")
  echo "$name: $((SECONDS - start)) s"
}

# Checks the sources that this build compiles, and through them the headers.
tidy() {
  CUDAARCHS=${CUDAARCHS:-native} configure -DNMT_BUILD_TESTS=ON -DNMT_PYTHON=ON >/dev/null || return
  python3 scripts/tidy.py "clang-tidy-$clang" "$build_dir" "$@"
}

check clang-format '\.(h|cpp|cuh|cu)$' "clang-format-$clang" --dry-run --Werror
check 'ruff check' '\.pyi?$' .venv/bin/ruff check --quiet
check 'ruff format' '\.pyi?$' .venv/bin/ruff format --quiet --diff
check mypy '^(scripts|nmt)/.*\.pyi?$' .venv/bin/mypy --no-error-summary
check shellcheck '\.sh$|^\.ci/[^.]+$' shellcheck --external-sources
check clang-tidy '\.cpp$' tidy

if ((${#failed[@]})); then
  printf 'failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
