"""Any frame or array, as a matrix of plain numbers and a matrix of other cells."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

Array = NDArray[Any]

FEW_ROWS = 100  # Up to here, making objects of all cells is faster than asking for the dtypes.


@dataclass(frozen=True)
class Table:
    numbers: Array  # (rows, some columns)
    objects: Array  # (rows, the others), with None for a gap.
    places: Array  # Of each column, in the two side by side.
    names: list[Hashable] | None  # An array has none.

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def labels(self) -> list[Hashable]:
        """What to call each column."""
        return self.names or list(range(len(self.places)))

    def rows(self, rows: Array | slice) -> Table:
        return Table(self.numbers[rows], self.objects[rows], self.places, self.names)

    def cells(self, columns: Array | list[int]) -> Array:
        """As numbers if they all are plain numbers, and otherwise as objects."""
        places, split = self.places[columns], self.numbers.shape[1]
        if (plain := places < split).all():
            return self.numbers[:, places]
        cells = self.objects[:, np.maximum(places - split, 0)]
        if plain.any():
            cells[:, plain] = as_objects(self.numbers[:, places[plain]])
        return cells

    def in_order_of(self, names: list[Hashable] | None) -> Table:
        """Columns are matched by name if both sides have names."""
        if self.names is None or names is None or self.names == names:
            return self
        places = dict(zip(self.names, self.places.tolist(), strict=True))
        missing, known = [name for name in names if name not in places], set(names)
        unknown = [name for name in self.names if name not in known]
        if missing or unknown:
            raise ValueError(
                f"expected the columns that fit saw; missing: {missing}, unknown: {unknown}"
            )
        return Table(self.numbers, self.objects, np.array([places[n] for n in names]), names)


def read(X: Any) -> Table:
    if issparse(X):
        raise TypeError("expected a frame or a dense array; for sparse X use an MLP estimator")
    if not hasattr(X, "columns"):
        table = _read_array(as_array(X))
    else:
        table = _read_pandas(X) if _is_pandas(X) else _read_other_frame(X)
    if 0 in (shape := (len(table), len(table.places))):
        lacking = "feature" if len(table) else "sample"
        raise ValueError(f"X has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")
    if table.names and len(set(table.names)) < len(table.names):
        [(name, count)] = Counter(table.names).most_common(1)
        raise ValueError(f"expected distinct column names; got {name!r} {count} times")
    return table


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


def _read_array(cells: Array, names: list[Hashable] | None = None) -> Table:
    if cells.ndim != 2:
        raise ValueError(
            f"expected X of shape (rows, columns); got {cells.shape}. Reshape your data: "
            "one row is X[[i]] or frame.iloc[[i]]"
        )
    none, places = np.empty((len(cells), 0)), np.arange(cells.shape[1])
    if cells.dtype.kind in "biuf":
        return Table(cells, none, places, names)
    return Table(none, as_objects(cells), places, names)


def _read_pandas(X: Any) -> Table:
    if len(X) <= FEW_ROWS:
        return _read_array(X.to_numpy(object), X.columns.tolist())
    plain = np.array([dtype.kind in "biuf" for dtype in X.dtypes], bool)
    numbers = X.loc[:, plain].to_numpy(np.float64, na_value=np.nan)
    return _join(numbers, X.loc[:, ~plain].to_numpy(object), plain, X.columns.tolist())


def _read_other_frame(X: Any) -> Table:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, eager_only=True)
    if len(frame) <= FEW_ROWS:
        cells = np.fromiter(chain.from_iterable(frame.iter_rows()), object)
        return _read_array(cells.reshape(frame.shape), list(frame.columns))
    plain = np.array([dtype.is_numeric() for dtype in frame.schema.values()], bool)
    numbers = np.empty((len(frame), plain.sum()), order="F")
    objects = np.empty((len(frame), (~plain).sum()), object, order="F")
    for column, name in zip(numbers.T, compress(frame.columns, plain), strict=True):
        column[:] = frame[name].cast(nw.Float64).to_numpy()
    for column, name in zip(objects.T, compress(frame.columns, ~plain), strict=True):
        column[:] = np.fromiter(frame[name].to_list(), object)
    return _join(numbers, objects, plain, list(frame.columns))


def _join(numbers: Array, objects: Array, plain: Array, names: list[Hashable]) -> Table:
    return Table(numbers, as_objects(objects), np.argsort(~plain, kind="stable").argsort(), names)
