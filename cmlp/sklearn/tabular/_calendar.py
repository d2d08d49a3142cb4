"""The parts of a date, from its seconds since 1970."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from cmlp.sklearn.tabular._table import Array

DAY = 86_400
ERA = 146_097  # Days in 400 years, after which the calendar repeats.
YEAR = ERA * DAY // 400
BINS, FALSE_ALARMS = 31, 0.01  # In the test of whether a pattern recurs.


class Cycle(NamedTuple):
    """`abs((seconds + shift) % period - turn)`. With a turn at half the period, it never jumps."""

    period: int
    shift: int = 0
    turn: int = 0

    def __call__(self, seconds: Array) -> Array:
        phases: Array = abs((seconds + self.shift) % self.period - self.turn)
        return phases


class DayOf(NamedTuple):
    """Whole days since the start of the week, month or year: "W", "M" or "Y"."""

    unit: str

    def __call__(self, seconds: Array) -> Array:
        day = np.fmax(seconds // DAY % ERA, 0).astype(np.intp)
        days: Array = days_of(self.unit)[day] + 0 * seconds  # A gap stays one.
        return days


Part = Cycle | DayOf


@cache
def days_of(unit: str) -> Array:
    days = np.arange(ERA).astype("M8[D]")
    return np.array(days - days.astype(f"M8[{unit}]"), np.int16)


SEASONS = Cycle(YEAR, 0, YEAR // 2), Cycle(YEAR, YEAR // 4, YEAR // 2)
MONTHLY, WEEKLY, DAILY = DayOf("M"), DayOf("W"), Cycle(DAY)


def parts_for(seconds: Array) -> list[Part]:
    """Within a single year, a season cannot be told from a trend."""
    has_seasons = np.nanmax(seconds) - np.nanmin(seconds) > YEAR
    return [*(SEASONS if has_seasons else ()), MONTHLY, WEEKLY, DAILY]


def recurs(part: Part, seconds: Array, signals: Iterable[Array]) -> bool:
    """Whether a part explains more of the days' mean signals than chance would.

    Each day counts once, as its rows share its accidents. Weeks and days repeat often enough to
    need no test.
    """
    if part in (WEEKLY, DAILY):
        return True
    dated = ~np.isnan(seconds)
    days, day, rows = np.unique(seconds[dated] // DAY, return_inverse=True, return_counts=True)
    means = np.transpose([np.bincount(day, signal[dated]) / rows for signal in signals])
    allowed_for = np.column_stack([days - days.mean(), days[:, None] % 7 == np.arange(7)])
    means -= allowed_for @ np.linalg.lstsq(allowed_for, means, rcond=None)[0]
    values = part(days * DAY)
    bins = np.unique(values * BINS // (values.max() + 1), return_inverse=True)[1]
    between = max(
        (np.bincount(bins, each) ** 2 / np.bincount(bins)).sum() / (each.var() + 1e-12)
        for each in means.T
    )
    return bool(chdtrc(max(bins.max(), 1), between) * means.shape[1] < FALSE_ALARMS)
