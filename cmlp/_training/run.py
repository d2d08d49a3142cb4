"""One call of `fit`: its rate, history, progress bar and callback. Each epoch itself runs in C."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from cmlp._base.checks import batch_rows, flag, number
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.history import History
from cmlp._training.progress import Progress
from cmlp._training.schedules import PlateauDecay

Schedule = Callable[[int], float] | PlateauDecay


class Run:
    def __init__(
        self,
        network: ReadableNetwork,
        batch_size: int | str,
        shuffle: bool,
        schedule: Schedule | None,
        callback: Callable[[Any, History], object] | None,
        bar: Progress,
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(
                f"expected callback to be a function (network, history); got {callback!r}"
            )
        self.network, self.history, self.batch = network, History(), batch_rows(batch_size)
        self._shuffle, self._callback, self._bar = flag("shuffle", shuffle), callback, bar
        self._watched: list[float] = []
        self._has_schedule = schedule is not None
        self._multipliers = _multipliers(schedule, network.epochs, self._watched)

    def train(
        self,
        training: Dataset,
        held_out: Dataset | None = None,
        scaler_rows: Dataset | None = None,
        pace: float = 1,
    ) -> float:
        """Runs an epoch, and returns the loss on `held_out` or else that of the training.

        The scalers are first suited to `scaler_rows`. `pace` multiplies the rate, unless the user
        chose a rate or a schedule.
        """
        network, history = self.network, self.history
        is_paced = pace != 1 and not self._has_schedule and _has_default_rate(network)
        multiplier = pace if is_paced else next(self._multipliers)
        loss = network._fit_epoch(training, self.batch, self._shuffle, multiplier, scaler_rows)
        history.loss.append(loss)
        history.learning_rate.append(network.learning_rate)
        if is_paced:
            network.learning_rate = None  # or it would read as the paced one
        if held_out is not None:
            loss = network._evaluate(held_out, False)[0]
            history.validation_loss.append(loss)
        self._watched.append(loss)
        self._bar.update(history)
        return loss

    def is_called_off(self) -> bool:
        return self._callback is not None and bool(self._callback(self.network, self.history))


def _has_default_rate(network: ReadableNetwork) -> bool:
    return network._describe()["learning_rate"] is None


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
