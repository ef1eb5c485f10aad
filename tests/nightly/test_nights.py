"""Whole nights, on the real binary."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

from night.binary import Torchleak
from night.files import Json
from night.history import GOOD_NIGHTS_KEPT, History

SCRIPT = Path(__file__).parents[2] / "scripts/nightly.py"
OLD, NEW = "2.1.2", "2.14.1"

# It leaks before libtorch 2.3.
CENTRE = """
iterations = 200
setup = "x = torch.rand(4, 64, requires_grad=True)"
step = '''
y = x + 1
y.sub_(y.mean(1, keepdim=True))
'''
"""
STEADY = """
iterations = 200
setup = "kept = []"
step = "x = torch.ones(64)"
"""
LEAKING = STEADY.replace("x = torch.ones(64)", "kept.append(torch.ones(64))")
# Ten times the work from libtorch 2.3 on.
SLOWED = """
iterations = 100
setup = '''
x = torch.ones(64)
rounds = 10 if torch.__version__.startswith("2.1.") else 100
'''
step = '''
for _ in range(rounds):
    x.sum()
'''
"""


@dataclass
class Report:
    job: Json
    summary: str
    junit: ElementTree.Element
    folder: Path

    def messages(self, tag: str) -> list[str]:
        return [element.attrib["message"] for element in self.junit.iter(tag)]


class Nights(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.nights = 0

    def write(self, builds: list[str], scenarios: dict[str, str], more: str = "") -> None:
        for name, text in scenarios.items():
            (self.folder / name).write_text(text)
        lists = f"builds = {json.dumps(builds)}\nscenarios = {json.dumps(list(scenarios))}"
        text = f'[jobs.small]\n{lists}\nbisect_over = "matrix"\n{more}'
        (self.folder / "matrix.toml").write_text(text)

    def nightly(self, exit: int, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, str(SCRIPT), *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, exit, done.stdout + done.stderr)
        self.assertNotIn("Traceback", done.stderr)
        return done

    def report(self, path: str) -> Report:
        folder = self.folder / path
        job = json.loads((folder / "night.json").read_text())["jobs"]["small"]
        junit = ElementTree.parse(folder / "junit.xml").getroot()
        return Report(job, (folder / "summary.md").read_text(), junit, folder / "small")

    def night(self, exit: int, *flags: str) -> Report:
        self.nights += 1
        self.nightly(exit, "--matrix=matrix.toml", f"--out={self.nights}", *flags)
        return self.report(f"{self.nights}/report")

    def test_a_leak_is_bisected_once_and_fails_every_night_until_it_is_accepted(self) -> None:
        scenarios = {"-centre $(x) <b>.toml": CENTRE}
        self.write([NEW], scenarios)
        self.assertTrue(self.night(0).job["recorded"])

        self.write([OLD, NEW], scenarios)
        first = self.night(1, "--accept")
        [problem] = first.job["problems"]
        self.assertEqual(problem["boundary"], f"gone between {OLD} and {NEW}")
        self.assertIn(f"a leak was fixed between {OLD} and {NEW}", first.summary)
        self.assertIn(r"-centre \$(x) &lt;b&gt;/default", first.summary)
        [failure] = first.messages("failure")
        self.assertIn("expected no leak, found leak", failure)

        second = self.night(1)
        self.assertEqual((second.job["recorded"], second.job["problems"]), (False, [problem]))
        self.assertIn("| since 20", second.summary)
        self.assertFalse((second.folder / "bisect").exists())

        self.nightly(0, "conclude", str(self.nights), "--accept")
        later = self.night(0)
        self.assertEqual((later.job["recorded"], later.messages("failure")), (True, []))
        self.assertIn("accepted", later.messages("skipped")[0])

    def test_a_slower_new_build_is_confirmed_side_by_side_and_the_cap_holds(self) -> None:
        self.write([OLD], {"slowed.toml": SLOWED})
        self.night(0, "--history=elsewhere")
        baseline = 'baseline = "1/report/small/run"\nmax_bisects = 0\nthreshold_percent = 50'
        self.write([NEW], {"slowed.toml": SLOWED}, baseline)
        report = self.night(1)
        [failure] = report.messages("failure")
        self.assertIn(f"times as long as on {OLD}", failure)
        self.assertIn(f"{OLD} and {NEW} side by side", report.summary)
        self.assertIn("Not bisected tonight: max_bisects is 0", report.summary)

    def test_the_same_build_failing_says_what_differs_and_its_repair_is_noticed(self) -> None:
        self.write([NEW], {"loop.toml": STEADY})
        self.night(0)
        self.write([NEW], {"loop.toml": LEAKING})
        self.assertIn("What differs: the scenario was edited.", self.night(1).summary)
        self.write([NEW], {"loop.toml": STEADY})
        repaired = self.night(0)
        self.assertIn("No longer found: loop/default", repaired.summary)
        # The leak and the peak each came and went.
        self.assertIn("Nights: 3; change points: 4.", repaired.summary)
        page = (repaired.folder / "history/index.html").read_text()
        self.assertRegex(page, r"a leak of (\d+ B)/iter began.*a leak of \1/iter ended")

    def test_a_missing_shard_keeps_the_night_out_of_the_history_until_it_is_run(self) -> None:
        self.write([NEW], {"a.toml": STEADY, "b.toml": STEADY}, "shards = 2")
        plan = json.loads(self.nightly(0, "plan", "night", "--matrix=matrix.toml").stdout)
        self.assertEqual([shard["index"] for shard in plan["shards"]], [1, 2])
        self.nightly(0, "shard", "night", "1")
        self.nightly(3, "conclude", "night", "--accept")
        partial = self.report("night/report")
        self.assertEqual(partial.messages("error"), ["shard 2/2 is missing"])
        self.assertFalse(partial.job["recorded"])

        self.nightly(0, "shard", "night", "2")
        self.nightly(0, "conclude", "night")
        whole = self.report("night/report-2")
        self.assertEqual((whole.job["recorded"], whole.junit.get("tests")), (True, "2"))
        self.assertIn("Nights: 1;", whole.summary)
        self.assertEqual(len(json.loads((whole.folder / "run/bencher.json").read_text())), 2)

    def test_a_job_for_a_missing_device_does_not_pass(self) -> None:
        self.write([NEW], {"loop.toml": STEADY}, 'device = "cuda:99"')
        report = self.night(3)
        self.assertIn("Job small: NOT RUN", report.summary)
        self.assertIn("--device cuda", report.messages("error")[0])

    def test_a_build_that_cannot_be_had_is_a_gap_that_cannot_be_accepted(self) -> None:
        self.write(["./not-built"], {"loop.toml": STEADY})
        self.night(3)
        self.assertIn("not-built", self.night(3, "--accept").messages("error")[0])

    def test_the_history_drops_its_oldest_nights_and_no_file_of_the_users(self) -> None:
        self.write([NEW], {"loop.toml": STEADY})
        run = self.night(0).folder / "run"
        history, torchleak = History(self.folder / "long"), Torchleak(os.environ["TORCHLEAK"])
        nights = [f"night-{number:02}" for number in range(GOOD_NIGHTS_KEPT + 2)]
        with contextlib.redirect_stderr(io.StringIO()):
            for night in nights:
                history.record(torchleak, run, night)
                (history.folder / nights[0] / "notes.txt").touch()
        self.assertEqual(History(history.folder).good_nights, nights[2:])
        self.assertEqual(os.listdir(history.folder / nights[0]), ["notes.txt"])
        self.assertFalse((history.folder / nights[1]).exists())

        with (
            contextlib.redirect_stderr(io.StringIO()),
            patch("night.history.RECENT_NIGHTS_KEPT", 2),
        ):
            kept = [history.add_recent(torchleak, run, night) for night in nights[1:4]][-1]
        self.assertEqual(kept, sorted((history.folder / "recent").iterdir()))
        self.assertEqual([folder.name for folder in kept], nights[2:4])

    def test_bad_input_names_its_cause_and_touches_nothing(self) -> None:
        def refusal(*arguments: str) -> str:
            return self.nightly(2, *arguments).stderr

        self.write([NEW], {"loop.toml": STEADY})
        before = sorted(self.folder.iterdir())
        self.assertIn("there is no matrix file .ci/matrix.toml", refusal())
        self.assertIn("cannot run nowhere", refusal("--torchleak=nowhere"))
        self.assertIn("is not empty", refusal("plan", ".", "--matrix=matrix.toml"))
        self.assertIn("has no plan.json", refusal("conclude", "."))
        self.write([NEW], {"loop.toml": STEADY}, 'baseline = "gone"')
        self.assertIn("gone is not a run folder", refusal("--matrix=matrix.toml"))
        self.write([NEW], {"loop.toml": "stepp = 1"})
        self.assertIn("jobs.small.scenarios", refusal("--matrix=matrix.toml"))
        self.assertEqual(sorted(self.folder.iterdir()), before)
