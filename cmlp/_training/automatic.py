"""How `fit` decides when to stop. docs/maths.md gives the whole rule."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from cmlp._base.checks import DivergenceError
from cmlp._core import Dataset
from cmlp._training.examination import Examination
from cmlp._training.run import Run
from cmlp._training.stopping import Patience, run_rounds

LEAST_GAIN = 0.002  # a smaller one is no progress: a loss can creep for ever
PLATEAU_UPDATES = 400
SHARE = 0.5  # of the epochs so far: how long a plateau lasts, and how long a run takes to close
LEAST_AGREEMENT = 0.3  # between neighbours' errors, which noise does not reach
MOST_SAMPLES, EPOCH_COST = 10**7, 1000  # in one stage of a run, and what an epoch adds to its rows


def _most_epochs(data: Dataset) -> int:
    return math.ceil(MOST_SAMPLES / (data.rows + EPOCH_COST))


def plateau_epochs(run: Run, training: Dataset) -> float:
    return PLATEAU_UPDATES / math.ceil(training.rows / run.batch)


def until_plateau(run: Run, data: Dataset) -> None:
    """Finds the best epoch on held-out rows, goes back to it, and closes on all the rows."""
    network, exam = run.network, Examination(run.network, data)
    start, start_loss = b"", math.inf
    with suppress(DivergenceError):
        if network.samples:
            start, start_loss = network._to_bytes(), exam.loss()
    training, held_out = data, None
    if exam.held.any():
        training, held_out = (data.select(np.flatnonzero(each)) for each in (~exam.held, exam.held))
    run.decay = exam.decay()
    pace = search(run, exam, training, held_out, data)
    _close(run, data, math.ceil(SHARE * ((run.history.best_epoch or 0) + 1)), pace)
    _refine(run, exam, data)
    if run.is_called_off:
        return
    for _ in range(2):  # each quarters the steps, and after one a new row still jolts the network
        network._calm_optimizer()
    if start and start_loss < exam.loss():
        network._restore(start)
        run.history.best_epoch = None


def search(
    run: Run, exam: Examination, training: Dataset, held_out: Dataset | None, scaler_rows: Dataset
) -> float:
    """Trains until the score stalls, goes back to the best epoch, and returns that one's pace.

    A network that has learned from more rows than these has something to lose. So its steps start
    small, it waits less, and an epoch must gain more than so few rows could by luck.
    """

    def pace(epoch: int) -> float:
        return math.sqrt(min(1, exam.novelty * (epoch + 1)))

    def errors() -> Iterator[float]:
        for epoch in range(_most_epochs(training)):
            run.train(training, held_out, None if epoch else scaler_rows, pace(epoch))
            yield math.copysign(math.sqrt(abs(score := exam.score())), score)

    wait = plateau_epochs(run, training) * math.sqrt(pace(0))
    run.follow(errors(), Patience(wait, SHARE, margin=max(LEAST_GAIN, exam.luck)))
    if not run.is_called_off:
        run.go_back()
    return pace(run.history.best_epoch or 0)


def _close(run: Run, data: Dataset, epochs: int, pace: float) -> None:
    """One epoch more, so that even the shortest closing ends at a low rate."""
    shares = ((1 - (k + 0.5) / (epochs + 1)) ** 2 for k in range(epochs + 1))
    run.follow(run.train(data, pace=pace * share) for share in shares)


def _refine(run: Run, exam: Examination, data: Dataset) -> None:
    """Where neighbouring rows are wrong alike, what is left is detail and not noise.

    Detail comes after a long plateau, on which one doubling of the run may well gain nothing.
    """

    def losses() -> Iterator[float]:
        loss, least = exam.loss(), LEAST_AGREEMENT
        yield loss
        while abs(loss) > LEAST_GAIN and exam.agreement() > least:
            if (epochs := len(run.history.loss)) > _most_epochs(data):
                break
            before, least = run.network._to_bytes(), 0
            _close(run, data, epochs, SHARE)
            if run.is_called_off:
                break
            if loss < (after := exam.loss()):
                run.network._restore(before)
            yield (loss := min(loss, after))

    if not (run.is_called_off or exam.is_fine_tuning):
        run_rounds(losses(), Patience(2, margin=LEAST_GAIN), keep=lambda: None)
