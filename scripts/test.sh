#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
#
#   scripts/test.sh                 all of them
#   scripts/test.sh -R Checkpoint   options go to ctest,
#   scripts/test.sh -DNMT_CUDA=OFF  except -D, which goes to CMake
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

cmake_options=() ctest_options=()
for option; do
  if [[ $option == -D*=* ]]; then cmake_options+=("$option"); else ctest_options+=("$option"); fi
done

"$root/scripts/setup.sh" test
configure_native -DNMT_BUILD_TESTS=ON -DNMT_PYTHON=ON "${cmake_options[@]}"
build all
ctest --test-dir "$build_dir" --parallel "$(nproc)" --output-on-failure --no-tests=error \
  "${ctest_options[@]}"
