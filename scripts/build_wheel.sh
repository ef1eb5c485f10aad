#!/usr/bin/env bash
# Builds the wheel into dist/, with the plain binary beside it. It needs Rust, and Python with venv.
# Both run on glibc 2.28 and later, because they are linked by conda-forge's compiler for that.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/common.sh
max_bytes=25000000
arch=$(uname -m)
platform=$([[ $arch == x86_64 ]] && echo linux-64 || echo "linux-$arch")

install_tools
"$target/tools/bin/pip" install --quiet maturin==1.9.6
target=$(realpath "$target")
tool=$target/manylinux/bin/$arch-conda-linux-gnu
[[ -x $tool-gcc ]] || from_conda_forge "$target/manylinux" "gcc_impl_$platform=12" "sysroot_$platform=2.28"

# Without its own specs, the compiler does not write the path of its libraries into what it links.
find "$target/manylinux/lib/gcc" -name specs -delete
triple=$arch-unknown-linux-gnu
variable=${triple//-/_}
# The binary must not name the builder's folders.
cargo fetch --locked --quiet
flags="--remap-path-prefix=$PWD=."
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do flags+=$'\x1f'"--remap-path-prefix=$registry=crates"; done
env "CC_$variable=$tool-gcc" "AR_$variable=$tool-ar" "CARGO_TARGET_${variable^^}_LINKER=$tool-gcc" \
    CARGO_ENCODED_RUSTFLAGS="$flags" \
    "$target/tools/bin/maturin" build --target "$triple" --compatibility manylinux_2_28 --out "$scratch"

# maturin checks the binary, but cannot see the counter inside it.
for counter in "$target/$triple"/dist/build/torchleak-*/out/injected_counter.so; do
    newest=$("$tool-objdump" -T "$counter" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
    [[ $(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -n 1) == GLIBC_2.28 ]] || { echo "The counter needs $newest." >&2 && exit 1; }
done
bytes=$(stat --format=%s "$scratch"/*.whl)
((bytes < max_bytes)) || { echo "The wheel has $bytes bytes, and must stay below $max_bytes." >&2 && exit 1; }

mkdir -p dist
rm -f dist/torchleak-*
mv "$scratch"/*.whl dist
tar -czf "dist/torchleak-$arch-linux.tar.gz" LICENSE-APACHE LICENSE-MIT -C "$target/$triple/dist" torchleak
ls -l dist
