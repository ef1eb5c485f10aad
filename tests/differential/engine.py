"""Runs snippets in torchleak, through its command line and scenario files alone."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from compare import parse
from topics import COMMON, Outcome, Snippet, Topic

_TIMEOUT_SECONDS = 600  # The first use of a libtorch compiles the bridge.
_MARK = re.compile(r"^@@(begin|value) (\w+) ?(.*)$", re.MULTILINE)


def _scenario(topic: Topic, snippets: list[Snippet]) -> tuple[str, list[range]]:
    """A scenario that runs the snippets in order, and the lines on which each is defined."""
    text = f"device = 'cpu'\nstep = 'pass'\nsetup = '''\n{COMMON}{topic.shared}"
    spans = []
    for snippet in snippets:
        first = text.count("\n") + 1
        text += snippet.code
        spans.append(range(first, text.count("\n") + 1))
    for name in (snippet.function for snippet in snippets):
        text += f'print("@@begin {name}")\nprint("@@value {name}", evaluate({name}))\n'
    return text + "'''\n", spans


@dataclass(frozen=True)
class Engine:
    binary: Path
    torch: str

    def _launch(self, scenario: str) -> tuple[str, str | None]:
        """What the scenario printed, and why it did not run to its end, if it did not."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "snippets.toml"
            path.write_text(scenario)
            command = [str(self.binary), "run", str(path), "-n", "1", "--json"]
            command += ["--torch", self.torch, "--out", f"{folder}/run"]
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, check=False
            )
        if not done.stdout.strip():
            return done.stderr, f"exit code {done.returncode}: {done.stderr[-1000:]}"
        [case] = json.loads(done.stdout)["cases"]
        return done.stderr, None if case["status"] == "measured" else str(case["reason"])

    def _attempt(self, topic: Topic, snippets: list[Snippet]) -> dict[str, Outcome]:
        """Runs snippets until one fails. At least one of them gets an outcome."""
        scenario, spans = _scenario(topic, snippets)
        printed, reason = self._launch(scenario)
        outcomes = {}
        for kind, name, text in _MARK.findall(printed):
            finished = kind == "value"
            outcomes[name] = Outcome(parse(text)) if finished else Outcome(error=str(reason))
        if outcomes:
            if reason is not None and not any(outcome.error for outcome in outcomes.values()):
                outcomes[name] = Outcome(error=f"the run failed after this snippet: {reason}")
            return outcomes
        # The scenario was rejected. Blame the snippet on the reported line, or else all of them.
        refused = Outcome(error=f"did not start: {reason}", started=False)
        lines = [int(line) for line in re.findall(r"snippets\.toml:(\d+)", str(reason))]
        blamed = [s for s, span in zip(snippets, spans, strict=True) if set(lines) & set(span)]
        return {snippet.function: refused for snippet in blamed or snippets}

    def run(self, topic: Topic) -> list[Outcome]:
        outcomes: dict[str, Outcome] = {}
        while pending := [s for s in topic.snippets if s.function not in outcomes]:
            outcomes |= self._attempt(topic, pending)
        return [outcomes[snippet.function] for snippet in topic.snippets]
