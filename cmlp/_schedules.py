"""Ready schedules for `Network.fit`. Each gives a multiplier of the learning rate.

Epochs count from 0 over the network's whole life, so a schedule goes on where it left off.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from cmlp._checks import integer, number


def _fraction(name: str, value: float) -> float:
    if not 0 <= number(name, value) <= 1:
        raise ValueError(f"expected {name} from 0 to 1; got {value}")
    return float(value)


class StepDecay:
    """Multiply the rate by `factor` after every `every` epochs."""

    def __init__(self, every: int, factor: float = 0.1) -> None:
        self.every = integer("every", every, 1)
        self.factor = _fraction("factor", factor)

    def __call__(self, epoch: int) -> float:
        return self.factor ** (epoch // self.every)


class CosineDecay:
    """Lower the rate along half a cosine, to `floor` times itself after `epochs` epochs."""

    def __init__(self, epochs: int, floor: float = 0.01) -> None:
        self.epochs = integer("epochs", epochs, 1)
        self.floor = _fraction("floor", floor)

    def __call__(self, epoch: int) -> float:
        wave = (1 + math.cos(math.pi * min(epoch / self.epochs, 1))) / 2
        return self.floor + (1 - self.floor) * wave


class PlateauDecay:
    """Multiply the rate by `factor` whenever `patience` epochs pass without a better loss.

    It watches the validation loss if there is one, and starts afresh with each call of `fit`. A
    loss is better if it beats the best so far by the fraction `threshold`.
    """

    def __init__(self, patience: int = 3, factor: float = 0.5, threshold: float = 1e-4) -> None:
        self.patience = integer("patience", patience, 1)
        self.factor = _fraction("factor", factor)
        self.threshold = _fraction("threshold", threshold)

    def follow(self, losses: Sequence[float]) -> Iterator[float]:
        """The multiplier for each epoch, given a list that gains that epoch's loss in between."""
        multiplier, best, waited = 1.0, None, 0
        while True:
            yield multiplier
            if best is None or losses[-1] < best - self.threshold * abs(best):
                best, waited = losses[-1], 0
            elif (waited := waited + 1) == self.patience:
                multiplier, waited = multiplier * self.factor, 0
