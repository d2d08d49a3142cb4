"""Whether streams slow down: with age, through `step`, or with unused sparse inputs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from time import process_time
from typing import Any

import numpy as np

import cmlp
from benchmarks import shapes
from benchmarks.contest import TRAINING, Contest
from benchmarks.data import Array
from benchmarks.libraries.with_cmlp import CmlpModel, SteppingModel
from benchmarks.report import Row, Table, microseconds
from benchmarks.shapes import LARGE, MEDIUM, SMALL
from benchmarks.task import MOMENTUM, Task
from benchmarks.timing import Job

YOUNG, OLD, WINDOW = 1000, 1_000_000, 1000
SPARSE_STEPS, FEATURES, NON_ZEROS = 100_000, 2**12, 50

# Where the features lie among the inputs. An even stride crowds their rows into a few cache sets.
PLACES: dict[str, Callable[[int], Array]] = {
    "the first": lambda inputs: np.arange(FEATURES),
    "at random": lambda inputs: np.sort(np.random.default_rng(1).choice(inputs, FEATURES, False)),
    "evenly strided": lambda inputs: np.arange(FEATURES) * (inputs // FEATURES),
}


def run(contest: Contest) -> Iterator[Table]:
    """Each table sets an easy case against a hard one."""
    unit = "Microseconds per sample"
    rows = [_age(contest, Task(shape)) for shape in contest.choose_shapes([SMALL, MEDIUM])]
    yield Table("A long stream", f"{unit}, over the next {WINDOW:,} steps.", rows)

    rows = [_stepping(contest, Task(shape)) for shape in contest.choose_shapes([MEDIUM, LARGE])]
    yield Table("step() against partial_fit()", f"{unit}.", rows)

    rows = [_unused_inputs(contest, place, decay) for place in PLACES for decay in (0, 1e-4)]
    caption = (
        f"{unit}, over {SPARSE_STEPS:,} online steps with 16 hidden units. Each row has "
        f"{NON_ZEROS} non-zeros, drawn from the same {FEATURES:,} features."
    )
    yield Table("Sparse input", caption, rows)


def _cost(label: str, seconds: dict[str, float], learned: bool) -> Row:
    easy, hard = seconds.values()
    return Row(
        label, microseconds(seconds), {"Cost": hard / easy}, "" if learned else "did not learn"
    )


def _age(contest: Contest, task: Task) -> Row:
    model, x, y = CmlpModel(task), task.data.x, task.data.y
    model.train(x[:YOUNG], y[:YOUNG])
    young = copy.deepcopy(model.net)
    for done in range(YOUNG, OLD, len(x)):
        model.train(x[: OLD - done], y[: OLD - done])
    window = task.data.x_test[:WINDOW], task.data.y_test[:WINDOW]
    rounds = [
        [_time_a_copy(net, *window) for net in (young, model.net)]
        for _ in range(4 * contest.rounds)
    ]
    names = f"after {YOUNG:,} steps", f"after {OLD:,}"
    seconds = dict(zip(names, np.min(rounds, axis=0).tolist(), strict=True))
    return _cost(task.label, seconds, model.has_learned())


def _time_a_copy(net: cmlp.Network, x: Array, y: Array) -> float:
    """Seconds per sample, without making `net` any older."""
    twin = copy.deepcopy(net)
    start = process_time()
    twin.partial_fit(x, y)
    return (process_time() - start) / len(x)


def _stepping(contest: Contest, task: Task) -> Row:
    models = {"partial_fit": CmlpModel(task), "step": SteppingModel(task)}
    seconds = contest.race({name: TRAINING.job(model) for name, model in models.items()})
    learned = all(model.has_learned() for model in models.values())
    return _cost(shapes.name(task.shape), seconds, learned)


def _unused_inputs(contest: Contest, place: str, decay: float) -> Row:
    jobs, learned = {}, []
    for power in (12, 20):
        jobs[f"2^{power} inputs"], has_learned = _sparse_job(2**power, place, decay)
        learned.append(has_learned)
    seconds = contest.race(jobs)
    return _cost(f"{place}, decay {decay:g}", seconds, all(check() for check in learned))


def _sparse_job(inputs: int, place: str, decay: float) -> tuple[Job, Callable[[], bool]]:
    """The job, and a check that it has learned."""
    x, y = _sparse_events(inputs, place)
    net = cmlp.Network(
        [inputs, 16, 2],
        output="softmax",
        optimizer=cmlp.SGD(0.001, MOMENTUM),
        weight_decay=decay,
        seed=0,
        threads=1,
    )
    job = Job(lambda: net.partial_fit(x, y), SPARSE_STEPS)
    return job, lambda: bool(np.mean(net.predict(x).argmax(axis=1) == y) > 0.8)


def _sparse_events(inputs: int, place: str) -> tuple[Any, Array]:
    """The same events for any number of inputs."""
    from scipy.sparse import csr_array  # Nothing else needs SciPy.

    rng = np.random.default_rng(0)
    bands = np.linspace(0, FEATURES, NON_ZEROS + 1).astype(int)  # One from each, so none repeats.
    features = rng.integers(bands[:-1], bands[1:], (SPARSE_STEPS, NON_ZEROS))
    scores = rng.standard_normal(FEATURES)[features].sum(axis=1)
    columns = PLACES[place](inputs)[features.ravel()].astype(np.int32)
    starts = np.arange(0, len(columns) + 1, NON_ZEROS, dtype=np.int32)
    x = csr_array((np.ones(len(columns), np.float32), columns, starts), (SPARSE_STEPS, inputs))
    return x, (scores > np.median(scores)).astype(np.int64)
