"""One piece of work, described so that every library can do the same."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmarks import data, shapes
from benchmarks.data import Array, Data
from benchmarks.shapes import Shape
from benchmarks.stems import Plan, Stem

MOMENTUM = 0.9
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
ACTIVATIONS = {
    "relu": lambda a: np.maximum(a, 0),
    "tanh": np.tanh,
    "silu": lambda a: a / (1 + np.exp(-a)),
}


@dataclass(frozen=True)
class Task:
    """A float32 network and how to train it.

    Several outputs mean softmax with cross-entropy, and one means linear with squared error.
    Shapes that fit Fashion-MNIST get it, unless `without_zeros` asks for synthetic data.
    """

    shape: Shape  # of the dense layers
    hidden: str = "relu"  # or another of ACTIVATIONS
    optimizer: str = "SGD"  # with momentum; or "Adam"
    batch_size: int = 1
    without_zeros: bool = False
    bfloat16: bool = False
    stem: Stem | None = None

    @classmethod
    def convolutional(cls, plan: Plan, batch_size: int = 1) -> Task:
        """ReLU and SGD with momentum, on Fashion-MNIST at the plan's size."""
        stem, widths = plan
        return cls((math.prod(stem.output), *widths), batch_size=batch_size, stem=stem)

    @property
    def label(self) -> str:
        """The shape, and how it is trained if not online."""
        if self.stem:
            return f"{self.stem}, {shapes.name(self.shape[1:])}"
        batches = f", {self.optimizer}, batch {self.batch_size}" if self.batch_size > 1 else ""
        return shapes.name(self.shape) + batches

    @property
    def data(self) -> Data:
        """What to train and test on."""
        if self.stem:
            is_original = self.stem.image == (28, 28, 1)
            return data.fashion() if is_original else data.pictures(*self.stem.image[1:])
        ends = self.shape[0], self.shape[-1]
        if ends == (784, 10) and not self.without_zeros:
            return data.fashion()
        return data.synthetic(*ends)

    @property
    def classifies(self) -> bool:
        """Whether the output is a softmax."""
        return self.shape[-1] > 1

    @cached_property
    def rate(self) -> float:
        """A learning rate that is stable at any width."""
        if self.optimizer == "Adam":
            return 0.001 * math.sqrt(self.batch_size / 100)
        if self.stem:
            return 0.002 * math.sqrt(self.batch_size)
        input_power = float(np.mean(self.data.x[:1000] ** 2))
        return 0.05 * math.sqrt(self.batch_size) / (input_power * sum(self.shape[:-1]))

    @property
    def rows(self) -> int:
        """Rows per timed call: enough to hide the call itself, in whole batches."""
        wanted = min(20_000, 600_000_000 // self.prediction_flops, len(self.data.x))
        least = self.batch_size * math.ceil((256 if self.stem else 800) / self.batch_size)
        return max(1, wanted // least) * least

    @property
    def prediction_flops(self) -> int:
        """Operations per sample in the products of a forward pass."""
        return 2 * sum(self._multiply_adds())

    @property
    def training_flops(self) -> int:
        """Likewise for the forward pass, the gradient, and the deltas of the hidden layers."""
        return 2 * self.prediction_flops + 2 * sum(self._multiply_adds()[1:])

    def _multiply_adds(self) -> list[int]:
        dense = map(math.prod, itertools.pairwise(self.shape))
        return [*(self.stem.multiply_adds if self.stem else ()), *dense]

    def initial_kernels(self) -> list[tuple[Array, Array]]:
        """The stem's parameters, if there is one."""
        return self.stem.initial_layers() if self.stem else []

    def initial_layers(self) -> list[tuple[Array, Array]]:
        """The (out, in) weights and the biases that every library starts from."""
        rng = np.random.default_rng(0)
        gain = 3 if self.hidden == "tanh" else 6
        layers = []
        for fan_in, fan_out in itertools.pairwise(self.shape):
            weights = rng.uniform(-1, 1, (fan_out, fan_in)) * math.sqrt(gain / fan_in)
            layers.append((weights.astype(np.float32), np.zeros(fan_out, np.float32)))
        return layers

    def initial_outputs(self, z: Array) -> Array:
        """What the untrained network should predict."""
        z = self.stem.initial_outputs(z) if self.stem else z
        for w, b in self.initial_layers():
            a = z @ w.T + b
            z = ACTIVATIONS[self.hidden](a)
        return np.asarray(np.exp(a) / np.exp(a).sum(1, keepdims=True) if self.classifies else a)

    def chunks(self, rows: int) -> Iterator[tuple[Array, Array]]:
        """The training data, `rows` at a time."""
        x, y = self.data.x, self.data.y
        for start in range(0, len(x) - rows + 1, rows):
            yield x[start : start + rows], y[start : start + rows]

    def dense_targets(self, y: Array) -> Array:
        """Targets as (n, outputs), for libraries that take no class indices."""
        return data.one_hot(y, self.shape[-1]) if self.classifies else y
