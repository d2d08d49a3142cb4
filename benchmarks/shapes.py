"""The shapes of the networks that are timed."""

from __future__ import annotations

import itertools
import math
import random

Shape = tuple[int, ...]

TINY = (8, 16, 3)
ONE_OUTPUT = (10, 64, 1)
SMALL = (32, 64, 64, 10)
MEDIUM = (784, 128, 10)
LARGE = (784, 512, 512, 10)
STANDARD = (TINY, SMALL, MEDIUM, LARGE)
DEEP = (64, 256, 256, 256, 2)

UNSEEN = 73_019  # Added to a seed, for draws that share nothing with those of `draw`.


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


def draw_tiny(seed: int, count: int = 8) -> list[Shape]:
    """Likewise from 50 to 1,000 weights, with one output and several in turn."""
    rng = random.Random(UNSEEN + seed)
    edges = [50 * 20 ** (i / count) for i in range(count + 1)]
    return [
        _draw_widths(rng, rng.randint(1, 2), rng.randint(2, 5) if i % 2 else 1, fewest, most)
        for i, (fewest, most) in enumerate(itertools.pairwise(edges))
    ]


def draw_between(seed: int, narrowest: int, widest: int, count: int) -> list[Shape]:
    """Random shapes whose inputs and hidden layers have such widths. The first has one output."""
    rng = random.Random(UNSEEN + seed)
    outputs = [1, *(rng.randint(2, 10) for _ in range(count - 1))]
    return [
        (*(rng.randint(narrowest, widest) for _ in range(2 + i % 3)), last)
        for i, last in enumerate(outputs)
    ]


def _draw_widths(rng: random.Random, depth: int, outputs: int, fewest: float, most: float) -> Shape:
    typical = math.sqrt(most / depth)
    while True:
        shape = (*(round(typical * 2 ** rng.uniform(-1.5, 1.5)) for _ in range(depth + 1)), outputs)
        if fewest <= count_weights(shape) <= most:
            return shape
