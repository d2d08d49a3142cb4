"""The data sets that the benchmarks train on."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from examples import fashion_data

Array = NDArray[Any]

HELD_OUT = 2000
CAUSES = 8
PICTURES = 8000


@dataclass(frozen=True)
class Data:
    """Float32 inputs, with class indices (n,) or, for one output, float32 targets (n, 1)."""

    x: Array
    y: Array
    x_test: Array
    y_test: Array

    def error(self, outputs: Array) -> float:
        """The share of wrong classes, or the mean squared error, of outputs for `x_test`."""
        if self.y.ndim == 1:
            return float(np.mean(outputs.argmax(axis=1) != self.y_test))
        return float(np.mean((outputs - self.y_test) ** 2))

    def constant_error(self) -> float:
        """The error of the best answer that ignores the inputs."""
        if self.y.ndim == 1:
            return float(1 - np.bincount(self.y_test).max() / len(self.y_test))
        return float(self.y_test.var())


@functools.cache
def fashion() -> Data:
    """Fashion-MNIST / 255, in which half the values are zero."""
    x, y, x_test, y_test = fashion_data.load()
    white = np.float32(255)
    return Data(x / white, y.astype(np.int64), x_test / white, y_test.astype(np.int64))


@functools.lru_cache(maxsize=2)
def synthetic(inputs: int, outputs: int) -> Data:
    """Inputs without zeros, and targets, that are both noisy mixtures of a few hidden causes.

    Any shape learns this quickly, and the noise keeps the gradients from vanishing.
    """
    rng = np.random.default_rng(0)
    rows = min(60_000, 12_000_000 // inputs) + HELD_OUT
    causes = rng.standard_normal((rows, CAUSES), np.float32)

    def mixture(width: int) -> Array:
        mixing = rng.standard_normal((CAUSES, width), np.float32)
        mixing /= np.linalg.norm(mixing, axis=0)
        return causes @ mixing + 0.3 * rng.standard_normal((rows, width), np.float32)

    x, scores = mixture(inputs), mixture(outputs)
    y = scores if outputs == 1 else scores.argmax(axis=1)
    return Data(x[HELD_OUT:], y[HELD_OUT:], x[:HELD_OUT], y[:HELD_OUT])


@functools.lru_cache(maxsize=1)
def pictures(side: int, channels: int) -> Data:
    """Part of Fashion-MNIST at another size, with each channel's own noise, and so no zeros."""
    rng, source = np.random.default_rng(0), fashion()
    pixels = np.linspace(0, 27, side).round().astype(int)
    x = source.x[:PICTURES].reshape(-1, 28, 28, 1)[:, pixels][:, :, pixels]
    x = x + 0.1 * rng.standard_normal((PICTURES, side, side, channels), np.float32)
    x, y = x.reshape(PICTURES, -1), source.y[:PICTURES]
    return Data(x[HELD_OUT:], y[HELD_OUT:], x[:HELD_OUT], y[:HELD_OUT])


def one_hot(labels: Array, classes: int) -> Array:
    """Class indices (n,) as float32 rows (n, classes)."""
    return np.eye(classes, dtype=np.float32)[labels]
