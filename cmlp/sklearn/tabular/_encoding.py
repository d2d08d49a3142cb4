"""From cells to a model's inputs, in two steps.

Cells are first condensed to a few values each, and a plan then expands those to a few dozen inputs.
A large table stays condensed, and only the rows in use are expanded.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from cmlp._core.inputs import ENTRY, GAP, LEVEL, SOFT, expand
from cmlp.sklearn.tabular import _calendar
from cmlp.sklearn.tabular._columns import hashable, reader_for
from cmlp.sklearn.tabular._folds import Supervision
from cmlp.sklearn.tabular._levels import Levels
from cmlp.sklearn.tabular._linear import Words, is_text
from cmlp.sklearn.tabular._table import Array, Cells, Table

MOST_BINS, MOST_LEVELS = 24, 64  # For one column.
MOST_FLAGS = 2048  # The columns of a wide table share this many.
MOST_BINNED = 100  # Of more numbers than this, only those that show a signal get bins.
QUIET_COLUMNS = 3
SCREENING_BINS, FALSE_ALARMS = 8, 0.05  # The second is for all the columns together.
BIN_HEIGHT = 0.8
SOFT_LIMIT, HARD_LIMIT = 3, 1000  # In interquartile ranges from the median.
REACH = 10  # A slope is carried on for this many times the range that `fit` saw.
LARGEST = 1e300  # Differences of numbers up to this size cannot overflow.
BLOCK_VALUES = 2**20  # Inputs are made this many at a time, to bound the temporary arrays.
MOST_KEPT_VALUES = 2**26


class Encoded(NamedTuple):
    inputs: Array  # Of the networks.
    lines: Array  # Of the linear part: the scaled numbers, and then the texts' scores.


def _entries(source: Any, **fields: Any) -> Array:
    """Part of a plan, whose fields are explained in `_core/inputs.pyx`."""
    plan = np.zeros(len(source), ENTRY)
    unchanged = {"low": -np.inf, "high": np.inf, "slope": 1, "gain": 1, "last": np.inf}
    for name, value in (unchanged | fields | {"source": source}).items():
        plan[name] = value
    return plan


class Numbers:
    """Each gives its softly clipped value, a flag if it had gaps, and a ramp for each bin.

    With ramps, one unit can take any shape along a column (Gorishniy, Rubachev and Babenko,
    arXiv:2203.05556).
    """

    def __init__(self, values: Array, known: Supervision) -> None:
        quantiles = np.reshape([_quantiles(column) for column in values.T], (-1, MOST_BINS + 1))
        lowest, lower, self.median, upper, highest = quantiles.T[:: MOST_BINS // 4]
        span = highest - lowest
        self.varying = np.flatnonzero(span > 1 / LARGEST)
        self.spread = np.where(upper - lower > 1 / LARGEST, upper - lower, span / 2)[self.varying]
        self.reach = np.minimum(REACH * span[self.varying], HARD_LIMIT * self.spread)
        gaps = np.isnan(values)
        self.gappy = np.flatnonzero(gaps.any(0) & ~gaps.all(0))

        binned, self.gains = _screen(values, quantiles, self.varying, known)
        edges = {column: np.unique(quantiles[column]) for column in binned}
        self.edges = {column: edges[column] for column in edges if len(edges[column]) > 2}

    def scaled(self, **fields: Any) -> Array:
        middle = self.median[self.varying]
        ends = {"low": middle - self.reach, "high": middle + self.reach}
        return _entries(
            self.varying, fill=middle, start=middle, slope=1 / self.spread, **ends, **fields
        )

    def plain(self) -> list[Array]:
        clipped = self.scaled(kind=SOFT, gain=self.gains, softness=SOFT_LIMIT**-2)
        return [clipped, _entries(self.gappy, kind=GAP)]

    def ramps(self) -> Iterator[Array]:
        for column, edges in self.edges.items():
            low, slope = edges[:-1], BIN_HEIGHT / np.diff(edges).clip(1 / LARGEST)
            shape = {"low": low, "high": edges[1:], "start": low, "slope": slope}
            yield _entries([column] * len(low), fill=self.median[column], **shape)


class Encoder:
    """Learns how to read each column of a table. Its dicts go by the columns' positions.

    A row's values are: numbers and instants, the dates' parts, the levels' codes, their means, the
    texts' scores, and a 0. A network needs an input, even if no column has anything to tell.
    """

    def fit(self, table: Table, categories: set[Hashable], known: Supervision) -> Rows:
        self._choose_kinds(table, categories)
        read = [np.asarray(r.read(table.columns[c]), float) for c, r in self.readers.items()]
        instants = [i for i, reader in enumerate(self.readers.values()) if reader.kind == "date"]
        self.parts = [(i, part) for i in instants for part in _calendar.parts_for(read[i])]
        read += [part(read[place]) for place, part in self.parts]
        numbers = Numbers(np.reshape(read, (-1, table.length)).T, known)
        codes = [np.array(levels.encode(table.columns[c])) for c, levels in self.levels.items()]
        for levels, coded in zip(self.levels.values(), codes, strict=True):
            levels.learn_means(coded, known)
        means = self.unleaked_means(codes, known, np.ones(table.length, bool))
        scores = [words.fit(table.columns[c], known) for c, words in self.words.items()]
        values = np.column_stack([*read, *codes, means, *scores, np.zeros(table.length)])
        values = np.ascontiguousarray(values)

        self.lay_out(numbers, known.outputs)
        self.muted = [self._mute_later_dates(place, read[place], known) for place in instants]
        some = np.random.default_rng(0).permutation(table.length)[: 1 + BLOCK_VALUES // self.width]
        inputs, lines = self.expand(values[some])
        mean = inputs.mean(0)
        # Counted from their medians, most inputs are 0, which a network skips.
        self.plan["origin"] = np.where(self.plan["last"] < np.inf, mean, np.median(inputs, 0))
        self.mean, self.mean_lines = mean - self.plan["origin"], lines.mean(0)
        return Rows(self, values, known)

    def lay_out(self, numbers: Numbers, outputs: int) -> None:
        """Makes the plans, and notes which column owns each value."""
        readers = list(self.readers)
        means = [c for c, levels in self.levels.items() for _ in range(levels.means.shape[1])]
        texts = [column for column in self.words for _ in range(outputs)]
        self.owners = [*readers, *(readers[place] for place, _ in self.parts)]
        self.codes = range(len(self.owners), len(self.owners) + len(self.levels))
        self.owners += [*self.levels, *means, *texts, 0]
        learned = _entries(range(self.codes.stop, len(self.owners)))
        flags = [
            _entries([place] * levels.flags, kind=LEVEL, fill=range(levels.flags))
            for place, levels in zip(self.codes, self.levels.values(), strict=True)
        ]
        plain, ramps = np.concatenate(numbers.plain()), list(numbers.ramps())
        self.plan = np.concatenate([plain, learned, *flags, *ramps], dtype=ENTRY)
        self.line_plan = np.concatenate([numbers.scaled(), learned[len(means) : -1]], dtype=ENTRY)
        self.width, self.ramps, self.numbers = (
            len(self.plan),
            sum(map(len, ramps)),
            len(numbers.varying),
        )
        self.means = slice(len(plain), len(plain) + len(means))  # Among the inputs.
        self.binned = np.flatnonzero(np.isin(numbers.varying, list(numbers.edges)))  # Of the lines.

    def kinds(self) -> dict[Hashable, str]:
        kinds = {column: reader.kind for column, reader in self.readers.items()}
        kinds |= dict.fromkeys(self.levels, "category") | dict.fromkeys(self.words, "text")
        return {name: kinds[column] for column, name in enumerate(self.names)}

    def condense(self, table: Table) -> Array:
        """(rows, values)."""
        cells = table.columns
        values = [reader.read(cells[column]) for column, reader in self.readers.items()]
        values += [part(np.asarray(values[place], float)) for place, part in self.parts]
        values += [levels.encode(cells[column]) for column, levels in self.levels.items()]
        for place, levels in zip(self.codes, self.levels.values(), strict=True):
            if levels.has_means:
                values += levels.means.take(values[place], 0).T.tolist()
        for column, words in self.words.items():
            values += list(words.scores(hashable(cells[column], self.names[column])).T)
        return np.array([*values, [0] * table.length], float, order="F").T

    def expand(self, values: Array) -> Encoded:
        return Encoded(expand(values, self.plan), expand(values, self.line_plan))

    def blocks(self, values: Array) -> Iterator[Encoded]:
        step = max(1, BLOCK_VALUES // self.width)
        return (self.expand(values[start : start + step]) for start in range(0, len(values), step))

    def unleaked_means(self, codes: Any, known: Supervision, training: Array) -> Array:
        means = [
            levels.unleaked_means(coded.astype(np.intp), known, training)
            for levels, coded in zip(self.levels.values(), codes, strict=True)
            if levels.has_means
        ]
        return np.hstack([np.empty((len(training), 0), np.float32), *means])

    def _choose_kinds(self, table: Table, categories: set[Hashable]) -> None:
        self.names = table.names or list(range(len(table.columns)))
        self.readers, self.words, others = {}, {}, dict[int, Cells]()
        for column, (name, cells) in enumerate(zip(self.names, table.columns, strict=True)):
            if name not in categories and (reader := reader_for(cells, name)):
                self.readers[column] = reader
            elif name not in categories and is_text(cells, MOST_LEVELS):
                self.words[column] = Words()
            else:
                others[column] = cells
        most = int(np.clip(MOST_FLAGS // max(len(others), 1), 2, MOST_LEVELS))
        self.levels = {c: Levels(cells, self.names[c], most) for c, cells in others.items()}

    def _mute_later_dates(self, place: int, seconds: Array, known: Supervision) -> Array:
        """Returns the inputs by which a network can learn each past day by heart.

        They are the instant's ramps, and all that comes of a part whose pattern may be chance.
        Later dates get none of them, and have the instant of the last known one.
        """
        doubted = [
            index
            for index, (own, part) in enumerate(self.parts, len(self.readers))
            if own == place and not _calendar.recurs(part, seconds, known.signals())
        ]
        plan, last = self.plan, np.nanmax(seconds)
        is_instant, is_ramp = (
            plan["source"] == place,
            np.arange(self.width) >= self.width - self.ramps,
        )
        muted = np.flatnonzero(np.isin(plan["source"], doubted) | is_instant & is_ramp)
        plan["clock"][muted], plan["last"][muted] = place, last
        plan["high"][is_instant & ~is_ramp] = last
        return muted


class Rows:
    """The rows of a `fit`. Indexed, they give float32 inputs less their means, which train best.

    With `known`, the levels' means were learned from these very rows.
    """

    def __init__(self, encoder: Encoder, values: Array, known: Supervision | None = None) -> None:
        self.encoder, self._values, self._known = encoder, values, known
        self._means = values[:, encoder.plan["source"][encoder.means]]
        self._centre = (encoder.plan["origin"] + encoder.mean)[encoder.means]
        self._kept = (
            self._expand(values) if len(values) * encoder.width <= MOST_KEPT_VALUES else None
        )

    def __getitem__(self, rows: Array) -> Array:
        inputs = self._expand(self._values[rows]) if self._kept is None else self._kept[rows]
        inputs[:, self.encoder.means] = self._means[rows] - self._centre
        return inputs

    def lines(self, rows: Array | slice = slice(None)) -> Array:
        return expand(self._values[rows], self.encoder.line_plan)

    def only(self, rows: Array) -> Rows:
        """Some of the rows, with their means as they stand."""
        return Rows(self.encoder, self._values[rows])

    def learned_from(self, training: Array) -> Rows:
        """The same rows, with means that know no targets but those of `training`."""
        rows = copy(self)
        if self._known:
            mask = np.bincount(training, minlength=len(self._values)) > 0
            codes = self._values.T[self.encoder.codes]
            rows._means = self.encoder.unleaked_means(codes, self._known, mask)
        return rows

    def _expand(self, values: Array) -> Array:
        inputs, start = np.empty((len(values), self.encoder.width), np.float32), 0
        for block, _ in self.encoder.blocks(values):
            np.subtract(block, self.encoder.mean, inputs[start : (start := start + len(block))])
        return inputs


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
