"""Bisects a job's problems, up to its cap."""

from pathlib import Path

from .binary import Torchleak
from .exits import Stop
from .files import Json, new_folder
from .matrix import Job
from .problems import Evidence, Problem, to_bisect


def bisect_all(
    torchleak: Torchleak, job: Job, evidence: Evidence, problems: list[Problem], folder: Path
) -> None:
    waiting = to_bisect(problems)
    for problem in waiting[: job.max_bisects]:
        case = evidence.tonight.cases[problem.scenario, problem.variant, problem.builds[0]]
        flags = [*bisect_flags(job, evidence, problem), f"--out={new_folder(folder / 'bisect')}"]
        try:
            found = torchleak.call(
                "bisect", flags, [evidence.tonight.target(case, job.scenarios)]
            ).document
        except Stop as stop:
            problem.remarks.append(f"The bisect failed: {stop}")
            problem.bisect_report = ""
            continue
        problem.bisect_report = Path(found["report"]).read_text(encoding="utf-8")
        problem.boundary = ", ".join(map(boundary_text, found["boundaries"])) or None
    for problem in waiting[job.max_bisects :]:
        problem.remarks.append(f"Not bisected tonight: max_bisects is {job.max_bisects}.")


def bisect_flags(job: Job, evidence: Evidence, problem: Problem) -> list[str]:
    ends = [str(problem.passing), problem.builds[0]]
    good, bad = reversed(ends) if problem.is_fix else ends
    flags = [
        f"--variant={problem.variant}",
        f"--metric={problem.metric}",
        f"--good={good}",
        f"--bad={bad}",
    ]
    flags += [job.device_flag, job.threshold_flag]
    if job.bisect_over == "matrix":
        builds = list(evidence.on_every_build((problem.scenario, problem.variant)))
        first, last = sorted(map(builds.index, ends))
        flags += [f"--builds={build}" for build in builds[first : last + 1]]
    return flags


def boundary_text(boundary: Json) -> str:
    if boundary["is_fix"]:
        return f"gone between {boundary['bad']} and {boundary['good']}"
    return f"appeared between {boundary['good']} and {boundary['bad']}"
