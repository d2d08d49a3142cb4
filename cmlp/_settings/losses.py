"""The built-in losses that have parameters. The others are given by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cmlp._base.checks import is_sequence, number


@dataclass(frozen=True, init=False)
class Quantile:
    """The loss `max(q (y - z), (q - 1) (y - z))`, whose minimum is the targets' quantile `q`.

    Args:
        q: From 0 to 1. A list gives one for each output.
    """

    q: float | tuple[float, ...]

    def __init__(self, q: float | Sequence[float]) -> None:
        each = tuple(number("q", one) for one in (q if is_sequence(q) else [q]))  # type: ignore[union-attr]
        if not each or not all(0 <= one <= 1 for one in each):
            raise ValueError(f"expected q, or a list of them, from 0 to 1; got {q!r}")
        vars(self).update(q=each if len(each) > 1 else each[0])


LOSSES_WITH_PARAMETERS = {"quantile": Quantile}  # by their names in C
