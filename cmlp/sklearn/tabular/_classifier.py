"""Classes from a raw table, with calibrated probabilities."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.optimize import OptimizeResult, minimize_scalar
from scipy.special import logsumexp, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from cmlp.sklearn._labels import class_weights
from cmlp.sklearn.tabular import _explain, _onnx
from cmlp.sklearn.tabular._base import Examples, TabularEstimator
from cmlp.sklearn.tabular._encoding import Encoded
from cmlp.sklearn.tabular._ensemble import Recipe
from cmlp.sklearn.tabular._table import Array, as_array

TRUST_BOUNDS = 0.01, 3
HIDDEN, DROPOUT = (128, 64), 0.25


def _calibrate(prior: Array, logits: Array, labels: Array, weights: Array, is_free: bool) -> Any:
    """The best `trust` in `prior + trust * (logits - prior)`, as `x`, and its log loss, as `fun`.

    Plain temperature scaling would draw doubtful answers to even odds, and not to the prior.
    """
    evidence = np.ascontiguousarray((logits - prior).T)  # NumPy is slow along a short last axis.
    evidence -= evidence.max(0)
    own, shares = evidence[labels, np.arange(len(labels))], np.exp(prior)
    own += (shares @ evidence - own) / (len(labels) + 2)  # As Platt: few rows justify no certainty.

    def log_loss(trust: float) -> Any:
        totals = shares @ np.exp(trust * evidence)
        return np.mean(weights * (np.log(totals) - trust * own - prior[labels]))

    if not is_free:
        return OptimizeResult(x=1.0, fun=log_loss(1.0))
    return minimize_scalar(log_loss, bounds=TRUST_BOUNDS, method="bounded", options={"xatol": 0.02})


class TabularClassifier(ClassifierMixin, TabularEstimator):  # type: ignore[misc]
    """Predicts classes from a frame or array of numbers, text, categories, dates and gaps.

    Args:
        n_networks: How many networks are averaged. More take longer, and are more accurate.
        cv: A scikit-learn splitter, its splits, or a number of folds. Each split gets a network.
        class_weight: `"balanced"`, or a weight for each label. It shifts the probabilities too.
        n_jobs: Threads for `fit`, at most one for each network. Results do not depend on it.
        random_state: Fixes the folds, the initial weights and the order of the rows.
        progress: Whether to show a bar (needs tqdm). By default, only once a fit in a terminal or
            notebook has taken a second.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        column_kinds_: How each column was read: as a `"number"`, `"date"`, `"category"` or
            `"text"`.
        held_out_predictions_: Each training row's probabilities by the network that did not see
            it, or NaN if there is none.
        held_out_score_: Their accuracy.
        baseline_: Each class's log-odds for the mean training row, from which `explain` counts.
    """

    classes_: Array
    _class_weights: Array
    _present: Array  # The classes that have an output.

    def __init__(
        self,
        *,
        n_networks: int = 5,
        cv: Any = None,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_networks = n_networks
        self.cv = cv
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Learn from a table and one label for each row. Rows of weight 0 are left out.

        With `groups`, one label for each row, no group is on both sides of a fold.
        """
        return self._fit(self._examples(X, y, sample_weight, groups, False), None)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Go on learning from new rows. The columns are read as in the first call, or in `fit`.

        If the first call's `y` lacks some labels, give it all of them as `classes`.
        """
        goes_on = self.__sklearn_is_fitted__()
        return self._fit(self._examples(X, y, sample_weight, groups, goes_on), classes)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, calibrated on rows that the networks did not train on."""
        return self._probabilities(self._scores(X))

    def predict(self, X: Any) -> Array:
        """The most probable label of each row."""
        best = self._scores(X).argmax(1)
        labels: Array = self.classes_[self._present[best]]
        return labels

    def explain(self, X: Any) -> Array:
        """(rows, columns, classes): each column's part of the log-odds, less `baseline_`."""
        return self._for_each_class(np.vstack(list(map(self._explain, self._blocks(X)))), 0)

    @property
    def baseline_(self) -> Array:
        check_is_fitted(self)
        logits = _explain.baseline(self._encoder, self._ensemble)
        return self._for_each_class(_log_odds(logits)[0], -np.inf)

    def _fit(self, examples: Examples, declared: Any) -> Self:
        effort, y = self._effort(), column_or_1d(examples.y, warn=True)
        if examples.goes_on:
            classes, factors, present = self.classes_, self._class_weights, self._present
            labels = _places(y, classes, present, examples.kept)
        else:
            classes = _distinct(y if declared is None else as_array(declared))
            labels = _places(y, classes, np.arange(len(classes)), examples.kept)
            totals = np.bincount(labels, examples.weights, len(classes))
            factors = class_weights(self.class_weight, classes.tolist(), totals)
            factors = np.where(totals, factors, 1)
            # Only classes with some weight get an output. The others have a probability of 0.
            present = np.flatnonzero(factors * (totals if declared is None else 1))
        examples = replace(examples, y=labels, weights=examples.weights * factors[labels])
        examples.require_rows()
        if len(present) < 2:
            raise ValueError(f"expected 2 or more classes; got one class, {classes[present[0]]}")

        labels, weights = (
            present.searchsorted(labels[examples.kept]),
            examples.weights[examples.kept],
        )
        totals = np.bincount(labels, weights / weights.mean(), len(present))
        totals[totals == 0] = 0.5
        prior = np.log(totals / totals.sum())
        recipe = Recipe(
            HIDDEN,
            {"output": "softmax"},
            lambda z, y, weights: _calibrate(prior, z, y, weights, not examples.goes_on).fun,
            lambda *_: prior,
            DROPOUT,
        )
        lesson = self._learn(examples, labels, len(present), recipe, effort)
        seen, evened = lesson.seen, lesson.known.weights
        trust = _calibrate(
            prior, lesson.held_out[seen], labels[seen], evened[seen], lesson.calibrates
        ).x
        ensemble = lesson.ensemble.towards(prior, trust)
        logits = prior + trust * (lesson.held_out - prior)

        self.classes_, self._class_weights, self._present = classes, factors, present
        self._adopt(examples, lesson._replace(ensemble=ensemble))
        self.held_out_predictions_ = examples.in_place(self._probabilities(logits))
        self.held_out_predictions_[np.isnan(self.held_out_predictions_).any(1)] = np.nan
        is_right = logits.argmax(1) == labels
        self.held_out_score_ = float(np.average(is_right[seen], 0, weights[seen]))
        return self

    def _probabilities(self, logits: Array) -> Array:
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return self._for_each_class(odds / odds.sum(1, keepdims=True), 0)

    def _for_each_class(self, values: Array, absent: float) -> Array:
        if len(self._present) == len(self.classes_):
            return values
        everything = np.full((*values.shape[:-1], len(self.classes_)), absent, float)
        everything[..., self._present] = values
        return everything

    def _explain(self, rows: Encoded) -> Array:
        """A class's log-odds are its logit, less the others' in proportion to their chances."""
        parts = _explain.parts_of_scores(self._encoder, self._ensemble, rows)
        start, end = _explain.baseline(self._encoder, self._ensemble), self._ensemble.scores(rows)
        rivals = sum(softmax(_rivals(start + step * (end - start)), 2) for step in _explain.STEPS)
        parts -= parts @ np.swapaxes(rivals, 1, 2) / len(_explain.STEPS)
        return _explain.adding_up_to(parts, _log_odds(end) - _log_odds(start))

    def _finish_graph(self, g: _onnx.Graph, scores: str) -> None:
        places = np.eye(len(self.classes_))[self._present]
        probabilities = g("MatMul", g("Softmax", scores), places)
        g.output("probabilities", probabilities, np.float64, [len(self.classes_)])
        labels = self.classes_ if self.classes_.dtype.kind in "biuf" else self.classes_.astype(str)
        best = g("ArgMax", probabilities, axis=1, keepdims=0)
        g.output("label", g("Gather", g.constant(labels, labels.dtype), best), labels.dtype, [])


def _rivals(logits: Array) -> Array:
    """(rows, classes, classes): for each class, the logits of the others."""
    return np.where(np.eye(logits.shape[1], dtype=bool), -np.inf, logits[:, None])


def _log_odds(logits: Array) -> Array:
    odds: Array = logits - logsumexp(_rivals(logits), 2)
    return odds


def _distinct(y: Array) -> Array:
    """The labels, in order."""
    if y.dtype == object:
        distinct = dict.fromkeys(y)
        if not all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
            return np.fromiter(
                sorted(distinct, key=str), object
            )  # Mixed types have no other order.
        y = np.array(y.tolist())
    if y.dtype.kind in "fc":
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    return np.unique(y)


def _places(y: Array, classes: Array, allowed: Array, kept: Array) -> Array:
    """Each label's place among the classes. That of a kept row must be an `allowed` one."""
    known = dict(zip(classes[allowed].tolist(), allowed.tolist(), strict=True))
    places = np.array([known.get(label, -1) for label in y.tolist()])
    if (unknown := y[(places < 0) & kept]).size:
        raise ValueError(
            f"expected labels from {list(known)}; got {unknown.tolist()[0]!r}. Name all the "
            "classes in the first call of partial_fit"
        )
    return places.clip(0)
