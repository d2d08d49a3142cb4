"""Reads an array-like as real numbers, without guessing."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from cmlp._base.types import Array

ONLY_SEEM_REAL = np.character, np.complexfloating, np.datetime64, np.timedelta64, np.ndarray


def as_real_numbers(values: Any, name: str) -> Array:
    """An aligned array of native integers or floats. It is a copy only if it has to be."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"expected {name} to have rows of equal length: {error}") from None
    if _has_masked_entries(values, array.ndim):
        raise ValueError(f"expected {name} without masked entries: fill them in, or drop the rows")
    if array.dtype.kind == "O":
        array = _from_objects(array, name)
    if array.dtype.kind not in "biuf":
        raise _not_real(name, array.dtype.type, f"{array.dtype} values")
    if array.dtype.char in "eg":  # half and long double
        with np.errstate(over="ignore"):
            return array.astype(np.float32 if array.dtype.char == "e" else np.float64)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def _has_masked_entries(values: Any, axes: int) -> bool:
    """NumPy drops the mask of an array, and those of the arrays in a list."""
    if type(values) in (list, tuple):
        return axes > 1 and any(_has_masked_entries(row, axes - 1) for row in values)
    masked = sys.modules.get("numpy.ma")
    return (
        masked is not None and isinstance(values, masked.MaskedArray) and masked.is_masked(values)
    )


def _not_real(name: str, kind: type, got: str) -> TypeError:
    remedy = ""
    if issubclass(kind, str | bytes):
        remedy = ". Encode text as numbers; for text labels, see cmlp.sklearn"
    elif issubclass(kind, complex | np.complexfloating):
        remedy = ". Use its real and imaginary parts as columns"
    elif hasattr(kind, "toarray"):
        remedy = ". Only inputs may be sparse: use its toarray()"
    elif issubclass(kind, dict):
        remedy = ". A dict is the inputs of one sample: for many, use a SciPy sparse matrix"
    return TypeError(f"expected {name} to hold real numbers; got {got}{remedy}")


def _from_objects(array: Array, name: str) -> Array:
    """Decimals and fractions arrive as objects. NumPy would also parse text, which is a guess."""
    for kind in dict.fromkeys(map(type, array.flat)):
        if issubclass(kind, ONLY_SEEM_REAL) or not hasattr(kind, "__float__"):
            index, value = next(item for item in np.ndenumerate(array) if type(item[1]) is kind)
            if not index:
                raise _not_real(name, kind, "None" if value is None else f"a {kind.__name__}")
            got = f"{value!r} in row {index[0]}"
            if value is None or kind.__name__ == "NAType":
                raise ValueError(f"expected {name} without missing values; got {got}")
            raise _not_real(name, kind, got)
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"expected {name} to be finite; got a number beyond float64") from None
