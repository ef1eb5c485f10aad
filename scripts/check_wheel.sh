#!/usr/bin/env bash
# Tries a wheel as its users would, with no compiler and no Rust on the PATH.
#   scripts/check_wheel.sh dist/torchleak-*.whl
set -euo pipefail
(($# == 1)) || { echo "usage: $0 WHEEL" >&2 && exit 2; }
wheel=$(realpath "$1")
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset CC CXX TORCHLEAK
python3 -m venv installers
installers/bin/pip install --quiet pipx uv
# It needs a package that only the user's own Python has.
printf 'import pipx, sys\nkept = []\nfor _ in range(500):\n    kept.append(bytes(9000))\n    sys.audit("torchleak.step")\n' >leak.py

# Runs a command that must exit with 1, and have this text in its output.
finds() {
    local status=0
    "${@:2}" >output 2>&1 || status=$?
    { ((status == 1)) && tr -s ' \n' ' ' <output | grep -qF "$1"; } || { cat output >&2 && echo "${*:2} did not say: $1" >&2 && exit 1; }
}
bare() { env PATH="$scratch/$1/bin" TORCHLEAK_HOME="$scratch/cache" "${@:2}"; }

echo "== pipx and uvx"
bare installers PIPX_HOME=pipx PIPX_BIN_DIR=pipx/bin PIPX_MAN_DIR=pipx/man pipx install --quiet "$wheel"
finds 'line 4 of leak.py' bare installers pipx/bin/torchleak watch -- python leak.py
finds 'line 4 of leak.py' bare installers uvx --no-cache --python "$scratch/installers/bin/python" --from "$wheel" torchleak watch -- python leak.py

echo "== A scenario, with a compiler from conda-forge"
libtorch=$(pipx/bin/torchleak torch install)
bare installers pipx/bin/torchleak run --torch "$libtorch" --out run
[[ -d cache/compiler ]]

echo "== pip, beside PyTorch"
python=$(pipx/bin/torchleak torch install --python)/bin/python
python3 "$root/scripts/first_answer.py" "$wheel" "$python"

echo "== pytest"
"$python" -m venv --system-site-packages user
user/bin/pip install --quiet "$wheel" pytest
cp "$root/tests/programs/leak_tests.py" .
finds 'Trainer.history' env PATH=/nonexistent TORCHLEAK_BUDGET=2s user/bin/pytest leak_tests.py -k test_training
grep -q '1 failed, 1 passed' output
echo "The wheel works."
