"""Concludes one job: merges its shards, compares, bisects, and updates its history."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .binary import Torchleak
from .bisects import bisect_all
from .exits import Exit, Stop, worst
from .files import Json, new_folder
from .history import History
from .matrix import Job
from .problems import NO_ANSWER, Evidence, Problem, carry_over
from .recording import Recording
from .shards import recorded_runs, refusals


@dataclass
class Conclusion:
    job: Job
    # Holds the merged run as `run`, beside the comparisons and bisects.
    folder: Path
    has_run: bool = False
    base: str | None = None
    # Why results are missing. These cannot be accepted.
    gaps: dict[str, Exit] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Markdown files, by title.
    comparisons: dict[str, Path] = field(default_factory=dict)
    is_recorded: bool = False

    @property
    def unaccepted(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.is_accepted]

    @property
    def exit(self) -> Exit:
        return worst([*self.gaps.values(), *(problem.exit for problem in self.unaccepted)])


class Concluder:
    def __init__(self, torchleak: Torchleak, job: Job, folder: Path) -> None:
        self.torchleak, self.job, self.folder = torchleak, job, folder
        self.result = Conclusion(job, folder)

    def conclude(self, night: Path, started: str, history_folder: Path, accept: bool) -> Conclusion:
        """Whatever stops this job becomes a gap, so that the others are still reported."""
        try:
            if tonight := self.merge(night):
                history = History(history_folder / self.job.name)
                evidence = self.compare(tonight, history)
                problems = self.result.problems
                problems += evidence.problems(self.measure_side_by_side(evidence))
                carry_over(problems, history.open_problems, started, accept)
                bisect_all(self.torchleak, self.job, evidence, problems, self.folder)
                self.update(history, started)
                self.write_history_page(history, started)
        except Stop as stop:
            self.result.gaps[str(stop)] = stop.exit
        return self.result

    def merge(self, night: Path) -> Recording | None:
        gaps, runs = self.result.gaps, recorded_runs(night, self.job)
        if not runs:
            gaps |= refusals(night, self.job) or {"no shard left a result": Exit.NO_ANSWER}
            return None
        summary = self.torchleak.call("report", [f"--out={self.folder / 'run'}"], runs).document
        self.result.has_run = True
        if summary["gaps"]:
            gaps |= {gap["text"]: Exit.NO_ANSWER for gap in summary["gaps"]} | refusals(
                night, self.job
            )
        tonight = Recording.of(summary)
        for case in tonight.cases.values():
            if case.cause == "no_libtorch":
                gaps[f"{case.build} could not be installed: {case.reason}"] = Exit.NO_ANSWER
        if not gaps and all(case.exit is None for case in tonight.cases.values()):
            gaps["every case was skipped"] = Exit.NO_ANSWER
        return tonight

    def compare(self, tonight: Recording, history: History) -> Evidence:
        path = history.last_good_night or self.job.baseline
        if path is None:
            self.result.notes.append("There is no earlier night or baseline to compare with.")
            return Evidence(tonight, Recording({}, {}), [])
        name = (
            f"the last good night, {Path(path).name}"
            if history.good_nights
            else f"the baseline in {path}"
        )
        flags = [self.job.threshold_flag, f"--out={self.folder / 'compare'}"]
        try:
            with tempfile.TemporaryDirectory() as scratch:
                # --compact, because it draws no plots.
                summary = self.torchleak.call(
                    "report", ["--compact", f"--out={scratch}"], [path]
                ).document
                base = Recording.of(summary)
            changes = self.torchleak.call("compare", flags, [path, self.folder / "run"]).document[
                "changes"
            ]
        except Stop as stop:
            help = f"; to start afresh, move {history.folder} away" if history.good_nights else ""
            raise Stop(f"cannot compare with {name}: {stop}{help}", stop.exit) from None
        self.result.base = name
        self.result.comparisons[f"Comparison with {name}"] = self.folder / "compare/compare.md"
        evidence = Evidence(tonight, base, changes)
        self.result.notes += uncounted(evidence)
        return evidence

    def measure_side_by_side(self, evidence: Evidence) -> list[Json]:
        """Every case of a new build, since recordings can hide a slowdown as well as feign one."""
        changes = []
        for (old, new), cases in evidence.new_builds().items():
            out = new_folder(self.folder / "side-by-side")
            flags = [
                f"--torch={old}",
                f"--torch={new}",
                self.job.device_flag,
                self.job.threshold_flag,
            ]
            try:
                comparison = self.torchleak.call(
                    "compare", [*flags, f"--out={out}"], self.job.scenarios
                ).document
            except Stop as stop:
                text = f"no answer: cannot be measured beside {old}: {stop}"
                self.result.problems.append(
                    Problem("*", "*", NO_ANSWER, [new], text, Exit.NO_ANSWER)
                )
                continue
            self.result.comparisons[f"{old} and {new} side by side"] = out / "compare.md"
            asked = {case.name for case in cases}
            changes += [
                change | {"threshold": comparison["threshold"]}
                for change in comparison["changes"]
                if (change["scenario"], change["variant"]) in asked
            ]
        return changes

    def update(self, history: History, started: str) -> None:
        result = self.result
        unseen = [
            old
            for old in history.open_problems
            if not any(new.continues(old) for new in result.problems)
        ]
        is_partial = result.gaps or any(new.metric == NO_ANSWER for new in result.unaccepted)
        if not is_partial:
            result.notes += [f"No longer found: {old.title} ({old.text})." for old in unseen]
        if result.gaps or result.unaccepted:
            # A problem is not over just because its shard went missing.
            still_open = [problem for problem in result.problems if problem.since]
            history.keep_open(still_open + (unseen if is_partial else []))
        else:
            history.record(self.torchleak, self.folder / "run", started)
            result.is_recorded = True

    def write_history_page(self, history: History, started: str) -> None:
        """It is for people, and decides nothing: trouble with it is only noted."""
        try:
            nights = history.add_recent(self.torchleak, self.folder / "run", started)
            flags = ["--page", f"--out={self.folder / 'history'}"]
            summary = self.torchleak.call("report", flags, nights).document
        except (Stop, OSError) as error:
            self.result.notes.append(f"There is no history page: {error}")
            return
        points = sum(len(case["change_points"]) for case in summary["history"])
        self.result.notes.append(
            f"The history is in {self.job.name}/history/index.html. "
            f"Nights: {len(nights)}; change points: {points}."
        )


def uncounted(evidence: Evidence) -> list[str]:
    """Says why a regression in the comparison of the recordings may fail nothing."""
    notes = []
    compared = {case.build for case in evidence.counterparts}
    alone = dict.fromkeys(
        case.build for case in evidence.tonight.cases.values() if case.build not in compared
    )
    if alone:
        notes.append(
            "These builds have no baseline, so only each scenario's `expect` was checked: "
            f"{', '.join(alone)}."
        )
    for case, old in evidence.counterparts.items():
        change = evidence.changes.get((*case.key, "time"))
        if old.build == case.build and change and change["outcome"] == "regression":
            differences = "; ".join(evidence.differences(case)) or "nothing recorded"
            notes.append(
                "This slowdown does not fail the night, as there is no second build to confirm it: "
                f"{case.scenario}/{case.variant} on {case.build} took {change['ratio']:.2f} times "
                f"as long. What differs: {differences}."
            )
    return notes
