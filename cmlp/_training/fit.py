"""`Network.fit`: turns its arguments into a run, and a rule for when that stops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any, TypeVar

import numpy as np

from cmlp._base.checks import DivergenceError, batch_rows, integer
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.examination import Examination
from cmlp._training.folds import hold_out
from cmlp._training.history import History, Reason
from cmlp._training.progress import Progress
from cmlp._training.run import Run, Schedule
from cmlp._training.stopping import Patience

N = TypeVar("N", bound=ReadableNetwork)

ENOUGH_UPDATES, ENOUGH_SAMPLES = 5000, 160_000
FEWEST_EPOCHS, MOST_EPOCHS = 10, 2000
LEAST_GAIN = 1e-3  # a smaller share of the loss is no progress: a loss can creep for ever

# A plateau lasts this many epochs, this many updates, and this share of the epochs before it.
PLATEAU_EPOCHS, PLATEAU_UPDATES, PLATEAU_SHARE = 8, 200, 0.3
PLATEAU_UPDATES_WITHOUT_SPLIT = 300  # nothing overfits then, and parity starts on a long plateau
BEYOND_LUCK = 0.3  # of an examination's noise: by how much a later epoch must be better
CLOSING_SHARE = 0.3  # of the epochs that were kept
CLASSIFIER_PACE = 0.7  # of the default rate, which is chosen for a single pass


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
    training, held_out = _split(network, data, validation)
    if epochs is not None:
        epochs = integer("epochs", epochs, 0)
    elif validation is not None and patience is None:
        epochs = default_epochs(training.rows, batch_rows(batch_size))
    with closing(Progress(progress, epochs, "epoch")) as bar:
        run = Run(network, batch_size, shuffle, schedule, callback, bar)
        if epochs is None and patience is None:
            _until_plateau(run, data)
        else:
            _as_told(run, training, held_out, epochs, patience)
    stall: Reason = "plateau" if patience is None else "patience"
    reason = stall if run.has_stalled else "epochs"
    run.history.stopped_by = "callback" if run.is_called_off else reason
    return run.history


def default_epochs(rows: int, batch: int) -> int:
    updates_per_epoch = -(-rows // batch)
    enough = max(ENOUGH_UPDATES // updates_per_epoch, ENOUGH_SAMPLES // rows)
    return min(max(enough, FEWEST_EPOCHS), MOST_EPOCHS)


def _as_told(
    run: Run, training: Dataset, held_out: Dataset | None, epochs: int | None, wait: int | None
) -> None:
    """Without `epochs`, only a clear gain renews the patience beyond the usual number of them."""
    patience = None if wait is None else Patience(integer("patience", wait, 1))

    def losses() -> Iterator[float]:
        for epoch in itertools.count() if epochs is None else range(epochs):
            if patience and epochs is None and epoch == default_epochs(training.rows, run.batch):
                patience.gain = LEAST_GAIN
            yield run.train(training, held_out, None if epoch else training)

    run.follow(losses(), patience)
    run.go_back()


def _until_plateau(run: Run, data: Dataset) -> None:
    """Finds the best epoch on held-out rows, goes back to it, and closes on all the rows."""
    network, exam = run.network, Examination(run.network, data)
    pace = CLASSIFIER_PACE if network.activations[-1] in ("softmax", "sigmoid") else 1
    updates = PLATEAU_UPDATES if exam.held_out else PLATEAU_UPDATES_WITHOUT_SPLIT
    shortest = max(PLATEAU_EPOCHS, updates / math.ceil(exam.training.rows / run.batch))
    start, start_loss = _starting_point(network, exam)

    def scores() -> Iterator[float]:
        for epoch in range(default_epochs(exam.training.rows, run.batch)):
            run.train(exam.training, exam.held_out, None if epoch else data, pace)
            yield exam.score()

    margin = BEYOND_LUCK * exam.noise
    run.follow(scores(), Patience(shortest, PLATEAU_SHARE, LEAST_GAIN, margin=margin))
    if run.is_called_off:
        return
    run.go_back()
    closing = math.ceil(CLOSING_SHARE * ((run.history.best_epoch or 0) + 1))
    run.follow(run.train(data, pace=pace * (1 - (k + 0.5) / closing)) for k in range(closing))
    if run.is_called_off:
        return
    network._calm_optimizer()
    if start and start_loss < exam.loss():
        network._restore(start)
        run.history.best_epoch = None


def _starting_point(network: ReadableNetwork, exam: Examination) -> tuple[bytes, float]:
    """A trained network's state and loss, which a run must beat."""
    if network.samples:
        with suppress(DivergenceError):
            return network._to_bytes(), exam.loss()
    return b"", math.inf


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
    held = hold_out(np.zeros(data.rows), count, network.seed)
    return data.select(np.flatnonzero(~held)), data.select(np.flatnonzero(held))
