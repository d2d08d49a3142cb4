"""Checks of single arguments, whose errors say what was expected and what came."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class DivergenceError(ArithmeticError):
    """The arithmetic overflowed. Earlier batches stand, and the weights are finite.

    Attributes:
        row: The row of the data where it stopped; for a mini-batch, the first of its rows.
    """

    __module__ = "cmlp"

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def integer(name: str, value: object, low: int, high: int = sys.maxsize) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"expected {name} to be an integer; got {value!r}")
    whole = int(value)
    if not low <= whole <= high:
        bounds = (
            f"of at least {low}" if whole < low and high >= sys.maxsize else f"from {low} to {high}"
        )
        raise ValueError(f"expected {name} {bounds}; got {whole}")
    return whole


def number(name: str, value: object) -> float:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"expected {name} to be a number; got {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"expected {name} to be finite; got a number beyond float64") from None


def optional(check: Callable[[str, Any], T]) -> Callable[[str, Any], T | None]:
    """The same check, but it lets None through."""
    return lambda name, value: None if value is None else check(name, value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"expected {name} to be True or False; got {value!r}")
    return bool(value)


def choice(name: str, value: object, options: Sequence[T]) -> T:
    """The option itself, since the value may be of a subclass such as `numpy.str_`."""
    named = value is None or isinstance(value, str)
    if not named or value not in options:
        kind = ValueError if named else TypeError
        raise kind(f"expected {name} to be one of {', '.join(map(repr, options))}; got {value!r}")
    return options[options.index(value)]


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) == 1  # type: ignore[arg-type]


def batch_rows(batch_size: object) -> int:
    if not isinstance(batch_size, str):
        return integer("batch_size", batch_size, 1)
    if batch_size != "full":
        raise ValueError(f"expected batch_size to be an integer or 'full'; got {batch_size!r}")
    return sys.maxsize


def encode_path(path: str) -> bytes:
    if "\0" in path:
        raise ValueError(f"expected a path without NUL characters; got {path!r}")
    return os.fsencode(path)


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ImportError(f"this needs {package}: install it, or cmlp's [{extra}] extra") from error
