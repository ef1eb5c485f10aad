# shellcheck shell=bash disable=SC2034
# What .ci/run and .ci/full share. Both source it from the repository's root.
target=${CARGO_TARGET_DIR:-target}
export CARGO_INCREMENTAL=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# `cargo test` ignores the tests that need more than Rust and a C++ compiler. .ci/full runs these, and .ci/run all others.
tests_on_other_versions=(the_oldest_pytorch a_custom_function_bisects_to_its_fix a_sweep_finds_known_defects_between_releases)
tests_on_every_python=(programs_on_every_python_are_unharmed objects_are_not_ruled_out_without_the_gil)
tests_on_frameworks=(real_frameworks_are_flat_when_clean_and_a_planted_leak_is_found other_tools_are_unharmed
    frameworks_have_their_cells_metrics_and_recompilations_named)
tests_in_a_browser=(page_in_browser::)

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# Installs those of these Debian packages that are missing. A program from elsewhere will do.
need_packages() {
    local missing=() as_root=() package
    for package in "$@"; do
        case $package in
        python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
        lib*) dpkg --status "$package" >/dev/null 2>&1 ;;
        *) command -v "$package" >/dev/null ;;
        esac || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq "${missing[@]}"
}

install_tools() {
    need_packages python3 python3-venv
    python3 -m venv "$target/tools"
    "$target/tools/bin/pip" install --quiet ruff==0.17.8 mypy==2.5.0 py-rattler==0.28.0 jsonschema==4.25.1 pytest==9.2.0
}

# Installs packages that Debian lacks into a folder, with conda's own library. It needs install_tools.
#   from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
    "$target/tools/bin/python" - "$@" <<'END'
import asyncio, os, sys, rattler
system = rattler.VirtualPackage.detect()
packages = asyncio.run(rattler.solve(["conda-forge"], sys.argv[2:], virtual_packages=system))
asyncio.run(rattler.install(packages, sys.argv[1], show_progress=False))
os._exit(0)  # Its threads sometimes crash Python while that shuts down.
END
}
