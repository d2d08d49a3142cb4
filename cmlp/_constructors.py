"""The lectures' representation results: networks that are built, not trained."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.arrays import as_real_array
from cmlp._base.checks import integer, number
from cmlp._network import Network
from cmlp._settings.optimizers import Adam

if TYPE_CHECKING:
    from cmlp._base.types import Data

MOST_VARIABLES = 2**28


def from_dnf(
    terms: Iterable[Iterable[int]],
    inputs: int | None = None,
    *,
    sharpness: float = 8.0,
    **settings: Any,
) -> Network:
    """A network that computes a boolean formula in disjunctive normal form, on inputs of 0 and 1.

    Each term is one ReLU unit, an AND, and the sigmoid output is their OR. It is above 0.5 just
    where the formula is true.

    Args:
        terms: Variables count from 1, and a minus negates: `[[1, -2], [2, 4]]` is
            (x1 and not x2) or (x2 and x4). No terms is false, and an empty term is true.
        inputs: How many variables there are; by default, the highest one named.
        sharpness: The least size of the output's logit. Lower leaves more room for training.
        **settings: Passed on to `Network`.
    """
    formula = [_literals(term) for term in _items("terms", terms)]
    highest = max((abs(literal) for term in formula for literal in term), default=1)
    inputs = highest if inputs is None else integer("inputs", inputs, highest)
    if not number("sharpness", sharpness) > 0:
        raise ValueError(f"expected a positive sharpness; got {sharpness}")
    units = max(len(formula), 1)
    network = _network([inputs, units, 1], "sigmoid", settings)

    # A unit's input is 1 - 2 * (the number of its literals that are false).
    weights, biases = np.zeros((units, inputs)), np.full(units, -1.0)
    for unit, term in enumerate(formula):
        for literal in term:
            weights[unit, abs(literal) - 1] += 2 * np.sign(literal)
        biases[unit] = 1 - 2 * sum(literal > 0 for literal in term)
    network.weights = weights, np.full((1, units), 2 * sharpness)
    network.biases = biases, [-sharpness]
    return network


def from_piecewise_linear(x: Data, y: Data, **settings: Any) -> Network:
    """A ReLU network that is exactly the broken line through the points `(x[i], y[i])`.

    Beyond the first and last points, the end segments go on.

    Args:
        x: At least two distinct positions, in any order.
        y: The value at each.
        **settings: Passed on to `Network`. Unless given, they are float64 and `Adam()`.
    """
    knots, values = (as_real_array(a, name).astype(float) for a, name in [(x, "x"), (y, "y")])
    if knots.ndim != 1 or knots.shape != values.shape or len(knots) < 2:
        raise ValueError(
            "expected x and y to be 1-D, of one length, with at least two points; "
            f"got shapes {knots.shape} and {values.shape}"
        )
    if not np.isfinite([knots, values]).all():
        raise ValueError("expected x and y to be finite; got NaN or infinity")
    order = np.argsort(knots)
    knots, values = knots[order], values[order]
    if not (gaps := np.diff(knots)).all():
        raise ValueError(f"expected distinct x; got {knots[gaps.argmin()]} twice")
    slopes = np.diff(values) / gaps

    settings = {"dtype": "float64", "optimizer": Adam(), **settings}
    # One unit bends the line at each knot but the last, and one more faces left from the first.
    network = _network([1, len(knots), 1], "linear", settings)
    directions = np.r_[-1.0, np.ones_like(slopes)]
    bends = np.r_[-slopes[0], np.diff(slopes, prepend=0)]
    # The units' outputs are of ordinary size, so that they can be trained. A power of 2 is exact.
    span = 2.0 ** np.frexp(knots.std())[1]
    network.weights = directions[:, None] / span, [bends * span]
    network.biases = np.r_[knots[0], -knots[:-1]] / span, values[:1]
    return network


def _network(sizes: list[int], output: str, settings: dict[str, Any]) -> Network:
    if any(settings.get(name) not in (None, False, "auto") for name in ("scale", "scale_targets")):
        raise ValueError("expected no scale or scale_targets: they would change the built function")
    return Network(sizes, hidden="relu", output=output, **settings)


def _items(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"expected {name} to be a list, as in [[1, -2], [2, 4]]; got {values!r}")
    return list(values)


def _literals(term: Iterable[int]) -> set[int]:
    literals = {
        integer("each literal", item, -MOST_VARIABLES, MOST_VARIABLES)
        for item in _items("each term", term)
    }
    if 0 in literals:
        raise ValueError("expected variables to count from 1, so that a minus can negate; got 0")
    return literals
