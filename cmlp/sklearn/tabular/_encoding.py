"""From cells to the networks' inputs, in two steps.

Cells are first condensed to a few float32 values each, and those are then expanded to a few dozen
inputs. A large table stays condensed, and only the rows in use are expanded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from scipy.special import chdtrc

from cmlp.sklearn.tabular import _values
from cmlp.sklearn.tabular._table import Array, Table, as_objects

MOST_BINS, MOST_LEVELS = 24, 64  # For one column.
MOST_FLAGS = 2048  # The columns of a wide table share this many.
MOST_BINNED = 100  # Of more numbers than this, only those that show a signal get bins.
QUIET_COLUMNS = 3
SCREENING_BINS, FALSE_ALARMS = 8, 0.05  # The second is for all the columns together.
BIN_HEIGHT = 0.8
SOFT_LIMIT, HARD_LIMIT = 3, 1000  # In interquartile ranges from the median.
LARGEST = 1e300  # Differences of numbers up to this size cannot overflow.
PRIOR_ROWS = 10  # A level's mean target is drawn to the overall mean as if by this many rows.
BLOCK_VALUES = 2**20  # Inputs are made this many at a time, to bound the temporary arrays.
MOST_KEPT_VALUES = 2**26


@dataclass(frozen=True)
class Supervision:
    """What is known of the training rows, apart from their cells."""

    targets: Array  # (rows,) class indices, or (rows, outputs) standardised numbers.
    weights: Array  # Their mean is 1.
    folds: Array

    def signals(self) -> Iterator[Array]:
        """Each target, or each class's indicator, with mean 0 and variance 1."""
        if self.targets.ndim == 2:
            yield from self.targets.T
            return
        for label, share in enumerate(np.bincount(self.targets, self.weights) / len(self.weights)):
            if share > 0:
                yield ((self.targets == label) - share) / np.sqrt(share * (1 - share))


