"""What each feature costs: cmlp with it, against cmlp without."""

from __future__ import annotations

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import cmlp
from benchmarks import machine, shapes
from benchmarks.contest import TRAINING, Contest
from benchmarks.data import Array
from benchmarks.libraries.with_cmlp import create_network
from benchmarks.report import Row, Table, Target
from benchmarks.shapes import LARGE, SMALL, Shape
from benchmarks.task import MOMENTUM, Task
from benchmarks.timing import Job, race, streaming

CHEAP = Target(1.25, at_most=True)
CHUNKS = 8
TURN = 0.01  # Seconds; short, because there are many features.


@dataclass(frozen=True)
class Feature:
    """A departure from ReLU, softmax, SGD with momentum and `partial_fit` on float32 rows."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: Callable[[Array], Any] = np.asarray
    target: Target | None = None
    shuffled: bool = False
    isa: str | None = None


def _as_float64(x: Array) -> Array:
    return x.astype(np.float64)


def _as_uint8(x: Array) -> Array:
    """Ones, and a few twos: without zeros, and of about the same size as `x`."""
    return (x > 1).astype(np.uint8) + 1


def _as_sparse(x: Array) -> Any:
    """The largest tenth of the values."""
    from scipy.sparse import csr_array  # Nothing else needs SciPy.

    return csr_array(x * (x > np.quantile(x, 0.9)))


def _features(task: Task) -> list[Feature]:
    rate = task.rate
    gentle = cmlp.SGD(rate / 10, MOMENTUM)
    hidden = ("tanh", "sigmoid", "linear", "leaky_relu", "softplus", "silu")
    outputs = {"cross_entropy": "sigmoid", "poisson": "exp"}
    outputs |= dict.fromkeys(("squared_error", "absolute_error", "huber"), "linear")
    return [
        Feature("plain"),
        *(Feature(f"{name} units", {"hidden": name}) for name in hidden),
        *(
            Feature(
                f"{output} output, {loss}", {"output": output, "loss": loss, "optimizer": gentle}
            )
            for loss, output in outputs.items()
        ),
        Feature("no momentum", {"optimizer": cmlp.SGD(rate, 0.0)}),
        Feature("Nesterov", {"optimizer": cmlp.SGD(rate, MOMENTUM, nesterov=True)}),
        Feature("Adam", {"optimizer": cmlp.Adam(1e-4)}),
        Feature("automatic rate", {"optimizer": cmlp.SGD()}),
        Feature("norm clipping", {"clip_norm": 1.0}),
        Feature("dropout 0.2", {"dropout": 0.2}, target=CHEAP),
        Feature("weight decay", {"weight_decay": 1e-4}, target=CHEAP),
        *(
            Feature(f"running {scale} scaling", {"scale": scale}, target=CHEAP)
            for scale in ("standard", "minmax", "maxabs")
        ),
        Feature("shuffled fit", shuffled=True),
        Feature("shuffled fit, frozen scaling", {"scale": "standard"}, target=CHEAP, shuffled=True),
        Feature("sparse input, 10% non-zero", inputs=_as_sparse),
        Feature("float64 input", inputs=_as_float64),
        Feature("uint8 input", inputs=_as_uint8),
        Feature("float64 network", {"dtype": "float64"}, inputs=_as_float64),
        *(Feature(f"CMLP_ISA={isa}", isa=isa) for isa in ("avx2", "baseline")),
    ]


class Trial:
    """A network with one feature, the job that trains it, and its held-out loss beforehand."""

    def __init__(self, task: Task, feature: Feature) -> None:
        self.task, self.feature = task, feature
        with machine.environment(**({"CMLP_ISA": feature.isa} if feature.isa else {})):
            self.net = create_network(task, **feature.settings)
        self.held_out = self._convert(task.data.x_test[:500], task.data.y_test[:500])
        self.first_loss = self.net.loss(*self.held_out)

    def job(self) -> Job:
        """Training on a few chunks in turn. Online it is slower, so they are shorter."""
        fit = functools.partial(self.net.fit, epochs=1, shuffle=True, progress=False)
        train = fit if self.feature.shuffled else self.net.partial_fit
        rows = self.task.rows // 4 if self.task.batch_size == 1 else self.task.rows
        chunks = itertools.islice(self.task.chunks(rows), CHUNKS)
        return streaming(
            functools.partial(train, batch_size=self.task.batch_size),
            itertools.starmap(self._convert, chunks),
            rows,
        )

    def fault(self) -> str:
        """Empty if the held-out loss has fallen."""
        return "" if self.net.loss(*self.held_out) < self.first_loss else "did not learn"

    def _convert(self, x: Array, y: Array) -> tuple[Any, Array]:
        takes_indices = "output" not in self.feature.settings
        return self.feature.inputs(x), y if takes_indices else self.task.dense_targets(y)


def run(contest: Contest) -> Iterator[Table]:
    """A small and a large network, online and in mini-batches; then saving and loading them."""
    chosen = contest.choose_shapes([SMALL, LARGE])
    for shape, batch_size in itertools.product(chosen, (1, 100)):
        yield _costs(contest, Task(shape, batch_size=batch_size, without_zeros=True))
    rows = [_save_and_load(contest, shape) for shape in chosen]
    caption = "Milliseconds, for a trained network with its velocities."
    yield Table("Saving and loading", caption, rows, score_name="File, MB")


def _costs(contest: Contest, task: Task) -> Table:
    trials = [Trial(task, feature) for feature in _features(task)]
    seconds = race({trial: trial.job() for trial in trials}, contest.rounds, TURN)
    plain, at_peak = seconds[trials[0]], contest.microseconds_at_peak(TRAINING, task)
    rows = [
        Row(
            t.feature.name, {"cmlp": 1e6 * time}, time / plain, t.feature.target, at_peak, t.fault()
        )
        for t, time in seconds.items()
    ]
    caption = "Microseconds per sample, on inputs without zeros. The cost is relative to plain."
    return Table(f"Features: {task.label}", caption, rows, score_name="Cost")


def _save_and_load(contest: Contest, shape: Shape) -> Row:
    task = Task(shape)
    net = create_network(task)
    net.partial_fit(*next(task.chunks(100)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.cmlp")
        jobs = {"save": Job(lambda: net.save(path)), "load": Job(lambda: cmlp.load(path))}
        seconds = race(jobs, contest.rounds)
        megabytes = path.stat().st_size / 1e6
    return Row(shapes.name(shape), {name: 1e3 * time for name, time in seconds.items()}, megabytes)
