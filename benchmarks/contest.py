"""Race cmlp against its peers on one task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks import libraries, native, shapes
from benchmarks.libraries import TITLES, Model
from benchmarks.report import Row, Target
from benchmarks.shapes import Shape
from benchmarks.task import Task
from benchmarks.timing import Job, race, streaming

Entrants = dict[str, list[Model]]  # Each library's variants; none if it is missing.


@dataclass(frozen=True)
class Work:
    """A kind of work: how to time it, its arithmetic, and how to tell if cmlp got it wrong."""

    job: Callable[[Model], Job]
    flops: Callable[[Task], int]
    fault: Callable[[Model], str]


def _training_job(model: Model) -> Job:
    rows = model.training_rows
    return streaming(model.train, (model.convert(*c) for c in model.task.chunks(rows)), rows)


def _many_rows_job(model: Model) -> Job:
    rows = model.task.rows
    return streaming(model.predict, (model.convert(*c)[:1] for c in model.task.chunks(rows)), rows)


def _one_row_job(model: Model) -> Job:
    rows = list(model.task.data.x[:1000])
    return Job(lambda: model.predict_each(rows), len(rows))


def _training_fault(model: Model) -> str:
    return "" if model.has_learned() else "did not learn"


def _prediction_fault(model: Model) -> str:
    x = model.task.data.x_test
    right = np.allclose(model.predict(x), model.task.initial_outputs(x), atol=1e-4)
    return "" if right else "wrong outputs"


TRAINING = Work(_training_job, lambda task: task.training_flops, _training_fault)
MANY_ROWS = Work(_many_rows_job, lambda task: task.prediction_flops, _prediction_fault)
ONE_ROW = Work(_one_row_job, lambda task: task.prediction_flops, _prediction_fault)


@dataclass(frozen=True)
class Contest:
    """What the user asked for, and the measured peak in operations per second."""

    peak: float
    peers: Sequence[str]
    only_shapes: Sequence[Shape]  # Empty for each section's own.
    seed: int
    rounds: int

    def choose_shapes(self, usual: Iterable[Shape] = shapes.STANDARD) -> list[Shape]:
        """The user's shapes, or else the usual ones."""
        return list(self.only_shapes or usual)

    def choose_libraries(self, peers: Iterable[str]) -> list[str]:
        """cmlp, and those of `peers` that the user wants."""
        return ["cmlp", *(peer for peer in peers if peer in self.peers)]

    def enter(self, task: Task, peers: Iterable[str]) -> Entrants:
        """Set the task up in cmlp and in the peers."""
        found = {library: libraries.find(library) for library in self.choose_libraries(peers)}
        return {library: model.variants(task) if model else [] for library, model in found.items()}

    def compare(self, work: Work, task: Task, entrants: Entrants, target: Target | None) -> Row:
        """Microseconds per sample for each library, and cmlp's speed-up over the fastest peer."""
        jobs = {
            model: work.job(model) if library == "cmlp" else _flushed(work.job(model))
            for library, models in entrants.items()
            for model in models
        }
        seconds = race(jobs, self.rounds)
        figures = {
            TITLES[library]: min((1e6 * seconds[model] for model in models), default=None)
            for library, models in entrants.items()
        }
        fault = "".join(map(work.fault, entrants["cmlp"]))
        at_peak = self.microseconds_at_peak(work, task)
        return Row(task.label, figures, speed_up(figures), target, at_peak, fault)

    def microseconds_at_peak(self, work: Work, task: Task) -> float:
        """The time per sample that the dense arithmetic alone would take."""
        return 1e6 * work.flops(task) / self.peak


def speed_up(times: dict[str, float | None]) -> float | None:
    """The fastest peer's time over cmlp's, if there are both."""
    own = times["cmlp"]
    peers = [time for name, time in times.items() if name != "cmlp" and time]
    return min(peers) / own if own and peers else None


def _flushed(job: Job) -> Job:
    """Peers run with subnormals flushed. cmlp has to see to that itself."""
    return Job(native.subnormals_flushed()(job.run), job.units)
