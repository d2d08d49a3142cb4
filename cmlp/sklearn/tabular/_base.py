"""What the classifier and the regressor share: their settings, reading X, and learning."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, check_random_state, check_scalar, column_or_1d
from sklearn.utils.validation import check_is_fitted

from cmlp.sklearn.tabular import _onnx, _pickles, _table
from cmlp.sklearn.tabular._blend import blend
from cmlp.sklearn.tabular._encoding import Encoded, Encoder, Rows
from cmlp.sklearn.tabular._ensemble import Effort, Ensemble, Recipe, Start, train
from cmlp.sklearn.tabular._folds import Supervision, splits_of
from cmlp.sklearn.tabular._table import Array

UNEVEN = 1 / 3  # Weights that leave less than this share of the rows in effect.
CLEAR_HARM = 3  # In standard errors of the logarithm of a mean loss.
ENOUGH_TO_CALIBRATE = 200  # After fewer new rows, the old calibration stands.


@dataclass(frozen=True)
class Examples:
    """The arguments of `fit`, checked. Rows of weight 0 are still among them."""

    X: Any
    table: _table.Table
    y: Array
    weights: Array
    groups: Array | None
    goes_on: bool  # From a fitted model.

    @property
    def kept(self) -> Array:
        return self.weights > 0

    def require_rows(self) -> None:
        if not self.weights.any():
            raise ValueError("expected some weights above zero; got all weights zero")
        if self.kept.sum() < 2 and not self.goes_on:
            raise ValueError("expected at least 2 rows to learn from; got 1 sample")

    def in_place(self, values: Array) -> Array:
        """The kept rows' values among all the rows. The others get NaN."""
        everything = np.full((len(self.weights), *values.shape[1:]), np.nan)
        everything[self.kept] = values
        return everything


class Lesson(NamedTuple):
    """What was learned from the kept rows."""

    rows: Rows
    known: Supervision
    ensemble: Ensemble
    held_out: Array  # Scores, or NaN for a row that every network trained on.
    calibrates: bool = True

    @property
    def seen(self) -> Array:
        """A mask of the rows that have held-out scores."""
        return ~np.isnan(self.held_out[:, 0])


