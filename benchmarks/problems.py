"""A seeded generator of ordinary problems: a table as a user brings it, and a network for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Choice = TypeVar("Choice")

HELD_OUT = 2000
ROWS_PER_INPUT = 25  # at least, as for each class: with fewer there may be nothing to learn
BENDS = 6  # units of the function that is to be learned
UNIX_TIME = 1.8e9

TASKS = {
    ("linear", "squared_error"): 6,
    ("linear", "absolute_error"): 1,
    ("linear", "huber"): 1,
    ("softmax", "cross_entropy"): 6,
    ("sigmoid", "cross_entropy"): 4,
    ("exp", "poisson"): 2,
}
ACTIVATIONS = {"relu": 8, "tanh": 3, "silu": 2, "leaky_relu": 1, "sigmoid": 1, "softplus": 1}
DEPTHS = {0: 1, 1: 7, 2: 7, 3: 3, 4: 1, 6: 1}
BATCH_SIZES: dict[int | Literal["full"], int] = {1: 3, 8: 2, 32: 6, 128: 2, 512: 1, "full": 2}


@dataclass(frozen=True)
class Problem:
    """Raw float64 rows. Targets are (rows, outputs), and one-hot for softmax."""

    sizes: list[int]
    hidden: str
    output: str
    loss: str
    batch_size: int | Literal["full"]
    x: Array
    y: Array
    sample_weight: Array | None
    x_test: Array
    y_test: Array

    def __str__(self) -> str:
        network = f"{'-'.join(map(str, self.sizes))} {self.hidden}, {self.output} {self.loss}"
        return f"{network}, {len(self.x)} rows, batch {self.batch_size}"

    def gain(self, outputs: Array) -> float:
        """The share of a constant's loss on `x_test` that these outputs save: 1 is perfect."""
        centre = np.median if self.loss == "absolute_error" else np.mean
        return 1 - self._test_loss(outputs) / self._test_loss(centre(self.y_test, axis=0))

    def _test_loss(self, outputs: Array) -> float:
        """0 for perfect outputs. Linear outputs count alike, whatever their units."""
        y, z = self.y_test, outputs.astype(np.float64)
        if self.output == "linear":
            error = np.abs(z - y) / y.std(axis=0)
            inner = np.minimum(error, 1)
            terms = {
                "squared_error": error**2,
                "absolute_error": error,
                "huber": inner * (error - inner / 2),
            }[self.loss]
        elif self.output == "sigmoid":
            terms = -_log(np.where(y == 1, z, 1 - z))
        else:  # Poisson deviance, which is cross-entropy where rows sum to 1
            z = np.minimum(z, y.max())  # or one row far out under exp decides the score
            terms = y * (_log(y) - _log(z)) + z - y
        return float(terms.mean())


