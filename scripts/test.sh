#!/usr/bin/env bash
# Installs what is missing, builds with warnings as errors, and runs the tests.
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
# One architecture compiles quickly, and the oldest one's PTX runs on every GPU.
configure -DNMT_BUILD_TESTS=ON -DNMT_PYTHON=ON -DNMT_WARNINGS_AS_ERRORS=ON \
  -DCMAKE_CUDA_ARCHITECTURES=75 "${cmake_options[@]}"
build all
ctest --test-dir "$build_dir" --parallel "$(nproc)" --output-on-failure --no-tests=error \
  "${ctest_options[@]}"
