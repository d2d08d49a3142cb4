"""Online SGD with momentum, written by hand for Numba.

Every inner loop runs along a row of a matrix, and one pass over it both propagates the deltas
and updates the weights. Compiling for one shape, with constant trip counts, measures no faster.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.polynomial import Polynomial

from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.task import MOMENTUM, Task

Kernel = Callable[..., Any]

# Without reference counting (_nrt), a slice costs nothing.
jit: Callable[[Kernel], Kernel] = numba.njit(  # type: ignore[call-overload]
    fastmath=True, error_model="numpy", forceinline=True, _nrt=False
)

ZERO, ONE, MU = np.float32(0), np.float32(1), np.float32(MOMENTUM)
CACHE_LINE = 64

# Whether to store a matrix input-major, given its fan-in and fan-out.
LAYOUTS: list[Callable[[int, int], bool]] = [
    lambda fan_in, fan_out: True,
    lambda fan_in, fan_out: False,
    lambda fan_in, fan_out: fan_out >= min(fan_in, 64),
]


class Layer(NamedTuple):
    """`w` is (in, out) if `input_major`, else (out, in)."""

    input_major: bool
    w: Array
    w_velocity: Array
    b: Array
    b_velocity: Array
    output: Array
    delta: Array


def _tanh_fraction(depth: int) -> list[tuple[np.float32, ...]]:
    """P and Q, highest power first, for tanh x = x P(x^2) / Q(x^2): Lambert's fraction."""
    p, q = Polynomial([0]), Polynomial([1])
    for odd in range(2 * depth - 1, 0, -2):
        p, q = q, odd * q + Polynomial([0, 1]) * p
    return [tuple((side.coef[::-1] / q.coef[0]).astype(np.float32)) for side in (p, q)]


TANH_P, TANH_Q = _tanh_fraction(12)
TANH_LIMIT = np.float32(7.5)


@jit
def _horner(coefficients: tuple[float, ...], x: float) -> Any:
    total: Any = ZERO
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@jit
def _tanh(a: Any) -> Any:
    """Within 1e-6 of `np.tanh`, which Numba cannot vectorise."""
    a = min(max(a, -TANH_LIMIT), TANH_LIMIT)
    return a * _horner(TANH_P, a * a) / _horner(TANH_Q, a * a)


# Each function, and its slope in terms of its output.
ACTIVATIONS = {
    "relu": (jit(lambda a: max(a, ZERO)), jit(lambda z: ONE if z > 0 else ZERO)),
    "tanh": (_tanh, jit(lambda z: ONE - z * z)),
}


@jit
def _softmax(a: Array) -> None:
    largest, total = a[0], ZERO
    for j in range(len(a)):
        largest = max(largest, a[j])
    for j in range(len(a)):
        a[j] = np.exp(a[j] - largest)
        total += a[j]
    for j in range(len(a)):
        a[j] /= total


@jit
def _move(w: Array, v: Array, k: int, gradient: float, rate: float) -> None:
    v[k] = MU * v[k] + gradient
    w[k] -= rate * v[k]


@jit
def _forward(layer: Layer, z: Array) -> None:
    """output = W z + b."""
    a = layer.output
    if layer.input_major:
        for j in range(len(a)):
            a[j] = layer.b[j]
        for i in range(len(z)):
            w, z_i = layer.w[i], z[i]
            if z_i != 0:
                for j in range(len(a)):
                    a[j] += z_i * w[j]
    else:
        for j in range(len(a)):
            w, total = layer.w[j], layer.b[j]
            for i in range(len(z)):
                total += w[i] * z[i]
            a[j] = total


@jit
def _backward(layer: Layer, z: Array, below: Array | None, rate: float) -> None:
    """Update the layer. Add W^T delta, from the old weights, to `below` unless it is None."""
    d = layer.delta
    if layer.input_major:
        for i in range(len(z)):
            w, v, z_i, total = layer.w[i], layer.w_velocity[i], z[i], ZERO
            for j in range(len(d)):
                total += w[j] * d[j]
                _move(w, v, j, z_i * d[j], rate)
            if below is not None:
                below[i] += total
    else:
        for j in range(len(d)):
            w, v, d_j = layer.w[j], layer.w_velocity[j], d[j]
            for i in range(len(z)):
                if below is not None:
                    below[i] += w[i] * d_j
                _move(w, v, i, z[i] * d_j, rate)
    for j in range(len(d)):
        _move(layer.b, layer.b_velocity, j, d[j], rate)


@functools.cache
def _training_loop(hidden: str) -> Kernel:
    activation, slope = ACTIVATIONS[hidden]

    @jit
    def forward(layers: tuple[Layer, ...], z: Array) -> None:
        for k in range(len(layers) - 1):
            _forward(layers[k], z)
            z = layers[k].output
            for j in range(len(z)):
                z[j] = activation(z[j])
        _forward(layers[-1], z)
        if len(layers[-1].output) > 1:
            _softmax(layers[-1].output)

    @jit
    def backward(layers: tuple[Layer, ...], x: Array, y: Array, rate: float) -> None:
        for j in range(len(y)):
            layers[-1].delta[j] = layers[-1].output[j] - y[j]
        for k in range(len(layers) - 1, 0, -1):
            z, below = layers[k - 1].output, layers[k - 1].delta
            for i in range(len(z)):
                below[i] = ZERO
            _backward(layers[k], z, below, rate)
            for i in range(len(z)):
                below[i] *= slope(z[i])
        _backward(layers[0], x, None, rate)

    @jit
    def train(layers: tuple[Layer, ...], x: Array, y: Array, rate: float) -> None:
        for row in range(len(x)):
            forward(layers, x[row])
            backward(layers, x[row], y[row], rate)

    return train


def _aligned(values: Array) -> Array:
    """A contiguous copy that starts on a cache line."""
    raw = np.empty(values.nbytes + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    copy = raw[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[:] = values
    return copy


def _create_layer(w: Array, b: Array, input_major: bool) -> Layer:
    w = w.T if input_major else w
    return Layer(input_major, *map(_aligned, (w, 0 * w, b, 0 * b, 0 * b, 0 * b)))


class NumbaModel(Model):
    """One of the `LAYOUTS`."""

    version = numba.__version__

    def __init__(self, task: Task, layout: Callable[[int, int], bool] = LAYOUTS[-1]) -> None:
        super().__init__(task)
        self.rate = np.float32(task.rate)
        self.layers = tuple(
            _create_layer(w, b, layout(*w.T.shape)) for w, b in task.initial_layers()
        )

    @classmethod
    def variants(cls, task: Task) -> list[Model]:
        return [cls(task, layout) for layout in LAYOUTS]

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        return x, self.task.dense_targets(y)

    def train(self, x: Array, y: Array) -> None:
        _training_loop(self.task.hidden)(self.layers, x, y, self.rate)


MODEL = NumbaModel
