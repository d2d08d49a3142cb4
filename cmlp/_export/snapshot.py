"""All that an export needs of a network, as plain data."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._settings.extensions import Activation, Layer
from cmlp._settings.layers import Shape
from cmlp._settings.sizes import Kind
from cmlp._state.flat import split
from cmlp._state.readable import ReadableNetwork
from cmlp._state.units import Scaling, hidden_scaling

if TYPE_CHECKING:
    from cmlp._base.types import Array
    from cmlp._state.scaler import Scaler

# float32 rounds to 1 part in 2^24. So in a column that lies this many spreads from zero, it would
# move a value by a thousandth of the spread.
FARTHEST_IN_FLOAT32 = 2.0**14
NORM_EPSILON = 1e-5  # what LayerNorm adds to the variance


@dataclass(frozen=True)
class Stage:
    """`activation(layer(inputs))`. A pool has no parameters, and its activation is linear."""

    layer: Kind
    inputs: Shape
    outputs: Shape
    activation: str = "linear"
    weights: Array | None = None
    biases: Array | None = None


@dataclass(frozen=True)
class Snapshot:
    """`predict`: scale the inputs, run the stages, and undo the targets' scaling."""

    dtype: np.dtype[Any]
    stages: tuple[Stage, ...]
    input_scaling: Scaling | None = None
    target_scaling: Scaling | None = None
    unknown: Array | None = None  # the scaled value that stands in for each input's NaN
    has_far_targets: bool = False

    @property
    def input_dtype(self) -> np.dtype[Any]:
        """float64 if the network's own type would lose an input's digits, as of a timestamp."""
        return np.dtype("float64") if _is_far(self.input_scaling) else self.dtype

    @property
    def output_dtype(self) -> np.dtype[Any]:
        """The type that `predict` returns."""
        return np.dtype("float64") if self.has_far_targets else self.dtype

    def require_kinds(self, known: Container[str]) -> None:
        for stage in self.stages:
            if stage.layer.kind not in known:
                raise ValueError(f"expected layers that this export can write; got {stage.layer}")


def take_snapshot(network: ReadableNetwork) -> Snapshot:
    still = ReadableNetwork()  # another thread may be training the network itself
    still._load(network._to_bytes(), network._extensions)
    layers = still._plan()
    used = {*still.activations, *(placed.layer.kind for placed in layers)}
    for part in still._extensions:
        if isinstance(part, Activation | Layer) and part.name in used:
            raise ValueError(
                f"expected built-in layers and activations only; got {part.name!r}. To run it from "
                "C, save the network and load it with the C library"
            )
    # The hidden scalers come out of the parameters again: folded in, they would lose digits.
    parameters = list(zip(*split(still._get_flat(exact=True), layers), strict=True))
    if before := hidden_scaling(still):
        parameters[0] = before.for_scaled_inputs(*parameters[0])
    is_linear = still.activations[-1] == "linear"  # or else its sums are scaled, and stay folded
    if after := hidden_scaling(still, targets=True) if is_linear else None:
        parameters[-1] = after.for_scaled_outputs(*parameters[-1])
    rounded = ([array.astype(still.dtype) for array in pair] for pair in parameters)
    stages = tuple(
        Stage(layer, inputs, outputs, activation, *(next(rounded) if weights else ()))
        for (layer, inputs, outputs, weights, _), activation in zip(
            layers, still.activations, strict=True
        )
    )
    columns = math.prod(layers[0].inputs)
    return Snapshot(
        still.dtype,
        stages,
        before.repeated(columns) if before else _scaling(still.scaler),
        after or _scaling(still.target_scaler),
        _unknown(still, columns) if still.settings["missing"] else None,
        _is_far(after),
    )


def _is_far(scaling: Scaling | None) -> bool:
    if scaling is None:
        return False
    return bool(abs(scaling.shift.astype(float) * scaling.factor).max() > FARTHEST_IN_FLOAT32)


def _unknown(network: ReadableNetwork, columns: int) -> Array:
    scaler = network._describe_scaler(False)
    return np.resize(scaler["unknown"] if scaler else 0.0, columns)


def _scaling(scaler: Scaler | None) -> Scaling | None:
    return None if scaler is None else Scaling(scaler.shift, scaler.factor)
