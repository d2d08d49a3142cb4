"""Turns data that the C library cannot read as it is into data that it can, or says why not."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.frames import frame_to_array, is_frame
from cmlp._base.reals import as_real_numbers

if TYPE_CHECKING:
    from cmlp._base.types import Array


def is_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if SciPy is not loaded, this is none of its types
    return sparse is not None and bool(sparse.issparse(values))


def as_real_array(values: Any, name: str) -> Array:
    """An aligned array of native integers or floats. It is a copy only if it has to be."""
    return frame_to_array(values, name) if is_frame(values) else as_real_numbers(values, name)


def as_row_numbers(given: Any, rows: int) -> Array:
    numbers = np.asarray(given)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(f"expected rows to be row numbers; got {numbers.dtype} {numbers.shape}")
    if (outside := (numbers < 0) | (numbers >= rows)).any():
        raise ValueError(f"expected rows from 0 to {rows - 1}; got {numbers[outside][0]}")
    return np.ascontiguousarray(numbers, np.int64)


def copy_into(target: Array, values: Any, name: str) -> None:
    """Nothing broadcasts. What overflows becomes infinite, for the network to refuse."""
    array = as_real_array(values, name)
    if array.shape != target.shape:
        raise ValueError(f"expected {name} of shape {target.shape}; got {array.shape}")
    with np.errstate(over="ignore"):
        target[...] = array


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
    if copy.dtype.kind in "iu" and copy.format in ("coo", "csc", "bsr"):  # These allow duplicates.
        copy.data = copy.data.astype(np.float64)
    return copy
