"""Data frames of pandas and Polars: their columns' names, and their numbers as one array.

Neither package is imported here: whoever has a frame has loaded it.
"""

from __future__ import annotations

import reprlib
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.reals import as_real_numbers

if TYPE_CHECKING:
    from cmlp._base.types import Array

Names = tuple[str, ...]


def _is_a(values: object, package: str, kind: str) -> bool:
    return isinstance(values, getattr(sys.modules.get(package), kind, ()))


def is_frame(values: object) -> bool:
    return _is_a(values, "pandas", "DataFrame") or _is_a(values, "polars", "DataFrame")


def names_of(values: Any) -> Names:
    """A frame's column labels, as text. pandas' default of 0, 1, 2... names nothing."""
    labels = list(values.columns) if is_frame(values) else []
    return () if labels == list(range(len(labels))) else tuple(map(str, labels))


def by_name(x: Any, known: Names, inputs: int) -> tuple[Any, Names | None]:
    """An array of x's columns in the inputs' order, and their names; or x and None if it has none.

    `known` names the first inputs, or none of them.
    """
    names, order = match(x, known, inputs)
    if not names:
        return x, None
    array = frame_to_array(x, "x", order) if is_frame(x) else _sample_to_array(x)[order]
    return array, tuple([names[position] for position in order])


def match(x: Any, known: Names, inputs: int) -> tuple[Names, Sequence[int]]:
    """The names of x's columns, and where each input is among them.

    Inputs without a name take the columns that are left, in their order.
    """
    names = _names_of_sample(x, known) if _is_a(x, "pandas", "Series") else names_of(x)
    if not names or (names == known and len(names) == inputs):
        return names, range(len(names))
    refuse_repeats(names, "columns of x")
    left = {name: position for position, name in enumerate(names)}
    missing = [name for name in known if name not in left]
    order = [left.pop(name) for name in known if name in left]
    if missing or (known and len(names) != inputs):
        raise ValueError(_mismatch(missing, list(left), inputs - len(known)))
    return names, [*order, *left.values()]


def to_frame_order(slopes: Array, x: Any, names: Names) -> Array:
    """Columns that have these names, in the order of x's own."""
    slopes[..., match(x, names, len(names))[1]] = slopes.copy()
    return slopes


def encode_names(names: Names) -> bytes:
    """UTF-8, each ended by a NUL. A NUL within a name takes UTF-8's two-byte form."""
    encoded = (name.encode(errors="surrogatepass") for name in names)
    return b"".join(name.replace(b"\0", b"\xc0\x80") + b"\0" for name in encoded)


def decode_names(text: bytes) -> Names:
    """A C program may have stored any bytes. If they are not such text, they name nothing."""
    encoded = (name.replace(b"\xc0\x80", b"\0") for name in text.split(b"\0")[:-1])
    try:
        return tuple(name.decode(errors="surrogatepass") for name in encoded)
    except UnicodeDecodeError:
        return ()


def refuse_repeats(names: Names, what: str) -> None:
    if len(set(names)) < len(names):
        [(name, count)] = Counter(names).most_common(1)
        raise ValueError(f"expected the {what} to differ; got {name!r} {count} times")


def _mismatch(missing: list[str], unknown: list[str], unnamed: int) -> str:
    wanted = f" and {unnamed} more" if unnamed else ""
    faults = [f"lacks {reprlib.repr(missing)}"] if missing else []
    if len(unknown) != unnamed:
        faults.append(f"also has {reprlib.repr(unknown)}" if unknown else "has no others")
    return (
        f"expected x to have the columns in feature_names{wanted}; it {' and '.join(faults)}. "
        "To match by position, pass x.to_numpy()"
    )


def _names_of_sample(series: Any, known: Names) -> Names:
    """An index of numbers or dates may be that of a window on a column, which names no inputs."""
    labels = series.index.tolist()
    names = tuple(map(str, labels))
    is_row = all(isinstance(label, str) for label in labels) or set(names) == set(known)
    return names if is_row else ()


def _sample_to_array(series: Any) -> Array:
    values = _column(series)
    try:
        return as_real_numbers(values, "x")
    except TypeError:
        for position, label in enumerate(series.index):
            as_real_numbers(values[position : position + 1], f"column {label!r} of x")
        raise


def frame_to_array(frame: Any, name: str, order: Sequence[int] | None = None) -> Array:
    """The columns at these positions, in a type that holds them all. Missing values become NaN."""
    labels = list(frame.columns)
    everything = range(len(labels))
    order = everything if order is None else order
    if _is_a(frame, "polars", "DataFrame"):
        series = frame.get_columns()
    elif _has_one_plain_type(frame):
        array = as_real_numbers(frame.to_numpy(), name)
        return array if list(order) == list(everything) else array[:, order]
    else:
        series = [column for _, column in frame.items()]
    columns = [
        as_real_numbers(_column(series[i]), f"column {labels[i]!r} of {name}") for i in order
    ]
    array = np.empty((len(frame), len(columns)), np.result_type(bool, *{c.dtype for c in columns}))
    for position, column in enumerate(columns):
        array[:, position] = column
    return array


def _has_one_plain_type(frame: Any) -> bool:
    """Such a pandas frame can often be read in place."""
    kinds = set(frame.dtypes)
    return len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind in "biuf"


def _column(series: Any) -> Any:
    """Left to themselves, both packages give nullable booleans, and more, as Python objects."""
    dtype = series.dtype
    if _is_a(series, "polars", "Series"):
        if dtype.is_decimal() or (dtype.to_python() is bool and series.null_count()):
            series = series.cast(float)
        return series.to_numpy()
    plain = getattr(dtype, "numpy_dtype", None)  # of a nullable or an Arrow type
    if plain is not None and plain.kind in "biuf":
        return series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy(plain)
    return series.to_numpy(na_value=np.nan) if dtype == np.dtype(object) else np.asarray(series)
