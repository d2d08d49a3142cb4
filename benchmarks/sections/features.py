"""What each feature costs: cmlp with it, against cmlp without."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import cmlp
from benchmarks import machine, native, shapes
from benchmarks.contest import Contest
from benchmarks.data import Array
from benchmarks.libraries.with_cmlp import create_network, default_network
from benchmarks.report import Row, Table, first_fault, number
from benchmarks.shapes import LARGE, SMALL
from benchmarks.task import MOMENTUM, Task
from benchmarks.timing import Job, streaming

CHUNKS = 8
TURN = 0.01  # Seconds; short, because there are many features.


@dataclass(frozen=True)
class Feature:
    """A departure from ReLU, softmax, SGD with momentum and `partial_fit` on float32 rows."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: Callable[[Array], Any] = np.asarray
    shuffled: bool = False
    create: Callable[..., cmlp.Network] = create_network


def _as_float64(x: Array) -> Array:
    return x.astype(np.float64)


def _as_uint8(x: Array) -> Array:
    """Ones, and a few twos: without zeros, and of about the same size as `x`."""
    return (x > 1).astype(np.uint8) + 1


def _as_sparse(x: Array) -> Any:
    """The largest tenth of the values."""
    from scipy.sparse import csr_array  # Nothing else needs SciPy.

    return csr_array(x * (x > np.quantile(x, 0.9)))


def _with_gaps(x: Array) -> Array:
    """A tenth of the values unknown."""
    return np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x)


def _with_own_layers(task: Task) -> cmlp.Network:
    """The example's PReLU in place of each ReLU."""
    c = native.load("prelu", folder=machine.ROOT / "examples/extensions")
    prelu = cmlp.Layer("prelu", c.prelu, c.prelu_backward, parameters=lambda n: [0.25] * n)
    inputs, *hidden, outputs = task.shape
    sizes = [inputs, *(size for units in hidden for size in (units, prelu)), outputs]
    optimizer = cmlp.SGD(task.rate, MOMENTUM)
    return default_network(task, sizes=sizes, hidden="linear", optimizer=optimizer)


def _features(task: Task) -> list[Feature]:
    rate = task.rate
    gentle = cmlp.SGD(rate / 10, MOMENTUM)
    hidden = ("tanh", "sigmoid", "linear", "leaky_relu", "softplus", "silu")
    outputs = {"cross_entropy": "sigmoid", "poisson": "exp"}
    outputs |= dict.fromkeys(("squared_error", "absolute_error", "huber"), "linear")
    return [
        Feature("plain"),
        Feature("the defaults", create=default_network),
        Feature("the defaults, `scale=None`", {"scale": None}, create=default_network),
        Feature(
            "the defaults, columns far from 0",
            inputs=lambda x: 50 * x + 1000,
            create=default_network,
        ),
        Feature("the defaults, `steady=True`", {"steady": True}, create=default_network),
        Feature("the defaults, 10% missing", {"missing": True}, _with_gaps, create=default_network),
        Feature("the defaults, sparse input", inputs=_as_sparse, create=default_network),
        Feature("the defaults, `replay=4`", {"replay": 4}, create=default_network),
        Feature("`steady=True`", {"steady": True}),
        Feature("PReLU as a `Layer`", create=_with_own_layers),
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
        Feature("norm clipping", {"clip_norm": 1.0}),
        Feature("dropout 0.2", {"dropout": 0.2}),
        Feature("weight decay", {"weight_decay": 1e-4}),
        *(
            Feature(f"running {scale} scaling", {"scale": scale})
            for scale in ("standard", "minmax", "maxabs")
        ),
        Feature("shuffled fit", shuffled=True),
        Feature("shuffled fit, frozen scaling", {"scale": "standard"}, shuffled=True),
        Feature("sparse input, 10% non-zero", inputs=_as_sparse),
        Feature("float64 input", inputs=_as_float64),
        Feature("uint8 input", inputs=_as_uint8),
        Feature("float64 network", {"dtype": "float64"}, inputs=_as_float64),
    ]


class Trial:
    """A network with one feature, the job that trains it, and its held-out loss beforehand."""

    def __init__(self, task: Task, feature: Feature) -> None:
        self.task, self.feature = task, feature
        self.net = feature.create(task, **feature.settings)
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
    """A small and a large network, online and in mini-batches."""
    columns = {
        f"{shapes.name(shape)}, {mode}": _trials(
            contest, Task(shape, batch_size=size, without_zeros=True)
        )
        for shape in contest.choose_shapes([SMALL, LARGE])
        for mode, size in (("online", 1), ("batch 100", 100))
    }
    plain, *others = (
        dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)
    )
    rows = [Row("plain", {name: f"{number(1e6 * time)} µs" for name, (_, time) in plain.items()})]
    for cells in others:
        trials = [trial for trial, _ in cells.values()]
        costs = {name: time / plain[name][1] for name, (_, time) in cells.items()}
        rows.append(Row(trials[0].feature.name, {}, costs, first_fault(t.fault() for t in trials)))
    caption = (
        "The time per sample relative to plain, which is ReLU, softmax and SGD with momentum, on "
        "float32 inputs without zeros."
    )
    yield Table("Features", caption, rows)


def _trials(contest: Contest, task: Task) -> list[tuple[Trial, float]]:
    """Each feature, with its seconds per sample."""
    trials = [Trial(task, feature) for feature in _features(task)]
    return list(contest.race({trial: trial.job() for trial in trials}, TURN).items())
