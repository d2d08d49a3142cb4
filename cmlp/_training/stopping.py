"""When a run ends. Each rule runs the epochs, and returns why it stopped."""

from __future__ import annotations

import itertools
import math
from contextlib import suppress

from cmlp._base.checks import DivergenceError
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.examination import Examination
from cmlp._training.history import Reason
from cmlp._training.run import Run

ENOUGH_UPDATES, ENOUGH_SAMPLES = 5000, 160_000
FEWEST_EPOCHS, MOST_EPOCHS = 10, 2000
LEAST_GAIN = 1e-3  # a smaller share of the loss is no progress: a loss can creep for ever

# A plateau lasts this many epochs, this many updates, and this share of the epochs before it.
PLATEAU_EPOCHS, PLATEAU_UPDATES, PLATEAU_SHARE = 8, 200, 0.3
PLATEAU_UPDATES_WITHOUT_SPLIT = 300  # nothing overfits then, and parity starts on a long plateau
BEYOND_LUCK = 0.3  # of an examination's noise: by how much a later epoch must be better
CLOSING_SHARE = 0.3  # of the epochs that were kept
CLASSIFIER_PACE = 0.7  # of the default rate, which is chosen for a single pass


def default_epochs(rows: int, batch: int) -> int:
    updates_per_epoch = -(-rows // batch)
    enough = max(ENOUGH_UPDATES // updates_per_epoch, ENOUGH_SAMPLES // rows)
    return min(max(enough, FEWEST_EPOCHS), MOST_EPOCHS)


def for_epochs(run: Run, training: Dataset, held_out: Dataset | None, epochs: int) -> Reason:
    for epoch in range(epochs):
        run.train(training, held_out, None if epoch else training)
        if run.is_called_off():
            return "callback"
    return "epochs"


def with_patience(
    run: Run, training: Dataset, held_out: Dataset | None, epochs: int | None, patience: int
) -> Reason:
    """Beyond the usual number of epochs, only a clear gain renews the patience."""
    usual = default_epochs(training.rows, run.batch) if epochs is None else epochs
    best = _BestEpoch(run)
    reason: Reason = "epochs"
    for epoch in itertools.count() if epochs is None else range(epochs):
        loss = run.train(training, held_out, None if epoch else training)
        best.note(loss, LEAST_GAIN if epoch >= usual else 0)
        if (is_called_off := run.is_called_off()) or best.waited >= patience:
            reason = "callback" if is_called_off else "patience"
            break
    best.restore()
    return reason


def until_plateau(run: Run, data: Dataset) -> Reason:
    """Finds the best epoch on held-out rows, goes back to it, and closes on all the rows."""
    network, exam = run.network, Examination(run.network, data)
    pace = CLASSIFIER_PACE if network.activations[-1] in ("softmax", "sigmoid") else 1
    updates = PLATEAU_UPDATES if exam.held_out else PLATEAU_UPDATES_WITHOUT_SPLIT
    shortest = max(PLATEAU_EPOCHS, updates / math.ceil(exam.training.rows / run.batch))
    start, start_loss = _starting_point(network, exam)
    best = _BestEpoch(run, BEYOND_LUCK * exam.noise)
    reason: Reason = "epochs"
    for epoch in range(default_epochs(exam.training.rows, run.batch)):
        run.train(exam.training, exam.held_out, None if epoch else data, pace)
        best.note(exam.score(), LEAST_GAIN)
        if run.is_called_off():
            return "callback"
        if best.waited >= max(shortest, PLATEAU_SHARE * (epoch + 1 - best.waited)):
            reason = "plateau"
            break
    best.restore()
    closing = math.ceil(CLOSING_SHARE * (best.index + 1))
    for epoch in range(closing):
        run.train(data, pace=pace * (1 - (epoch + 0.5) / closing))
        if run.is_called_off():
            return "callback"
    network._calm_optimizer()
    if start and start_loss < exam.loss():
        network._restore(start)
        run.history.best_epoch = None
    return reason


def _starting_point(network: ReadableNetwork, exam: Examination) -> tuple[bytes, float]:
    """A trained network's state and loss, which a run must beat."""
    if network.samples:
        with suppress(DivergenceError):
            return network._to_bytes(), exam.loss()
    return b"", math.inf


class _BestEpoch:
    """Keeps the whole state of the epoch with the lowest loss.

    A later epoch must be lower by the share `margin`. `waited` counts epochs without progress.
    """

    def __init__(self, run: Run, margin: float = 0) -> None:
        self._run, self._margin, self._saved = run, margin, b""
        self._lowest = self._to_beat = math.inf
        self.index = self.waited = 0

    def note(self, loss: float, least_gain: float) -> None:
        """Progress is a fall by more than the share `least_gain` since the last progress."""
        is_first = not self._saved
        if is_first or loss < self._lowest - self._margin * abs(self._lowest):
            self.index, self._lowest = len(self._run.history.loss) - 1, loss
            self._saved = self._run.network._to_bytes()
        self.waited += 1
        if is_first or loss < self._to_beat - least_gain * abs(self._to_beat):
            self.waited, self._to_beat = 0, loss

    def restore(self) -> None:
        if self._saved:
            self._run.network._restore(self._saved)
            self._run.history.best_epoch = self.index
