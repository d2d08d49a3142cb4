"""Data frames of pandas, Polars and Arrow: their columns, and their numbers as one array.

No such package is imported here: whoever has a frame has loaded it.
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

LARGEST_EXACT = 2**53  # Beyond it, float64 takes neighbouring integers for one.


def _is_a(values: object, package: str, kind: str) -> bool:
    return isinstance(values, getattr(sys.modules.get(package), kind, ()))


def is_pandas(values: object) -> bool:
    return _is_a(values, "pandas", "DataFrame")


def _is_arrow(values: object) -> bool:
    return _is_a(values, "pyarrow", "Table") or _is_a(values, "pyarrow", "RecordBatch")


def is_frame(values: object) -> bool:
    return is_pandas(values) or _is_a(values, "polars", "DataFrame") or _is_arrow(values)


def labels_of(frame: Any) -> list[Any]:
    if is_pandas(frame):
        return list(frame.columns.tolist())
    return list(frame.column_names if _is_arrow(frame) else frame.columns)


def series_of(frame: Any) -> list[Any]:
    if is_pandas(frame):
        return [series for _, series in frame.items()]
    return list(frame.columns if _is_arrow(frame) else frame.get_columns())


def is_categorical(series: Any) -> bool:
    """Whether its type says so, in the word of pandas, Polars or Arrow."""
    return _type_name(series).startswith(("categor", "enum", "dictionary"))


def _type_name(series: Any) -> str:
    return str(series.dtype if hasattr(series, "dtype") else series.type).lower()


def names_of(values: Any) -> Names:
    """A frame's column labels, as text. pandas' default of 0, 1, 2... names nothing."""
    labels = labels_of(values) if is_frame(values) else []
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
    values = series_to_array(series)
    try:
        return as_real_numbers(values, "x")
    except TypeError:
        for position, label in enumerate(series.index):
            as_real_numbers(values[position : position + 1], f"column {label!r} of x")
        raise


def frame_to_array(frame: Any, name: str, order: Sequence[int] | None = None) -> Array:
    """The columns at these positions, in a type that holds them all. Missing values become NaN."""
    labels = labels_of(frame)
    everything = range(len(labels))
    order = everything if order is None else order
    if is_pandas(frame) and _has_one_plain_type(frame):
        array = as_real_numbers(frame.to_numpy(), name)
        return array if list(order) == list(everything) else array[:, order]
    series = series_of(frame)
    columns = [
        as_real_numbers(series_to_array(series[i]), f"column {labels[i]!r} of {name}")
        for i in order
    ]
    array = np.empty((len(frame), len(columns)), np.result_type(bool, *{c.dtype for c in columns}))
    for position, column in enumerate(columns):
        array[:, position] = column
    return array


def _has_one_plain_type(frame: Any) -> bool:
    """Such a pandas frame can often be read in place."""
    kinds = set(frame.dtypes)
    return len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind in "biuf"


def series_to_array(series: Any) -> Array:
    """Plain numbers where that loses nothing, and otherwise Python's values. A gap is NaN."""
    if _is_a(series, "pandas", "Series"):
        numbers = _pandas_numbers(series)
    elif _is_a(series, "polars", "Series"):
        is_plain = series.dtype.is_numeric() or series.dtype.to_python() is bool
        needs_cast = series.dtype.is_decimal() or series.null_count()
        numbers = (series.cast(float) if needs_cast else series).to_numpy() if is_plain else None
    else:
        types = sys.modules["pyarrow"].types
        is_plain = types.is_integer(series.type) or types.is_floating(series.type)
        numbers = np.asarray(series) if is_plain else None
    if numbers is not None and not _may_be_rounded(numbers, series):
        return np.asarray(numbers)
    if _is_a(series, "pandas", "Series"):
        return np.asarray(series.astype(object).to_numpy(na_value=np.nan))
    values = series.to_list() if hasattr(series, "to_list") else series.to_pylist()
    return np.fromiter((np.nan if value is None else value for value in values), object)


def _pandas_numbers(series: Any) -> Any:
    """Left to itself, pandas gives nullable and Arrow types as Python objects."""
    if isinstance(series.dtype, np.dtype):
        return None if series.dtype == object else series.to_numpy()
    plain = getattr(series.dtype, "numpy_dtype", None)
    if plain is None or plain.kind not in "biuf":
        return None
    return series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy(plain)


def _may_be_rounded(numbers: Array, series: Any) -> bool:
    """Integers with a gap have become floats."""
    is_cast = numbers.dtype.kind == "f" and "int" in _type_name(series)
    return is_cast and bool((abs(numbers) >= LARGEST_EXACT).any())
