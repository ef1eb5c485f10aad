#!/usr/bin/env bash
# Installs the committed torchleak in three ways: as a wheel, with `cargo install --git`, and from the crate that
# `cargo package` makes. It runs the five reported cases with each, outside the checkout.
#   scripts/check_install.sh                 release builds, from nothing
#   scripts/check_install.sh --warm TARGET   reuses the dependencies in that target folder, and cargo installs dev builds
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if (($# == 0)); then
    build=(--target-dir "$scratch/target")
elif (($# == 2)) && [[ $1 == --warm && -d $2 ]]; then
    build=(--debug --target-dir "$(realpath "$2")")
    # What these builds leave there names files in the scratch folder, and would break the checkout's next build.
    trap 'cd "$root" && cargo clean --quiet --package torchleak --target-dir "${build[-1]}"; rm -rf "$scratch"' EXIT
else
    echo "usage: $0 [--warm TARGET_FOLDER]" >&2
    exit 2
fi
[[ -z $(git -C "$root" status --porcelain) ]] || echo "Changes that are not committed are left out." >&2

# A clone of the one commit, which leaves the checkout as it is.
cd "$scratch"
git init --quiet --initial-branch main source
git -C source pull --quiet "$root" HEAD

echo "== The wheel"
CARGO_TARGET_DIR=${build[-1]} source/scripts/build_wheel.sh
source/scripts/check_wheel.sh source/dist/*.whl

echo "== cargo install --git"
cargo install --locked "${build[@]}" --root from-git --git "file://$scratch/source" torchleak

echo "== cargo package"
(cd source && cargo package --locked --no-verify --target-dir "$scratch/packaged")
mkdir crate
tar -xf packaged/package/torchleak-*.crate -C crate --strip-components 1
cargo install --locked "${build[@]}" --root from-package --path crate

rm -rf source crate packaged
for way in from-git from-package; do
    echo "== The five cases, installed $way"
    mkdir "$way/work"
    (cd "$way/work" && ../bin/torchleak run --out run)
    scenarios=$(grep -o '"scenario": "[^"]*"' "$way/work/run/summary.json" | sort -u | wc -l)
    ((scenarios == 5)) || { echo "$scenarios scenarios ran, not 5" >&2 && exit 1; }
done
echo "All three installations run the five cases."
