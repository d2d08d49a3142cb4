"""Between a flat parameter vector (layer by layer, W by rows, then b) and its arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from cmlp._arrays import copy_into

if TYPE_CHECKING:
    from cmlp._typing import Array, Data


def split(flat: Array, sizes: Sequence[int]) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Views of the weights, each `(out, in)`, and of the biases."""
    weights, biases, start = [], [], 0
    for inputs, units in pairwise(sizes):
        middle = start + units * inputs
        weights.append(flat[start:middle].reshape(units, inputs))
        biases.append(flat[middle : middle + units])
        start = middle + units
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
