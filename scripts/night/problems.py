"""What is wrong tonight, and between which builds to look for the cause. Nothing here measures."""

import hashlib
from dataclasses import dataclass, field, replace

from .exits import Exit
from .files import Json
from .recording import Case, Recording

# Stands in place of a metric, for a case that failed or stayed inconclusive.
NO_ANSWER = "answer"

# By scenario, variant, build and metric.
Changes = dict[tuple[str, str, str, str], Json]


@dataclass
class Problem:
    """One fault of one case, on all the builds that share a boundary."""

    scenario: str
    variant: str
    metric: str
    # The first is nearest to `passing`.
    builds: list[str]
    text: str
    # CLEAN for a slowdown in doubt, which fails no night but keeps it from becoming the base.
    exit: Exit
    # The other end of a bisect.
    passing: str | None = None
    # An expected leak is gone, so the failing build is the bisect's good end.
    is_fix: bool = False
    remarks: list[str] = field(default_factory=list)
    scenario_digest: str = ""
    since: str | None = None
    is_accepted: bool = False
    boundary: str | None = None
    bisect_report: str | None = None

    @property
    def title(self) -> str:
        return f"{self.scenario}/{self.variant} on {', '.join(self.builds)}"

    def continues(self, earlier: "Problem") -> bool:
        """Also when "newest" has moved on to another build beyond the same boundary."""
        subject = (self.scenario, self.variant, self.metric)
        shares_end = self.passing is not None and self.passing == earlier.passing
        return subject == (earlier.scenario, earlier.variant, earlier.metric) and (
            shares_end or not set(self.builds).isdisjoint(earlier.builds)
        )


def key_of(change: Json, side: str = "new_build") -> tuple[str, str, str]:
    return change["scenario"], change["variant"], change[side]


def indexed(changes: list[Json]) -> Changes:
    return {(*key_of(change), change["metric"]): change for change in changes}


