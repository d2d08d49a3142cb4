"""How `fit(X, y)` measures a network: the rows that it holds out, and a robust loss on them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.arrays import as_real_array, is_sparse
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.folds import hold_out

if TYPE_CHECKING:
    from cmlp._base.types import Array

FEWEST_TO_SPLIT = 20  # rows
WILD_LOSS = 32  # times a constant prediction's: an error of 8 standard deviations


class Examination:
    """Splits the data, and scores the network as it is now.

    Attributes:
        training: The rows to train on.
        held_out: The others, if there are any.
        noise: The share by which a score may move by luck.
    """

    def __init__(self, network: ReadableNetwork, data: Dataset) -> None:
        x, given_y, given_weights = data.given
        y = _as_rows(given_y, "y", data.rows)
        weights = _as_rows(1.0 if given_weights is None else given_weights, "weights", data.rows)
        self._network, self._loss = network, network.settings["loss"]
        held, rare = _hold_out(network, x, _strata(network, y, weights))
        self.training = data.select(np.flatnonzero(~held)) if held.any() else data
        self.held_out = data.select(np.flatnonzero(held)) if held.any() else None
        self.noise = 1 / held.sum() if held.any() else 0.0

        rows = np.flatnonzero((held | rare) & weights.any(axis=1))
        units = _constant_loss(network, y, weights)
        if (units != 1).any():
            data = network._dataset(x, given_y, weights / units, False)
        self._all = data
        self._data = data.select(rows) if len(rows) else None
        self._weights = weights[rows].mean(axis=1, dtype=np.float64)
        self._least = (weights[rows] / units * _least_loss(self._loss, y[rows])).sum(axis=1)
        self._limit = np.inf
        self._is_ordinary: Array | None = None

    def loss(self) -> float:
        """The mean over all the rows, with the outputs counting alike."""
        return self._network._evaluate(self._all, False)[0]

    def score(self) -> float:
        """The mean loss above that of perfect outputs. Rows that were wild at first never count."""
        if self._data is None:
            return 0.0
        losses = (self._network._row_losses(self._data) - self._least) / self._weights
        if self._is_ordinary is None:
            if isinstance(self._loss, str):
                self._limit = WILD_LOSS * max(1, np.median(losses))
            self._is_ordinary = losses <= self._limit
        if self._loss == "cross_entropy":
            # As if half a label were wrong. Else a few easy rows reward overconfidence for ever.
            losses -= self.noise / 2 * np.log(np.maximum(-np.expm1(-losses), 1e-7))
        weights = self._weights * self._is_ordinary
        return float(np.minimum(losses, self._limit) @ weights / weights.sum())


def _as_rows(values: Any, name: str, rows: int) -> Array:
    array = as_real_array(values, name)
    return np.broadcast_to(array, (rows, 1)) if array.size == 1 else array.reshape(rows, -1)


# ---- The split


def _hold_out(network: ReadableNetwork, x: Any, strata: Array) -> tuple[Array, Array]:
    """Masks of the held-out rows, and of the classes too rare to spare any, which are scored too.

    They follow from the seed and the data, so every call holds out the same rows.
    """
    rows = len(strata)
    keeps_all = rows < FEWEST_TO_SPLIT or _is_truth_table(x, rows)
    share = 0 if keeps_all else min(0.3, 0.1 + 100 / rows)
    rare = np.bincount(strata)[strata] * share < 2
    held = np.zeros(rows, bool)
    held[~rare] = hold_out(strata[~rare], int(share * (~rare).sum()), network.seed)
    return held, rare


def _strata(network: ReadableNetwork, y: Array, weights: Array) -> Array:
    """Each row's class, or its rarest label. Rows without weight are a class of their own."""
    output = network.activations[-1]
    if output == "softmax" and y.shape[1] < network.sizes[-1]:
        strata = y[:, 0]
    elif output in ("softmax", "sigmoid"):
        labels = (y > 0.5) & (weights > 0)
        rarest_first = labels[:, np.argsort(labels.sum(axis=0), kind="stable")]
        strata = np.where(labels.any(axis=1), 1 + rarest_first.argmax(axis=1), 0)
    else:
        strata = np.zeros(len(y))
    return np.where(weights.any(axis=1), strata, -1).astype(np.intp) + 1


def _is_truth_table(x: Any, rows: int) -> bool:
    """Whether the columns have two values, in every combination: there is nothing else to see."""
    table: Any = x if is_sparse(x) else as_real_array(x, "x").reshape(rows, -1)
    if table.shape[1] > rows.bit_length():  # which leaves room for one constant column
        return False
    codes, combinations = np.zeros(rows, np.intp), 1
    for column in (table.toarray() if is_sparse(table) else table).T:
        differs = column != column[0]
        if (column[differs] != column[differs.argmax()]).any():
            return False
        codes += combinations * differs
        combinations *= 1 + int(differs.any())
    return bool(np.bincount(codes, minlength=combinations).all())


# ---- The score


def _constant_loss(network: ReadableNetwork, y: Array, weights: Array) -> Array:
    """About what predicting its mean costs each output, so that all count alike in any units."""
    loss, is_known = network.settings["loss"], np.broadcast_to(weights > 0, y.shape)
    is_scaled = network.activations[-1] in ("softmax", "sigmoid") or network.target_scaler
    if is_scaled or not isinstance(loss, str):
        return np.ones(1)
    known = np.ma.masked_array(y, ~is_known, np.float64)
    spread = known.std(axis=0)
    sizes = {
        "squared_error": spread**2,
        "absolute_error": spread,
        "huber": spread * np.minimum(spread, 1),
        "poisson": known.mean(axis=0),
    }.get(loss, spread).filled(0)
    return np.where((sizes > 1e-30) & (sizes < 1e30), sizes, 1)


def _least_loss(loss: object, y: Array) -> Array:
    """Of perfect outputs."""
    if loss != "poisson":
        return np.zeros((len(y), 1))
    counts = np.maximum(y, 1e-300, dtype=np.float64)
    least: Array = counts - counts * np.log(counts)
    return least
