"""The regressor's losses, and the scale on which its networks see the targets."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import cmlp
from cmlp.sklearn.tabular._ensemble import Recipe
from cmlp.sklearn.tabular._table import Array

HIDDEN = 96, 64, 64
LOSSES = "squared_error", "absolute_error", "poisson", "gamma", "quantile"
LOGARITHMIC = "poisson", "gamma"
LARGEST_LOG = 50
TAIL, WILD = 0.1, 10  # A wild target lies this many times the range between the tails beyond them.


@dataclass(frozen=True)
class Scale:
    """Targets are `mean + deviation * scores`, or with `exp(scores)`, and no less than `floor`."""

    mean: Array
    deviation: Array
    floor: Array | float = -np.inf
    is_logarithmic: bool = False

    @classmethod
    def of(cls, values: Array, weights: Array, is_logarithmic: bool = False) -> Scale:
        """A constant column is restored exactly, whatever its scores."""
        mean, floor = np.average(values, 0, weights), np.where(values.min(0) < 0, -np.inf, 0)
        if is_logarithmic:
            return cls(0 * mean, mean, floor, True)
        unit = np.where((span := np.ptp(values, axis=0)) > 0, span, np.inf)  # Squares overflow.
        deviation = span * np.sqrt(np.average(((values - mean) / unit) ** 2, 0, weights))
        return cls(mean, deviation, floor)

    def standardise(self, values: Array) -> Array:
        standard: Array = (values - self.mean) / np.where(self.deviation > 0, self.deviation, 1)
        return standard

    def unlink(self, scores: Array) -> Array:
        """The standardised targets that the scores stand for."""
        return np.exp(np.minimum(scores, LARGEST_LOG)) if self.is_logarithmic else scores

    def restore(self, standard: Array) -> Array:
        values: Array = np.maximum(self.mean + self.deviation * standard, self.floor)
        return values


def tamed(y: Array, loss: str, quantile: Any) -> Array:
    """Wild values do not move a quantile, but they would set the scale."""
    if loss not in ("absolute_error", "quantile"):
        return y
    share = min(TAIL, quantile, 1 - quantile) if loss == "quantile" else TAIL
    low, high = np.transpose([np.quantile(np.unique(each), [share, 1 - share]) for each in y.T])
    return np.asarray(y.clip(low - WILD * (high - low), high + WILD * (high - low)))


def recipe_for(loss: str, quantile: Any) -> Recipe:
    if loss == "squared_error":
        return Recipe(HIDDEN, {"output": "linear"}, squared_error, mean, has_slopes=True)
    if loss in LOGARITHMIC:
        settings: dict[str, Any] = {"output": "exp", "loss": loss}
        return Recipe(HIDDEN, settings, partial(_deviance, loss), _log_mean)
    q = quantile if loss == "quantile" else 0.5
    settings = {"output": "linear", "loss": cmlp.Quantile(q)}
    return Recipe(HIDDEN, settings, partial(_pinball, q), partial(_quantile, q), has_slopes=True)


def squared_error(scores: Array, targets: Array, weights: Array) -> float:
    return float(np.mean(weights[:, None] * (scores - targets) ** 2))


def _pinball(q: float, scores: Array, targets: Array, weights: Array) -> float:
    errors = targets - scores
    return float(np.mean(weights[:, None] * np.maximum(q * errors, (q - 1) * errors)))


def _deviance(loss: str, logs: Array, targets: Array, weights: Array) -> float:
    logs = logs.clip(-LARGEST_LOG, LARGEST_LOG)
    excess = np.log(np.where(targets > 0, targets, 1)) - logs
    if loss == "poisson":
        return float(np.mean(weights[:, None] * (targets * (excess - 1) + np.exp(logs))))
    return float(np.mean(weights[:, None] * (np.expm1(excess) - excess)))


def mean(targets: Array, weights: Array) -> Array:
    means: Array = np.average(targets, 0, weights)
    return means


def _log_mean(targets: Array, weights: Array) -> Array:
    logs: Array = np.log(mean(targets, weights).clip(1 / len(targets)))
    return logs


def _quantile(q: float, targets: Array, weights: Array) -> Array:
    order = targets.argsort(0)
    places = (weights[order].cumsum(0) < q * weights.sum()).sum(0).clip(max=len(order) - 1)
    return np.take_along_axis(targets, order, 0)[places, range(len(places))]
