name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.image }}${{ matrix.arm && ' on aarch64' || '' }}
    strategy:
      fail-fast: false
      matrix:
        # The linters' findings depend on their versions, so one release runs them.
        include:
          - {image: "debian:12", cuda: true, lint: true}
          - {image: "debian:13", cuda: true}
          - {image: "debian:13", arm: true}
          - {image: "ubuntu:22.04", cuda: true}
          - {image: "ubuntu:24.04", cuda: true}
          - {image: "ubuntu:26.04"}
    runs-on: ${{ matrix.arm && 'ubuntu-24.04-arm' || 'ubuntu-latest' }}
    container: ${{ matrix.image }}
    timeout-minutes: 90
    env:
      BUILD_DIR: build-ci
      CCACHE_DIR: /tmp/ccache
      CCACHE_MAXSIZE: 500M
      DEBIAN_FRONTEND: noninteractive
      NMT_WARNINGS_AS_ERRORS: "ON"
    steps:
      - name: Install git for the checkout, and pip for the CUDA toolkit
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git python3-venv
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v6
      - uses: actions/cache@v5
        with:
          path: ${{ env.CCACHE_DIR }}
          key: ccache-${{ matrix.image }}-${{ runner.arch }}-${{ github.sha }}
          restore-keys: ccache-${{ matrix.image }}-${{ runner.arch }}-
      - name: Install the CUDA toolkit
        if: matrix.cuda
        run: .github/install_cuda.sh /usr/local/cuda
      - name: Run the quick start
        run: scripts/quickstart.sh
      - name: Test
        run: scripts/test.sh
      # CMake skips the stand-in GPUs if the toolkit or a header is missing.
      - name: Check that the stand-in GPUs were tested
        if: matrix.cuda
        run: test -x "$BUILD_DIR/stand_in_tests"
      - name: Lint
        if: matrix.lint
        run: scripts/lint.sh
