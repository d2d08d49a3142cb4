"""Checks an extension's derivative against finite differences of its values."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.arrays import as_real_array

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data

GUARD = 16  # numbers behind each row, besides room for a function that was written for doubles


def points(name: str, given: Data, dtype: np.dtype[Any]) -> Array:
    """The user's points, as (samples, units)."""
    with np.errstate(over="ignore"):
        array = np.atleast_2d(as_real_array(given, name)).astype(dtype)
    if array.ndim != 2 or not array.size or not np.isfinite(array).all():
        raise ValueError(f"expected {name} to be one or more rows of finite numbers; got {given!r}")
    return array


def call(address: int, state: int, inputs: list[Array], outputs: int) -> list[Array]:
    """Call `f(*inputs, *outputs, n, state)` on each row, and return the outputs."""
    (rows, n), dtype = inputs[0].shape, inputs[0].dtype
    buffers = np.full((len(inputs) + outputs, rows, 2 * n + GUARD), np.nan, dtype)
    buffers[: len(inputs), :, :n] = inputs
    guards = buffers[..., n:].tobytes()
    pointers = [ctypes.c_void_p] * len(buffers)
    function = ctypes.CFUNCTYPE(None, *pointers, ctypes.c_size_t, ctypes.c_void_p)(address)
    for row in range(rows):
        function(*(buffer[row].ctypes.data for buffer in buffers), n, state)
    if buffers[..., n:].tobytes() != guards:
        raise ValueError(f"expected a function that writes n numbers of {dtype}; it wrote more")
    return list(buffers[len(inputs) :, :, :n])


def compare(label: str, values: Callable[[Array], Array], at: Array, claimed: Array) -> None:
    """Raise unless `claimed` is the derivative of each row's sum of `values`.

    It must lie between the differences to the left and to the right, so a kink is no fault.
    """
    epsilon = float(np.finfo(at.dtype).eps)
    relative = epsilon ** (1 / 3)
    here = values(at).astype(np.float64)
    _require_finite(label, at, here, claimed)
    rounding = 8 * epsilon * (np.abs(here) + np.abs(here).mean())
    for unit in range(at.shape[1]):
        step = relative / 4 * np.maximum(1, np.abs(at[:, unit]))
        sides = []
        for moved in (_shifted(at, unit, -step), _shifted(at, unit, step)):
            there = values(moved)
            _require_finite(label, moved, there)
            sides.append((there - here).sum(axis=1) / (moved - at)[:, unit])
        slope = claimed[:, unit]
        error = np.abs(slope - np.clip(slope, np.minimum(*sides), np.maximum(*sides)))
        excess = error - relative * np.abs(slope) - rounding[:, unit] / step
        if excess.max() > 0:
            row = excess.argmax()
            raise ValueError(
                f"expected {label} to have a derivative of {(sides[0] + sides[1])[row] / 2:.4g} at "
                f"{at[row, unit]:.4g} (row {row}, unit {unit}), as finite differences give; "
                f"got {slope[row]:.4g}"
            )


def _shifted(at: Array, unit: int, step: Array) -> Array:
    moved = at.copy()
    moved[:, unit] += step
    return moved


def _require_finite(label: str, at: Array, *results: Array) -> None:
    flawed = ~np.isfinite(results).all(axis=0)
    if flawed.any():
        raise ValueError(
            f"expected {label} to write finite numbers; it did not at {at[flawed][0]:.4g}. "
            "If it is not defined there, pass points of your own"
        )
