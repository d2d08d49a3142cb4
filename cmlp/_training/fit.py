"""`Network.fit`: turns its arguments into a run, and a rule for when that stops."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from cmlp._base.checks import batch_rows, integer
from cmlp._core import Dataset
from cmlp._state.readable import ReadableNetwork
from cmlp._training.history import History
from cmlp._training.progress import Progress
from cmlp._training.run import Run, Schedule
from cmlp._training.stopping import default_epochs, for_epochs, until_plateau, with_patience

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
    training, held_out = _split(network, data, validation)
    if epochs is not None:
        epochs = integer("epochs", epochs, 0)
    elif validation is not None and patience is None:
        epochs = default_epochs(training.rows, batch_rows(batch_size))
    with closing(Progress(progress, epochs)) as bar:
        run = Run(network, batch_size, shuffle, schedule, callback, bar)
        if patience is not None:
            patience = integer("patience", patience, 1)
            reason = with_patience(run, training, held_out, epochs, patience)
        elif epochs is not None:
            reason = for_epochs(run, training, held_out, epochs)
        else:
            reason = until_plateau(run, data)
    run.history.stopped_by = reason
    return run.history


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
