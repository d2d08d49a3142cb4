"""`precision="bfloat16"`: its speed against float32 and PyTorch, and what it costs in accuracy."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from functools import partial

import cmlp
from benchmarks import shapes
from benchmarks.contest import MANY_ROWS, PLAIN, TRAINING, Contest, Work
from benchmarks.libraries.with_cmlp import CmlpModel, default_network
from benchmarks.report import Row, Table
from benchmarks.shapes import DEEP, LARGE, Shape
from benchmarks.task import Task

BATCH_SIZE, EPOCHS, SEEDS = 256, 4, 3


def run(contest: Contest) -> Iterator[Table]:
    """Training, many-row prediction and accuracy."""
    drawn = shapes.draw_between(contest.seed, 256, 1024, count=3)
    tasks = list(map(_task, contest.choose_shapes([LARGE, DEEP, *drawn])))
    yield Table(
        "bfloat16 training",
        f"Microseconds per sample, with SiLU and Adam in batches of {BATCH_SIZE}. PyTorch uses "
        "autocast.",
        [_compare(contest, TRAINING, task) for task in tasks],
        {"Speed-up": "bfloat16, mini-batches"},
    )
    yield Table(
        "bfloat16 prediction",
        "Microseconds per sample, on many rows. PyTorch rounds its weights once, beforehand.",
        [_compare(contest, MANY_ROWS, task) for task in tasks],
        {"Speed-up": "bfloat16, predicting many rows"},
    )
    caption = (
        f"Per cent of Fashion-MNIST's test set, after {EPOCHS} epochs of {shapes.name(LARGE)} with "
        "SiLU, Adam and a cosine schedule."
    )
    rows = [_accuracies(precision) for precision in (None, "bfloat16")]
    yield Table("bfloat16 accuracy", caption, rows)


def _task(shape: Shape) -> Task:
    return Task(shape, hidden="silu", optimizer="Adam", batch_size=BATCH_SIZE, bfloat16=True)


def _compare(contest: Contest, work: Work, task: Task) -> Row:
    own = {**PLAIN, "cmlp, float32": partial(CmlpModel, precision=None)}
    row = contest.compare(work, task, ["torch"], own)
    row.label = shapes.name(task.shape)
    row.ratios.pop("Speed-up, float32", None)
    row.ratios["Over float32"] = row.figures["cmlp, float32"] / row.figures["cmlp"]
    return row


def _accuracies(precision: str | None) -> Row:
    scores = {f"Seed {seed}": _accuracy(precision, seed) for seed in range(SEEDS)}
    scores["Mean"] = statistics.mean(scores.values())
    return Row(precision or "float32", {name: f"{100 * x:.2f}" for name, x in scores.items()})


def _accuracy(precision: str | None, seed: int) -> float:
    task, schedule = _task(LARGE), cmlp.CosineDecay(EPOCHS)
    net = default_network(task, optimizer=cmlp.Adam(task.rate), precision=precision, seed=seed)
    data = task.data
    net.fit(data.x, data.y, epochs=EPOCHS, batch_size=BATCH_SIZE, schedule=schedule, progress=False)
    return 1 - data.error(net.predict(data.x_test))
