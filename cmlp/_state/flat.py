"""Between a flat parameter vector (layer by layer, W by rows, then b) and its arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cmlp._base.arrays import copy_into
from cmlp._settings.sizes import Placed

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data


def split(flat: Array, layers: Sequence[Placed]) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Views of the weights and of the biases, of each layer that has any."""
    weights, biases, start = [], [], 0
    for placed in layers:
        if shape := placed.weights:
            middle = start + math.prod(shape)
            weights.append(flat[start:middle].reshape(shape))
            start = middle + placed.biases
            biases.append(flat[middle:start])
    return tuple(weights), tuple(biases)


def assign(views: Sequence[Array], arrays: Sequence[Data], name: str) -> None:
    """Copy one array into each view. Nothing broadcasts."""
    if not hasattr(arrays, "__len__"):
        raise TypeError(f"expected {name} to be a list of arrays, one per layer; got {arrays!r}")
    if len(arrays) != len(views):
        raise ValueError(
            f"expected {name} to have one array per layer ({len(views)}); got {len(arrays)}"
        )
    for layer, (view, given) in enumerate(zip(views, arrays, strict=True)):
        copy_into(view, given, f"{name}[{layer}]")


def read_only(array: Array) -> Array:
    """So that writing to a copy, which would change nothing, is an error."""
    array.flags.writeable = False
    return array
