"""The calls that no peer is timed on, with cmlp's defaults."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import cmlp
from benchmarks import shapes
from benchmarks.contest import Contest
from benchmarks.libraries.with_cmlp import default_network
from benchmarks.report import Row, Table
from benchmarks.shapes import LARGE, SMALL, TINY
from benchmarks.task import Task
from benchmarks.timing import Job, race

ROWS = 100
TURN = 0.01  # Seconds; short, because there are many calls.


def run(contest: Contest) -> Iterator[Table]:
    """A column for each shape."""
    chosen = contest.choose_shapes([TINY, SMALL, LARGE])
    columns = {shapes.name(s): _time_calls(contest, Task(s, without_zeros=True)) for s in chosen}
    calls = next(iter(columns.values()))
    rows = [Row(call, {name: 1e6 * each[call] for name, each in columns.items()}) for call in calls]
    yield Table("Other calls", "Microseconds per call from Python, with the defaults.", rows)


def _time_calls(contest: Contest, task: Task) -> dict[str, float]:
    net, follower = default_network(task), default_network(task)
    net.partial_fit(*next(task.chunks(task.rows)))
    seconds = contest.race(_one_row_jobs(net, task) | _many_row_jobs(net, task), TURN)
    copies = {
        "`copy_from`": _repeated(lambda: follower.copy_from(net)),
        "`copy_from`, `share=0.01`": _repeated(lambda: follower.copy_from(net, 0.01)),
    }
    seconds |= contest.race(copies, TURN)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.cmlp")
        files = {"`save`": Job(lambda: net.save(path)), "`load`": Job(lambda: cmlp.load(path))}
        return seconds | race(files, contest.rounds)  # by the wall clock, for the disk's sake


def _one_row_jobs(net: cmlp.Network, task: Task) -> dict[str, Job]:
    x, y = next(task.chunks(ROWS))
    samples = list(zip(x, y.tolist(), _output_gradients(task), strict=True))
    calls = {
        "`predict`, one row": lambda: [net.predict(x) for x, _, _ in samples],
        "`step`": lambda: [net.step(x, y) for x, y, _ in samples],
        "`backward`, one row": lambda: [net.backward(x, g) for x, _, g in samples],
    }
    return {name: Job(call, ROWS) for name, call in calls.items()}


def _many_row_jobs(net: cmlp.Network, task: Task) -> dict[str, Job]:
    (x, y), gradients = next(task.chunks(ROWS)), _output_gradients(task)
    calls = {
        "`predict`": lambda: net.predict(x),
        "`loss`": lambda: net.loss(x, y),
        "`loss`, `per_row=True`": lambda: net.loss(x, y, per_row=True),
        "`partial_fit` as one batch": lambda: net.partial_fit(x, y, batch_size=ROWS),
        "`backward`": lambda: net.backward(x, gradients),
        "`backward`, `update=False`": lambda: net.backward(x, gradients, update=False),
    }
    return {f"{name}, {ROWS} rows": _repeated(call) for name, call in calls.items()}


def _output_gradients(task: Task) -> np.ndarray:
    return 0.01 * np.random.default_rng(0).standard_normal((ROWS, task.shape[-1]), np.float32)


def _repeated(call: Callable[[], object], times: int = 20) -> Job:
    """Often enough to hide the clock."""
    return Job(lambda: [call() for _ in range(times)], times)
