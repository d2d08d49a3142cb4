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


def call(address: int, state: int, arrays: list[Array], counts: tuple[int, ...]) -> list[Array]:
    """Call `f(*arrays, *counts, state)` on each row of copies of the arrays, and return those."""
    rows, dtype = len(arrays[0]), arrays[0].dtype
    room = 2 * max(array.shape[1] for array in arrays) + GUARD
    buffers = np.full((len(arrays), rows, room), np.nan, dtype)
    views = [buffer[:, : array.shape[1]] for buffer, array in zip(buffers, arrays, strict=True)]
    guarded = np.ones(buffers.shape, bool)
    for view, array, guard in zip(views, arrays, guarded, strict=True):
        view[...], guard[:, : array.shape[1]] = array, False
    guards = buffers[guarded].tobytes()
    types = [ctypes.c_void_p] * len(arrays) + [ctypes.c_size_t] * len(counts)
    function = ctypes.CFUNCTYPE(None, *types, ctypes.c_void_p)(address)
    for row in range(rows):
        function(*(buffer[row].ctypes.data for buffer in buffers), *counts, state)
    if buffers[guarded].tobytes() != guards:
        raise ValueError(f"expected a function that writes n numbers of {dtype}; it wrote more")
    return views


def compare(
    label: str, values: Callable[[Array], Array], at: Array, claimed: Array, noun: str = "unit"
) -> None:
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
        sides, noise = [], rounding.min(axis=1)
        for moved in (_shifted(at, unit, -step), _shifted(at, unit, step)):
            there = values(moved)
            _require_finite(label, moved, there)
            sides.append((there - here).sum(axis=1) / (moved - at)[:, unit])
            noise = np.maximum(noise, np.linalg.norm(rounding * (there != here), axis=1))
        slope = claimed[:, unit]
        error = np.abs(slope - np.clip(slope, np.minimum(*sides), np.maximum(*sides)))
        excess = error - relative * np.abs(slope) - noise / step
        if excess.max() > 0:
            row = excess.argmax()
            raise ValueError(
                f"expected {label} to have a derivative of {(sides[0] + sides[1])[row] / 2:.4g} at "
                f"{at[row, unit]:.4g} (row {row}, {noun} {unit}), as finite differences give; "
                f"got {slope[row]:.4g}"
            )


def refuse_coupling(label: str, values: Callable[[Array], Array], at: Array) -> None:
    """Raise if any unit's value depends on another unit: one slope each cannot express that."""
    here = values(at)
    _require_finite(label, at, here)
    tolerance = 8 * np.finfo(at.dtype).eps * np.abs(here)
    for unit in range(at.shape[1]):
        moved = at.copy()
        moved[:, unit] = np.roll(at[:, unit], 1) if len(at) > 1 else at[:, unit - 1]
        changed = (np.abs(values(moved) - here) > tolerance).any(axis=0)
        changed[unit] = False
        if changed.any():
            raise ValueError(
                f"expected {label} to treat each unit alone; unit {changed.argmax()} changed with "
                f"unit {unit}. For units that depend on each other, make a cmlp.Layer"
            )


def compare_layer(
    label: str, addresses: dict[str, int], x: Array, parameters: Array, outputs: int
) -> None:
    """Holds `backward` to the derivatives of the sum of `dy * forward`, for a random dy."""
    state, counts = addresses["state"], (x.shape[1], outputs)
    dy = np.random.default_rng(1).normal(size=(len(x), outputs)).astype(x.dtype)
    each = np.tile(parameters, (len(x), 1))

    def weighted(x: Array, parameters: Array) -> Array:
        y = call(addresses["forward"], state, [x, parameters, unwritten(dy)], counts)[-1]
        return y * dy.astype(np.float64)

    def backward(start: float) -> list[Array]:
        arrays = [x, each, dy, unwritten(x), np.full_like(each, start)]
        return call(addresses["backward"], state, arrays, counts)[-2:]

    dx, gradient = backward(0)
    compare(label, lambda moved: weighted(moved, each), x, dx, "input")
    compare(label, lambda moved: weighted(x, moved), each, gradient, "parameter")
    if not np.allclose(backward(1)[1] - 1, gradient, rtol=1e-3, atol=1e-3):
        raise ValueError(f"expected {label} to add to `gradient`, with +=; it overwrites it")


def unwritten(like: Array) -> Array:
    return np.full_like(like, np.nan)


def _shifted(at: Array, unit: int, step: Array) -> Array:
    moved = at.copy()
    moved[:, unit] += step
    return moved


def _require_finite(label: str, at: Array, *results: Array) -> None:
    for result in results:
        if (flawed := ~np.isfinite(result)).any():
            row, column = np.argwhere(flawed)[0]
            where = f"{at[row, column]:.4g}" if at.shape == result.shape else f"row {row}"
            raise ValueError(
                f"expected {label} to write finite numbers; it did not at {where}. "
                "If it is not defined there, pass points of your own"
            )