class TabularEstimator(BaseEstimator):  # type: ignore[misc]
    cv: Any
    n_networks: int
    n_jobs: int | None
    random_state: int | np.random.RandomState | None
    progress: bool | None

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX graph from the raw columns to the prediction. Needs the onnx package.

        Each column is an input under its name, with one value for each row: strings for a
        category, and otherwise float64, with NaN for a gap. A duration is in seconds, and a date
        in seconds since 1970 in UTC. A model that reads free text is refused.
        """
        check_is_fitted(self)
        _onnx.export(self._encoder, self._ensemble, self._finish_graph, os.fsdecode(path))

    def _finish_graph(self, g: _onnx.Graph, scores: str) -> None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ensemble")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_pickles.migrated(state, is_classifier(self)))

    def _effort(self) -> Effort:
        check_scalar(self.n_networks, "n_networks", Integral, min_val=1)
        check_scalar(self.n_jobs, "n_jobs", (Integral, type(None)))
        check_scalar(self.progress, "progress", (bool, np.bool_, type(None)))
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        return Effort(self.n_networks, effective_n_jobs(self.n_jobs), self.progress, rng)

    def _examples(self, X: Any, y: Any, sample_weight: Any, groups: Any, goes_on: bool) -> Examples:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        table = self._table(X) if goes_on else _table.read(X)
        y = _one_for_each_row(np.atleast_1d(_table.as_array(y)), "y", table.length)
        if groups is not None:
            groups = _one_for_each_row(_table.as_array(groups), "groups", table.length)
            codes: dict[Any, int] = {}
            labels = column_or_1d(_table.as_objects(groups), dtype=object)
            groups = np.array([codes.setdefault(label, len(codes)) for label in labels])
            if len(codes) < 2 and not goes_on:
                raise ValueError(f"expected 2 or more groups; got only {labels[0]!r}")
        return Examples(X, table, y, _weights(sample_weight, table.length), groups, goes_on)

    def _learn(
        self, examples: Examples, targets: Array, outputs: int, recipe: Recipe, effort: Effort
    ) -> Lesson:
        """`targets` are those of the kept rows. The estimator is not changed."""
        kept, table, groups = examples.kept, examples.table, examples.groups
        table = table if kept.all() else table.rows(np.flatnonzero(kept))
        weights = examples.weights[kept] / examples.weights[kept].mean()
        facts = targets, outputs, weights, None if groups is None else groups[kept]
        if examples.goes_on:
            known = Supervision.of(*facts, len(self._ensemble.networks), effort.rng)
            return self._go_on(table, known, recipe, effort)
        given, recipe = None, recipe.grown(table.length)
        if self.cv is not None:
            X = examples.y if isinstance(examples.X, Mapping) else examples.X  # For its length.
            given = splits_of(self.cv, X, examples.y, groups, kept, is_classifier(self))
        known = Supervision.of(*facts, effort.networks, effort.rng, given)

        def learn(known: Supervision) -> Lesson:
            rows = Encoder().fit(table, _table.declared_categories(examples.X), known)
            return Lesson(
                rows, known, *blend(*train(rows, known, recipe, effort), rows, known, recipe)
            )

        def loss(lesson: Lesson) -> float:
            return recipe.loss(
                lesson.held_out[lesson.seen], targets[lesson.seen], weights[lesson.seen]
            )

        # Very uneven weights waste most rows. They are evened out if that does them no clear harm.
        lesson, even = learn(known), known.evened()
        if known.effective_rows < UNEVEN * even.effective_rows:
            other = learn(even)
            if loss(other) * np.exp(-CLEAR_HARM / known.effective_rows**0.5) <= loss(lesson):
                return other
        return lesson

    def _go_on(
        self, table: _table.Table, known: Supervision, recipe: Recipe, effort: Effort
    ) -> Lesson:
        """A few rows must not undo what many taught, so they are learned slowly and briefly."""
        rows = Rows(self._encoder, self._encoder.condense(table))
        pace = table.length / (table.length + self._rows_seen)
        each = zip(self._ensemble.heads, self._ensemble.networks, strict=True)
        starts = [Start(head, network, pace) for head, network in each]
        recipe = recipe.grown(table.length + self._rows_seen)
        recipe = replace(recipe, most_rounds=min(recipe.most_rounds, table.length))
        calibrates = table.length >= min(ENOUGH_TO_CALIBRATE, self._rows_seen)
        return Lesson(rows, known, *train(rows, known, recipe, effort, starts), calibrates)

    def _adopt(self, examples: Examples, lesson: Lesson) -> None:
        """Called once training has succeeded, so that a failed fit changes nothing."""
        self._encoder: Encoder = lesson.rows.encoder
        self._ensemble: Ensemble = lesson.ensemble
        self._rows_seen: int = len(lesson.held_out) + (self._rows_seen if examples.goes_on else 0)
        if examples.goes_on:
            return
        self._names, names = examples.table.names, self._encoder.names
        self.n_features_in_, self.column_kinds_ = len(names), self._encoder.kinds()
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _table(self, X: Any) -> _table.Table:
        table, name = _table.read(X).in_order_of(self._names), type(self).__name__
        if len(table.columns) != self.n_features_in_:
            raise ValueError(
                f"X has {len(table.columns)} features, but {name} is expecting "
                f"{self.n_features_in_} features as input"
            )
        if table.names is None and hasattr(self, "feature_names_in_"):
            warnings.warn(
                f"X does not have valid feature names, but {name} was fitted with feature names",
                stacklevel=5,
            )
        return table

    def _blocks(self, X: Any) -> Iterator[Encoded]:
        if not self.__sklearn_is_fitted__():  # The full check would be felt in a single row.
            check_is_fitted(self)
        return self._encoder.blocks(self._encoder.condense(self._table(X)))

    def _scores(self, X: Any) -> Array:
        return np.concatenate([self._ensemble.scores(block) for block in self._blocks(X)])


def _one_for_each_row(values: Array, name: str, rows: int) -> Array:
    if values.shape[:1] != (rows,):
        raise ValueError(f"expected {name} to have {rows} rows, as X has; got shape {values.shape}")
    if len(gaps := np.nonzero(np.equal(_table.as_objects(values), np.array(None)))[0]):
        raise ValueError(f"expected a value in each row; {name} has a gap or NaN in row {gaps[0]}")
    return values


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
