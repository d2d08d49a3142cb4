"""What a second core gains, and what the default number of threads costs where it cannot gain."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks import machine, shapes
from benchmarks.contest import MANY_ROWS, TRAINING, Contest, Work
from benchmarks.libraries.with_cmlp import CmlpModel
from benchmarks.report import Row, Table, first_fault, microseconds
from benchmarks.shapes import LARGE, SMALL, TINY, Shape
from benchmarks.task import Task
from benchmarks.timing import race

CORES = 2
TURN = 0.1  # Seconds: many time slices, so that a busy machine shows.

Case = tuple[str, Work, Task]


def run(contest: Contest) -> Iterator[Table]:
    """Both tables, on two cores."""
    if len(machine.CORES) < CORES:
        yield Table("Threads", "Not measured: this needs two cores.", [])
        return
    with machine.cores(CORES):
        tables = [_two_threads(contest), _default_threads(contest)]
    yield from tables


def _two_threads(contest: Contest) -> Table:
    rows = [
        _against_one_thread(contest, case, CORES)
        for shape in contest.choose_shapes([LARGE])
        for case in _cases(shape)
    ]
    caption = "Microseconds per sample, by the clock on the wall."
    return Table("Two threads against one", caption, rows)


def _default_threads(contest: Contest) -> Table:
    rows = [
        _against_one_thread(contest, case, None)
        for shape in contest.choose_shapes([TINY, SMALL])
        for case in _cases(shape)
    ]
    with _busy_cores():
        rows += [
            _against_one_thread(contest, (f"{label}, busy", work, task), None)
            for shape in contest.choose_shapes([LARGE])
            for label, work, task in _cases(shape)
        ]
    caption = "Microseconds per sample, on two cores. Busy: two other processes spin on them."
    return Table("The default threads against one", caption, rows)


def _cases(shape: Shape) -> list[Case]:
    task = Task(shape, batch_size=100)
    return [(task.label, TRAINING, task), (f"{shapes.name(shape)}, predict", MANY_ROWS, task)]


def _against_one_thread(contest: Contest, case: Case, threads: int | None) -> Row:
    label, work, task = case
    models = {f"threads={count}": CmlpModel(task, threads=count) for count in (1, threads)}
    seconds = race({name: work.job(model) for name, model in models.items()}, contest.rounds, TURN)
    one, other = seconds.values()
    fault = first_fault(map(work.fault, models.values()))
    return Row(label, microseconds(seconds), {"Speed-up": one / other}, fault)


@contextmanager
def _busy_cores() -> Iterator[None]:
    """Keep a process spinning for each core. Each ends by itself if this one dies."""
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    with ExitStack() as stack:
        for _ in range(CORES):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", spin]))
            stack.callback(process.kill)
        yield
