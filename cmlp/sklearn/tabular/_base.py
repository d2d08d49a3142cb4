"""What the classifier and the regressor share: their settings, and reading X."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from cmlp.sklearn.tabular import _table
from cmlp.sklearn.tabular._encoding import Encoder, Supervision
from cmlp.sklearn.tabular._ensemble import Effort, Task, assign_folds
from cmlp.sklearn.tabular._table import Array


@dataclass(frozen=True)
class Examples:
    """The arguments of `fit`, checked."""

    table: _table.Table
    categories: set[Any]
    y: Array
    weights: Array

    def weighted(self, factors: Array | float = 1.0) -> Examples:
        """Without the rows of weight 0, and with a mean weight of 1."""
        weights = self.weights * factors
        if not weights.any():
            raise ValueError("expected some weights above zero; got all weights zero")
        kept = slice(None) if weights.all() else weights > 0
        if len(weights := weights[kept]) < 2:
            raise ValueError("expected at least 2 rows to learn from; got 1 sample")
        table = self.table.rows(kept)
        return replace(self, table=table, y=self.y[kept], weights=weights / weights.mean())


class TabularEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        n_networks: int = 5,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_networks = n_networks
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _effort(self) -> Effort:
        check_scalar(self.n_networks, "n_networks", Integral, min_val=1)
        check_scalar(self.n_jobs, "n_jobs", (Integral, type(None)))
        check_scalar(self.progress, "progress", (bool, np.bool_, type(None)))
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        return Effort(self.n_networks, effective_n_jobs(self.n_jobs), self.progress, rng)

    def _examples(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        table, y = _table.read(X), _table.as_array(y)
        rows = len(table)
        if y.shape[:1] != (rows,):
            raise ValueError(f"expected y to have {rows} rows, as X has; got shape {y.shape}")
        if len(gaps := np.nonzero(np.equal(_table.as_objects(y), np.array(None)))[0]):
            raise ValueError(f"expected a target in each row; y has a gap or NaN in row {gaps[0]}")
        return Examples(table, _table.declared_categories(X), y, _weights(sample_weight, rows))

    def _encode(
        self, examples: Examples, targets: Array, start: Array, effort: Effort
    ) -> tuple[Encoder, Task]:
        folds = assign_folds(targets, effort)
        known, encoder = Supervision(targets, examples.weights, folds), Encoder()
        inputs = encoder.fit(examples.table, examples.categories, known)
        return encoder, Task(inputs, known, encoder.ramps, start)

    def _adopt(self, encoder: Encoder, table: _table.Table) -> None:
        """Called once training has succeeded, so that a failed fit changes nothing."""
        self._encoder, self._names = encoder, table.names
        self.n_features_in_ = len(encoder.names)
        self.column_kinds_ = dict(zip(encoder.names, encoder.kinds, strict=True))
        if all(isinstance(name, str) for name in encoder.names):
            self.feature_names_in_ = np.array(encoder.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _inputs(self, X: Any) -> Iterator[Array]:
        check_is_fitted(self)
        table, name = _table.read(X).in_order_of(self._names), type(self).__name__
        if len(table.places) != self.n_features_in_:
            raise ValueError(
                f"X has {len(table.places)} features, but {name} is expecting "
                f"{self.n_features_in_} features as input"
            )
        if table.names is None and hasattr(self, "feature_names_in_"):
            warnings.warn(
                f"X does not have valid feature names, but {name} was fitted with feature names",
                stacklevel=3,
            )
        return self._encoder.blocks(table)


def _weights(sample_weight: Any, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    weights: Array = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"expected sample_weight of shape ({rows},); got {weights.shape}")
    if weights.min() < 0:
        raise ValueError(f"expected sample_weight of at least 0; got {weights.min()}")
    return weights
