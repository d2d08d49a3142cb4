"""Ready schedules for `Network.fit`. Each gives a multiplier of the learning rate.

Epochs count from 0 over the network's whole life, so a schedule goes on where it left off.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cmlp._base.checks import integer, number
from cmlp._training.stopping import Patience


def _check_fraction(name: str, value: float) -> None:
    if not 0 <= number(name, value) <= 1:
        raise ValueError(f"expected {name} from 0 to 1; got {value}")


@dataclass(frozen=True)
class StepDecay:
    """Multiply the rate by `factor` after every `every` epochs."""

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        integer("every", self.every, 1)
        _check_fraction("factor", self.factor)

    def __call__(self, epoch: int) -> float:
        return self.factor ** (epoch // self.every)


@dataclass(frozen=True)
class CosineDecay:
    """Lower the rate along half a cosine, to `floor` times itself after `epochs` epochs."""

    epochs: int
    floor: float = 0.01

    def __post_init__(self) -> None:
        integer("epochs", self.epochs, 1)
        _check_fraction("floor", self.floor)

    def __call__(self, epoch: int) -> float:
        wave = (1 + math.cos(math.pi * min(epoch / self.epochs, 1))) / 2
        return self.floor + (1 - self.floor) * wave


@dataclass(frozen=True)
class PlateauDecay:
    """Multiply the rate by `factor` whenever `patience` epochs pass without a better loss.

    It watches the validation loss if there is one, and starts afresh with each call of `fit`. A
    loss is better if it beats the best since the last cut by the fraction `threshold`.
    """

    patience: int = 3
    factor: float = 0.5
    threshold: float = 1e-4

    def __post_init__(self) -> None:
        integer("patience", self.patience, 1)
        _check_fraction("factor", self.factor)
        _check_fraction("threshold", self.threshold)

    def follow(self, losses: Sequence[float]) -> Iterator[float]:
        """The multiplier for each epoch, given a list that gains that epoch's loss in between."""
        for cuts in itertools.count():
            patience = Patience(self.patience, gain=self.threshold)
            while not patience.has_run_out():
                yield self.factor**cuts
                patience.note(losses[-1])
