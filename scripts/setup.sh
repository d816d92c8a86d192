#!/usr/bin/env bash
# Installs what is missing on Debian 12+ or Ubuntu 22.04+, as root or through sudo.
#
#   scripts/setup.sh                what the build needs
#   scripts/setup.sh test           and what the tests need; Python's packages go in .venv
#   scripts/setup.sh lint           and the linters; the Python ones go in .venv
#   scripts/setup.sh machine-code   only cuobjdump and nvdisasm, in .venv
#   scripts/setup.sh cluster        only Slurm and the network tools of .ci/cluster
#   scripts/setup.sh fresh-root     only debootstrap
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

build_packages=(g++ cmake make ninja-build ccache pkg-config libdnnl-dev libsentencepiece-dev
  libboost-program-options-dev libyaml-cpp-dev nlohmann-json3-dev libfmt-dev libutf8proc-dev
  libprotozero-dev libpugixml-dev zlib1g-dev libbz2-dev liblzma-dev libzstd-dev libopenmpi-dev
  libcsv-dev libicu-dev openmpi-bin python3 python3-dev python3-venv git)
test_packages=(libgtest-dev libgmock-dev libboost-context-dev libarchive-dev dpkg-dev file
  pybind11-dev curl zsh fish)
# Ubuntu has these only as snaps, and goes without the test of the server's page.
grep -qx ID=debian /etc/os-release 2>/dev/null && test_packages+=(chromium chromium-driver)
lint_packages=(shellcheck)

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@")
  if ((EUID == 0)); then
    "${command[@]}"
  elif command -v sudo >/dev/null; then
    sudo "${command[@]}"
  else
    fail "installing packages needs root, and there is no sudo; run scripts/setup.sh as root"
  fi
}

update_package_lists() {
  [[ -v updated ]] && return
  # One dead third-party source fails the update but need not stop the installation.
  apt_get update || echo "warning: some package lists could not be updated" >&2
  updated=1
}

install_missing() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  update_package_lists
  apt_get install -y --no-install-recommends "${missing[@]}"
}

install_clang_tools() {
  local version
  if ! version=$(installed_clang_version); then
    update_package_lists
    version=$(apt-cache pkgnames clang-tidy- | sed 's/.*-//' | sort -n |
      awk -v oldest="$oldest_clang" '$1 >= oldest && !found++')
    [[ $version ]] || fail "the linters need clang-tidy $oldest_clang or later," \
      "which Debian packages from release 12 and Ubuntu from 24.04"
  fi
  # clang-tidy needs its own omp.h. Debian allows one libomp-dev, so this replaces any other.
  install_missing "clang-format-$version" "clang-tidy-$version" "libomp-$version-dev"
}

# install_wheels REQUIREMENTS_FILE
install_wheels() {
  local wanted=$root/scripts/$1 installed=$root/.venv/$1
  cmp -s "$wanted" "$installed" && return
  [[ -x $root/.venv/bin/pip ]] || python3 -m venv "$root/.venv"
  "$root/.venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$wanted"
  cp "$wanted" "$installed"
}

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu, so nothing is installed." \
    "The build needs the equivalents of: ${build_packages[*]}" >&2
  exit 0
fi

case ${1:-build} in
  build) install_missing "${build_packages[@]}" ;;
  test)
    install_missing "${build_packages[@]}" "${test_packages[@]}"
    install_wheels test-requirements.txt
    ;;
  lint)
    install_missing "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
    install_clang_tools
    install_wheels lint-requirements.txt
    ;;
  cluster) install_missing iproute2 procps munge slurmctld slurmd slurm-client ;;
  machine-code)
    install_missing binutils python3-venv
    install_wheels machine-code-requirements.txt
    ;;
  fresh-root) install_missing debootstrap debian-archive-keyring git ;;
  *) fail "usage: scripts/setup.sh [build|test|lint|machine-code|cluster|fresh-root]" ;;
esac
