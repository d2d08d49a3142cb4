"""Time jobs against each other."""

from __future__ import annotations

import gc
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar

Name = TypeVar("Name")
Clock = Callable[[], float]

TURN = 0.03  # seconds


@dataclass(frozen=True)
class Job:
    """A call to be timed, and how many units of work (usually samples) each call does."""

    run: Callable[[], object]
    units: float = 1


def streaming(function: Callable[..., object], chunks: Iterable[Sequence[Any]], rows: int) -> Job:
    """Call `function` on each chunk of `rows` rows in turn, so that it keeps seeing fresh data."""
    stream = itertools.cycle(list(chunks))
    return Job(lambda: function(*next(stream)), rows)


def race(
    jobs: Mapping[Name, Job], rounds: int = 5, seconds: float = TURN, clock: Clock = perf_counter
) -> dict[Name, float]:
    """Each job's best seconds per unit.

    A first, untimed call compiles and warms up. Then the jobs take turns of at least
    `seconds`, so that a slow spell of the machine falls on them all.
    """
    for job in jobs.values():
        job.run()
    best = dict.fromkeys(jobs, math.inf)
    gc.disable()
    try:
        for _, name in itertools.product(range(rounds), jobs):
            best[name] = min(best[name], _take_turn(jobs[name], seconds, clock))
    finally:
        gc.enable()
    return best


def _take_turn(job: Job, seconds: float, clock: Clock) -> float:
    calls, elapsed, start = 0, 0.0, clock()
    while elapsed < seconds:
        job.run()
        calls += 1
        elapsed = clock() - start
    return elapsed / (calls * job.units)
