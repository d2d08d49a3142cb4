"""The straight part of a model: what networks learn badly, or cannot carry beyond their data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import fminbound, minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax

from cmlp.sklearn.tabular._folds import Supervision
from cmlp.sklearn.tabular._table import Array, Cells
from cmlp.sklearn.tabular._values import is_gap, tidy

TOKEN = re.compile(r"\w+|[^\w\s]")
ROWS_OF_A_LEVEL = 10  # On average, to learn its mean target from.
MOST_TERMS = 30_000
BOND = 3  # A pair of words must be this many times as common as chance would make it.
PENALTIES = 10 / 4.0 ** np.arange(8)  # For rows of length 1, from the strongest on.
MOST_ITERATIONS = 50
MOST_SHARE = 10  # Of a model's scores, in a blend.
STANDARD_ERRORS = 2  # A smaller slope, or difference of slopes, may be chance.


class Linear(NamedTuple):
    weights: Array  # (features, outputs)
    biases: Array
    held_out: Array  # The training rows' scores, each from the other folds.


def fit_linear(features: Any, known: Supervision) -> Linear:
    """Logistic or ridge regression, with the penalty that suits the held-out rows best."""
    folds = [known.folds == fold for fold in np.unique(known.folds)]
    fits = [np.zeros((features.shape[1] + 1, known.outputs))] * len(folds)
    lowest = np.inf
    for penalty in PENALTIES:
        fits = [
            _descend(features, known, known.weights * ~fold, penalty, start)
            for fold, start in zip(folds, fits, strict=True)
        ]
        scores = np.empty((len(known.folds), known.outputs))
        for fold, fit in zip(folds, fits, strict=True):
            scores[fold] = features[fold] @ fit[:-1] + fit[-1]
        if (loss := _loss_at_best_scale(scores, known)) >= lowest:
            break
        lowest, best = loss, (penalty, np.mean(fits, 0), scores)
    fit = _descend(features, known, known.weights, *best[:2])
    return Linear(fit[:-1], fit[-1], best[2])


def _loss_at_best_scale(scores: Array, known: Supervision) -> float:
    """A strong penalty may point the right way, and only shrink too much. Blending undoes that."""
    centre = scores.mean(0)

    def loss(scale: float) -> float:
        return _loss(centre + scale * (scores - centre), known.targets, known.weights)[0]

    return float(fminbound(loss, 0, MOST_SHARE, xtol=0.05, full_output=True)[1])


def _loss(scores: Array, targets: Array, weights: Array) -> tuple[float, Array]:
    """The sum over the rows, and its gradient."""
    if targets.ndim == 2:
        errors = scores - targets
        return (weights @ errors**2).sum() / 2, weights[:, None] * errors
    logs, own = log_softmax(scores, 1), (np.arange(len(targets)), targets)
    errors = np.exp(logs)
    errors[own] -= 1
    return -weights @ logs[own], weights[:, None] * errors


def _descend(
    features: Any, known: Supervision, weights: Array, penalty: float, start: Array
) -> Array:
    # A bias meets every row in full. Damped by this, it is as stiff as the weights are.
    damping = 0.1

    def objective(flat: Array) -> tuple[float, Array]:
        fit = flat.reshape(start.shape)
        scores = features @ fit[:-1].astype(features.dtype) + damping * fit[-1]
        loss, errors = _loss(scores, known.targets, weights)
        slopes = features.T @ errors.astype(features.dtype) + penalty * fit[:-1]
        loss += penalty * (fit[:-1] ** 2).sum() / 2
        return loss, np.vstack([slopes, damping * errors.sum(0)]).ravel()

    units = np.append(np.ones(len(start) - 1), damping)[:, None]
    options = {"maxiter": MOST_ITERATIONS, "ftol": 1e-4, "maxcor": 5}
    flat = minimize(
        objective, (start / units).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    fit: Array = flat.x.reshape(start.shape) * units
    return fit


class Words:
    """Scores free text, by a linear model of the TF-IDF of its words and pairs of words."""

    def fit(self, cells: Cells, known: Supervision) -> Array:
        """Returns the held-out scores of these rows."""
        counts = Counter(term for cell in cells for term in dict.fromkeys(_terms(cell)))
        total = sum(count for term, count in counts.items() if " " not in term)

        def is_worth_a_weight(term: str, count: int) -> bool:
            """Pairs are many, and tell little unless their words belong together."""
            first, is_pair, second = term.partition(" ")
            return count > 1 + (1 + BOND * counts[first] * counts[second] / total if is_pair else 0)

        common = [item for item in counts.most_common() if is_worth_a_weight(*item)][:MOST_TERMS]
        self._index = {term: index for index, (term, _) in enumerate(common)}
        self._rarity = 1 + np.log(len(cells) / np.array([count for _, count in common]))
        self._weights, _, _ = linear = fit_linear(self._tf_idf(cells), known)
        centre = linear.held_out.mean(0)
        self._biases = linear.biases - centre
        scores: Array = linear.held_out - centre
        return scores

    def scores(self, cells: Collection[Any]) -> Array:
        scores: Array = self._tf_idf(cells) @ self._weights + self._biases
        return scores

    def _tf_idf(self, cells: Collection[Any]) -> Any:
        rows = [[self._index[t] for t in _terms(cell) if t in self._index] for cell in cells]
        terms = np.array([term for row in rows for term in row], np.intp)
        starts = np.cumsum([0, *map(len, rows)])
        matrix = csr_array((np.ones(len(terms)), terms, starts), (len(rows), len(self._index)))
        matrix.sum_duplicates()
        matrix.data = (1 + np.log(matrix.data)) * self._rarity[matrix.indices]
        matrix.data /= np.sqrt(matrix.power(2).sum(1)).repeat(np.diff(matrix.indptr))
        return matrix


def is_text(cells: Cells, most_levels: int) -> bool:
    """More than two words to a cell, and too few repeats for it to do as a category."""
    distinct = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str)]
    sample = distinct[:: 1 + len(distinct) // 1000]
    is_varied = len(distinct) > max(most_levels, len(cells) / ROWS_OF_A_LEVEL)
    return is_varied and sum(len(s.split()) for s in sample) > 2 * len(sample)


def _words_of(cell: Any) -> list[str]:
    return [] if is_gap(cell) else TOKEN.findall(tidy(str(cell)))


def _terms(cell: Any) -> Iterator[str]:
    """An empty word marks the two ends."""
    yield from (words := ["", *_words_of(cell)])
    yield from map(" ".join, pairwise([*words, ""]))


def lasting_slopes(values: Array, others: Array, targets: Array, weights: Array) -> Array:
    """For each column of `values` and each target, the slope that holds all along the column.

    A regression, which allows for `others`, gives each third of a column a slope of its own. What
    lasts is their common slope, but no more than each third bears out. So a sum or a trend is
    carried on, and a wave, a step or a curve that levels off is not.
    """
    lower, upper = np.quantile(values, [1 / 3, 2 / 3], axis=0)
    thirds = np.minimum(values, lower), values.clip(lower, upper), np.maximum(values, upper)
    [common], [noise] = _regress([values], others, targets, weights)
    own, doubt = _regress(list(thirds), others, targets, weights)
    borne_out = (np.sign(common) * own + STANDARD_ERRORS * doubt).min(0)
    chance = (STANDARD_ERRORS * noise) ** 2 / np.maximum(abs(common), 1e-30)
    slopes: Array = np.sign(common) * np.minimum(abs(common) - chance, borne_out).clip(0)
    return slopes


def _regress(
    parts: list[Array], others: Array, targets: Array, weights: Array
) -> tuple[Array, Array]:
    """The slopes of `parts`, and their standard errors: both (parts, columns, targets)."""
    root = np.sqrt(weights)[:, None]
    design = np.hstack([*parts, others, targets], dtype=np.float64)
    design = (design - weights @ design / weights.sum()) * root
    count = design.shape[1] - targets.shape[1]
    design, targets = design[:, :count], design[:, count:]
    gram = design.T @ design
    inverse = np.linalg.inv(gram + np.diag(1e-6 * gram.diagonal() + 1e-9))
    slopes = inverse @ (design.T @ targets)
    spare_rows = weights.sum() ** 2 / (weights @ weights) - count
    variances = ((targets - design @ slopes) ** 2).sum(0) / max(spare_rows, 1e-30)
    errors = np.sqrt(np.outer(inverse.diagonal(), variances))
    shape = len(parts), parts[0].shape[1], targets.shape[1]
    return slopes[: shape[0] * shape[1]].reshape(shape), errors[: shape[0] * shape[1]].reshape(
        shape
    )
