"""All that an export needs of a network, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp import _core
from cmlp._settings.layers import Shape
from cmlp._settings.sizes import Kind
from cmlp._state.readable import ReadableNetwork

if TYPE_CHECKING:
    from cmlp._base.types import Array
    from cmlp._state.scaler import Scaler

# float32 rounds to 1 part in 2^24. So in a column that lies this many spreads from zero, it would
# move a value by a thousandth of the spread.
FARTHEST_IN_FLOAT32 = 2.0**14


@dataclass(frozen=True)
class Scaling:
    """`scaled = (x - shift) * factor`, for each flat column."""

    shift: Array
    factor: Array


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

    @property
    def input_dtype(self) -> np.dtype[Any]:
        """float64 if the network's own type would lose an input's digits, as of a timestamp."""
        if self.input_scaling is None:
            return self.dtype
        distance = abs(self.input_scaling.shift.astype(float) * self.input_scaling.factor)
        return np.dtype("float64") if distance.max() > FARTHEST_IN_FLOAT32 else self.dtype


def take_snapshot(network: ReadableNetwork) -> Snapshot:
    still = ReadableNetwork()  # another thread may be training the network itself
    still._load(network._to_bytes(), network._extensions)
    for activation in still.activations:
        if activation not in _core.activation_formulas():
            raise ValueError(
                f"expected built-in activations only; got {activation!r}. To run it from C, save "
                "the network and load it with the C library"
            )
    parameters = zip(still.weights, still.biases, strict=True)
    stages = tuple(
        Stage(layer, inputs, outputs, activation, *(next(parameters) if weights else ()))
        for (layer, inputs, outputs, weights, _), activation in zip(
            still._plan(), still.activations, strict=True
        )
    )
    return Snapshot(still.dtype, stages, _scaling(still.scaler), _scaling(still.target_scaler))


def _scaling(scaler: Scaler | None) -> Scaling | None:
    return None if scaler is None else Scaling(scaler.shift, scaler.factor)
