"""Chooses the integers that stand for a network's numbers.

A value is a 16-bit number of steps. Each layer has one step for all its outputs; the inputs, and
linear outputs, have a step and a centre each, since their units may be any. Each unit's weights
are 8-bit numbers of a step of its own, and its sum has 32 bits.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cmlp._export.ranges import Range, Ranges, activate
from cmlp._export.snapshot import Snapshot, Stage
from cmlp._settings.layers import Conv
from cmlp._state.units import Scaling

if TYPE_CHECKING:
    from cmlp._base.types import Array

MOST_STEPS = 2**14 - 1  # so that a difference of two values, and a product of those, still fit
STEPS_IN_RANGE = 2**12  # the rest is room for values beyond those measured
MOST_WEIGHT, MOST_SUM = 2**7 - 1, 2**31 - 1
MOST_FIXED = 10**9  # of the caller's integers, so that a difference of two fits
CERTAINTY = 10_000  # the steps in a softmax's probability of 1
CURVE_ERROR = 4  # in steps: a quarter of what rounding can do to the largest weight
WITHOUT_CURVE = ("linear", "relu")  # their formulas are exact on integers


class Ratio(NamedTuple):
    """`multiplier / 2**shift`, for each unit."""

    multiplier: Array
    shift: Array

    @classmethod
    def of(cls, ratio: Array) -> Ratio:
        shift = np.clip(15 - np.frexp(ratio)[1], 0, 46)
        multiplier = np.minimum(np.round(ratio * 2.0**shift), 2**15 - 1)
        return cls(multiplier.astype(np.int16), shift.astype(np.uint8))


@dataclass(frozen=True, kw_only=True)
class IntegerStage(Stage):
    weights: Array
    biases: Array
    input_step: Array
    ratio: Ratio  # from a sum to the activation's argument
    curve: Array | None  # the activation, as the corners of a polyline: (2, corners)


class Fixed(NamedTuple):
    """The caller's integers are `(value - origin) * 10**decimals`, for each column."""

    origin: Array
    decimals: Array
    centre: Array  # the integer nearest to a value of 0 steps


def quantize(snapshot: Snapshot, ranges: Ranges) -> Snapshot:
    """The snapshot with integer stages. Its scalings lead to their steps and back."""
    centre, step = _input_steps(snapshot, ranges.inputs)
    columns, stages = math.prod(snapshot.stages[0].inputs), []
    to_steps = Scaling(centre, 1 / step).repeated(columns)
    for stage, sums, means in zip(snapshot.stages, ranges.sums, ranges.means, strict=True):
        if stage.weights is not None:
            is_free = stage is snapshot.stages[-1] and stage.activation == "linear"
            stage, centre, step = _quantize_stage(stage, centre, step, sums, means, is_free)
        stages.append(stage)
    unknown = snapshot.unknown
    return replace(
        snapshot,
        stages=tuple(stages),
        input_scaling=_then(snapshot.input_scaling, to_steps),
        target_scaling=_then(snapshot.target_scaling, Scaling(centre, 1 / step)),
        unknown=None if unknown is None else (unknown - to_steps.shift) * to_steps.factor,
    )


def fixed_point(scaling: Scaling, is_whole: bool = False) -> Fixed:
    """Enough decimals to tell the steps apart, and where there is room the same for all columns."""
    needed = np.ceil(np.log10(scaling.factor) - 1e-9)
    with np.errstate(divide="ignore"):
        room = np.floor(np.log10(MOST_FIXED / 2 / abs(scaling.shift)))
    decimals = np.maximum(needed, np.minimum(np.minimum(needed.max(), needed + 3), room))
    if is_whole:
        decimals = np.where(MOST_STEPS / scaling.factor < MOST_FIXED / 2, 0, decimals)
    rounded = np.round(scaling.shift * 10 ** (decimals - 6)) * 10 ** (6 - decimals)
    origin = np.where(decimals > room, rounded, 0)
    centre = np.round((scaling.shift - origin) * 10**decimals)
    narrowest = np.min_scalar_type(-1 - int(abs(centre).max()))
    return Fixed(origin, decimals.astype(int), centre.astype(narrowest))


def _input_steps(snapshot: Snapshot, inputs: Range) -> tuple[Array, Array]:
    """A centre and a step for each column or channel. The steps make their largest weights equal,
    so that none is rounded away."""
    first = next(stage for stage in snapshot.stages if stage.weights is not None)
    assert first.weights is not None
    is_padded = isinstance(first.layer, Conv) and np.any(first.layer.margins)
    centre = inputs.middle * (not is_padded)  # padding must remain 0
    largest = abs(first.weights).reshape(-1, len(centre)).max(axis=0).astype(float)
    reach = inputs.reach(centre)
    if not (reach * largest).any():
        raise ValueError("expected quantize to be rows that the network tells apart; got none")
    step = (reach * largest).max() / STEPS_IN_RANGE / np.where(largest, largest, np.inf)
    return centre, np.where(largest, step, _step(reach, centre))


