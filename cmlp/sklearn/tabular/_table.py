"""Any frame or array, as one matrix of cells.

A frame library takes tens of microseconds to hand over each column, which one row cannot afford.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

Array = NDArray[Any]


@dataclass(frozen=True)
class Table:
    cells: Array  # (rows, columns): all numbers, or else objects with None for a gap.
    names: list[Hashable] | None  # An array has none.

    @property
    def labels(self) -> list[Hashable]:
        """What to call each column."""
        return self.names or list(range(self.cells.shape[1]))

    def in_order_of(self, names: list[Hashable] | None) -> Array:
        """The cells, with the columns matched by name if both sides have names."""
        if self.names is None or names is None or self.names == names:
            return self.cells
        places = {name: place for place, name in enumerate(self.names)}
        missing, known = [name for name in names if name not in places], set(names)
        unknown = [name for name in self.names if name not in known]
        if missing or unknown:
            raise ValueError(
                f"expected the columns that fit saw; missing: {missing}, unknown: {unknown}"
            )
        return self.cells[:, [places[name] for name in names]]


def read(X: Any) -> Table:
    if issparse(X):
        raise TypeError("expected a frame or a dense array; for sparse X use an MLP estimator")
    cells, names = _frame_cells(X) if hasattr(X, "columns") else (as_array(X), None)
    if cells.ndim != 2:
        raise ValueError(
            f"expected X of shape (rows, columns); got {cells.shape}. Reshape your data: "
            "one row is X[[i]] or frame.iloc[[i]]"
        )
    if 0 in cells.shape:
        lacking = "feature" if len(cells) else "sample"
        raise ValueError(
            f"X has 0 {lacking}(s) (shape={cells.shape}) while a minimum of 1 is required."
        )
    if names and len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"expected distinct column names; got {name!r} {count} times")
    return Table(cells if cells.dtype.kind in "biuf" else as_objects(cells), names)


def declared_categories(X: Any) -> set[Hashable]:
    """The columns whose type says that they are categories, whatever their values."""
    if not hasattr(X, "columns"):
        return set()
    if _is_pandas(X):
        return {name for name, dtype in X.dtypes.items() if dtype.name == "category"}
    import narwhals.stable.v2 as nw

    schema = nw.from_native(X).schema
    return {name for name, dtype in schema.items() if dtype in (nw.Categorical, nw.Enum)}


def as_array(values: Any) -> Array:
    """Lists keep the type of each value, where NumPy would make text of `[1.5, "a"]`."""
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def as_objects(values: Array) -> Array:
    """Python's own values, with None for each of NaN, NaT and NA."""
    if values.dtype.kind in "mM":  # Nanoseconds would become bare integers.
        values = values.astype(f"{values.dtype.kind}8[us]")
    values = values.astype(object, copy=False)
    pandas = sys.modules.get("pandas")  # Without it there is no NA, which cannot be compared.
    return np.where(pandas.isna(values) if pandas else values != values, np.array(None), values)


def _is_pandas(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _frame_cells(X: Any) -> tuple[Array, list[Hashable]]:
    if _is_pandas(X):
        return X.to_numpy(), X.columns.tolist()
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, eager_only=True)
    if all(dtype.is_numeric() for dtype in frame.schema.values()):
        return frame.to_numpy(), list(frame.columns)
    cells = np.empty(frame.shape, object, order="F")
    for place, values in enumerate(frame.to_dict(as_series=False).values()):
        cells[:, place] = np.fromiter(values, object, len(values))
    return cells, list(frame.columns)
