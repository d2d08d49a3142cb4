"""The main cases on CPUs with narrower vectors, as `CMLP_ISA` imitates them.

cmlp runs alone, because not every peer can be held to an instruction set.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import machine, stems
from benchmarks.contest import MANY_ROWS, ONE_ROW, TRAINING, Contest, Work
from benchmarks.libraries.with_cmlp import CmlpModel
from benchmarks.report import Row, Table, first_fault, number
from benchmarks.shapes import LARGE, MEDIUM, ONE_OUTPUT, SMALL, TINY
from benchmarks.task import Task

TURN = 0.01  # Seconds; short, because there are many cases.

# The work, its batch size, and whether cmlp's defaults are used.
CASES = {
    "Online": (TRAINING, 1, False),
    "Online, the defaults": (TRAINING, 1, True),
    "Batches of 64": (TRAINING, 64, False),
    "Predicting one row": (ONE_ROW, 1, False),
    "Predicting many rows": (MANY_ROWS, 1, False),
}


def run(contest: Contest) -> Iterator[Table]:
    """One table for each instruction set."""
    dense = list(map(Task, contest.choose_shapes([TINY, ONE_OUTPUT, SMALL, MEDIUM, LARGE])))
    usual = [*dense, *map(Task.convolutional, (stems.LENET, stems.PADDED))]
    for isa, tasks in (("avx2", usual), ("baseline", dense[::2])):
        caption = (
            f"Microseconds per sample with `CMLP_ISA={isa}`, and in brackets the time relative to "
            "this CPU's best instruction set."
        )
        yield Table(f"CMLP_ISA={isa}", caption, [_row(contest, task, isa) for task in tasks])


def _row(contest: Contest, task: Task, isa: str) -> Row:
    row = Row(task.label)
    for name, (work, batch_size, defaults) in CASES.items():
        sized = replace(task, batch_size=batch_size)
        row.figures[name], fault = _cell(contest, work, sized, isa, defaults)
        row.fault = first_fault([row.fault, fault])
    return row


def _cell(contest: Contest, work: Work, task: Task, isa: str, defaults: bool) -> tuple[str, str]:
    best = CmlpModel(task, defaults)
    with machine.environment(CMLP_ISA=isa):
        capped = CmlpModel(task, defaults)
    seconds = contest.race({model: work.job(model) for model in (best, capped)}, TURN)
    cost = seconds[capped] / seconds[best]
    return f"{number(1e6 * seconds[capped])} ({cost:.1f}x)", work.fault(capped)