class Evidence:
    """Tonight's cases beside the last good night's. `changes` is `compare`'s, of the two."""

    def __init__(self, tonight: Recording, base: Recording, changes: list[Json]) -> None:
        self.tonight, self.base = tonight, base
        self.changes = indexed(changes)
        self.counterparts: dict[Case, Case] = {}
        for change in changes:
            case, old = tonight.cases[key_of(change)], base.cases.get(key_of(change, "base_build"))
            # That an older build, or another kind, does worse is no regression.
            is_alike = old and (old.kind, old.device) == (case.kind, case.device)
            if old and is_alike and (old.build == case.build or old.version <= case.version):
                self.counterparts[case] = old

    def new_builds(self) -> dict[tuple[str, str], list[Case]]:
        """The cases to measure side by side, by their base's build and their own."""
        pairs: dict[tuple[str, str], list[Case]] = {}
        for case, old in self.counterparts.items():
            have_run = old.status == case.status == "measured"
            if old.build != case.build and have_run and case.leaks <= old.leaks:
                pairs.setdefault((old.build, case.build), []).append(case)
        return pairs

    def problems(self, side_by_side: list[Json]) -> list[Problem]:
        measured = indexed(side_by_side)
        found = []
        for case in sorted(self.tonight.cases.values(), key=lambda case: (case.name, case.version)):
            if case.exit is None or case.cause in ("no_libtorch", "interrupted"):
                continue
            own = self.own_problem(case)
            if own and not own.is_accepted:
                found.append(own)
            elif faster := self.faster_leak(case):
                found.append(faster)
            else:
                found += filter(
                    None, [own, self.higher_peak(case, measured), self.slowdown(case, measured)]
                )
        return self.by_boundary(found)

    def own_problem(self, case: Case) -> Problem | None:
        """What `run` objects to. A good night holds such a thing only if it was accepted."""
        if case.exit == Exit.CLEAN:
            return None
        old = self.counterparts.get(case)
        if case.exit == Exit.FINDING:
            text = f"expected {case.expected or 'no leak'}, found {case.outcome}"
            problem = self.problem(case, "leak", text, Exit.FINDING)
            problem.is_accepted = old is not None and (old.exit, old.outcome) == (
                case.exit,
                case.outcome,
            )
        else:
            text = f"no answer: {case.reason or case.outcome}"
            problem = self.problem(case, NO_ANSWER, text, case.exit or Exit.NO_ANSWER)
            was_alike = old is not None and (old.exit, old.cause) == (case.exit, case.cause)
            problem.is_accepted = was_alike and case.exit != Exit.BAD_INPUT
        if problem.is_accepted:
            return problem
        if old and old.build == case.build and old.exit == Exit.CLEAN:
            problem.remarks = [self.what_differs(case)]
        elif case.exit == Exit.FINDING:
            problem.passing, problem.is_fix = self.nearest_passing(case), not case.leaks
            if problem.passing is None:
                opposite = "without" if case.leaks else "with"
                problem.remarks = [f"Not bisected: no build passes {opposite} a leak."]
        return problem

    def faster_leak(self, case: Case) -> Problem | None:
        """A leak that begins is left to the scenario's expectation."""
        old, change = self.counterparts.get(case), self.changes.get((*case.key, "leak"))
        if old and old.leaks and change and change["outcome"] == "regression":
            return self.regression(case, change, "leaks {ratio} times as fast as {base}")
        return None

    def higher_peak(self, case: Case, measured: Changes) -> Problem | None:
        old = self.counterparts.get(case)
        if old is None or case.leaks > old.leaks:
            return None
        change = measured.get((*case.key, "peak"))
        if old.build == case.build:
            # Libraries size their scratch buffers by the processor.
            hardware = {side.circumstances[case.key].hardware for side in (self.base, self.tonight)}
            change = self.changes.get((*case.key, "peak")) if len(hardware) == 1 else None
        if change and change["outcome"] == "regression":
            return self.regression(case, change, "peak is {ratio} times as high as {base}")
        return None

    def slowdown(self, case: Case, measured: Changes) -> Problem | None:
        change = measured.get((*case.key, "time"))
        if change is None or change["outcome"] in ("unchanged", "improvement"):
            return None
        if change["outcome"] == "regression":
            return self.regression(case, change, "takes {ratio} times as long as {base}")
        if change["ratio"] is None:
            text = f"no answer: cannot be timed beside {change['base_build']}: {change['note']}"
            return self.problem(case, NO_ANSWER, text, Exit.NO_ANSWER)
        if change["ratio"] > change["threshold"]:
            text = "may take {ratio} times as long as {base}, but the machine was too noisy to tell"
            return replace(self.regression(case, change, text), exit=Exit.CLEAN)
        return None

    def regression(self, case: Case, change: Json, wording: str) -> Problem:
        is_same_build = change["base_build"] == case.build
        text = wording.format(
            ratio="many" if change["ratio"] is None else f"{change['ratio']:.2f}",
            base="on the last good night" if is_same_build else f"on {change['base_build']}",
        )
        problem = self.problem(case, change["metric"], text, Exit.FINDING)
        if is_same_build:
            return replace(problem, remarks=[self.what_differs(case)])
        return replace(problem, passing=change["base_build"])

    def problem(self, case: Case, metric: str, text: str, exit: Exit) -> Problem:
        digest = hashlib.sha256(
            self.tonight.circumstances[case.key].scenario_text.encode()
        ).hexdigest()
        return Problem(*case.name, metric, [case.build], text, exit, scenario_digest=digest)

    def differences(self, case: Case) -> list[str]:
        """For a case that the base has on the same build."""
        before = self.base.circumstances[case.key]
        return self.tonight.circumstances[case.key].changes_since(before)

    def what_differs(self, case: Case) -> str:
        changes = self.differences(case)
        return "The same build passed on the last good night, so it is not bisected. " + (
            f"What differs: {'; '.join(changes)}."
            if changes
            else "Nothing that is recorded differs. The case may be flaky, or torchleak changed."
        )

    def on_every_build(self, name: tuple[str, str]) -> dict[str, Case]:
        """Oldest first. Tonight's result stands for a build that both nights ran."""
        cases = [
            case for case in (self.base.cases | self.tonight.cases).values() if case.name == name
        ]
        return {
            case.build: case for case in sorted(cases, key=lambda case: (case.version, case.build))
        }

    def nearest_passing(self, case: Case) -> str | None:
        """An older build before a newer one, and one of its own kind before another."""
        passing = [
            other
            for other in self.on_every_build(case.name).values()
            if other.exit == Exit.CLEAN
            and other.leaks != case.leaks
            and other.device == case.device
        ]
        older = [other for other in reversed(passing) if other.version <= case.version]
        candidates = sorted(older or passing, key=lambda other: other.kind != case.kind)
        return candidates[0].build if candidates else None

    def by_boundary(self, problems: list[Problem]) -> list[Problem]:
        """`problems` has one build each, oldest first."""
        merged: dict[object, Problem] = {}
        for problem in problems:
            cases = self.on_every_build((problem.scenario, problem.variant))
            [build] = problem.builds
            is_older = problem.passing and cases[build].version < cases[problem.passing].version
            side = (problem.passing, is_older, problem.is_fix) if problem.passing else problem.text
            key = (
                *cases[build].name,
                problem.metric,
                problem.exit,
                problem.is_accepted,
                side,
                *problem.remarks,
            )
            if key not in merged:
                merged[key] = problem
            elif is_older:
                merged[key] = replace(problem, builds=[build, *merged[key].builds])
            else:
                merged[key].builds.append(build)
        return list(merged.values())


def carry_over(problems: list[Problem], earlier: list[Problem], tonight: str, accept: bool) -> None:
    """Dates each problem and hands it its bisect. Only what was reported before can be accepted."""
    for problem in problems:
        if problem.is_accepted:
            continue
        problem.since = tonight
        for old in filter(problem.continues, earlier):
            problem.since = min(problem.since, old.since or tonight)
            problem.is_accepted |= (accept or old.is_accepted) and problem.exit != Exit.BAD_INPUT
            if bisect_question(old) == bisect_question(problem):
                problem.boundary, problem.bisect_report = old.boundary, old.bisect_report


def bisect_question(problem: Problem) -> tuple[str | None, ...]:
    return problem.passing, problem.builds[0], problem.scenario_digest


def to_bisect(problems: list[Problem]) -> list[Problem]:
    """Those never tried come first, so that a hopeless one cannot use up the cap every night."""
    waiting = [
        problem
        for problem in problems
        if problem.passing
        and problem.exit == Exit.FINDING
        and not (problem.is_accepted or problem.boundary)
    ]
    return sorted(waiting, key=lambda problem: problem.bisect_report is not None)
