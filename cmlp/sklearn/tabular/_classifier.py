"""Classes from a raw table, with calibrated probabilities."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from cmlp.sklearn.tabular._base import TabularEstimator
from cmlp.sklearn.tabular._ensemble import Recipe, train
from cmlp.sklearn.tabular._table import Array

TRUST_BOUNDS = 0, 3
HIDDEN, DROPOUT = (128, 64), 0.25


def _calibrate(prior: Array, logits: Array, labels: Array, weights: Array) -> Any:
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

    return minimize_scalar(log_loss, bounds=TRUST_BOUNDS, options={"xatol": 0.02})


class TabularClassifier(ClassifierMixin, TabularEstimator):  # type: ignore[misc]
    """Predicts classes from a frame or array of numbers, text, categories, dates and gaps.

    Args:
        n_networks: How many networks are averaged. More take longer, and are more accurate.
        class_weight: `"balanced"`, or a weight for each label. It shifts the probabilities too.
        n_jobs: Threads for `fit`, at most one for each network. Results do not depend on it.
        random_state: Fixes the folds, the initial weights and the order of the rows.
        progress: Whether to show a bar (needs tqdm). By default, only once a fit in a terminal or
            notebook has taken a second.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        column_kinds_: How each column was read: as a `"number"`, `"date"` or `"category"`.
    """

    def __init__(
        self,
        *,
        n_networks: int = 5,
        class_weight: str | dict[Any, float] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        progress: bool | None = None,
    ) -> None:
        super().__init__(
            n_networks=n_networks, n_jobs=n_jobs, random_state=random_state, progress=progress
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table and one label for each row. Rows of weight 0 are left out."""
        effort, examples = self._effort(), self._examples(X, y, sample_weight)
        classes, labels = _index_labels(column_or_1d(examples.y, warn=True))
        factors = self._class_weights(classes.tolist(), np.bincount(labels, examples.weights))
        examples = replace(examples, y=labels).weighted(factors[labels])
        # Only classes with some weight get an output. The others have a probability of 0.
        present, labels = np.unique(examples.y, return_inverse=True)
        if len(present) < 2:
            raise ValueError(f"expected 2 or more classes; got one class, {classes[present[0]]}")

        prior = np.log(np.bincount(labels, examples.weights) / len(labels))
        recipe = Recipe(HIDDEN, "softmax", DROPOUT, lambda *held: _calibrate(prior, *held).fun)
        encoder, task = self._encode(examples, labels, prior, effort)
        ensemble, rows, logits = train(task, recipe, effort)
        trust = _calibrate(prior, logits, labels[rows], examples.weights[rows]).x
        self._trust, self._offset = trust, (1 - trust) * prior
        self.classes_, self._present, self._ensemble = classes, present, ensemble
        self._adopt(encoder, examples.table)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, calibrated on rows that the networks did not train on."""
        logits = np.vstack([self._ensemble.scores(block) for block in self._inputs(X)])
        probabilities = np.zeros((len(logits), len(self.classes_)))
        probabilities[:, self._present] = softmax(self._offset + self._trust * logits, axis=1)
        return probabilities

    def predict(self, X: Any) -> Array:
        """The most probable label of each row."""
        best = self.predict_proba(X).argmax(1)
        labels: Array = self.classes_[best]
        return labels

    def _class_weights(self, classes: list[Any], totals: Array) -> Array:
        given = {} if self.class_weight is None else self.class_weight
        if given == "balanced":
            return 1 / np.where(totals > 0, totals, 1)
        if not isinstance(given, dict):
            raise ValueError(f"expected class_weight to be 'balanced' or a dict; got {given!r}")
        # A fold of a cross-validation may lack a class, so a spare key alone is no mistake.
        if given.keys() - classes and classes - given.keys():
            raise ValueError(f"expected class_weight keys from {classes}; got {list(given)}")
        factors = np.array([given.get(label, 1) for label in classes], np.float64)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"expected finite class weights of at least 0; got {given}")
        return factors


def _index_labels(y: Array) -> tuple[Array, Array]:
    """The distinct labels in order, and each row's index among them."""
    if y.dtype == object:
        distinct = dict.fromkeys(y)
        if not all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
            ordered = sorted(distinct, key=str)  # Labels of mixed types have no other order.
            indices = {label: index for index, label in enumerate(ordered)}
            return np.fromiter(ordered, object), np.array([indices[label] for label in y])
        y = np.array(y.tolist())
    if y.dtype.kind in "fc":
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    return np.unique(y, return_inverse=True)
