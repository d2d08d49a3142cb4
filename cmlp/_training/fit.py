"""`Network.fit`: turns its arguments into a run, and a rule for when that stops."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from cmlp._base.checks import integer
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.automatic import LEAST_GAIN, SHARE, plateau_epochs, search, until_plateau
from cmlp._training.examination import Examination
from cmlp._training.folds import hold_out
from cmlp._training.history import History, Reason
from cmlp._training.progress import Progress
from cmlp._training.run import Run, Schedule
from cmlp._training.stopping import Patience

if TYPE_CHECKING:
    from cmlp._base.types import Array

N = TypeVar("N", bound=ReadableNetwork)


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
    training, held_out = data, None
    if validation is not None:
        source, held = _validation_rows(network, data, validation)
        held_out = source.select(np.flatnonzero(held))
        training = data.select(np.flatnonzero(~held)) if source is data else data
    epochs = None if epochs is None else integer("epochs", epochs, 0)
    with closing(Progress(progress, epochs, "epoch")) as bar:
        run = Run(network, batch_size, shuffle, schedule, callback, bar)
        if epochs is not None or patience is not None:
            _as_told(run, training, held_out, epochs, patience)
        elif held_out is not None:
            search(run, Examination(network, source, held), training, held_out, training)
        else:
            until_plateau(run, data)
    stall: Reason = "plateau" if patience is None else "patience"
    reason = stall if run.has_stalled else "epochs"
    run.history.stopped_by = "callback" if run.is_called_off else reason
    return run.history


def _as_told(
    run: Run, training: Dataset, held_out: Dataset | None, epochs: int | None, wait: int | None
) -> None:
    """Without `epochs`, a loss that only creeps ends the run too."""
    patience = None if wait is None else Patience(integer("patience", wait, 1))
    creep = Patience(max(plateau_epochs(run, training), wait or 0), SHARE, LEAST_GAIN)

    def losses() -> Iterator[float]:
        for epoch in itertools.count() if epochs is None else range(epochs):
            yield (loss := run.train(training, held_out, None if epoch else training))
            creep.note(loss)
            if epochs is None and creep.has_run_out():
                run.has_stalled = True
                return

    run.follow(losses(), patience)
    run.go_back()


def _validation_rows(
    network: ReadableNetwork, data: Dataset, validation: Any
) -> tuple[Dataset, Array]:
    """The data that they are in, and a mask of them."""
    if isinstance(validation, tuple | list) and len(validation) in (2, 3):
        X, y, weights = (*validation, None)[:3]
        try:
            given = network._dataset(X, y, weights, True, data.names)
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the validation data: {error}") from None
        return given, np.ones(given.rows, bool)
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
    return data, hold_out(np.zeros(data.rows), count, network.seed)
