"""A merged run, as much of it as a night's decisions need."""

import re
from dataclasses import dataclass
from pathlib import Path

from .exits import Exit
from .files import Json, read_json
from .matrix import RELEASE

MAX_PACKAGES_NAMED = 10


@dataclass(frozen=True)
class Case:
    scenario: str
    variant: str
    build: str
    version: tuple[int, ...]
    device: str = "cpu"
    status: str = "measured"
    cause: str | None = None
    reason: str | None = None
    verdict: str | None = "flat"
    layer: str | None = None
    expected: str | None = None
    expectation_met: bool | None = None

    @staticmethod
    def of(case: Json) -> "Case":
        same = ["scenario", "variant", "build", "device", "status", "cause", "verdict", "layer"]
        expected = case["expected"]
        return Case(
            **{key: case[key] for key in same},
            expectation_met=case["expectation_met"],
            version=tuple(map(int, re.findall(r"\d+", case["torch"])[:3])),
            reason=case["reason"] or (case["doubt"] or {}).get("reason"),
            expected=expected and outcome_text(expected["verdict"], expected["layer"]),
        )

    @property
    def name(self) -> tuple[str, str]:
        return self.scenario, self.variant

    @property
    def key(self) -> tuple[str, str, str]:
        return self.scenario, self.variant, self.build

    @property
    def leaks(self) -> bool:
        return self.verdict == "leak"

    @property
    def outcome(self) -> str:
        return outcome_text(self.verdict, self.layer)

    @property
    def kind(self) -> str:
        """Builds of different kinds are compiled differently, and so differ in any case."""
        if not RELEASE.fullmatch(self.build):
            return "path"
        return "pip" if self.build.startswith("pip:") else "cuda" if "+cu" in self.build else "cpu"

    @property
    def exit(self) -> Exit | None:
        """What `torchleak run` would give for this case alone. None if it was skipped."""
        if self.status == "skipped":
            return None
        if self.cause == "bad_input":
            return Exit.BAD_INPUT
        if (self.expected is None and self.leaks) or self.expectation_met is False:
            return Exit.FINDING
        is_open = self.verdict == "inconclusive" and self.expectation_met is None
        return Exit.NO_ANSWER if self.status == "failed" or is_open else Exit.CLEAN


def outcome_text(verdict: str | None, layer: str | None) -> str:
    return f"{verdict} in {layer}" if layer else str(verdict)


@dataclass(frozen=True)
class Circumstances:
    """What a case was measured with."""

    hardware: str = ""
    system: str = ""
    torchleak: str = ""
    variables: str = ""
    libtorch: str = ""
    packages: frozenset[str] = frozenset()
    config: tuple[str, ...] = ()
    scenario_path: str = ""
    scenario_text: str = ""

    def changes_since(self, before: "Circumstances") -> list[str]:
        changes = []
        if self.scenario_text != before.scenario_text:
            changes.append("the scenario was edited")
        for what in ("libtorch", "torchleak", "hardware", "system", "variables"):
            if getattr(before, what) != getattr(self, what):
                changes.append(f"{what} {getattr(before, what)} → {getattr(self, what)}")
        if self.packages != before.packages:
            gone, come = before.packages - self.packages, self.packages - before.packages
            changes.append(f"packages {listed(gone)} → {listed(come)}")
        elif self.config != before.config and self.hardware == before.hardware:
            changes.append("libtorch reports other build settings")
        return changes


def listed(packages: frozenset[str]) -> str:
    more = len(packages) - MAX_PACKAGES_NAMED
    named = ", ".join(sorted(packages)[:MAX_PACKAGES_NAMED]) or "none"
    return f"{named} and {more} more" if more > 0 else named


@dataclass(frozen=True)
class Recording:
    cases: dict[tuple[str, str, str], Case]
    circumstances: dict[tuple[str, str, str], Circumstances]

    @staticmethod
    def of(summary: Json) -> "Recording":
        manifest = read_json(Path(summary["run_dir"], "manifest.json"))
        circumstances = {}
        for entry in manifest["cases"]:
            scenario = manifest["scenarios"][entry["scenario"]]
            build = manifest["torch"][entry["build"]]
            machine = entry.get("machine", manifest["machine"])
            variables = sorted(map("=".join, manifest["environment"].items()))
            circumstances[scenario["name"], entry["variant"], build["name"]] = Circumstances(
                hardware=", ".join([machine["cpu"], f"{machine['cores']} cores", *machine["gpus"]]),
                system=", ".join(filter(None, map(machine.get, ["os", "kernel", "gpu_driver"]))),
                torchleak=manifest["torchleak"],
                variables=" ".join(variables) or "none",
                libtorch=build["version"],
                packages=frozenset(
                    "{name} {version} ({build})".format(**p) for p in build["packages"]
                ),
                config=tuple(build["config"]),
                scenario_path=scenario["path"],
                scenario_text=scenario["text"],
            )
        return Recording({case.key: case for case in map(Case.of, summary["cases"])}, circumstances)

    def target(self, case: Case, given: list[str]) -> str:
        """How a command line names the case's scenario. A built-in one has no file."""
        path = self.circumstances[case.key].scenario_path
        return (
            case.scenario if case.scenario in given and not Path(case.scenario).exists() else path
        )
