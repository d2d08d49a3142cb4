"""How even the steps are, for programs with deadlines.

Training is deterministic, so identical runs do the same work at each step. The least time that a
step takes over several of them keeps the library's own spikes, and drops the machine's.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

import cmlp
from benchmarks import data, native, shapes
from benchmarks.contest import Contest
from benchmarks.data import Array
from benchmarks.report import Row, Table, microseconds
from benchmarks.shapes import LARGE, MEDIUM, SMALL, TINY, Shape
from benchmarks.task import MOMENTUM, Task
from benchmarks.timing import Job

WARM_UP, STEPS = 5000, 40_000
FEWEST_RUNS, SECONDS = 4, 1  # The shorter the steps, the more runs it takes to drop the noise.
SPARSE, SHORTEST, LONGEST = (2**18, 16, 2), 10, 50
BATCHES = 500


@dataclass(frozen=True)
class Stream:
    """Rows, dense or sparse, their (rows, outputs) targets, and a fixed rate that suits them."""

    name: str
    shape: Shape
    x: Any
    y: Array
    rate: float

    def settings(self) -> dict[str, dict[str, Any]]:
        """The ways of training that are timed."""
        momentum = {"optimizer": cmlp.SGD(self.rate, MOMENTUM)}
        return {
            "defaults": {},
            "`steady=True`": {"steady": True},
            "`steady=True, scale=None`": {"steady": True, "scale": None},
            "momentum": momentum,
        }

    def create(self, settings: dict[str, Any]) -> cmlp.Network:
        output = "softmax" if self.shape[-1] > 1 else "linear"
        return cmlp.Network(self.shape, output=output, seed=0, threads=1, **settings)


def run(contest: Contest) -> Iterator[Table]:
    """Single steps, and then small batches whose sizes vary."""
    events = _sparse_stream()
    streams = [*map(_dense_stream, contest.choose_shapes([TINY, SMALL, MEDIUM, LARGE])), events]
    caption = (
        f"Microseconds for a step from C, with a reading of the clock, over up to {STEPS:,} steps "
        f"that follow {WARM_UP:,}. Each step counts with its least time in identical runs: "
        f"{FEWEST_RUNS}, or more if they fit in {SECONDS} s. "
        f"The sparse network is {shapes.name(SPARSE)}, and its events have {SHORTEST} to {LONGEST} "
        "non-zeros."
    )
    rows = [_spread(s, name, given) for s in streams for name, given in s.settings().items()]
    yield Table("Step times", caption, rows)
    rows = [_uneven_batches(contest, events, *each) for each in events.settings().items()]
    caption = "Microseconds per sparse row, with one `partial_fit` for each batch."
    yield Table("Batches of varying size", caption, rows)


def _dense_stream(shape: Shape) -> Stream:
    task = Task(shape)
    x, y = task.data.x[: WARM_UP + STEPS], task.data.y[: WARM_UP + STEPS]
    return Stream(task.label, shape, x, task.dense_targets(y), task.rate)


def _sparse_stream() -> Stream:
    """As with words, a feature's frequency is inverse to its rank, and hashing scatters them."""
    rng, inputs = np.random.default_rng(0), SPARSE[0]
    lengths = rng.integers(SHORTEST, LONGEST + 1, WARM_UP + STEPS)
    ranks = (inputs ** rng.random((len(lengths), 3 * LONGEST))).astype(int)
    events = [list(dict.fromkeys(row))[:n] for row, n in zip(ranks.tolist(), lengths, strict=True)]
    columns = rng.permutation(inputs)[np.concatenate(events)].astype(np.int32)
    starts = np.cumulative_sum(lengths, dtype=np.int32, include_initial=True)
    x = csr_array((np.ones(len(columns), np.float32), columns, starts), (len(events), inputs))
    x.sort_indices()
    scores = x @ rng.standard_normal(inputs)
    y = data.one_hot((scores > np.median(scores)).astype(int), SPARSE[-1])
    return Stream("Sparse", SPARSE, x, y, 0.001)


def _spread(stream: Stream, name: str, settings: dict[str, Any]) -> Row:
    runs, losses, start = [], set(), process_time()
    while len(runs) < FEWEST_RUNS or process_time() - start < SECONDS:
        net = stream.create(settings)
        runs.append(_time_steps(net, stream.x, stream.y)[WARM_UP:])
        losses.add(net.loss(stream.x[:100], stream.y[:100]))
    times = np.min(runs, axis=0)
    median, rare, worst = np.percentile(times / 1e3, [50, 99.99, 100]).tolist()
    figures = {"Median": median, "99.99%": rare, "Worst": worst}
    fault = "" if len(losses) == 1 else "the runs differed"
    return Row(f"{stream.name}, {name}", {**figures}, {"Worst / median": worst / median}, fault)


def _time_steps(net: cmlp.Network, x: Any, y: Array) -> Array:
    """Nanoseconds for each row."""
    if issparse(x):
        rows = x.data.ctypes, x.indices.ctypes, x.indptr.ctypes
    else:
        rows = x.ctypes, None, np.arange(0, x.size + 1, x.shape[1], np.int32).ctypes
    times = np.ones(len(y), np.int64)
    _timer()(ctypes.py_object(net), *rows, y.ctypes, *map(ctypes.c_size_t, y.shape), times.ctypes)
    return times


@functools.cache
def _timer() -> Callable[..., None]:
    """The C loop, called with the GIL held, as borrowing a network requires."""
    library = native.load(
        "step_times", "-I", cmlp.get_include(), "-I", sysconfig.get_path("include")
    )
    return ctypes.PYFUNCTYPE(None)(("time_steps", library))


def _uneven_batches(contest: Contest, stream: Stream, name: str, settings: dict[str, Any]) -> Row:
    sizes = {"8 rows": (8, 8), "7 and 8 in turn": (7, 8)}
    seconds = contest.race({k: _batch_job(stream, settings, pair) for k, pair in sizes.items()})
    even, uneven = seconds.values()
    return Row(name, microseconds(seconds), {"Cost": uneven / even})


def _batch_job(stream: Stream, settings: dict[str, Any], sizes: tuple[int, int]) -> Job:
    net, edges = stream.create(settings), np.cumsum([0, *sizes * (BATCHES // 2)])
    batches = [(stream.x[a:b], stream.y[a:b]) for a, b in itertools.pairwise(edges)]
    return Job(lambda: [net.partial_fit(x, y, batch_size="full") for x, y in batches], edges[-1])
