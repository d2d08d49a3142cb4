"""The epoch loop: schedules, validation and stopping. Each epoch itself runs in C."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from cmlp._base.checks import batch_rows, flag, integer, number
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.history import History
from cmlp._training.progress import Progress
from cmlp._training.schedules import PlateauDecay

N = TypeVar("N", bound=ReadableNetwork)
Schedule = Callable[[int], float] | PlateauDecay

# The automatic rate grows with the batch, so small batches need their samples as well as updates.
ENOUGH_UPDATES, ENOUGH_SAMPLES = 5000, 160_000
FEWEST_EPOCHS, MOST_EPOCHS = 10, 2000
# Beyond the default epochs, a smaller share of the loss is no gain: a loss can creep for ever.
LEAST_LATE_GAIN = 1e-3


def fit(
    network: N,
    data: Dataset,
    *,
    epochs: int | None,
    batch_size: int | str,
    shuffle: bool,
    validation: object,
    patience: int | None,
    schedule: Schedule | None,
    callback: Callable[[N, History], object] | None,
    progress: bool | None,
) -> History:
    batch, shuffle = batch_rows(batch_size), flag("shuffle", shuffle)
    training, held_out = _split(network, data, validation)
    open_ended = epochs is None and patience is not None
    epochs = (
        _default_epochs(training.rows, batch) if epochs is None else integer("epochs", epochs, 0)
    )
    if callback is not None and not callable(callback):
        raise TypeError(f"expected callback to be a function (network, history); got {callback!r}")
    history = History()
    watched = history.loss if held_out is None else history.validation_loss
    multipliers = _multipliers(schedule, network.epochs, watched)
    best = _BestEpoch(network, patience)

    with closing(Progress(progress, None if open_ended else epochs)) as bar:
        for epoch in itertools.count() if open_ended else range(epochs):
            multiplier, is_first = next(multipliers), epoch == 0
            history.loss.append(network._fit_epoch(training, batch, shuffle, multiplier, is_first))
            history.learning_rate.append(network.learning_rate)
            if held_out is not None:
                history.validation_loss.append(network._evaluate(held_out, False)[0])
            bar.update(history)
            exhausted = best.note(watched, LEAST_LATE_GAIN if epoch >= epochs else 0)
            asked = callback is not None and callback(network, history)
            if asked or exhausted:
                history.stopped_by = "callback" if asked else "patience"
                break
        else:
            history.stopped_by = "epochs"
    history.best_epoch = best.restore()
    return history


def _default_epochs(rows: int, batch: int) -> int:
    updates_per_epoch = -(-rows // batch)
    enough = max(ENOUGH_UPDATES // updates_per_epoch, ENOUGH_SAMPLES // rows)
    return min(max(enough, FEWEST_EPOCHS), MOST_EPOCHS)


def _split(
    network: ReadableNetwork, data: Dataset, validation: Any
) -> tuple[Dataset, Dataset | None]:
    if validation is None:
        return data, None
    if isinstance(validation, tuple | list) and len(validation) in (2, 3):
        X, y, weights = (*validation, None)[:3]
        try:
            return data, network._dataset(X, y, weights, True, data.names)
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the validation data: {error}") from None
    if not isinstance(validation, float | np.floating):
        raise TypeError(
            "expected validation to be a fraction, (X, y) or (X, y, sample_weight); "
            f"got {type(validation).__name__}"
        )
    if not 0 < validation < 1 or (count := max(1, round(validation * data.rows))) >= data.rows:
        raise ValueError(
            "expected validation to be a fraction that leaves rows on both sides; "
            f"got {validation} of {data.rows} rows"
        )
    # From the seed and the number of rows alone, so that every call holds out the same ones.
    order = np.random.default_rng(network.seed).permutation(data.rows)
    order[count:].sort()
    order[:count].sort()
    return data.select(order[count:]), data.select(order[:count])


def _multipliers(schedule: Schedule | None, first: int, losses: list[float]) -> Iterator[float]:
    if schedule is None:
        return itertools.repeat(1.0)
    if isinstance(schedule, PlateauDecay):
        return schedule.follow(losses)
    if not callable(schedule) or isinstance(schedule, type):
        raise TypeError(
            "expected schedule to be a function of the epoch, cmlp.StepDecay(...), "
            f"cmlp.CosineDecay(...) or cmlp.PlateauDecay(...); got {schedule!r}"
        )
    return (number("the schedule's value", schedule(epoch)) for epoch in itertools.count(first))


class _BestEpoch:
    """Keeps the whole state of the epoch with the lowest loss, if there is a patience."""

    def __init__(self, network: ReadableNetwork, patience: int | None) -> None:
        self._network = network
        self._patience = None if patience is None else integer("patience", patience, 1)
        self._index: int | None = None
        self._renewed = 0
        self._saved = b""

    def note(self, losses: list[float], least_gain: float) -> bool:
        """Take in the latest epoch, and say whether patience has run out.

        Patience is renewed once the loss has fallen by more than the share `least_gain`.
        """
        if self._patience is None:
            return False
        last, to_beat = len(losses) - 1, losses[self._renewed]
        if self._index is None or losses[last] < losses[self._index]:
            self._index, self._saved = last, self._network._to_bytes()
        if losses[last] < to_beat - least_gain * abs(to_beat):
            self._renewed = last
        return last - self._renewed >= self._patience

    def restore(self) -> int | None:
        if self._saved:
            self._network._restore(self._saved)
        return self._index
