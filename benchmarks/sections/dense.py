"""Dense networks in float32: training and prediction against the peers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

from benchmarks import shapes
from benchmarks.contest import MANY_ROWS, ONE_ROW, TRAINING, WITH_DEFAULTS, Contest
from benchmarks.libraries.with_cmlp import SteppingModel
from benchmarks.report import Table
from benchmarks.shapes import LARGE, MEDIUM, ONE_OUTPUT, SMALL, TINY, Shape
from benchmarks.task import Task

COMPILED_PEERS = ("numba", "jax", "fann")  # Online, the others are many times slower.
BATCH_PEERS = ("jax", "torch", "sklearn")
PREDICTING_PEERS = ("onnx", *BATCH_PEERS)
BATCH_SIZES = (32, 100)

UNIT = "Microseconds per sample."


def online(contest: Contest) -> Iterator[Table]:
    """`partial_fit`, one sample at a time."""
    tasks = map(Task, contest.choose_shapes([TINY, ONE_OUTPUT, SMALL, MEDIUM, LARGE]))
    peers = (*COMPILED_PEERS, "torch", "sklearn")
    rows = [contest.compare(TRAINING, task, peers, WITH_DEFAULTS) for task in tasks]
    headlines = {"Speed-up": "Online, fixed rate", "Speed-up, defaults": "Online, the defaults"}
    yield Table("Online training", UNIT, rows, headlines)


def _online_on(contest: Contest, drawn: list[Shape], size: str) -> Table:
    tasks = map(Task, contest.choose_shapes(drawn))
    rows = [contest.compare(TRAINING, task, COMPILED_PEERS, WITH_DEFAULTS) for task in tasks]
    headlines = {
        "Speed-up": f"Online, {size}, momentum",
        "Speed-up, defaults": f"Online, {size}, the defaults",
    }
    return Table(f"Online training, {size}", f"{UNIT} Seed {contest.seed}.", rows, headlines)


def tiny(contest: Contest) -> Iterator[Table]:
    """The same, and `predict` on a matrix, on drawn shapes of under 1,000 weights."""
    drawn = contest.choose_shapes(shapes.draw_tiny(contest.seed))
    yield _online_on(contest, drawn, "under 1,000 weights")
    rows = [contest.compare(MANY_ROWS, Task(shape), PREDICTING_PEERS) for shape in drawn]
    title = "Many rows, under 1,000 weights"
    yield Table(title, UNIT, rows, {"Speed-up": title})


def larger(contest: Contest) -> Iterator[Table]:
    """Online training on drawn shapes of up to a million weights."""
    yield _online_on(contest, shapes.draw(contest.seed), "larger")


def tanh(contest: Contest) -> Iterator[Table]:
    """The same where there are no zeros to skip."""
    tasks = [Task(shape, hidden="tanh", without_zeros=True) for shape in contest.choose_shapes()]
    rows = [contest.compare(TRAINING, task, COMPILED_PEERS) for task in tasks]
    headlines = {"Speed-up": "Online, tanh and no zeros"}
    yield Table("Online training, tanh on inputs without zeros", UNIT, rows, headlines)


def step(contest: Contest) -> Iterator[Table]:
    """`step` from a Python loop, against FANN's loop in C."""
    own = {"cmlp": SteppingModel, "cmlp, defaults": partial(SteppingModel, defaults=True)}
    tasks = map(Task, contest.choose_shapes([TINY, ONE_OUTPUT, SMALL]))
    rows = [contest.compare(TRAINING, task, ["fann"], own) for task in tasks]
    caption = f"{UNIT} cmlp loops in Python over a list of samples; FANN loops in C."
    headlines = {"Speed-up, defaults": "step() from Python, against FANN in C"}
    yield Table("step() from Python", caption, rows, headlines)


def batch(contest: Contest) -> Iterator[Table]:
    """`partial_fit` in mini-batches."""
    chosen = contest.choose_shapes([SMALL, MEDIUM, LARGE])
    grid = itertools.product(chosen, ("SGD", "Adam"), BATCH_SIZES)
    tasks = [Task(shape, optimizer=optimizer, batch_size=size) for shape, optimizer, size in grid]
    rows = [contest.compare(TRAINING, task, BATCH_PEERS) for task in tasks]
    yield Table("Mini-batch training", UNIT, rows, {"Speed-up": "Mini-batches"})


def one_row(contest: Contest) -> Iterator[Table]:
    """`predict` from a Python loop."""
    rows = [contest.compare(ONE_ROW, Task(shape), ["onnx"]) for shape in contest.choose_shapes()]
    caption = "Microseconds per call, from a Python loop. ONNX Runtime reuses bound buffers."
    yield Table("Predicting one row", caption, rows, {"Speed-up": "Predicting one row"})


def many_rows(contest: Contest) -> Iterator[Table]:
    """`predict` on a matrix."""
    tasks = map(Task, contest.choose_shapes([SMALL, MEDIUM, LARGE]))
    rows = [contest.compare(MANY_ROWS, task, PREDICTING_PEERS) for task in tasks]
    caption = f"{UNIT} 800 to 20,000 rows a call."
    yield Table("Predicting many rows", caption, rows, {"Speed-up": "Predicting many rows"})


def narrow(contest: Contest) -> Iterator[Table]:
    """Mini-batches, where no layer has more than 16 units."""
    chosen = contest.choose_shapes(shapes.draw_between(contest.seed, 4, 16, count=5))
    tasks = [
        Task(shape, optimizer=optimizer, batch_size=size)
        for shape, optimizer in zip(chosen, itertools.cycle(("SGD", "Adam")))
        for size in BATCH_SIZES
    ]
    rows = [contest.compare(TRAINING, task, BATCH_PEERS, WITH_DEFAULTS) for task in tasks]
    yield Table(
        "Mini-batches, narrow layers", UNIT, rows, {"Speed-up": "Mini-batches, narrow layers"}
    )
