"""Race cmlp against its peers on one task."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import process_time

import numpy as np

from benchmarks import libraries, native, shapes
from benchmarks.libraries import TITLES, Model
from benchmarks.libraries.with_cmlp import CmlpModel
from benchmarks.report import Row, first_fault, microseconds
from benchmarks.shapes import Shape
from benchmarks.task import Task
from benchmarks.timing import TURN, Job, Name, race, streaming

Own = Mapping[str, Callable[[Task], Model]]  # Ways to use cmlp, by titles that start with "cmlp".

MOST_CHUNKS = 24  # Converting more would take longer than the race.

PLAIN: Own = {"cmlp": CmlpModel}
WITH_DEFAULTS: Own = {**PLAIN, "cmlp, defaults": partial(CmlpModel, defaults=True)}


@dataclass(frozen=True)
class Work:
    """A kind of work: how to time it, its arithmetic, and how to tell if cmlp got it wrong."""

    job: Callable[[Model], Job]
    flops: Callable[[Task], int]
    fault: Callable[[Model], str]


def _training_job(model: Model) -> Job:
    rows = model.training_rows
    chunks = itertools.islice(model.task.chunks(rows), MOST_CHUNKS)
    return streaming(model.train, itertools.starmap(model.convert, chunks), rows)


def _many_rows_job(model: Model) -> Job:
    rows = model.task.rows
    return streaming(model.predict, (model.convert(*c)[:1] for c in model.task.chunks(rows)), rows)


def _one_row_job(model: Model) -> Job:
    rows = list(model.task.data.x[:1000])
    return Job(lambda: model.predict_each(rows), len(rows))


def _training_fault(model: Model) -> str:
    return "" if model.has_learned() else "did not learn"


def _prediction_fault(model: Model) -> str:
    task = model.task
    x, tolerance = task.data.x_test[:256], 0.05 if task.bfloat16 else 1e-4
    right = np.allclose(model.predict(x), task.initial_outputs(x), atol=tolerance)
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

    def choose_peers(self, peers: Iterable[str]) -> list[str]:
        """Those that the user wants."""
        return [peer for peer in peers if peer in self.peers]

    def race(self, jobs: Mapping[Name, Job], turn: float = TURN) -> dict[Name, float]:
        """CPU seconds per unit: on one core, the time that an idle machine would take."""
        return race(jobs, self.rounds, turn, process_time)

    def compare(self, work: Work, task: Task, peers: Iterable[str], own: Own = PLAIN) -> Row:
        """Microseconds per sample for each library, and cmlp's speed-ups over the fastest peer."""
        ours = {title: create(task) for title, create in own.items()}
        theirs = {TITLES[peer]: _variants(peer, task) for peer in self.choose_peers(peers)}
        jobs = {model: work.job(model) for model in ours.values()}
        jobs |= {m: _flushed(work.job(m)) for variants in theirs.values() for m in variants}
        seconds = self.race(jobs)
        own_times = {title: seconds[model] for title, model in ours.items()}
        peer_times = {
            title: min(seconds[m] for m in each) for title, each in theirs.items() if each
        }
        row = race_result(task.label, own_times, peer_times)
        row.figures = microseconds(own_times) | dict.fromkeys(theirs) | microseconds(peer_times)
        row.fault = first_fault(map(work.fault, ours.values()))
        row.at_peak = 1e6 * work.flops(task) / self.peak
        return row


def race_result(label: str, own: dict[str, float], peers: dict[str, float]) -> Row:
    """The times, and the fastest peer's over each of cmlp's."""
    rival = min(peers, key=peers.__getitem__, default="")
    ratios = {name.replace("cmlp", "Speed-up"): peers[rival] / own[name] for name in own if peers}
    return Row(label, {**own, **peers}, ratios, rival=rival)


def _variants(library: str, task: Task) -> list[Model]:
    model = libraries.find(library)
    return model.variants(task) if model else []


def _flushed(job: Job) -> Job:
    """Peers run with subnormals flushed. cmlp has to see to that itself."""
    return Job(native.subnormals_flushed()(job.run), job.units)
