"""Watches twelve programs in C++ and in Rust on tch, each clean and leaking; see docs/native.md.

    python3 scripts/calibrate_native.py target/release/torchleak

It also holds the tch example's rates against the scenarios', and runs that example's tests and its
benchmark. It exits 1 on any wrong answer.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from overhead_parts import native_programs as native

STEPS = 2000
# With several threads, a sample also holds what the others are in the middle of.
TOLERANCE = 0.02
VARIANTS = {
    "tensor-list": "cpu",
    "non-scalar-backward": "scalar-create-graph",
    "cholesky-cpu": "create-graph",
}


def result(torchleak: str, words: list[str], variables: dict[str, str] | None = None) -> Any:
    with tempfile.TemporaryDirectory() as out:
        command = [torchleak, words[0], "--json", "--out", out, *words[1:]]
        done = subprocess.run(command, cwd=native.FOLDER, env=variables, capture_output=True)
    if done.returncode > 1:
        print(done.stderr.decode())
    return json.loads(done.stdout)["cases"][0]


def watch(torchleak: str, command: str, *arguments: str) -> Any:
    words, variables = native.launcher(torchleak, command)
    return result(torchleak, ["watch", "--", *words, *arguments], variables)


def faults(torchleak: str, program: native.Program) -> list[str]:
    clean, leak = (
        watch(torchleak, program.command, mode, str(STEPS)) for mode in ("clean", "leak")
    )
    if (clean["verdict"], leak["verdict"]) != ("flat", "leak"):
        return [f"the verdicts are {clean['verdict']} and {leak['verdict']}"]
    site, holders = leak["allocated_at"][0], [holder["name"] for holder in leak["held_by"]]
    rate, function = leak["bytes_per_iteration"], site["function"] or ""
    print(f"{program.command:24} {rate:9,.0f} B  {function:28} {site['op']}  {holders}")
    checks = {
        "pace": {clean["program"]["pace"], leak["program"]["pace"]} == {program.pace},
        "layer": leak["layer"] == program.layer,
        "rate": abs(rate / program.rate - 1) <= TOLERANCE,
        "function": function.endswith(program.function),
        "holder": program.holder in "".join(holders[:1]) if program.holder else not holders,
        "cause": leak["findings"][0]["kind"] == program.kind,
        "release": (site["freed"] or {}).get("when") == program.freed,
    }
    text = leak["findings"][0]["text"]
    return [f"wrong {name}: {text}" for name, is_right in checks.items() if not is_right]


def rates_differ(torchleak: str, scenario: str, variant: str) -> bool:
    flags = ["--variant", variant, "--torch", native.TCH_LIBTORCH, "--device", "cpu"]
    ours = result(torchleak, ["run", scenario, *flags])["growth"]["tensor"]
    of_tch = watch(torchleak, "tch/cases", scenario, "leak")["growth"]["tensor"]
    print(f"{scenario}: {ours:,.0f} B as a scenario, {of_tch:,.0f} B on tch")
    return bool(ours != of_tch or watch(torchleak, "tch/cases", scenario)["verdict"] != "flat")


def main(torchleak: str) -> None:
    native.build(torchleak)
    wrong = [
        f"{one.command}: {fault}" for one in native.PROGRAMS for fault in faults(torchleak, one)
    ]
    wrong += [f"{case[0]} differs" for case in VARIANTS.items() if rates_differ(torchleak, *case)]

    native.cargo(torchleak, "examples/tch", "test", "--release", "--test", "leaks")
    built = (path for path in native.FOLDER.glob("release/deps/forward-*") if not path.suffix)
    bench = f"tch/../release/deps/{max(built, key=lambda path: path.stat().st_mtime).name}"
    case = watch(torchleak, bench, "--bench", "--warm-up-time=1", "--measurement-time=2")
    if (case["verdict"], case["program"]["pace"]) != ("flat", "marker"):
        wrong.append(f"the benchmark is {case['verdict']} by its {case['program']['pace']}")
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(str(Path(sys.argv[1]).resolve()))
