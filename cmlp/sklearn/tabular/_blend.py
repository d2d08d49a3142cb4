"""Mixes the networks' scores with those of linear models, as the held-out rows like best."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize

from cmlp.sklearn.tabular._encoding import Rows
from cmlp.sklearn.tabular._ensemble import Ensemble, Recipe
from cmlp.sklearn.tabular._folds import Supervision
from cmlp.sklearn.tabular._linear import MOST_SHARE, Linear, fit_linear
from cmlp.sklearn.tabular._table import Array

MANY_NUMBERS = 30  # From here on, they may each tell too little for the networks' penalty.
LEAST_SHARE = 0.05  # Of the networks, so that they can go on learning.


def blend(
    ensemble: Ensemble, held_out: Array, rows: Rows, known: Supervision, recipe: Recipe
) -> tuple[Ensemble, Array]:
    """The ensemble with the mixture in its head, and the mixture's held-out scores."""
    if not (models := list(_linear_models(rows, known))):
        return ensemble, held_out
    base = recipe.start(known.targets, known.weights)
    evidence = np.stack([held_out - base, *(model.held_out for model in models)], -1)
    seen = ~np.isnan(held_out[:, 0])
    some, targets, weights = evidence[seen], known.targets[seen], known.weights[seen]
    shares = minimize(
        lambda shares: recipe.loss(base + some @ shares, targets, weights),
        np.full(1 + len(models), 0.5),
        method="Nelder-Mead",
        bounds=[(LEAST_SHARE, MOST_SHARE), *[(0, MOST_SHARE)] * len(models)],
        options={"xatol": 0.01, "fatol": np.inf},
    ).x
    slopes = np.tensordot(shares[1:], [model.weights for model in models], 1)
    biases = shares[1:] @ [model.biases for model in models]
    return ensemble.towards(base, shares[0], slopes, biases), base + evidence @ shares


def _linear_models(rows: Rows, known: Supervision) -> Iterator[Linear]:
    """As functions of the lines, with a mean of 0: one of many numbers, and one for each text."""
    numbers, outputs = rows.encoder.numbers, known.outputs
    if numbers < MANY_NUMBERS and not rows.encoder.words:
        return
    lines = rows.lines()
    for start in range(numbers, lines.shape[1], outputs):
        weights = np.eye(lines.shape[1], outputs, -start)
        yield Linear(weights, np.zeros(outputs), lines @ weights)
    if numbers >= MANY_NUMBERS:
        features, weights = (
            lines[:, :numbers].astype(np.float32),
            np.zeros((lines.shape[1], outputs)),
        )
        mean, units = features.mean(0), features.std(0) * numbers**0.5
        model = fit_linear((features - mean) / units, known)
        weights[:numbers], centre = model.weights / units[:, None], model.held_out.mean(0)
        biases = model.biases - centre - mean @ weights[:numbers]
        yield Linear(weights, biases, model.held_out - centre)
