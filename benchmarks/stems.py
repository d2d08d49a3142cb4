"""The convolutions that stand before a network's dense layers, described for every library."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.data import Array
from benchmarks.shapes import UNSEEN, Shape


@dataclass(frozen=True)
class Stage:
    """A square convolution with ReLU, and then max pooling unless `pool` is 1."""

    channels: int
    kernel: int
    same: bool = False
    stride: int = 1
    pool: int = 2

    def __str__(self) -> str:
        options = " same" * self.same + f" stride {self.stride}" * (self.stride > 1)
        return f"{self.channels}@{self.kernel}x{self.kernel}{options}" + ", pool" * (self.pool > 1)

    @property
    def margin(self) -> int:
        """The zeros on each side."""
        return self.kernel // 2 if self.same else 0

    def convolved(self, side: int) -> int:
        """The image's side before pooling."""
        return (side + 2 * self.margin - self.kernel) // self.stride + 1


@dataclass(frozen=True)
class Stem:
    """Square images, channels last, and the stages that they pass."""

    side: int
    channels: int
    stages: tuple[Stage, ...]

    def __str__(self) -> str:
        return ", ".join(["x".join(map(str, self.image)), *map(str, self.stages)])

    @property
    def image(self) -> Shape:
        """The input's height, width and channels."""
        return self.side, self.side, self.channels

    @property
    def output(self) -> Shape:
        """The same for the image that the dense layers get."""
        *_, (stage, side, _) = self._walk()
        return side // stage.pool, side // stage.pool, stage.channels

    @property
    def multiply_adds(self) -> list[int]:
        """For each stage's forward pass on one image."""
        return [(side * s.kernel) ** 2 * fed * s.channels for s, side, fed in self._walk()]

    def initial_layers(self) -> list[tuple[Array, Array]]:
        """The (out, height, width, in) kernels and the biases that every library starts from."""
        rng, layers = np.random.default_rng(1), []
        for stage, _, fed in self._walk():
            window = stage.kernel, stage.kernel, fed
            w = rng.uniform(-1, 1, (stage.channels, *window)) * math.sqrt(3 / math.prod(window))
            layers.append((w.astype(np.float32), np.zeros(stage.channels, np.float32)))
        return layers

    def initial_outputs(self, x: Array) -> Array:
        """What the untrained stages make of flat rows, flattened."""
        z = x.reshape(-1, *self.image)
        for stage, (w, b) in zip(self.stages, self.initial_layers(), strict=True):
            z = np.pad(z, [(0, 0), *[(stage.margin, stage.margin)] * 2, (0, 0)])
            a = np.einsum("nyxchw,ohwc->nyxo", _windows(z, stage.kernel, stage.stride), w) + b
            z = _windows(np.maximum(a, 0), stage.pool, stage.pool).max(axis=(4, 5))
        return z.reshape(len(x), -1)

    def _walk(self) -> Iterator[tuple[Stage, int, int]]:
        """Each stage, the side that its convolution makes, and the channels that it is fed."""
        side, channels = self.side, self.channels
        for stage in self.stages:
            yield stage, stage.convolved(side), channels
            side, channels = stage.convolved(side) // stage.pool, stage.channels


def _windows(z: Array, size: int, stride: int) -> Array:
    return sliding_window_view(z, (size, size), axis=(1, 2))[:, ::stride, ::stride]


Plan = tuple[Stem, Shape]  # with the widths of the dense layers

LENET: Plan = Stem(28, 1, (Stage(6, 5), Stage(16, 5))), (120, 84, 10)
PADDED: Plan = Stem(28, 1, (Stage(16, 3, same=True), Stage(32, 3, same=True))), (128, 10)


def draw(seed: int, count: int = 4) -> list[Plan]:
    """Random networks of one to three stages. Every other one takes colour images."""
    rng = random.Random(UNSEEN + seed)
    return [_draw_plan(rng, depth=1 + (i + 1) % 3, channels=1 + i % 2 * 2) for i in range(count)]


def _draw_plan(rng: random.Random, depth: int, channels: int) -> Plan:
    while True:
        stages = tuple(_draw_stage(rng, 8 * 2**level) for level in range(depth))
        stem = Stem(rng.randint(12, 40), channels, stages)
        if stem.output[0] >= 2:
            return stem, (rng.randint(32, 128), 10)


def _draw_stage(rng: random.Random, typical_channels: int) -> Stage:
    channels, kernel = round(typical_channels * 2 ** rng.uniform(-1, 1)), rng.choice((3, 3, 5))
    if rng.random() < 0.25:
        return Stage(channels, kernel, stride=2, pool=1)
    return Stage(channels, kernel, same=rng.random() < 0.5)
