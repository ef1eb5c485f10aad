"""The table of results."""

import statistics
from dataclasses import dataclass


@dataclass
class Row:
    label: str
    values: list[float]
    # What the ratio is made of.
    detail: str = ""
    most: float | None = None
    unit: str = ""

    @property
    def value(self) -> float:
        return statistics.median(self.values)

    @property
    def is_missed(self) -> bool:
        return self.most is not None and self.value > self.most

    def cells(self) -> list[str]:
        def shown(value: float) -> str:
            return f"{value:.0f} {self.unit}" if self.unit else f"{value:.3f}"

        spread = f"{shown(min(self.values))} to {shown(max(self.values))}"
        target = ["", ""]
        if self.most is not None:
            target = [shown(self.most), "MISSED" if self.is_missed else "met"]
        return [self.label, shown(self.value), spread, *target, self.detail]


def markdown(rows: list[Row]) -> str:
    head = [["", "Median", "Range", "At most", "", "Of"], ["---"] * 6]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in head + [row.cells() for row in rows])
