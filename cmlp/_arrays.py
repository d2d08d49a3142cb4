"""Turns data that the C library cannot read as it is into data that it can, or says why not."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from cmlp._typing import Array

ONLY_SEEM_REAL = np.character, np.complexfloating, np.datetime64, np.timedelta64, np.ndarray


def is_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if SciPy is not loaded, this is none of its types
    return sparse is not None and bool(sparse.issparse(values))


def as_real_array(values: Any, name: str) -> Array:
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


def copy_into(target: Array, values: Any, name: str) -> None:
    """Nothing broadcasts. What overflows becomes infinite, for the network to refuse."""
    array = as_real_array(values, name)
    if array.shape != target.shape:
        raise ValueError(f"expected {name} of shape {target.shape}; got {array.shape}")
    with np.errstate(over="ignore"):
        target[...] = array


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
    """Mixed DataFrames arrive as objects. NumPy would also parse text, which is a guess."""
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
