"""Numbers from a raw table, with prediction intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_scalar

from cmlp.sklearn.tabular._base import TabularEstimator
from cmlp.sklearn.tabular._encoding import Supervision
from cmlp.sklearn.tabular._ensemble import (
    FEWEST_FOLDS,
    Effort,
    Ensemble,
    Recipe,
    Task,
    assign_folds,
    train,
)
from cmlp.sklearn.tabular._table import Array, as_objects
from cmlp.sklearn.tabular._values import reads_as

TINY = 1e-30
SAMPLE_ROWS = 1000
SMALLEST_ROOT = 0.3  # Relative to the mean root error. It keeps every interval open.


def _squared_error(scores: Array, targets: Array, weights: Array) -> float:
    return float(np.mean(weights[:, None] * (scores - targets) ** 2))


RECIPE = Recipe((96, 64, 64), "linear", dropout=0.0, loss=_squared_error)
SPREAD_RECIPE = Recipe((16,), "linear", 0.0, _squared_error, most_rounds=12, patience=3)


@dataclass(frozen=True)
class Scale:
    """Standardises each column. A constant one is restored exactly, whatever its scores."""

    mean: Array
    deviation: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> Scale:
        mean = np.average(values, 0, weights)
        unit = np.where((span := np.ptp(values, axis=0)) > 0, span, np.inf)  # Squares overflow.
        return cls(mean, span * np.sqrt(np.average(((values - mean) / unit) ** 2, 0, weights)))

    def standardise(self, values: Array) -> Array:
        scores: Array = (values - self.mean) / np.where(self.deviation > 0, self.deviation, 1)
        return scores

    def restore(self, scores: Array) -> Array:
        values: Array = self.mean + self.deviation * scores
        return values


def _as_targets(y: Array) -> Array:
    if y.dtype.kind not in "biufc":  # NumPy would read dates as counts of some unit.
        for value in as_objects(y).flat:
            if not reads_as(float, value):
                raise ValueError(f"expected numbers in y; got {value!r}")
    targets: Array = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    return targets


def _gain_from_averaging(errors: Array, opinions: Array) -> Array:
    """The ensemble's errors, relative to the single networks' `errors`.

    The squared error of a mean is the mean of the squared errors, less the variance.
    """
    share = opinions.var(0).mean(0) / ((errors**2).mean(0) + TINY)
    gain: Array = np.sqrt(np.maximum(1 - share, 1 / len(opinions)))
    return gain


class Errors:
    """How far off a row's scores may be: conformal prediction, scaled to each row.

    Small networks learn the spread of the held-out errors, by their roots, which outliers sway
    less. The quantiles of error / spread, both held out, then give any interval.
    """

    def __init__(
        self, task: Task, ensemble: Ensemble, rows: Array, scores: Array, effort: Effort
    ) -> None:
        known = task.known
        errors, weights = known.targets[rows] - scores, known.weights[rows]
        roots = np.sqrt(abs(errors))
        self._scale = Scale.of(roots, weights)
        # These rows may be a single fold's, so they are dealt out anew.
        effort = replace(effort, networks=FEWEST_FOLDS, progress=False)
        targets = self._scale.standardise(roots)
        known = Supervision(targets, weights, assign_folds(targets, effort))
        task = replace(task, inputs=task.inputs[rows], known=known)
        self._ensemble, rows, scores = train(task, SPREAD_RECIPE, effort)

        spreads = self._spread(scores)
        ratios = errors[rows] / spreads
        some = slice(None, None, -(-len(rows) // SAMPLE_ROWS))
        opinions = ensemble.opinions(task.inputs[rows[some]]) / spreads[some]
        ratios *= _gain_from_averaging(ratios[some], opinions)
        order = ratios.argsort(0)
        self._ratios, weights = np.take_along_axis(ratios, order, 0), weights[rows][order]
        # The kth of n ratios exceeds a new one with a chance of k / (n + 1).
        self._chances = weights.cumsum(0) / (weights.sum(0) + weights.mean(0))

    def quantiles(self, inputs: Array, chances: list[float]) -> Array:
        """(chances, rows, outputs)."""
        outputs = zip(self._chances.T, self._ratios.T, strict=True)
        ratios = np.transpose([np.interp(chances, *output) for output in outputs])
        errors: Array = ratios[:, None] * self._spread(self._ensemble.scores(inputs))
        return errors

    def _spread(self, scores: Array) -> Array:
        roots = np.maximum(self._scale.restore(scores), SMALLEST_ROOT * self._scale.mean)
        spread: Array = roots**2 + TINY
        return spread


class TabularRegressor(MultiOutputMixin, RegressorMixin, TabularEstimator):  # type: ignore[misc]
    """Predicts numbers from a frame or array of numbers, text, categories, dates and gaps.

    Args:
        n_networks: How many networks are averaged. More take longer, and are more accurate.
        n_jobs: Threads for `fit`, at most one for each network. Results do not depend on it.
        random_state: Fixes the folds, the initial weights and the order of the rows.
        progress: Whether to show a bar (needs tqdm). By default, only once a fit in a terminal or
            notebook has taken a second.

    Attributes:
        column_kinds_: How each column was read: as a `"number"`, `"date"` or `"category"`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table and one or more targets. Rows of weight 0 are left out."""
        effort, examples = self._effort(), self._examples(X, y, sample_weight).weighted()
        y = _as_targets(examples.y)
        targets = y.reshape(len(y), -1)
        scale = Scale.of(targets, examples.weights)

        start = np.zeros(targets.shape[1])
        encoder, task = self._encode(examples, scale.standardise(targets), start, effort)
        ensemble, rows, scores = train(task, RECIPE, effort)
        self._errors = Errors(task, ensemble, rows, scores, effort)
        self._ensemble, self._scale, self._target_shape = ensemble, scale, y.shape[1:]
        self._adopt(encoder, examples.table)
        return self

    def predict(self, X: Any) -> Array:
        """The expected targets, shaped like `y`."""
        return self._restore(np.vstack([self._ensemble.scores(block) for block in self._inputs(X)]))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper bounds, each shaped like `y`, that hold this share of new targets."""
        check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        chances = [(1 - coverage) / 2, (1 + coverage) / 2]
        blocks = [
            self._ensemble.scores(block) + self._errors.quantiles(block, chances)
            for block in self._inputs(X)
        ]
        low, high = np.concatenate(blocks, axis=1)
        return self._restore(low), self._restore(high)

    def _restore(self, scores: Array) -> Array:
        return self._scale.restore(scores).reshape(-1, *self._target_shape)
