"""One call of `fit`: its rate, history, progress bar and callback. Each epoch itself runs in C."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from cmlp._base.checks import batch_rows, flag, number
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.history import History
from cmlp._training.progress import Progress
from cmlp._training.schedules import PlateauDecay
from cmlp._training.stopping import Patience, run_rounds

Schedule = Callable[[int], float] | PlateauDecay

BY_HEART = 0.05  # of the first epoch's loss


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
        self.is_called_off = self.has_stalled = False
        self.decay = 0.0
        self._best: tuple[int, bytes] | None = None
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

        The scalers are first suited to `scaler_rows`. Unless the user chose a rate or a schedule,
        `pace` multiplies the rate, and `decay` is the weight decay of a network that has none.
        """
        network, history = self.network, self.history
        is_free = (pace != 1 or self.decay > 0) and self._is_free()
        multiplier = pace if is_free else next(self._multipliers)
        if decays := is_free and self._knows_rows_by_heart() and not network.weight_decay:
            network.weight_decay = self.decay
        try:
            loss = network._fit_epoch(training, self.batch, self._shuffle, multiplier, scaler_rows)
        finally:
            if decays:
                network.weight_decay = 0
        history.loss.append(loss)
        history.learning_rate.append(network.learning_rate)
        if is_free and pace != 1:
            network.learning_rate = None  # or it would read as the paced one
        if held_out is not None:
            loss = network._evaluate(held_out, False)[0]
            history.validation_loss.append(loss)
        self._watched.append(loss)
        self._bar.update(**{name: values[-1] for name, values in history._curves().items()})
        return loss

    def _is_free(self) -> bool:
        return not self._has_schedule and self.network._describe()["learning_rate"] is None

    def _knows_rows_by_heart(self) -> bool:
        """Until then a decay could keep it from learning at all."""
        losses = self.history.loss
        return self.decay > 0 and bool(losses) and abs(losses[-1]) < BY_HEART * abs(losses[0])

    def follow(self, losses: Iterable[float], patience: Patience | None = None) -> None:
        """Runs the epochs behind `losses`. With `patience`, it keeps the best one's whole state."""

        def keep() -> None:
            if patience:
                self._best = len(self.history.loss) - 1, self.network._to_bytes()

        def stops(has_stalled: bool) -> bool:
            if self._callback is not None and self._callback(self.network, self.history):
                self.is_called_off = True
            self.has_stalled |= has_stalled
            return self.is_called_off or has_stalled

        if not self.is_called_off:
            run_rounds(losses, patience or Patience(), keep, stops)

    def go_back(self) -> None:
        if self._best:
            self.history.best_epoch, state = self._best
            self.network._restore(state)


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
