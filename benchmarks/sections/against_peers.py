"""Training and prediction speed against the peers, with the target for each cell."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence

from benchmarks import shapes
from benchmarks.contest import MANY_ROWS, ONE_ROW, TRAINING, Contest, Work
from benchmarks.report import Row, Table, Target
from benchmarks.shapes import LARGE, MEDIUM, SMALL, TINY
from benchmarks.task import Task

ONLINE_PEERS = ("numba", "jax", "fann", "torch", "sklearn")
BATCH_PEERS = ("jax", "torch", "sklearn")

ONLINE_TARGETS = {
    TINY: Target(1.2, 2),
    SMALL: Target(4, 6),
    **dict.fromkeys((MEDIUM, LARGE), Target(2, 4)),
}
ONE_ROW_TARGETS = {
    **dict.fromkeys((TINY, SMALL), Target(8, 30)),
    **dict.fromkeys((MEDIUM, LARGE), Target(2, 4)),
}
BATCH_TARGETS = {
    TINY: Target(2.5, 5, or_peak=True),
    SMALL: Target(1.5, 2, or_peak=True),
    **dict.fromkeys((MEDIUM, LARGE), Target(1.1, 1.5, or_peak=True)),
}

UNIT = "Microseconds per sample."
DATA = "Shapes from 784 inputs to 10 outputs run on Fashion-MNIST, others on inputs without zeros."


def _compare_all(
    contest: Contest, work: Work, peers: Sequence[str], cells: Iterable[tuple[Task, Target | None]]
) -> list[Row]:
    return [contest.compare(work, task, contest.enter(task, peers), goal) for task, goal in cells]


def online(contest: Contest) -> Iterator[Table]:
    """`partial_fit`, one sample at a time."""
    cells = [(Task(shape), ONLINE_TARGETS.get(shape)) for shape in contest.choose_shapes()]
    yield Table(
        "Online training",
        f"{UNIT} ReLU, softmax and SGD with momentum; FANN has logistic units instead. {DATA}",
        _compare_all(contest, TRAINING, ONLINE_PEERS, cells),
    )


def tanh(contest: Contest) -> Iterator[Table]:
    """The same where there are no zeros to skip."""
    tasks = [Task(shape, hidden="tanh", without_zeros=True) for shape in contest.choose_shapes()]
    rows = _compare_all(contest, TRAINING, ONLINE_PEERS, [(task, Target(1.2, 2)) for task in tasks])
    yield Table("Online training, tanh on inputs without zeros", UNIT, rows)


def random_shapes(contest: Contest) -> Iterator[Table]:
    """The same on shapes that nothing was tuned for."""
    cells = [(Task(shape), None) for shape in contest.choose_shapes(shapes.draw(contest.seed))]
    rows = _compare_all(contest, TRAINING, ONLINE_PEERS, cells)
    scores = [row.score for row in rows if row.score]
    mean = statistics.geometric_mean(scores) if scores else None
    fault = next((row.fault for row in rows if row.fault), "")
    yield Table(
        "Online training, random shapes",
        f"{UNIT} Seed {contest.seed}; ReLU on inputs without zeros. One output means regression.",
        [*rows, Row("Geometric mean", score=mean, target=Target(2, 3), fault=fault)],
    )


def step(contest: Contest) -> Iterator[Table]:
    """`step` from a Python loop, against FANN's loop in C."""
    from benchmarks.libraries.with_cmlp import SteppingModel  # The other sections run without cmlp.

    rows = []
    for task in map(Task, contest.choose_shapes([TINY])):
        entrants = contest.enter(task, ["fann"]) | {"cmlp": SteppingModel.variants(task)}
        target = Target(1, 2) if task.shape == TINY else None
        rows.append(contest.compare(TRAINING, task, entrants, target))
    caption = f"{UNIT} cmlp loops in Python over a list of samples; FANN loops in C."
    yield Table("step() from Python", caption, rows)


def one_row(contest: Contest) -> Iterator[Table]:
    """`predict` from a Python loop."""
    cells = [(Task(shape), ONE_ROW_TARGETS.get(shape)) for shape in contest.choose_shapes()]
    caption = "Microseconds per call, from a Python loop. ONNX Runtime reuses bound buffers."
    yield Table("Predicting one row", caption, _compare_all(contest, ONE_ROW, ["onnx"], cells))


def batch(contest: Contest) -> Iterator[Table]:
    """`partial_fit` in mini-batches."""
    grid = itertools.product(contest.choose_shapes(), ("SGD", "Adam"), (32, 100))
    cells = [
        (Task(shape, optimizer=optimizer, batch_size=size), BATCH_TARGETS.get(shape))
        for shape, optimizer, size in grid
    ]
    yield Table("Mini-batch training", UNIT, _compare_all(contest, TRAINING, BATCH_PEERS, cells))


def many_rows(contest: Contest) -> Iterator[Table]:
    """`predict` on a matrix."""
    cells = [(Task(shape), Target(1, 2, or_peak=True)) for shape in contest.choose_shapes()]
    rows = _compare_all(contest, MANY_ROWS, ["onnx", *BATCH_PEERS], cells)
    yield Table("Predicting many rows", f"{UNIT} 800 to 20,000 rows a call.", rows)