class Numbers:
    """Each gives its softly clipped value, a flag if it had gaps, and its place among quantiles.

    The place becomes one ramp for each bin, so that one unit can take any shape along the column
    (Gorishniy, Rubachev and Babenko, arXiv:2203.05556).
    """

    def __init__(self, values: Array, known: Supervision) -> None:
        quantiles = np.reshape([_quantiles(column) for column in values.T], (-1, MOST_BINS + 1))
        lowest, lower, self.median, upper, highest = quantiles.T[:: MOST_BINS // 4]
        span = highest - lowest
        self.varying = np.flatnonzero(span)
        self.spread = np.where(upper > lower, upper - lower, span / 2)[self.varying]
        gaps = np.isnan(values)
        self.gappy = np.flatnonzero(gaps.any(0) & ~gaps.all(0))

        binned, self.gains = _screen(values, quantiles, self.varying, known)
        edges = {column: np.unique(quantiles[column]) for column in binned}
        self.edges = {column: edges[column] for column in edges if len(edges[column]) > 2}
        self.bins = [len(edges) - 1 for edges in self.edges.values()]

    def condense(self, values: Array) -> tuple[Array, Array]:
        """Values that are inputs as they stand, and places from 0 to the number of bins."""
        gaps = np.isnan(values)
        values = np.where(gaps, self.median, values).clip(-LARGEST, LARGEST)
        reach = HARD_LIMIT * self.spread
        scaled = (values - self.median)[:, self.varying].clip(-reach, reach) / self.spread
        places = np.empty((len(values), len(self.edges)), np.float32)
        for index, (column, edges) in enumerate(self.edges.items()):
            places[:, index] = np.interp(values[:, column], edges, np.arange(len(edges)))
        clipped = self.gains * scaled / np.hypot(1, scaled / SOFT_LIMIT)
        return np.hstack([clipped, gaps[:, self.gappy]], dtype=np.float32), places


class Levels:
    """One column's categories, coded from the commonest on. Unknown ones are -1.

    The commonest are flagged. If that leaves some out, each level also gives its mean target.
    """

    def __init__(self, values: Array, name: Hashable, most: int) -> None:
        self.name = name
        counts = Counter(_values.hashable(values, name)).most_common()
        repeated = sum(count > 1 for _, count in counts) if len(counts) > 1 else 0
        self.flags, self.has_means = min(repeated, most), repeated > most
        kept = counts if self.has_means else counts[:repeated]
        self.levels = len(kept)
        codes = {level: code for code, (level, _) in enumerate(kept)}
        self.codes = {_other_spelling(level): code for level, code in codes.items()} | codes
        self.means = np.empty((self.levels + 1, 0), np.float32)

    def encode(self, values: Array) -> Array:
        try:
            return np.fromiter(map(self.codes.get, values, repeat(-1)), np.intp, len(values))
        except TypeError:
            _values.hashable(values, self.name)
            raise

    def learn_means(self, codes: Array, known: Supervision) -> Array:
        """Returns the training rows' means, each from the other folds: its own would leak."""
        shape = known.folds.max() + 1, self.levels + 1

        def totals(values: Array) -> Array:  # (folds, levels)
            bins = known.folds * shape[1] + codes
            return np.bincount(bins, values, shape[0] * shape[1]).reshape(shape)

        rows, means, unleaked = totals(known.weights), [], []
        for signal in known.signals():
            sums = totals(known.weights * signal)
            means.append(sums.sum(0) / (rows.sum(0) + PRIOR_ROWS))
            others = (sums.sum(0) - sums) / (rows.sum(0) - rows + PRIOR_ROWS)
            unleaked.append(others[known.folds, codes])
        self.means = np.array(means, np.float32).T
        return np.array(unleaked, np.float32).T


@dataclass(frozen=True)
class Condensed:
    """Rows that expand to inputs when indexed, as if they were the matrix of inputs."""

    encoder: Encoder
    plain: Array
    places: Array
    codes: Array

    def __len__(self) -> int:
        return len(self.plain)

    def __getitem__(self, rows: Array | slice) -> Array:
        return self.encoder.expand(self.plain[rows], self.places[rows], self.codes[rows])


class Encoder:
    """Learns how to read each column of a table."""

    def fit(self, table: Table, categories: set[Hashable], known: Supervision) -> Array | Condensed:
        """Returns the inputs of the training rows."""
        self.names = table.labels
        self.kinds = [
            "category" if name in categories else _values.kind_of(table.cells([column])[:, 0], name)
            for column, name in enumerate(self.names)
        ]
        self._columns = {
            kind: np.flatnonzero(np.array(self.kinds) == kind)
            for kind in ("number", "date", "category")
        }
        self._names = {kind: [self.names[c] for c in self._columns[kind]] for kind in self._columns}
        values, labels = self._read(table)
        self._numbers = Numbers(values, known)
        most = int(np.clip(MOST_FLAGS // max(len(labels), 1), 2, MOST_LEVELS))
        self._levels = [
            Levels(column, name, most)
            for column, name in zip(labels, self._names["category"], strict=True)
        ]
        rows = self._condense(values, labels, known)
        self._lay_out(rows)
        return rows[:] if len(rows) * self.width <= MOST_KEPT_VALUES else rows

    def blocks(self, table: Table) -> Iterator[Array]:
        """The inputs of new rows, some at a time."""
        step = max(1, BLOCK_VALUES // self.width)
        for start in range(0, len(table), step):
            yield self._condense(*self._read(table.rows(slice(start, start + step))))[:]

    def expand(self, plain: Array, places: Array, codes: Array) -> Array:
        ramps = places.take(self._ramp_columns, axis=1)
        ramps -= self._ramp_starts
        ramps.clip(0, 1, out=ramps)
        ramps *= BIN_HEIGHT
        flags = codes.take(self._flag_columns, axis=1) == self._flag_codes
        inputs = np.hstack([plain, flags, ramps])
        inputs -= self._mean
        return inputs

    def _read(self, table: Table) -> tuple[Array, Array]:
        """The numbers, (rows, columns), and the categories, (columns, rows)."""
        numbers, dates, labels = map(table.cells, self._columns.values())
        values = [
            _values.numbers(numbers, self._names["number"]),
            _values.calendar(dates, self._names["date"]),
        ]
        return np.hstack(values), (labels if labels.dtype == object else as_objects(labels)).T

    def _condense(
        self, values: Array, labels: Array, known: Supervision | None = None
    ) -> Condensed:
        blocks = np.array_split(values, 1 + values.size // BLOCK_VALUES)
        plain, places = map(np.vstack, zip(*map(self._numbers.condense, blocks), strict=True))
        codes, means = np.empty(labels.shape[::-1], np.int32), []
        for place, (levels, column) in enumerate(zip(self._levels, labels, strict=True)):
            codes[:, place] = coded = levels.encode(column)
            if levels.has_means:
                means.append(levels.learn_means(coded, known) if known else levels.means[coded])
        # A network needs an input, even if no column has anything to tell.
        spare = np.zeros((len(values), 1), np.float32)
        return Condensed(self, np.hstack([plain, *means, spare]), places, codes)

    def _lay_out(self, rows: Condensed) -> None:
        self._ramp_columns, starts = _enumerate_runs(self._numbers.bins)
        self._flag_columns, codes = _enumerate_runs([levels.flags for levels in self._levels])
        self._ramp_starts, self._flag_codes = starts.astype(np.float32), codes.astype(np.int32)
        self.ramps = len(starts)  # They come last.
        self.width = rows.plain.shape[1] + len(codes) + self.ramps
        self._mean = np.zeros(self.width, np.float32)
        sample = np.random.default_rng(0).permutation(len(rows))[: 8 * BLOCK_VALUES // self.width]
        self._mean += rows[sample].mean(0)


def _quantiles(column: Array) -> Array:
    if not len(finite := np.sort(column[abs(column) <= LARGEST])):
        return np.zeros(MOST_BINS + 1)
    return finite[np.linspace(0, len(finite) - 1, MOST_BINS + 1).round().astype(np.intp)]


def _screen(
    values: Array, quantiles: Array, columns: Array, known: Supervision
) -> tuple[Array, Array]:
    """Which of `columns` get bins, and a factor on the value of each.

    Thousands of noisy inputs drown a few good ones. So in a wide table, each column's bins take a
    chi-squared test against the targets, and all that fail it get the variance of QUIET_COLUMNS
    between them. The test is strict, as it sees the held-out rows too.
    """
    if len(columns) <= MOST_BINNED:
        return columns, np.ones(len(columns))
    signals, chances = [known.weights * signal for signal in known.signals()], []
    for column in columns:
        edges = quantiles[column, :: MOST_BINS // SCREENING_BINS]
        bins = np.digitize(values[:, column], edges[1:-1], right=True)
        variances = np.bincount(bins, known.weights**2)
        used = variances > 0
        statistic = max((np.bincount(bins, s)[used] ** 2 / variances[used]).sum() for s in signals)
        chances.append(chdtrc(max(used.sum() - 1, 1), statistic) * len(signals))
    passed = np.array(chances) < FALSE_ALARMS / len(columns)
    best = np.argsort(chances, kind="stable")[: min(passed.sum(), MOST_BINNED)]
    return columns[best], np.where(passed, 1, np.sqrt(QUIET_COLUMNS / len(columns)))


def _enumerate_runs(lengths: list[int]) -> tuple[Array, Array]:
    """For lengths 2 and 3: the runs 0 0 1 1 1, and the places 0 1 0 1 2."""
    runs = np.repeat(np.arange(len(lengths)), np.array(lengths, np.intp))
    return runs, np.arange(len(runs)) - runs.searchsorted(runs)


def _other_spelling(level: Any) -> Hashable:
    """A CSV reader makes 7 of "07" or not, depending on what else is in the column."""
    if not isinstance(level, str):
        return str(level)
    return _values.number(level) if _values.reads_as(float, level) else level
