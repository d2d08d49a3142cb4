"""All the races against peers, summed up."""

from __future__ import annotations

import statistics
from collections.abc import Iterable

from benchmarks.report import Row, Table, first_fault

CLOSE = 1.1  # Runs differ by about this much, so a smaller lead is none.

Races = dict[str, list[tuple[Row, float]]]  # Each kind of work's cases, with their speed-ups.


def collect(tables: Iterable[Table]) -> Races:
    """The cases under each headline."""
    races: Races = {}
    for table in tables:
        for column, work in table.headlines.items():
            if cases := [(row, row.ratios[column]) for row in table.rows if column in row.ratios]:
                races.setdefault(work, []).extend(cases)
    return races


def summary(races: Races) -> Table:
    """One row for each kind of work."""
    rows = []
    for work, cases in races.items():
        rivals = ", ".join(sorted({row.rival for row, _ in cases}))
        ratios = [ratio for _, ratio in cases]
        mean = statistics.geometric_mean(ratios)
        rows.append(
            Row(
                work,
                {"Cases": str(len(cases)), "Fastest peers": rivals},
                {"Lowest": min(ratios), "Geometric mean": mean, "Highest": max(ratios)},
                first_fault(row.fault for row, _ in cases),
            )
        )
    return Table("Overview", "cmlp's speed-up over the fastest peer in each case.", rows)


def losses(races: Races) -> Table:
    """The cases that cmlp does not clearly win, worst first."""
    rows = [
        Row(work, {"Case": row.label, "Peer": row.rival}, {"Speed-up": ratio}, row.fault)
        for work, cases in races.items()
        for row, ratio in cases
        if ratio < CLOSE
    ]
    rows.sort(key=lambda row: row.ratios["Speed-up"])
    caption = f"{'Every' if rows else 'There is no'} case with a speed-up below {CLOSE}."
    return Table("Lost or level", caption, rows)
