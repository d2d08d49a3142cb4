"""A scaler's statistics, as a network shows them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from cmlp._base.types import Array


class Scaler(NamedTuple):
    """A snapshot of how columns are rescaled: `(x - shift) * factor`. Arrays have one entry each.

    A column without spread has a factor of 1. A `"standard"` factor is `1 / std`, but small enough
    that no value seen so far lies beyond +-16. The statistics of `"maxabs"` leave out zeros.

    Attributes:
        kind: `"minmax"`, `"maxabs"` or `"standard"`.
        state: `"empty"`, `"running"` or `"frozen"`.
        shift: In float64, so that it keeps the digits of a timestamp.
        factor: In the network's dtype.
        samples: How many values each column has seen. This and the rest are float64.
        mean: With a `scale_window`, this and the rest favour recent values.
        variance: Divided by the number of values, not by one less.
        minimum: The least value seen.
        maximum: The greatest value seen.
    """

    kind: str
    state: str
    shift: Array
    factor: Array
    samples: Array
    mean: Array
    variance: Array
    minimum: Array
    maximum: Array

    @property
    def std(self) -> Array:
        """The root of the variance."""
        return self.variance**0.5
