"""The loop that ends a run of training, for `fit` and for the scikit-learn estimators."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(slots=True)
class Patience:
    """Follows a loss from round to round, and runs out when that has long made no progress.

    Attributes:
        rounds: How many it waits.
        share: It also waits for this share of the rounds up to the last progress.
        gain: Progress is a fall by more than this share of the loss at the last progress.
        tolerance: Or, as in scikit-learn, it is to be at least this far below the lowest loss.
        margin: A round is neither progress nor the best unless it gains more than this.
    """

    rounds: float = math.inf
    share: float = 0
    gain: float = 0
    tolerance: float | None = None
    margin: float = 0
    lowest: float = math.inf
    waited: int = 0
    seen: int = 0
    _mark: float = math.inf

    def note(self, loss: float) -> bool:
        """Takes in a round's loss, and says whether that round is the best so far."""
        if self.tolerance is None:
            has_progressed = loss < self._mark - self.margin
        else:
            has_progressed = loss <= self.lowest - self.tolerance
        self.seen += 1
        self.waited += 1
        if has_progressed:
            self.waited, self._mark = 0, loss - self.gain * abs(loss)
        if is_best := loss < self.lowest - self.margin:
            self.lowest = loss
        return is_best

    def has_run_out(self) -> bool:
        return self.waited >= max(self.rounds, self.share * (self.seen - self.waited))


def run_rounds(
    losses: Iterable[float],
    patience: Patience,
    keep: Callable[[], object],
    stops: Callable[[bool], bool] = bool,
) -> bool:
    """Trains by drawing from `losses`, and says whether it stopped before they were used up.

    `keep` is called after each round that is the best so far. Then `stops` is told whether the
    patience has run out, and has the last word.
    """
    for loss in losses:
        if patience.note(loss):
            keep()
        if stops(patience.has_run_out()):
            return True
    return False
