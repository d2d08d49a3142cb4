"""Training data in the form that a `Network` takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data
    from cmlp._network import Network


@dataclass(slots=True)
class Problem:
    """Minimise the sum of `weights * loss` over the rows, plus `alpha / 2 * |W|^2`.

    Divided by the rows of a batch, that is a network's mean loss with a decay of `alpha / rows`.
    """

    X: Data
    y: Array
    weights: Array | None
    alpha: float

    def check_with(self, network: Network) -> None:
        network.check(self.X, self.y, sample_weight=self.weights)

    def take(self, rows: Array) -> Problem:
        weights = None if self.weights is None else self.weights[rows]
        return Problem(self.X[rows], self.y[rows], weights, self.alpha)

    def normalise(self, sample_weight: Data) -> None:
        """Take weights scaled to a mean of 1. Scaling `alpha` alike keeps the same minimum."""
        weights, shape = np.asarray(sample_weight, np.float64), (len(self.y),)
        if weights.ndim == 0:
            weights = np.full(shape, weights)
        if weights.shape != shape:
            raise ValueError(f"expected sample_weight of shape {shape}; got {weights.shape}")
        mean = weights.sum() / len(weights)
        if not 0 < mean < np.inf:
            raise ValueError(f"expected sample_weight to have a finite mean above zero; got {mean}")
        self.weights, self.alpha = weights / mean, self.alpha / mean


def plain_array(values: Any) -> Array | None:
    """The values, if they are an array or list of real numbers: these a network checks itself."""
    if type(values) is list:
        try:
            values = np.array(values)
        except ValueError:
            return None
    return values if type(values) is np.ndarray and values.dtype.kind in "fiu" else None
