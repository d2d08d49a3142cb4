"""What kind of values a column holds, and how they read as numbers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Hashable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal

import numpy as np

from cmlp.sklearn.tabular._table import Array

Kind = Literal["number", "date", "category"]

GAP_MARKS = frozenset({"", "?", "-", ".", "na", "n/a", "nan", "nat", "none", "null"})
LEADING_ZERO = re.compile(r"0\d+")  # A postcode or an account, and not a quantity.
FIGURES = re.compile(r"[-+$£€]*\d[-+\d.,:/ TZ]*([%€]|[AP]M)?")  # Such as $1,200 or 3/4/2021.
STRAY_SHARE = 0.05  # Of a column's distinct values. Fewer words than this may be mistakes.
FEW_VALUES = 20  # So few do as well as categories, whatever they are.
DAY = 86_400


def kind_of(values: Array, name: Hashable) -> Kind:
    """Judged by the values and not by the dtype, as text often holds numbers or dates."""
    if values.dtype != object:
        return "number"
    types = set(map(type, values)) - {type(None)}
    if types <= {bool, int, float}:
        return "number"
    if any(issubclass(kind, complex | np.complexfloating) for kind in types):
        raise ValueError(f"Complex data not supported: column {name!r} holds some")
    distinct = dict.fromkeys(hashable(values, name))
    if any(isinstance(value, str) and LEADING_ZERO.fullmatch(value) for value in distinct):
        return "category"
    others = [value for value in distinct if not reads_as(number, value)]
    if not others:
        return "number"
    if all(reads_as(seconds, value) for value in distinct):
        return "date"
    wordy = [value for value in others if not FIGURES.fullmatch(str(value))]
    if len(distinct) > FEW_VALUES and len(wordy) < STRAY_SHARE * len(distinct):
        culprit = next((value for value in others if not reads_as(seconds, value)), others[0])
        warnings.warn(
            f"column {name!r} looks like numbers or dates, but is read as categories because of "
            f"{culprit!r}: convert the column, or give it a categorical type",
            stacklevel=2,
        )
    return "category"


def hashable(values: Array, name: Hashable) -> Array:
    for kind in set(map(type, values)):
        if not issubclass(kind, Hashable):
            raise TypeError(
                f"expected numbers, text or dates in column {name!r}; got a {kind.__name__}"
            )
    return values


def number(value: Any) -> float:
    """Durations and times of day count in seconds."""
    if _is_gap(value):
        return np.nan
    if isinstance(value, str) and ":" in value:
        value = time.fromisoformat(value.strip())
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None) - datetime.min
    if isinstance(value, timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, np.datetime64):
        raise TypeError("a date is not a number")
    return float(value)


def seconds(value: Any) -> float:
    """Since 1970. A time without a zone counts as UTC, wherever the model runs."""
    if _is_gap(value):
        return np.nan
    value = getattr(value, "start_time", value)  # Of a pandas period.
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, str):
        value = datetime.fromisoformat(value.strip())
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return float((value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp())


def reads_as(reader: Callable[[Any], float], value: Any) -> bool:
    try:
        reader(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def numbers(cells: Array, names: list[Hashable]) -> Array:
    """float64, with NaN for a gap."""
    try:
        return cells.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        return _read_each(number, cells, names, "numbers")


def calendar(cells: Array, names: list[Hashable]) -> Array:
    """Five numbers for each date: itself, its day of the year, month and week, and its hour."""
    if not names:
        return np.empty((len(cells), 0))
    instants = _read_each(seconds, cells, names, "dates")
    days = (np.nan_to_num(instants) // DAY).astype("M8[D]")
    cycles = [(days - days.astype(f"M8[{unit}]")).astype(float) for unit in "YMW"]
    parts = [np.where(np.isnan(instants), np.nan, cycle) for cycle in cycles]
    return np.hstack([instants, *parts, instants % DAY])


def _read_each(
    reader: Callable[[Any], float], cells: Array, names: list[Hashable], expected: str
) -> Array:
    values = np.empty(cells.shape)
    for place, name in enumerate(names):
        column = cells[:, place].tolist()
        try:
            values[:, place] = list(map(reader, column))
        except (TypeError, ValueError, OverflowError):
            culprit = next(value for value in column if not reads_as(reader, value))
            raise ValueError(f"expected {expected} in column {name!r}; got {culprit!r}") from None
    return values


def _is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in GAP_MARKS
    return value is None or bool(value != value)
