"""Numbers from a raw table, with prediction intervals."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from cmlp._base.checks import choice
from cmlp.sklearn.tabular import _explain, _onnx
from cmlp.sklearn.tabular._base import Examples, TabularEstimator
from cmlp.sklearn.tabular._encoding import Encoded
from cmlp.sklearn.tabular._intervals import Errors  # Old pickles look for this and Scale here.
from cmlp.sklearn.tabular._losses import LARGEST_LOG, LOGARITHMIC, LOSSES, Scale, recipe_for, tamed
from cmlp.sklearn.tabular._table import Array, as_objects
from cmlp.sklearn.tabular._values import UNREADABLE


class TabularRegressor(MultiOutputMixin, RegressorMixin, TabularEstimator):  # type: ignore[misc]
    """Predicts numbers from a frame or array of numbers, text, categories, dates and gaps.

    Args:
        loss: `"squared_error"` for the mean, `"absolute_error"` for the median, `"quantile"`, or
            for the mean of counts `"poisson"` and of amounts `"gamma"`.
        quantile: Which one `loss="quantile"` predicts, between 0 and 1.
        n_networks: How many networks are averaged. More take longer, and are more accurate.
        cv: A scikit-learn splitter, its splits, or a number of folds. Each split gets a network.
        n_jobs: Threads for `fit`, at most one for each network. Results do not depend on it.
        random_state: Fixes the folds, the initial weights and the order of the rows.
        progress: Whether to show a bar (needs tqdm). By default, only once a fit in a terminal or
            notebook has taken a second.

    Attributes:
        column_kinds_: How each column was read: as a `"number"`, `"date"`, `"category"` or
            `"text"`.
        held_out_predictions_: Each training row's prediction by the network that did not see it,
            or NaN if there is none.
        held_out_score_: Their R².
        baseline_: The prediction for the mean training row, from which `explain` counts.
    """

    _scale: Scale
    _target_shape: tuple[int, ...]

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        n_networks: int = 5,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        progress: bool | None = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.n_networks = n_networks
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn from a table and one or more targets. Rows of weight 0 are left out.

        With `groups`, one label for each row, no group is on both sides of a fold.
        """
        return self._fit(self._examples(X, y, sample_weight, groups, False))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Go on learning from new rows. The columns are read as in the first call, or in `fit`."""
        return self._fit(self._examples(X, y, sample_weight, groups, self.__sklearn_is_fitted__()))

    def predict(self, X: Any) -> Array:
        """The targets, shaped like `y`. If those of `fit` were never negative, nor are these."""
        return self._shaped(self._targets(self._scores(X)))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper bounds, each shaped like `y`, that hold this share of new targets."""
        _check_share(coverage, "coverage")
        chances = [(1 - coverage) / 2, (1 + coverage) / 2]
        blocks = [
            self._scale.unlink(self._ensemble.scores(rows)) + self._errors.quantiles(rows, chances)
            for rows in self._blocks(X)
        ]
        low, high = self._scale.restore(np.concatenate(blocks, axis=1))
        return self._shaped(low), self._shaped(high)

    def explain(self, X: Any) -> Array:
        """(rows, columns): each column's part of the prediction less `baseline_`.

        Several targets make a third axis.
        """
        return self._shaped(np.vstack(list(map(self._explain, self._blocks(X)))))

    @property
    def baseline_(self) -> Any:
        check_is_fitted(self)
        return self._shaped(self._targets(_explain.baseline(self._encoder, self._ensemble)))[0]

    def _fit(self, examples: Examples) -> Self:
        examples.require_rows()
        effort, loss = self._effort(), choice("loss", self.loss, LOSSES)
        if loss == "quantile":
            _check_share(self.quantile, "quantile")
        y = _as_targets(examples.y[examples.kept], loss)
        shape, y = y.shape[1:], y.reshape(len(y), -1)
        taught = y if examples.goes_on else tamed(y, loss, self.quantile)
        scale = Scale.of(taught, examples.weights[examples.kept], loss in LOGARITHMIC)
        if examples.goes_on:
            scale, shape = self._same_scale(scale), self._target_shape
        recipe = recipe_for(loss, self.quantile)
        lesson = self._learn(examples, scale.standardise(taught), y.shape[1], recipe, effort)
        if lesson.calibrates:
            is_random = self.cv is None and examples.groups is None
            self._errors = Errors(lesson, scale, is_random, effort)

        self._scale, self._target_shape = scale, shape
        self._adopt(examples, lesson)
        self.held_out_predictions_ = examples.in_place(self._shaped(self._targets(lesson.held_out)))
        seen, weights = lesson.seen, examples.weights[examples.kept]
        pair = map(scale.standardise, (y[seen], self._targets(lesson.held_out[seen])))
        self.held_out_score_ = (
            r2_score(*pair, sample_weight=weights[seen]) if len(y[seen]) > 1 else np.nan
        )
        return self

    def _same_scale(self, new: Scale) -> Scale:
        old = self._scale
        if new.mean.shape != old.mean.shape:
            raise ValueError(f"expected {len(old.mean)} targets, as before; got {len(new.mean)}")
        if new.is_logarithmic != old.is_logarithmic:
            raise ValueError(f"expected the loss that fit had; got {self.loss!r}: use fit")
        deviation = np.where(old.deviation > 0, old.deviation, new.deviation)
        return replace(old, deviation=deviation, floor=np.minimum(old.floor, new.floor))

    def _targets(self, scores: Array) -> Array:
        return self._scale.restore(self._scale.unlink(scores))

    def _shaped(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], *self._target_shape)

    def _explain(self, rows: Encoded) -> Array:
        """The scores' parts, stretched alike: the link and the floor are not straight."""
        parts = _explain.parts_of_scores(self._encoder, self._ensemble, rows)
        start, end = _explain.baseline(self._encoder, self._ensemble), self._ensemble.scores(rows)
        rise, run = self._targets(end) - self._targets(start), end - start
        stretched: Array = parts * (rise / np.where(run, run, 1))[:, None]
        return stretched

    def _finish_graph(self, g: _onnx.Graph, scores: str) -> None:
        scale = self._scale
        standard = g("Exp", g("Min", scores, LARGEST_LOG)) if scale.is_logarithmic else scores
        targets = g("Max", g("Add", g("Mul", standard, scale.deviation), scale.mean), scale.floor)
        shape = g.constant([-1, *self._target_shape], np.int64)
        g.output("prediction", g("Reshape", targets, shape), np.float64, self._target_shape)


def _check_share(value: Any, name: str) -> None:
    check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="neither")


def _as_targets(y: Array, loss: str) -> Array:
    if y.dtype.kind not in "biufc":  # NumPy would read dates as counts of some unit.
        for value in as_objects(y).flat:
            try:
                float(value)
            except UNREADABLE:
                raise ValueError(f"expected numbers in y; got {value!r}") from None
    targets: Array = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    if loss in LOGARITHMIC and (targets.min() < 0 or (loss == "gamma" and not targets.all())):
        bound = "above 0" if loss == "gamma" else "of at least 0"
        raise ValueError(f"expected y {bound} for loss={loss!r}; got {targets.min()}")
    return targets
