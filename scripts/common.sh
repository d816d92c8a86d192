# shellcheck shell=bash
# Shared by the scripts in this folder. BUILD_DIR moves the build out of build/.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$(realpath -m "${BUILD_DIR:-$root/build}")
oldest_clang=16 # Earlier ones cannot parse libstdc++ 12's ranges.

fail() {
  echo "error: $*" >&2
  exit 2
}

# configure [CMAKE_OPTION...]: an existing build folder keeps its generator and other options.
configure() {
  local generator=()
  if [[ ! -f $build_dir/CMakeCache.txt ]] && command -v ninja >/dev/null; then
    generator=(-G Ninja)
  fi
  cmake -S "$root" -B "$build_dir" "${generator[@]}" "$@"
}

# configure_native [CMAKE_OPTION...]: for use on this machine, which needs only its own GPUs' code.
# Warnings are errors only if .ci's scripts say so, whatever the folder remembers.
configure_native() {
  local options=(-DNMT_WARNINGS_AS_ERRORS="${NMT_WARNINGS_AS_ERRORS:-OFF}")
  if [[ ${CUDAARCHS:-} ]]; then options+=(-DCMAKE_CUDA_ARCHITECTURES="$CUDAARCHS"); fi
  export CUDAARCHS=${CUDAARCHS:-native} # for the build too, which may configure again
  configure "${options[@]}" "$@"
}

# build TARGET
build() {
  cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$1"
}

# Prints the oldest usable version, so that results change as little as possible between machines.
installed_clang_version() {
  local version
  for ((version = oldest_clang; version < 40; ++version)); do
    if command -v "clang-tidy-$version" >/dev/null; then
      echo "$version"
      return
    fi
  done
  return 1
}
