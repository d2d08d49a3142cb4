"""How to read a column, judged by all its values and not by its dtype: text may hold anything."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cmlp.sklearn.tabular import _values
from cmlp.sklearn.tabular._table import Cells, as_column, as_objects
from cmlp.sklearn.tabular._values import UNREADABLE, Parser, is_gap

PLAIN_TYPES = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})
LEADING_ZERO = re.compile(r"0\d+")  # A postcode or an account, and not a quantity.
DIGIT = re.compile(r"\d")
FIGURES = re.compile(r"[-+$£€]*\d[-+\d.,:/ TZ]*([%€]|[AP]M)?")
STRAY_SHARE = 0.05  # So few unreadable cells are gaps.
FEW_VALUES = 20  # So few do as well as categories, whatever they are.


@dataclass(frozen=True)
class Reader:
    """Turns cells into floats, by the first parser that can. With none, all cells are gaps."""

    name: Hashable
    expected: str
    parsers: tuple[Parser, ...]
    strays: frozenset[str] = frozenset()  # The words that `fit` found among the values.

    @property
    def kind(self) -> str:
        return "date" if self.expected.startswith("dates") else "number"

    def read(self, cells: Cells) -> Cells:
        """Numbers, with NaN or None for a gap."""
        if self.expected == "numbers" and _are_plain(cells):
            return cells
        if not self.parsers:
            return np.full(len(cells), np.nan)
        if isinstance(cells, np.ndarray):
            if (self.expected, cells.dtype.kind) in (("dates", "M"), ("durations", "m")):
                ticks = cells.astype(f"{cells.dtype.kind}8[us]")
                return np.where(np.isnat(ticks), np.nan, ticks.astype(np.int64) / 1e6)
            cells = as_objects(cells).tolist()
        values = {cell: self.parse(cell) for cell in set(hashable(cells, self.name))}
        if unread := {cell for cell in values if values[cell] is None} - self.strays:
            self._refuse_many([cell for cell in cells if cell in unread], len(cells))
        return [values[cell] for cell in cells]

    def parse(self, cell: Any) -> float | None:
        """None if it is unreadable."""
        if is_gap(cell):
            return np.nan
        for parser in self.parsers:
            try:
                return parser(cell)
            except UNREADABLE:
                continue
        return None

    def _refuse_many(self, unread: list[Any], rows: int) -> None:
        """A few words are gaps. More than that, and the column is not what it was."""
        figures = [cell for cell in unread if not isinstance(cell, str) or DIGIT.search(cell)]
        if len(figures) > STRAY_SHARE * rows or (len(unread) > rows / 2 and not self.strays):
            culprit = (figures or unread)[0]
            raise ValueError(f"expected {self.expected} in column {self.name!r}; got {culprit!r}")


def reader_for(cells: Cells, name: Hashable) -> Reader | None:
    """None if the column holds neither numbers, durations nor dates."""
    if _are_plain(cells):
        return _with_other_spellings(Reader(name, "numbers", (_values.number,)), cells)
    counts = Counter(hashable(as_objects(as_column(cells)).tolist(), name))
    counts = Counter({cell: count for cell, count in counts.items() if not is_gap(cell)})
    if any(isinstance(cell, str) and LEADING_ZERO.fullmatch(cell) for cell in counts):
        return None
    reader, unread = _best_reader(counts, name)
    rows = sum(counts[cell] for cell in unread)
    few = len(unread) < STRAY_SHARE * len(counts) or rows < STRAY_SHARE * counts.total()
    if reader and (not unread or (few and len(counts) > FEW_VALUES)):
        reader = replace(reader, strays=frozenset(unread))
        return _with_other_spellings(reader, reader.read(cells))
    wordy = sum(not FIGURES.fullmatch(str(cell)) for cell in counts)
    if len(counts) > FEW_VALUES and wordy < STRAY_SHARE * len(counts):
        warnings.warn(
            f"column {name!r} looks like numbers or dates, but is read as categories because "
            f"{unread[0]!r} leaves its format in doubt: convert the column, or give it a "
            "categorical type",
            stacklevel=2,
        )
    return None


def hashable(cells: Collection[Any], name: Hashable) -> Collection[Any]:
    for kind in set(map(type, cells)):
        if issubclass(kind, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: column {name!r} holds some")
        if not issubclass(kind, Hashable):
            raise TypeError(
                f"expected numbers, text or dates in column {name!r}; got a {kind.__name__}"
            )
    return cells


def _are_plain(cells: Cells) -> bool:
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells.dtype.kind in "biuf"
    return PLAIN_TYPES.issuperset(map(type, cells))


def _best_reader(cells: Collection[Any], name: Hashable) -> tuple[Reader | None, list[Any]]:
    """The first that reads the most, and what it cannot. None if day and month are in doubt."""
    best, fewest = None, list(cells)
    sample = fewest[:FEW_VALUES]
    for reader in _candidates(cells, name):
        if sample and all(reader.parse(cell) is None for cell in sample):
            continue
        if best and not fewest and len(best.parsers) == 1:
            break
        unread = [cell for cell in cells if reader.parse(cell) is None]
        if best is None or len(unread) < len(fewest):
            best, fewest = reader, unread
        elif len(unread) == len(fewest) and reader.kind == best.kind == "date":
            doubtful = [c for c in cells if reader.parse(c) not in (None, best.parse(c))]
            if doubtful:
                return None, doubtful
    return best, fewest


def _candidates(cells: Collection[Any], name: Hashable) -> Iterator[Reader]:
    yield Reader(name, "numbers", (_values.number,))
    text = " ".join(cell for cell in cells if isinstance(cell, str))
    sign = Counter(_values.SIGNS.findall(text) or "$").most_common(1)[0][0]
    # "1.200" and "1,200" are both a thousand and more, unless another value shows otherwise.
    for mark in ",." if sign == "€" and "," not in text else ".,":
        yield Reader(name, "numbers", (partial(_values.amount, mark=mark, signs=sign),))
    yield Reader(name, "durations", (_values.duration,))
    if any(_has_offset(cell) for cell in cells if not isinstance(cell, str) or ":" in cell):
        yield Reader(name, "dates with a time zone, as fit saw,", (_values.zoned_instant,))
    yield Reader(name, "dates", (_values.instant,))
    for order in "dmy", "mdy", "ymd":
        yield Reader(name, "dates", (_values.instant, partial(_values.written_date, order=order)))


def _has_offset(cell: Any) -> bool:
    try:
        return bool(_values.as_datetime(cell).utcoffset())
    except UNREADABLE:
        return False


def _with_other_spellings(reader: Reader, read: Cells) -> Reader:
    """What later frames may hold besides, given the values that `fit` read."""
    values = np.array(read, np.float64)
    if np.isnan(values).all():
        return Reader(reader.name, "anything", ())
    if reader.parsers != (_values.number,):
        return reader
    if np.isin(values[~np.isnan(values)], (0, 1)).all():
        return replace(reader, parsers=(_values.number, _values.truth))
    return replace(reader, parsers=(_values.number, partial(_values.amount, mark=".", signs="$£€")))
