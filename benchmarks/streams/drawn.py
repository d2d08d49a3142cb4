"""Seeded streams whose truth is known. Defaults are chosen on seeds below 10,000."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import problems
from benchmarks.problems import Array, Problem

ROWS = 5000
TAPS = 16


def regressions(first_seed: int) -> Iterator[Problem]:
    """Those of `problems.draw` with the squared error and at least 2,000 rows."""
    drawn = map(problems.draw, itertools.count(first_seed))
    return (p for p in drawn if p.loss == "squared_error" and len(p.x) >= 2000)


def with_lags(series: Array, lags: int) -> tuple[Array, Array]:
    windows = sliding_window_view(series, lags + 1)
    return windows[:, :-1], windows[:, -1:]


def random_walk(seed: int) -> tuple[Array, Array]:
    """Its last 1 to 8 values, and the next. For odd seeds the steps have heavy tails."""
    rng = np.random.default_rng(seed)
    steps = rng.standard_t(4, ROWS) if seed % 2 else rng.normal(size=ROWS)
    walk = 10 ** rng.uniform(-2, 3) * (rng.uniform(0, 1000) + steps.cumsum())
    return with_lags(walk, int(rng.integers(1, 9)))


def counter(seed: int) -> tuple[Array, Array]:
    """An odometer, which for odd seeds stands still half the time."""
    rng = np.random.default_rng(seed)
    steps = rng.gamma(rng.uniform(0.5, 4), size=ROWS) * (rng.random(ROWS) < 1 - seed % 2 / 2)
    total = 10 ** rng.uniform(-1, 2) * (rng.uniform(0, 10_000) + steps.cumsum())
    return with_lags(total, int(rng.integers(1, 9)))


def coloured_filter(seed: int) -> tuple[Array, Array]:
    """`TAPS` values of an autoregression, and a sum of them with noise 30 dB below it."""
    rng = np.random.default_rng(seed)
    pole = rng.uniform(0.9, 0.99)
    shocks = rng.normal(size=ROWS + TAPS - 1)
    signal = np.array(list(itertools.accumulate(shocks, lambda x, shock: pole * x + shock)))
    x = sliding_window_view(signal, TAPS)
    clean = x @ rng.normal(size=(TAPS, 1))
    return x, clean + 10**-1.5 * clean.std() * rng.normal(size=clean.shape)
