#!/usr/bin/env bash
# The steps of action.yml. WORDS is the command line, and NAME names its results.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
home=$RUNNER_TEMP/torchleak
binary=$home/bin/torchleak
results=$home/results/${NAME-}
history=$home/history/${NAME-}
# xargs knows quotes, and expands nothing.
split=$(xargs printf '%s\n' <<<"${WORDS-}")
mapfile -t words <<<"$split"

case $1 in
prepare)
    cd "$source"
    # The binary needs the glibc that it was built with, or a later one.
    sources=$({ find Cargo.* build.rs src scenarios -type f -print0 | sort -z | xargs -0 sha256sum && uname -m && getconf GNU_LIBC_VERSION; } | sha256sum)
    [[ ${words[0]} == nightly ]] || history=
    printf '%s\n' "sources=${sources:0:16}" "binary=$binary" "results=$results" "history=$history" >>"$GITHUB_OUTPUT"
    ;;
build)
    toolchain=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$source/Cargo.toml")
    rustup toolchain install "$toolchain" --profile minimal
    cargo "+$toolchain" install --locked --force --path "$source" --root "$home" --target-dir "$home/target"
    rm -r "$home/target"
    ;;
run)
    own=(--out "$results") status=0
    [[ ${words[0]} != nightly ]] || own+=(--history "$history")
    "$binary" "${words[0]}" "${own[@]}" "${words[@]:1}" || status=$?
    # A run is left without its Markdown and its JUnit XML.
    [[ ${words[0]} != run || ! -f $results/manifest.json ]] || "$binary" report "$results" >/dev/null || true
    for summary in "$results"/{report/summary,compare,bisect,summary}.md; do
        # GitHub drops a summary above 1 MiB whole. What matters most comes first.
        [[ ! -f $summary ]] || { head -c 1000000 "$summary" >>"$GITHUB_STEP_SUMMARY" && break; }
    done
    exit "$status"
    ;;
esac
