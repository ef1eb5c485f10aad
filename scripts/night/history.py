"""One job's memory between nights: its last nights, good or not, and the problems still open."""

import contextlib
import shutil
from dataclasses import asdict
from pathlib import Path

from .binary import Torchleak
from .exits import Exit, Stop
from .files import new_folder, read_json, write_json
from .problems import Problem

GOOD_NIGHTS_KEPT = 7
RECENT_NIGHTS_KEPT = 30
COMPACT_FILES = ["manifest.json", "cases.tar.zst", "summary.md"]


def remove_night(folder: Path) -> None:
    for file in COMPACT_FILES:
        (folder / file).unlink(missing_ok=True)
    # It stays if someone put a file of their own in it.
    with contextlib.suppress(OSError):
        folder.rmdir()


class History:
    def __init__(self, folder: Path) -> None:
        self.folder, self.state_file = folder, folder / "state.json"
        # Folder names, oldest first.
        self.good_nights: list[str] = []
        self.open_problems: list[Problem] = []
        if self.state_file.exists():
            state = read_json(self.state_file)
            try:
                self.good_nights = [Path(name).name for name in state["good_nights"]]
                self.open_problems = [
                    Problem(**saved | {"exit": Exit(saved["exit"])})
                    for saved in state["open_problems"]
                ]
            except (KeyError, TypeError, ValueError) as error:
                raise Stop(f"{self.state_file} is not a history of this script: {error}") from None

    @property
    def last_good_night(self) -> Path | None:
        return self.folder / self.good_nights[-1] if self.good_nights else None

    def record(self, torchleak: Torchleak, run: Path, night: str) -> None:
        if night not in self.good_nights:
            folder = new_folder(self.folder / night)
            torchleak.call("report", ["--compact", f"--out={folder}"], [run])
            self.good_nights = sorted([*self.good_nights, folder.name])
        expired = self.good_nights[:-GOOD_NIGHTS_KEPT]
        self.good_nights = self.good_nights[-GOOD_NIGHTS_KEPT:]
        self.keep_open([])
        for name in expired:
            remove_night(self.folder / name)

    def add_recent(self, torchleak: Torchleak, run: Path, night: str) -> list[Path]:
        """Keeps a night for the history page, which must show the failed ones too. Returns all."""
        recent = self.folder / "recent"
        # A night that is concluded again takes the place of its earlier form.
        remove_night(recent / night)
        kept_as = new_folder(recent / night)
        if night in self.good_nights:
            for file in reversed(COMPACT_FILES):
                shutil.copy(self.folder / night / file, kept_as)
        else:
            torchleak.call("report", ["--compact", f"--out={kept_as}"], [run])
        nights = sorted(manifest.parent for manifest in recent.glob("*/manifest.json"))
        # An empty manifest is the claim of a job that was killed.
        whole = [folder for folder in nights if (folder / "manifest.json").stat().st_size > 0]
        kept = whole[-RECENT_NIGHTS_KEPT:]
        for folder in set(nights) - set(kept):
            remove_night(folder)
        return kept

    def keep_open(self, problems: list[Problem]) -> None:
        self.open_problems = problems
        self.folder.mkdir(parents=True, exist_ok=True)
        state = {"good_nights": self.good_nights, "open_problems": list(map(asdict, problems))}
        write_json(self.state_file, state)
