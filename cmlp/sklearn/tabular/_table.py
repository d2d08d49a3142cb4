"""Any frame, array or dicts, as a list of columns."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmlp._base import frames
from cmlp._base.arrays import is_sparse

Array = NDArray[Any]
Cells = Array | Sequence[Any]  # One column's. A few rows are quicker to read without an array.


class Table(NamedTuple):
    columns: list[Cells]
    names: list[Hashable] | None  # An array has none.
    length: int

    def rows(self, rows: Array) -> Table:
        return Table([as_column(cells)[rows] for cells in self.columns], self.names, len(rows))

    def in_order_of(self, names: list[Hashable] | None) -> Table:
        """Columns are matched by name if both sides have names."""
        if self.names is None or names is None or self.names == names:
            return self
        left = dict(zip(self.names, self.columns, strict=True))
        missing = [name for name in names if name not in left]
        columns = [left.pop(name, ()) for name in names]
        if missing or left:
            raise ValueError(
                f"expected the columns that fit saw; missing: {missing}, unknown: {list(left)}"
            )
        return Table(columns, names, self.length)


def read(X: Any) -> Table:
    if is_sparse(X):
        raise TypeError("expected a frame or a dense array; for sparse X use an MLP estimator")
    if isinstance(X, Mapping):
        table = _read_dict(X)
    elif isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(name for row in X for name in row))
        table = Table([[row.get(name) for row in X] for name in names], names, len(X))
    elif frames.is_frame(X):
        table = _read_frame(X)
    else:
        table = _read_array(X)
    if 0 in (shape := (table.length, len(table.columns))):
        lacking = "feature" if table.length else "sample"
        raise ValueError(f"X has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def declared_categories(X: Any) -> set[Hashable]:
    """The columns whose type says that they are categories, whatever their values."""
    if not frames.is_frame(X):
        return set()
    columns = zip(frames.labels_of(X), frames.series_of(X), strict=True)
    return {name for name, series in columns if frames.is_categorical(series)}


def as_array(values: Any) -> Array:
    """Lists keep the type of each value, where NumPy would make text of `[1.5, "a"]`."""
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data)
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def as_column(cells: Cells) -> Array:
    return cells if isinstance(cells, np.ndarray) else np.fromiter(cells, object)


def as_objects(values: Array) -> Array:
    """Python's own values, with None for each of NaN, NaT and NA."""
    if values.dtype.kind in "mM":  # Nanoseconds would become bare integers.
        values = values.astype(f"{values.dtype.kind}8[us]")
    values = values.astype(object, copy=False)
    pandas = sys.modules.get("pandas")  # Without it there is no NA, which cannot be compared.
    return np.where(pandas.isna(values) if pandas else values != values, np.array(None), values)


def _read_dict(X: Mapping[Any, Any]) -> Table:
    """One row; or, if every value is a sequence, those columns."""
    if not X or not all(np.iterable(v) and not isinstance(v, str | bytes) for v in X.values()):
        return Table([(cell,) for cell in X.values()], list(X), 1)
    if len(lengths := set(map(len, X.values()))) > 1:
        raise ValueError(f"expected columns of one length; got lengths {sorted(lengths)}")
    return Table([as_array(cells) for cells in X.values()], list(X), lengths.pop())


def _read_frame(X: Any) -> Table:
    names = frames.labels_of(X)
    frames.refuse_repeats(tuple(names), "columns of X")
    if len(X) == 1 and frames.is_pandas(X):  # Its columns would take far longer to fetch.
        cells = X.to_numpy()
        cells = X.to_numpy(object) if cells.dtype.kind in "fc" else cells  # Floats round long ids.
        return Table(list(cells.T) if cells.dtype.kind in "mM" else cells.T.tolist(), names, 1)
    return Table(list(map(frames.series_to_array, frames.series_of(X))), names, len(X))


def _read_array(X: Any) -> Table:
    if (cells := as_array(X)).ndim != 2:
        raise ValueError(
            f"expected X of shape (rows, columns); got {cells.shape}. Reshape your data: "
            "one row is X[[i]], frame.iloc[[i]] or a dict"
        )
    return Table(list(cells.T), None, len(cells))
