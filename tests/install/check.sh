#!/usr/bin/env bash
# check.sh install|package BUILD_DIR: installs the build, or unpacks its Debian package, in an empty
# folder; then trains, translates and serves there with the installed examples of the program and the library.
set -euxo pipefail

build_dir=$(realpath "$2")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

if [[ $1 == package ]]; then
  # The package stays on this machine, so code for its GPUs alone will do.
  cpack --config "$build_dir/CPackConfig.cmake" -B "$folder" -D CPACK_PROJECT_CONFIG_FILE=/dev/null
  dpkg-deb --field nmt-train_*.deb Depends | grep libsentencepiece
  dpkg-deb --extract nmt-train_*.deb .
else
  cmake --install "$build_dir" --prefix "$folder/usr"
fi

test -s usr/share/doc/nmt-train/docs/options.md
printf '1\ta\n2\tb\n' >pairs.tsv
usr/bin/nmt_train --config usr/share/doc/nmt-train/examples/quickstart.yaml --train-tsv pairs.tsv \
  --hidden-size 32 --embedding-size 32 --num-layers 1 --warmup-steps 50 --train-steps 400 \
  --output-dir run --devices cpu:0 --threads 1
output=$(printf '2\n1\n' | usr/bin/nmt_train translate --model run --devices cpu:0 --threads 1)
[[ $output == $'b\na' ]]

for script in bash-completion/completions/nmt_train zsh/vendor-completions/_nmt_train \
  fish/vendor_completions.d/nmt_train.fish; do
  grep -q api-key-file "usr/share/$script"
done

coproc server { exec usr/bin/nmt_train serve --model run --port 0 --devices cpu:0 --threads 1; }
pid=$!
trap 'kill "$pid"; rm -rf "$folder"' EXIT
read -r url <&"${server[0]}"
[[ $(curl -fsS --noproxy '*' "$url/") == *'<textarea'* ]]
[[ $(curl -fsS --noproxy '*' "$url/translate" -d 'q=2&source=x&target=y') == *'"b"'* ]]

cmake -S usr/share/doc/nmt-train/examples/library -B example -DCMAKE_PREFIX_PATH="$folder/usr"
cmake --build example
output=$(CUDA_VISIBLE_DEVICES='' example/example pairs.tsv example-run 2 1 2>log)
[[ $output == $'b\na' ]]
grep -q '^step 400: loss' log
