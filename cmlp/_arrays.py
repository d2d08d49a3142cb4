"""Turns data that the C library cannot read as it is into data that it can, or says why not."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from cmlp._typing import Array


def is_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if SciPy is not loaded, this is none of its types
    return sparse is not None and bool(sparse.issparse(values))


def shape_of(values: Any) -> tuple[int, ...]:
    return ("sparse",) if isinstance(values, dict) else np.shape(values)  # type: ignore[return-value]


def as_real_array(values: Any, name: str) -> Array:
    """An aligned array of native integers or floats. It is a copy only if it has to be."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"expected {name} to have rows of equal length: {error}") from None
    if type(values) is not list and _has_masked_entries(values):
        raise ValueError(f"expected {name} without masked entries: fill them in, or drop the rows")
    if array.dtype.kind == "O":
        array = _from_objects(array, name)
    if array.dtype.kind not in "biuf":
        raise TypeError(_not_real(name, array.dtype.kind, f"{array.dtype} values"))
    if array.dtype.char in "eg":  # half and long double
        with np.errstate(over="ignore"):
            return array.astype(np.float32 if array.dtype.char == "e" else np.float64)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def _has_masked_entries(values: object) -> bool:
    masked = sys.modules.get("numpy.ma")
    return (
        masked is not None and isinstance(values, masked.MaskedArray) and masked.is_masked(values)
    )


def _not_real(name: str, kind: str, got: str) -> str:
    text = ". Encode text as numbers; for text labels, see cmlp.sklearn"
    remedy = {"U": text, "S": text, "T": text, "c": ". Use its real and imaginary parts as columns"}
    return f"expected {name} to hold real numbers; got {got}{remedy.get(kind, '')}"


def _from_objects(array: Array, name: str) -> Array:
    """Mixed DataFrames arrive as objects. NumPy would also parse text, which is a guess."""
    for kind in {type(value) for value in array.flat}:
        code = "U" if issubclass(kind, str | bytes) else "c" if issubclass(kind, complex) else ""
        if code or not hasattr(kind, "__float__") or issubclass(kind, np.datetime64 | np.ndarray):
            index, value = next(item for item in np.ndenumerate(array) if type(item[1]) is kind)
            place = f" in row {index[0]}" if index else ""
            if index and (value is None or kind.__name__ == "NAType"):
                raise ValueError(f"expected {name} without missing values; got {value}{place}")
            got = f"{value!r}{place}" if index or value is None else f"a {kind.__name__}"
            raise TypeError(_not_real(name, code, got))
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"expected {name} to be finite; got a number beyond float64") from None


def as_sparse_rows(matrix: Any) -> tuple[Array, Array, Array]:
    """The row boundaries, column indices and values of a SciPy matrix. C checks their contents."""
    if matrix.ndim > 2:
        raise ValueError(f"expected sparse x of one or two axes; got shape {matrix.shape}")
    if matrix.format != "csr":
        matrix = _checked_copy(matrix).tocsr()
    starts, indices = matrix.indptr, matrix.indices
    rows = matrix.shape[0] if matrix.ndim == 2 else 1
    integral = starts.dtype.kind == indices.dtype.kind == "i"
    if not integral or starts.shape != (rows + 1,) or not indices.ndim == matrix.data.ndim == 1:
        raise ValueError(
            f"the sparse input is malformed: expected {rows + 1} integer row boundaries and flat "
            f"indices; got {starts.dtype} {starts.shape} and {indices.dtype} {indices.shape}"
        )
    index_type = np.int32 if starts.dtype == indices.dtype == np.int32 else np.int64
    return (
        np.ascontiguousarray(starts, index_type),
        np.ascontiguousarray(indices, index_type),
        np.ascontiguousarray(as_real_array(matrix.data, "x")),
    )


def _checked_copy(matrix: Any) -> Any:
    """SciPy's conversions trust their input, and add duplicates in its own narrow type."""
    try:
        copy = matrix.copy()
        if hasattr(copy, "check_format"):
            copy.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"the sparse input is malformed: {error}") from None
    return copy.astype(np.float64) if copy.dtype.kind in "iu" else copy
