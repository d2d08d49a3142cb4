"""How `fit(X, y)` measures a network: the rows that it holds out, and what their errors say."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.arrays import as_real_array, is_sparse
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.folds import hold_out

if TYPE_CHECKING:
    from cmlp._base.types import Array

FEW_ROWS = 20  # fewer are fitted exactly
HELD_OUT_SHARE = 0.25
WILD_LOSS = 32  # times a constant prediction's: an error of 8 standard deviations
PRIOR_PRECISION = 4  # of a weight: a standard deviation of 1/2
PROBES, CANDIDATES = 256, 2048  # rows, which bound the cost of medians and of finding neighbours

_median: Any = np.ma.median  # which NumPy has no types for


class Examination:
    """Scores the network as it is now, on the rows `held` or on some of its own choosing.

    Scores are for one output, and a constant prediction's is about 1/2 or, for classes, their
    entropy. Those of a loss of the user's own are relative to the first.

    Attributes:
        held: A mask of the rows that are not to be trained on.
        novelty: These rows over those that the network has learned from in an epoch, up to 1.
        is_fine_tuning: Whether most of what it knows comes from other rows.
        luck: A gain that is too small to be worth any of what only the earlier rows taught.
    """

    def __init__(self, network: ReadableNetwork, data: Dataset, held: Array | None = None) -> None:
        x, given_y, given_weights = data.given
        y = _as_rows(given_y, "y", data.rows)
        weights = _as_rows(1.0 if given_weights is None else given_weights, "weights", data.rows)
        self._network, self._loss = network, network.settings["loss"]
        self._x, self._y, self._is_known = x, y, weights > 0
        self._is_softmax = network.activations[-1] == "softmax"
        self.novelty = data.rows / max(data.rows, network.samples / max(network.epochs, 1))
        self.is_fine_tuning = self.novelty < 1 / 2
        keeps_all = data.rows < FEW_ROWS and not self.is_fine_tuning
        if held is None:
            share = 0 if keeps_all or _is_truth_table(x, data.rows) else HELD_OUT_SHARE
            self.held, scored = _hold_out(_strata(network, y, weights), share, network.seed)
        else:
            self.held = scored = held
        self.luck = (1 - self.novelty) / max(int(scored.sum()), FEW_ROWS)

        units = _constant_loss(network, y, weights)
        if (units != 1).any():
            data = network._dataset(x, given_y, weights / units, False)
        self._data, self._weights = data, weights.mean(axis=1, dtype=np.float64)
        self._least = (weights / units * _least_loss(self._loss, y)).sum(axis=1)
        self._rows, self._scored = (np.flatnonzero(self._weights * each) for each in (1, scored))
        outputs = 1 if self._is_softmax else network.sizes[-1]
        self._unit = float(outputs) if isinstance(self._loss, str) else 0
        self._limit: float | None = None if isinstance(self._loss, str) else np.inf
        self._is_ordinary: Array | None = None

    def _losses(self, rows: Array) -> Array:
        """Above those of perfect outputs, and no higher than a wild one."""
        losses = self._network._row_losses(self._data.select(rows))
        losses = (losses - self._least[rows]) / self._weights[rows]
        self._limit = self._limit or WILD_LOSS * max(1, np.median(losses))
        return np.asarray(np.minimum(losses, self._limit))

    def _mean(self, losses: Array, weights: Array) -> float:
        mean = float(losses @ weights / (weights.sum() or 1))
        self._unit = self._unit or abs(mean) or 1
        return mean / self._unit

    def loss(self) -> float:
        """Of all the rows."""
        rows = self._rows
        return self._mean(self._losses(rows), self._weights[rows]) if len(rows) else 0

    def score(self) -> float:
        """The loss of the scored rows. Those that were wild at first never count."""
        if not len(rows := self._scored):
            return 0
        losses = self._losses(rows)
        if self._is_ordinary is None:
            self._is_ordinary = losses != self._limit
        if self._loss == "cross_entropy":
            # As if one label were wrong. Else a few easy rows reward overconfidence for ever.
            losses -= np.log(np.maximum(-np.expm1(-losses), 1e-7)) / max(len(rows), FEW_ROWS)
        return self._mean(losses, self._weights[rows] * self._is_ordinary)

    def _sample(self, count: int) -> tuple[Array, Any]:
        """Some rows, and their inputs."""
        rows = np.random.default_rng(self._network.seed).permutation(self._rows)[:count]
        return rows, (self._x.tocsr() if is_sparse(self._x) else as_real_array(self._x, "x"))[rows]

    def decay(self) -> float:
        """A normal prior on the weights, as far as there are too few rows to fix them."""
        if (rows := len(self._rows)) < FEW_ROWS or self.is_fine_tuning:
            return 0
        some, x = self._sample(PROBES)
        needed = (x != 0).sum() / len(some) * (self._network.sizes[-1] if self._is_softmax else 1)
        shortage = 1 / rows - 1 / max(rows, needed)
        return float(PRIOR_PRECISION * shortage * self._weights[self._rows].mean())

    def agreement(self) -> float:
        """How alike the errors of neighbouring rows are: near 0 for noise, and at most 1.

        Distances are between the first layer's activations, which have no units or gaps.
        """
        network = self._network
        if len(self._rows) < FEW_ROWS or len(network._plan()[0].outputs) > 1:  # as for images
            return 0
        rows, x = self._sample(CANDIDATES)
        y, outputs = self._y[rows], network.predict(x)
        if y.shape != outputs.shape:
            y = y == np.arange(outputs.shape[1])
        known = np.ma.masked_array(y, ~np.broadcast_to(self._is_known[rows], y.shape), np.float64)
        errors = known - outputs
        errors = ((errors - _median(errors, axis=0)) / known.std(axis=0)).filled(0)
        products = (errors[:PROBES] * errors[_nearest(network._transform(x, 1))]).sum(axis=1)
        return float(products.mean() / (np.sqrt(np.mean(products**2)) or 1))


def _nearest(points: Array) -> Array:
    """For each of the first `PROBES` points, the nearest that is not the same point again."""
    points = points - points.mean(axis=0, dtype=np.float64)
    squares = (points**2).sum(axis=1)
    distances = -2 * points[:PROBES] @ points.T
    distances += squares  # each row is short by its probe's square
    distances[distances <= (1e-12 - 1) * squares[:PROBES, None]] = np.inf  # 0, up to rounding
    return np.asarray(distances.argmin(axis=1))


def _as_rows(values: Any, name: str, rows: int) -> Array:
    array = as_real_array(values, name)
    return np.broadcast_to(array, (rows, 1)) if array.size == 1 else array.reshape(rows, -1)


# ---- The split


def _hold_out(strata: Array, share: float, seed: int) -> tuple[Array, Array]:
    """Masks of the held-out rows, and of those to score: also the classes too rare to spare any.

    They follow from the seed and the data, so every call holds out the same rows.
    """
    rare = np.bincount(strata)[strata] * share < 1
    held = np.zeros(len(strata), bool)
    held[~rare] = hold_out(strata[~rare], int(share * (~rare).sum()), seed)
    return held, held | rare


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
    if rows == 1:  # which need not come as a table
        return True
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
    if is_scaled or loss == "gamma" or not isinstance(loss, str):
        return np.ones(1)
    known: Any = np.ma.masked_array(y, ~is_known, np.float64)
    some = known[:: 1 + len(y) // CANDIDATES]
    middle = _median(some, axis=0).filled(0)
    reach = WILD_LOSS * _median(np.ma.masked_equal(abs(some - middle), 0), axis=0).filled(np.inf)
    known = known.clip(middle - reach, middle + reach)  # or one outlier would set the units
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
    if loss not in ("poisson", "gamma"):
        return np.zeros((len(y), 1))
    logs = np.log(np.maximum(y, 1e-300, dtype=np.float64))
    return np.asarray(y * (1 - logs) if loss == "poisson" else 1 + logs)
