"""The shapes of the networks that are timed."""

from __future__ import annotations

import itertools
import math
import random

Shape = tuple[int, ...]

TINY = (8, 16, 3)
SMALL = (32, 64, 64, 10)
MEDIUM = (784, 128, 10)
LARGE = (784, 512, 512, 10)
STANDARD = (TINY, SMALL, MEDIUM, LARGE)


def name(shape: Shape) -> str:
    """The usual spelling, such as 784-128-10."""
    return "-".join(map(str, shape))


def parse(text: str) -> Shape:
    """The inverse of `name`."""
    shape = tuple(map(int, text.split("-")))
    if len(shape) < 2 or min(shape) < 1:
        raise ValueError(f"expected two or more positive widths, got {text!r}")
    return shape


def count_weights(shape: Shape) -> int:
    """The number of weights, biases left out."""
    return sum(fan_in * fan_out for fan_in, fan_out in itertools.pairwise(shape))


def draw(seed: int, count: int = 12) -> list[Shape]:
    """Random shapes, spread evenly in logarithm from 1,000 to 1,000,000 weights.

    Every third is deep, and so narrow for its size. Every fourth has one output.
    """
    rng = random.Random(seed)
    edges = [1000 * 1000 ** (i / count) for i in range(count + 1)]
    shapes = []
    for i, (fewest, most) in enumerate(itertools.pairwise(edges)):
        depth = rng.randint(4, 6) if i % 3 == 1 else rng.randint(1, 3)
        outputs = 1 if i % 4 == 2 else rng.randint(2, 20)
        shapes.append(_draw_widths(rng, depth, outputs, fewest, most))
    return shapes


def _draw_widths(rng: random.Random, depth: int, outputs: int, fewest: float, most: float) -> Shape:
    typical = math.sqrt(most / depth)
    while True:
        shape = (*(round(typical * 2 ** rng.uniform(-1.5, 1.5)) for _ in range(depth + 1)), outputs)
        if fewest <= count_weights(shape) <= most:
            return shape
