# shellcheck shell=bash disable=SC2034
# What .ci/run and .ci/full share. Both source it from the repository's root.
target=${CARGO_TARGET_DIR:-target}
export CARGO_INCREMENTAL=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# `cargo test` ignores the tests that need more than Rust and a C++ compiler. .ci/full runs these, and .ci/run all others.
tests_on_other_versions=(the_oldest_pytorch_is_followed_too a_custom_function_bisects_to_its_fix)
tests_on_frameworks=(real_frameworks_are_flat_when_clean_and_a_planted_leak_is_found)
tests_in_a_browser=(page_in_browser::)

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# Installs those of these Debian packages that are missing, each known by the command of its name.
need_packages() {
    local missing=() as_root=() package
    for package in "$@"; do
        case $package in
        python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
        *) command -v "$package" >/dev/null ;;
        esac || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq "${missing[@]}"
}
