"""The matrix file, read and checked."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .exits import Stop

NEWEST = re.compile(r"pip:newest|newest(\+cuda|\+cu\d{3})?")
RELEASE = re.compile(r"pip:\d+\.\d+(\.\d+)?|\d+\.\d+(\.\d+)?(\+cpu|\+cu\d{3})?")
# It names folders, artifacts and caches.
JOB_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}")
# GitHub's limit for one matrix.
MAX_SHARDS = 256


@dataclass(frozen=True)
class Job:
    name: str
    builds: list[str]
    scenarios: list[str]
    device: str = "cpu"
    shards: int = 1
    runner: list[str] = field(default_factory=lambda: ["ubuntu-24.04"])
    baseline: str | None = None
    threshold_percent: float = 10
    max_bisects: int = 4
    bisect_over: str = "releases"

    @property
    def device_flag(self) -> str:
        return f"--device={self.device}"

    @property
    def threshold_flag(self) -> str:
        return f"--threshold={self.threshold_percent}%"


def is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


def is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and value != [] and all(map(is_text, value))


RULES: dict[str, tuple[Callable[[object], object], str]] = {
    "builds": (is_list_of_text, 'a list of strings, such as ["2.10.0", "newest"]'),
    "scenarios": (is_list_of_text, 'a list of strings, such as ["scenarios"]'),
    "device": (
        lambda value: isinstance(value, str) and re.fullmatch(r"cpu|cuda(:\d+)?", value),
        '"cpu", "cuda" or "cuda:N"',
    ),
    "shards": (
        lambda value: type(value) is int and 1 <= value <= MAX_SHARDS,
        f"a whole number from 1 to {MAX_SHARDS}",
    ),
    "runner": (is_list_of_text, 'a list of labels, such as ["self-hosted", "gpu"]'),
    "baseline": (is_text, 'a run folder, such as "results/baseline"'),
    "threshold_percent": (
        lambda value: isinstance(value, int | float) and value is not True and 1 <= value < 1e6,
        "a number from 1, such as 10",
    ),
    "max_bisects": (lambda value: type(value) is int and value >= 0, "a whole number from 0"),
    "bisect_over": (lambda value: value in ("releases", "matrix"), '"releases" or "matrix"'),
}


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f"did you mean `{nearest[0]}`?" if nearest else f"expected one of {', '.join(known)}"


def read_matrix(path: Path) -> list[Job]:
    try:
        return parse_matrix(path.read_bytes())
    except FileNotFoundError:
        raise Stop(f"there is no matrix file {path}; name one with --matrix") from None
    except Stop as stop:
        raise Stop(f"{path}: {stop}") from None


def parse_matrix(content: bytes) -> list[Job]:
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Stop("it is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise Stop(f"it is not valid TOML: {error}") from None
    for key in document:
        if key != "jobs":
            help = "it belongs under [jobs.NAME]" if key in RULES else suggestion(key, ["jobs"])
            raise Stop(f"unknown key `{key}`; {help}")
    jobs = document.get("jobs")
    if not isinstance(jobs, dict) or not jobs:
        raise Stop("expected at least one job, as a table such as [jobs.cpu]")
    return [parse_job(name, table) for name, table in jobs.items()]


def parse_job(name: str, table: object) -> Job:
    if not JOB_NAME.fullmatch(name):
        raise Stop(f"the job name {name!r} must be up to 60 letters, digits, `-` and `_`")
    if not isinstance(table, dict):
        raise Stop(f"jobs.{name} must be a table; a job begins with a line such as [jobs.cpu]")
    for key, value in table.items():
        if key not in RULES:
            raise Stop(f"unknown key `{key}` in [jobs.{name}]; {suggestion(key, RULES)}")
        is_valid, expected = RULES[key]
        if not is_valid(value):
            raise Stop(f"jobs.{name}.{key} must be {expected}, not {value!r}")
    for key in ("builds", "scenarios"):
        if key not in table:
            raise Stop(f"[jobs.{name}] needs `{key}`: {RULES[key][1]}")
    for build in table["builds"]:
        if not (NEWEST.fullmatch(build) or RELEASE.fullmatch(build) or "/" in build):
            raise Stop(
                f"jobs.{name}.builds has {build!r}; expected a build such as 2.10.0, 2.10.0+cu129 "
                "or pip:2.16.0, a path with a `/`, newest, newest+cuda, newest+cu129 or pip:newest"
            )
    return Job(name, **table)
