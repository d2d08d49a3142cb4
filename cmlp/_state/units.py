"""Between parameters in the user's units, and those that act on automatically scaled values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cmlp._core import Core

if TYPE_CHECKING:
    from cmlp._base.types import Array

    Parameters = tuple[Array, Array]  # one layer's weights and biases


@dataclass(frozen=True)
class Scaling:
    """`scaled = (x - shift) * factor`, for each flat column, or in turn for each channel."""

    shift: Array
    factor: Array

    def repeated(self, columns: int) -> Scaling:
        return Scaling(np.resize(self.shift, columns), np.resize(self.factor, columns))

    def inverse(self) -> Scaling:
        return Scaling(-self.shift * self.factor, 1 / self.factor)

    def for_scaled_inputs(self, weights: Array, biases: Array) -> Parameters:
        """The layer that makes of scaled inputs what this one makes of raw ones."""
        rows = weights.reshape(len(biases), -1)
        each = self.repeated(rows.shape[1])
        return (rows / each.factor).reshape(weights.shape), biases + rows @ each.shift

    def for_scaled_outputs(self, weights: Array, biases: Array) -> Parameters:
        return weights * self.factor[:, None], (biases - self.shift) * self.factor


def hidden_scaling(network: Core, targets: bool = False) -> Scaling | None:
    """What is folded into the first or the last parameters that the user sees, if anything is."""
    scaler = network._describe_scaler(targets)
    if scaler is None or scaler["kind"] != "auto":
        return None
    scaling = Scaling(scaler["shift"], scaler["factor"].astype(np.float64))
    return scaling if scaling.shift.any() or (scaling.factor != 1).any() else None