def draw(seed: int) -> Problem:
    """The problem with this number. Defaults are chosen on those below 10,000."""
    rng = np.random.default_rng(seed)
    output, loss = pick(rng, TASKS)
    inputs, outputs = round(log_uniform(rng, 1, 100)), _count_outputs(rng, output)
    fewest = max(100, ROWS_PER_INPUT * inputs, ROWS_PER_INPUT * outputs)
    rows = round(log_uniform(rng, fewest, 10_000))
    width, depth = int(rng.choice([8, 16, 32, 64, 128])), pick(rng, DEPTHS)
    widths = [min(width, 128 // depth) for _ in range(depth)]

    x = _columns(rng, rows + HELD_OUT, inputs)
    y = _targets(rng, _signal(rng, x, outputs, curved=depth > 0), output)
    if rng.random() < 0.15:
        _add_outliers(rng, x[:rows])
    if output == "linear" and rng.random() < 0.15:
        _add_outliers(rng, y[:rows])
    if rng.random() < 0.7:
        x = _in_other_units(rng, x)
        y = _in_other_units(rng, y) if output == "linear" else y
    weights = rng.uniform(0.5, 1.5, rows) * log_uniform(rng, 1e-4, 1e4)
    return Problem(
        sizes=[inputs, *widths, outputs],
        hidden=pick(rng, ACTIVATIONS),
        output=output,
        loss=loss,
        batch_size=pick(rng, BATCH_SIZES),
        x=x[:rows],
        y=y[:rows],
        sample_weight=weights if rng.random() < 0.15 else None,
        x_test=x[rows:],
        y_test=y[rows:],
    )


def standardised(values: Array, like: Array) -> Array:
    """In the units in which each column of `like` has mean 0 and, unless constant, spread 1."""
    spread = like.std(axis=0)
    result: Array = (values - like.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return result


def _count_outputs(rng: np.random.Generator, output: str) -> int:
    if output == "softmax":
        return round(log_uniform(rng, 2, 20))
    return 1 if rng.random() < 0.65 else round(log_uniform(rng, 2, 40))


def _columns(rng: np.random.Generator, rows: int, count: int) -> Array:
    """Correlated columns: bell-shaped, flat, skewed or 0/1, and in some tables mostly zeros."""
    shared = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, count)) * rng.choice([0, 0.3, 1])
    bell = rng.normal(size=(rows, count)) + shared
    bell /= bell.std(axis=0)
    shapes = [bell, rng.random(bell.shape), np.exp(0.7 * bell), bell > rng.uniform(0, 1.3, count)]
    shares = rng.dirichlet([1, 0.5, 0.5, 0.5])
    x: Array = np.choose(rng.choice(len(shapes), count, p=shares), shapes)
    if count >= 10 and rng.random() < 0.3:
        x *= rng.random(x.shape) < rng.uniform(0.05, 0.3)
    return x


def _signal(rng: np.random.Generator, x: Array, outputs: int, curved: bool) -> Array:
    """Centred functions of some of the columns: a plane, plus bends if `curved`."""
    relevant = standardised(x, x)[:, : max(1, round(x.shape[1] * rng.uniform(0.2, 1)))]
    directions = relevant @ rng.normal(size=(relevant.shape[1], BENDS))
    directions = standardised(directions, directions)
    bend = pick(rng, {np.tanh: 1, np.abs: 1, np.sin: 1})
    bends = bend(1.5 * directions + rng.normal(size=BENDS))
    curvature = rng.uniform(0, 3) if curved else 0
    signal: Array = np.c_[directions, curvature * bends] @ rng.normal(size=(2 * BENDS, outputs))
    return signal - signal.mean(axis=0)


def _targets(rng: np.random.Generator, signal: Array, output: str) -> Array:
    """Noisy values, counts from a few to thousands, or labels of which some may be rare."""
    outputs = signal.shape[1]
    contrasts = signal - signal.mean(axis=1, keepdims=True)
    signal = contrasts / contrasts.std() if output == "softmax" else signal / signal.std(axis=0)
    if output == "linear":
        return signal + log_uniform(rng, 0.03, 1) * rng.normal(size=signal.shape)
    if output == "exp":
        means = log_uniform(rng, 1, 3000) * np.exp(2 * np.tanh(signal / 2))
        return rng.poisson(means).astype(np.float64)
    rarity = rng.choice([0, 0, 1.5]) * rng.uniform(0.5, 1, outputs)
    sharpness = log_uniform(rng, 2.5, 20)
    if output == "sigmoid":
        scores = sharpness * (signal - np.quantile(signal, 1 - 0.5 / 5**rarity, axis=0).diagonal())
        return (scores + rng.logistic(size=signal.shape) > 0).astype(np.float64)
    scores = sharpness * (signal - rarity * np.linspace(0, 1, outputs))
    one_hot: Array = np.eye(outputs)[(scores + rng.gumbel(size=signal.shape)).argmax(axis=1)]
    return one_hot


def _add_outliers(rng: np.random.Generator, values: Array) -> None:
    """Moves one value in every 500 rows by 5 to 30 spreads."""
    count = 1 + len(values) // 500
    rows, columns = (rng.integers(size, size=count) for size in values.shape)
    spreads = rng.choice([-1, 1], count) * log_uniform(rng, 5, 30)
    values[rows, columns] += spreads * values.std(axis=0)[columns]


def _in_other_units(rng: np.random.Generator, values: Array) -> Array:
    """`a * column + b`. Zeros stay zeros, and a few columns become timestamps."""
    count = values.shape[1]
    factors = 10 ** rng.uniform(*pick(rng, {(-1, 2): 1, (-3, 5): 1, (-6, 9): 1}), count)
    shifts = factors * rng.choice([0, 3, 100], count) * rng.normal(size=count)
    shifts[(factors > 1) & (rng.random(count) < 0.05)] = UNIX_TIME
    result: Array = factors * values + shifts * values.all(axis=0)
    return result


def pick(rng: np.random.Generator, odds: dict[Choice, int]) -> Choice:
    tickets = [choice for choice, count in odds.items() for _ in range(count)]
    return tickets[rng.integers(len(tickets))]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _log(values: Array) -> Array:
    """Bounded below, as a float32 probability can round to 0 or 1."""
    result: Array = np.log(np.maximum(values, 1e-7))
    return result
