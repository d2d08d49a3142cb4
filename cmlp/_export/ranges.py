"""What values a snapshot meets on some rows. The C library computes them, so any layer serves."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cmlp._base.arrays import as_real_array, is_sparse
from cmlp._core import Core
from cmlp._export.snapshot import Snapshot, Stage
from cmlp._settings.layers import Shape

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data

ROWS_AT_ONCE = 256  # a convolution's outputs for all the rows might not fit in memory


class Range(NamedTuple):
    """For each unit, or each channel of an image."""

    low: Array
    high: Array

    @property
    def middle(self) -> Array:
        return self.low / 2 + self.high / 2

    def include(self, values: Array) -> None:
        by_channel = values.reshape(-1, len(self.low))
        np.minimum(self.low, by_channel.min(axis=0), out=self.low)
        np.maximum(self.high, by_channel.max(axis=0), out=self.high)

    def reach(self, centre: Array | float = 0.0) -> Array:
        return np.maximum(self.high - centre, centre - self.low)


class Ranges(NamedTuple):
    inputs: Range  # as scaled
    sums: list[Range]  # each stage's, before its activation
    means: list[Array]  # of each stage's flat inputs
    are_inputs_whole: bool


def measure(snapshot: Snapshot, X: Data) -> Ranges:
    """`X` is anything that the network's `predict` accepts."""
    stages, rows, is_whole = snapshot.stages, 0, True
    probes = [_probe(stages[:depth]) for depth in range(1, len(stages) + 1)]
    widths = stages[0].inputs[-1], *(stage.outputs[-1] for stage in stages)
    found = [Range(np.full(width, np.inf), np.full(width, -np.inf)) for width in widths]
    totals = [np.zeros(math.prod(stage.inputs)) for stage in stages]
    for raw in _blocks(X, len(totals[0])):
        rows, is_whole = rows + len(raw), is_whole and np.array_equal(raw, raw.round(), True)
        x = _scaled(snapshot, raw)
        found[0].include(x)
        for k, probe in enumerate(probes):
            totals[k] += (probe._transform(x, k) if k else x).sum(axis=0)
            found[k + 1].include(probe._transform(x, k + 1))
    return Ranges(found[0], found[1:], [total / rows for total in totals], is_whole)


def activate(activation: str, sums: Array) -> Array:
    unit = _network((1,), [{"units": 1, "activation": activation}], np.array([1.0, 0.0]))
    return np.ravel(unit.predict(sums[:, None]))


def _probe(stages: Sequence[Stage]) -> Core:
    """A network whose hidden layers are these stages, without the last one's activation."""
    layers = [
        {"kind": s.layer.kind, **s.layer.fields(), "activation": s.activation} for s in stages
    ]
    layers[-1]["activation"] = "linear"
    arrays = [np.ravel(a) for s in stages for a in (s.weights, s.biases) if a is not None]
    arrays.append(np.zeros(math.prod(stages[-1].outputs) + 1))
    layers.append({"units": 1, "activation": "linear"})
    return _network(stages[0].inputs, layers, np.concatenate(arrays))


def _network(inputs: Shape, layers: list[dict[str, Any]], parameters: Array) -> Core:
    network, (height, width) = Core(), inputs[:2] if len(inputs) > 1 else (0, 0)
    network._create(
        {"inputs": math.prod(inputs), "height": height, "width": width, "layers": layers}
        | {"dtype": "float64", "scale": None, "scale_targets": False, "extensions": ()}
    )
    network._set_flat(parameters)
    return network


def _blocks(X: Any, columns: int) -> Iterator[Array]:
    rows = (X.tocsr() if is_sparse(X) else as_real_array(X, "quantize")).reshape(-1, columns)
    if rows.shape[0] < 2:
        raise ValueError(
            f"expected quantize to be rows that span the data; got {rows.shape[0]} rows"
        )
    for start in range(0, rows.shape[0], ROWS_AT_ONCE):
        block: Any = rows[start : start + ROWS_AT_ONCE]
        yield np.asarray(block.toarray() if is_sparse(block) else block, np.float64)


def _scaled(snapshot: Snapshot, x: Array) -> Array:
    if scaling := snapshot.input_scaling:
        x = (x - scaling.shift) * scaling.factor
    return x if snapshot.unknown is None else np.where(np.isnan(x), snapshot.unknown, x)
