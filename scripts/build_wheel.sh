#!/usr/bin/env bash
# Builds a wheel in dist/ that holds every library it needs but the system's C and C++ libraries,
# zlib and NVIDIA's. It has the CUDA back end if there is a toolkit, and no MPI.
#
#   scripts/build_wheel.sh                        for python3
#   PYTHON=python3.12 scripts/build_wheel.sh      for another Python
#   scripts/build_wheel.sh -Cbuild-dir=build-pip  options go to `pip wheel`
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

"$root/scripts/setup.sh"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"${PYTHON:-python3}" -m venv "$folder/tools"
export PATH=$folder/tools/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
pip install --quiet 'pip>=23.1' 'auditwheel>=6.2' patchelf

# A cluster's launcher works only with its own MPI, so a copy in the wheel would be of no use.
pip wheel --no-deps --wheel-dir "$folder/built" -Ccmake.define.NMT_MPI=OFF "$@" "$root"
auditwheel repair --wheel-dir "$root/dist" "$folder"/built/*.whl
