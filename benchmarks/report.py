"""Results and their Markdown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

Figure = float | str | None  # None stands for a missing library.


@dataclass
class Row:
    """Figures by column, and the ratios drawn from them."""

    label: str
    figures: dict[str, Figure] = field(default_factory=dict)
    ratios: dict[str, float] = field(default_factory=dict)
    fault: str = ""  # Why the row does not count.
    rival: str = ""  # The fastest peer.
    at_peak: float | None = None  # The time that one core's arithmetic peak would give.

    def cells(self, with_peak: bool) -> dict[str, str]:
        """The row as text, by column."""
        cells = {"": self.label + (f" (**{self.fault}**)" if self.fault else "")}
        cells |= {name: _text(figure) for name, figure in self.figures.items()}
        cells |= {name: f"{number(ratio)}x" for name, ratio in self.ratios.items()}
        if with_peak and self.at_peak:
            cells["Of peak"] = f"{self.at_peak / float(next(iter(self.figures.values()))):.0%}"
        return cells


@dataclass
class Table:
    """Rows, under a caption that gives their unit and how they were measured."""

    title: str
    caption: str
    rows: list[Row]
    headlines: dict[str, str] = field(default_factory=dict)  # Ratios' names in the overview.

    def markdown(self) -> str:
        """The table in full, with its heading."""
        return f"## {self.title}\n\n{self.body(with_peak=True)}\n"

    def body(self, with_peak: bool = False) -> str:
        """The caption and the rows, aligned so that they read as plain text too."""
        if not self.rows:
            return self.caption
        rows = [row.cells(with_peak) for row in self.rows]
        columns = list(dict.fromkeys(name for row in rows for name in row))
        lines = [columns, *([row.get(name, "") for name in columns] for row in rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        grid = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return f"{self.caption}\n\n{grid}"


def microseconds(seconds: dict[str, float]) -> dict[str, Figure]:
    """Times as a row's figures."""
    return {name: 1e6 * time for name, time in seconds.items()}


def first_fault(faults: Iterable[str]) -> str:
    """Empty if they all are."""
    return next(filter(None, faults), "")


def number(value: float, digits: int = 3) -> str:
    """A few significant digits, without an exponent."""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(0, digits - 1 - exponent)}f}"


def _text(figure: Figure) -> str:
    if figure is None:
        return "missing"
    return figure if isinstance(figure, str) else number(figure)
