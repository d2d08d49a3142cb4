"""Results, the targets that they are held to, and their Markdown."""

from __future__ import annotations

from dataclasses import dataclass, field

MUST_SHARE, AIM_SHARE = 0.85, 0.90


@dataclass(frozen=True)
class Target:
    """A floor for a score, or a ceiling if `at_most`.

    With `or_peak`, coming close to the arithmetic peak meets it too.
    """

    must: float
    aim: float | None = None
    at_most: bool = False
    or_peak: bool = False

    def judge(self, score: float, share_of_peak: float) -> str:
        """The highest level that is met."""
        for level, bound, share in (("aim", self.aim, AIM_SHARE), ("must", self.must, MUST_SHARE)):
            if bound is None:
                continue
            within = score <= bound if self.at_most else score >= bound
            if within or (self.or_peak and share_of_peak >= share):
                return f"{level} met"
        return "**missed**"

    def cells(self) -> list[str]:
        """The must and the aim, as text."""
        sign = "≤" if self.at_most else "≥"
        return ["" if bound is None else f"{sign} {bound:g}" for bound in (self.must, self.aim)]


@dataclass
class Row:
    """Figures by column, with None for a missing library, and the score drawn from them."""

    label: str
    figures: dict[str, float | None] = field(default_factory=dict)
    score: float | None = None
    target: Target | None = None
    at_peak: float | None = None  # The figure that one core's arithmetic peak would give.
    fault: str = ""  # Why the score does not count.

    def verdict(self) -> str:
        """Whether the target is met."""
        if self.fault:
            return f"**{self.fault}**"
        if self.score is None or self.target is None:
            return ""
        own = self.figures.get("cmlp")
        return self.target.judge(self.score, self.at_peak / own if self.at_peak and own else 0)

    def cells(self, columns: list[str]) -> list[str]:
        """The row as text."""
        score = "" if self.score is None else number(self.score)
        bounds = self.target.cells() if self.target else ["", ""]
        return [self.label, *map(self._figure, columns), score, *bounds, self.verdict()]

    def _figure(self, column: str) -> str:
        if column not in self.figures:
            return ""
        value = self.figures[column]
        if value is None:
            return "missing"
        if self.at_peak is None:
            return number(value)
        share = 100 * self.at_peak / value
        return f"{number(value)} ({number(share, digits=2)}%)"


@dataclass
class Table:
    """Rows, under a caption that gives their unit and how they were measured."""

    title: str
    caption: str
    rows: list[Row]
    score_name: str = "Speed-up"

    def markdown(self) -> str:
        """The table with its heading, aligned so that it reads as plain text too."""
        columns = list(dict.fromkeys(name for row in self.rows for name in row.figures))
        lines = [["", *columns, self.score_name, "Must", "Aim", "Result"]]
        lines += [row.cells(columns) for row in self.rows]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return f"## {self.title}\n\n{self.caption}\n\n{body}\n"


def number(value: float, digits: int = 3) -> str:
    """A few significant digits, without an exponent."""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(0, digits - 1 - exponent)}f}"
