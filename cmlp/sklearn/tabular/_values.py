"""What a single cell means, however it is spelt.

Each parser returns a float, or raises one of UNREADABLE.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

Parser = Callable[[Any], float]

UNREADABLE = TypeError, ValueError, ArithmeticError, LookupError
GAP_MARKS = frozenset({"", "?", "-", ".", "na", "n/a", "nan", "nat", "<na>", "none", "null"})
TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
SIGNS = re.compile(r"[$£€¥₹%]")
AMOUNTS = {  # By the decimal mark. The other one, a blank or an apostrophe sets off the thousands.
    ".": re.compile(r"([-+]?(?:[1-9]\d{0,2}(?:(?:,\d\d)*[,' ]\d{3})+|\d*))(?:\.(\d+))?"),
    ",": re.compile(r"([-+]?(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d*))(?:,(\d+))?"),
}
CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::(\d\d(?:\.\d+)?))?(?:z|[-+][\d:]+)?"
)
WRITTEN_DATE = re.compile(
    r"(\w+)([-./ ])(\w+),?\2(\d+)(?:,? (\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?)?"
)


def is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in GAP_MARKS
    pandas_gap = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is pandas_gap or bool(value != value)


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def meaning(level: Any) -> Hashable:
    """The same for all spellings of one category: "North" and " north", or 7, "7.0" and "07"."""
    if isinstance(level, bytes):
        level = level.decode(errors="replace")
    if is_gap(level):
        return None
    text = tidy(str(level))
    with suppress(*UNREADABLE):
        if (exact := Decimal(TRUTHS.get(text, text))).is_finite():
            return exact
    with suppress(*UNREADABLE):
        return "instant", instant(level)
    return text


def number(value: Any) -> float:
    if isinstance(value, np.datetime64 | np.timedelta64 | np.complexfloating):
        raise TypeError  # NumPy would oblige.
    return float(value)


def truth(value: Any) -> float:
    return TRUTHS[tidy(value)]


def amount(value: Any, mark: str, signs: str) -> float:
    """Such as "$1,200", "(1.200,50 €)" or "12%", with this decimal mark and one of these signs."""
    if not isinstance(value, str):
        return number(value)
    text = re.sub(r"^\((.*)\)$", r"-\1", tidy(value).replace("\N{MINUS SIGN}", "-"))
    text = re.sub(f" ?[{signs}] ?", "", text, count=1)
    whole, fraction = _groups(AMOUNTS[mark], text)
    return float(re.sub(r"[.,' ]", "", whole) + "." + (fraction or ""))


def duration(value: Any) -> float:
    """In seconds. A time of day counts from midnight."""
    if isinstance(value, str):
        days, hours, minutes, seconds = (float(part or 0) for part in _groups(CLOCK, tidy(value)))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None) - datetime.min
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    return value / timedelta(seconds=1)  # type: ignore[no-any-return]


def instant(value: Any) -> float:
    """Seconds since 1970. A time without a zone counts as UTC, wherever the model runs."""
    moment = as_datetime(value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def zoned_instant(value: Any) -> float:
    if not as_datetime(value).tzinfo:
        raise ValueError
    return instant(value)


def as_datetime(value: Any) -> datetime:
    value = getattr(value, "start_time", value)  # Of a pandas period.
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, str):
        value = datetime.fromisoformat(value.strip())
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def written_date(value: Any, order: str) -> float:
    """Such as "31/1/2024 9:30 PM" or "Jan 31, 2024". `order` is "dmy", "mdy" or "ymd"."""
    first, _, second, third, hour, minute, seconds, half = _groups(WRITTEN_DATE, tidy(value))
    fields = dict(zip(order, (first, second, third), strict=True))
    year, month = int(fields["y"]), fields["m"]
    if len(fields["y"]) != 4:
        if len(fields["y"]) != 2 or order == "ymd":
            raise ValueError
        year += 2000 if year < 69 else 1900  # As POSIX has it.
    month = MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    hour = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    moment = datetime(year, month, int(fields["d"]), hour, int(minute or 0))
    return instant(moment) + float(seconds or 0)


def _groups(pattern: re.Pattern[str], text: str) -> tuple[Any, ...]:
    if not (match := pattern.fullmatch(text)):
        raise ValueError
    return match.groups()
