#!/bin/sh
# Lints all Python, and type-checks all but the test snippets. Needs ruff and mypy on PATH.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root"
ruff check --no-cache .
ruff format --no-cache --check .

# mypy refuses a module that hides one of the standard library's, so it checks a copy in which
# those have other names.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R src/engine/prelude "$copy/prelude"
for name in collections copy functools itertools random; do
    mv "$copy/prelude/$name.py" "$copy/prelude/prelude_$name.py"
done
find "$copy/prelude" -name '*.py' -exec sed -i.orig \
    -e 's/^from collections import /from prelude_collections import /' \
    -e 's/^import copy as /import prelude_copy as /' {} +
(cd "$copy/prelude" && mypy --config-file "$root/mypy.ini" --cache-dir "$copy/cache" --no-site-packages .)
mypy --config-file mypy.ini --cache-dir "$copy/runner-cache" --no-site-packages tests/differential/*.py tests/gpu/*.py scripts/*.py scripts/overhead_parts/loop.py scripts/overhead_parts/programs.py
mypy --config-file mypy.ini --cache-dir "$copy/runner-cache" --no-site-packages src/report/export/measure.py src/workload/environment.py tests/schema.py tests/layouts.py

mypy --config-file mypy.ini --cache-dir "$copy/runner-cache" clients/python/torchleak

# The agent is given two modules of the prelude when it is built.
cp -R src/native/agent "$copy/agent"
cp src/engine/prelude/batch.py src/engine/prelude/_outputs.py "$copy/agent"
mypy --config-file mypy.ini --cache-dir "$copy/runner-cache" --no-site-packages "$copy/agent"