def _quantize_stage(
    stage: Stage, centre: Array, step: Array, sums: Range, means: Array, is_free: bool
) -> tuple[IntegerStage, Array, Array]:
    """From the centres and steps of its input channels: the stage, and those of its outputs.
    If it `is_free`, no layer or activation needs its units to share them."""
    assert stage.weights is not None
    assert stage.biases is not None
    units, input_step = len(stage.weights), step
    if stage.layer.kind == "layer_norm":  # its gains meet standardised values, within sqrt(units)
        step, means = np.full(units, math.sqrt(units) / MOST_STEPS), np.zeros(units)
    inputs = Scaling(centre, 1 / step)
    weights, biases = inputs.for_scaled_inputs(stage.weights, stage.biases)
    if is_free:
        centre, curve = sums.middle, None
        step = argument_step = _step(sums.reach(centre), centre)
    else:
        argument_step, output_step, curve = _activation(stage.activation, sums)
        centre, step = np.zeros(units), np.full(units, output_step)
    each = inputs.repeated(len(means))
    typical = ((means - each.shift) * each.factor).reshape(-1, weights.shape[-1]).mean(axis=0)
    weights = weights.reshape(units, -1)
    weights, biases, sum_step = _round(
        weights, biases - centre, np.resize(typical, weights.shape[1])
    )
    stage = replace(stage, weights=weights.reshape(stage.weights.shape), biases=biases)
    ratio = Ratio.of(sum_step / argument_step)
    return (
        IntegerStage(**vars(stage), input_step=input_step, ratio=ratio, curve=curve),
        centre,
        step,
    )


def _round(weights: Array, biases: Array, typical: Array) -> tuple[Array, Array, Array]:
    """Each unit's parameters as integers, and the finest step at which no sum can overflow.
    The biases make good what rounding the weights does to a typical input."""
    step = np.maximum(abs(weights).max(axis=1) / MOST_WEIGHT, abs(biases) / MOST_SUM)
    step[step == 0] = 1
    while True:
        rows = np.round(weights / step[:, None])
        starts = np.round((biases + weights @ typical) / step - rows @ typical)
        overflows = abs(rows).sum(axis=1) * MOST_STEPS + abs(starts) > MOST_SUM
        if not overflows.any():
            return rows.astype(np.int8), starts.astype(np.int32), step
        step[overflows] *= 1.1


def _activation(name: str, sums: Range) -> tuple[Array, Array, Array | None]:
    """The steps of its argument and of its value, and its curve."""
    arguments, step = np.arange(-MOST_STEPS, MOST_STEPS + 1), _step(sums.reach().max())
    if name == "softmax":  # the curve is exp, and the largest sum is moved to the curve's end
        powers = MOST_STEPS * np.exp((arguments - MOST_STEPS) * step)
        return step, np.array(1 / CERTAINTY), _polyline(arguments, powers)
    values = activate(name, np.linspace(sums.low.min(), sums.high.max(), 1000))
    value_step = _step(abs(values).max())
    if name in WITHOUT_CURVE:
        return value_step, value_step, None
    most = MOST_STEPS * value_step
    heights = activate(name, arguments * step).clip(-most, most) / value_step
    return step, value_step, _polyline(arguments, heights)


def _polyline(x: Array, y: Array) -> Array:
    """Adds a corner where the line is farthest from the points, until it is near them all."""
    whole = y.round().clip(np.trunc(y.min()), np.trunc(y.max()))  # a probability stays within 1
    corners = [0, len(x) - 1]
    while (errors := abs(np.interp(x, x[corners], whole[corners]) - y)).max() > CURVE_ERROR:
        corners = sorted([*corners, int(errors.argmax())])
    return np.array([x[corners], whole[corners]], np.int16)


def _step(reach: Array, centre: Array | float = 0.0) -> Array:
    """What never varies has no range to go by, so its size stands in, or else 1."""
    return np.where(reach, reach, np.where(centre, np.abs(centre), 1)) / STEPS_IN_RANGE


def _then(first: Scaling | None, second: Scaling) -> Scaling:
    if first is None:
        return second
    return Scaling(first.shift + second.shift / first.factor, first.factor * second.factor)
