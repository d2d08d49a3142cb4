"""Between `Network`'s arguments and the flat settings of the C library, which checks ranges."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cmlp import _core
from cmlp._checks import choice, flag, integer, number, optional_number
from cmlp._extensions import Activation, Extension, Loss, Optimizer
from cmlp._optimizers import SGD, Adam

ACTIVATIONS = tuple(_core.activation_formulas())
LOSSES = (None, *_core.loss_names())
LARGEST_SEED = 2**64 - 1


def flatten(sizes: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for `Network(sizes, **given)`, with their types checked."""
    widths = _sizes(sizes)
    units = [*_per_hidden_layer("hidden", given["hidden"], len(widths) - 2), given["output"]]
    dropout = _per_hidden_layer("dropout", given["dropout"], len(widths) - 2)
    loss, optimizer = given["loss"], _optimizer(given["optimizer"])
    seed, window, threads = given["seed"], given["scale_window"], given["threads"]
    if len(widths) == 2:  # unused here, but a mistake in them is still a mistake
        _check_unused(given["hidden"], given["dropout"])
    parts = [part for part in (*units, loss, optimizer) if isinstance(part, Extension)]
    return {
        "sizes": widths,
        "activations": [_activation_name(unit) for unit in units],
        "dropout": [number("dropout", rate) for rate in dropout],
        "loss": loss.name if isinstance(loss, Loss) else choice("loss", loss, LOSSES),
        **optimizer._settings(),
        "weight_decay": number("weight_decay", given["weight_decay"]),
        "decay_biases": flag("decay_biases", given["decay_biases"]),
        "clip_norm": optional_number("clip_norm", given["clip_norm"]),
        "init": choice("init", given["init"], _core.INITS),
        "scale": choice("scale", given["scale"], _core.SCALES),
        "scale_targets": flag("scale_targets", given["scale_targets"]),
        "scale_window": None if window is None else integer("scale_window", window, 2),
        "dtype": _dtype_name(given["dtype"]),
        "seed": _fresh_seed() if seed is None else integer("seed", seed, 0, LARGEST_SEED),
        "threads": None if threads is None else integer("threads", threads, 1, 2**16),
        "extensions": tuple({id(part): part for part in parts}.values()),
    }


def unflatten(settings: Mapping[str, Any], extensions: Iterable[Extension]) -> dict[str, Any]:
    """The keyword arguments that would make a network with these settings."""
    by_name = {extension.name: extension for extension in extensions}
    *hidden, output = (by_name.get(name, name) for name in settings["activations"])
    optimizer: object = by_name.get(settings["optimizer"])
    if optimizer is None:
        kind = SGD if settings["optimizer"] == "sgd" else Adam
        optimizer = kind(**{name: settings[name] for name in kind.__dataclass_fields__})
    return {
        "hidden": _one_if_alike(hidden, "relu"),
        "output": output,
        "loss": by_name.get(settings["loss"], settings["loss"]),
        "optimizer": optimizer,
        "dropout": _one_if_alike(list(settings["dropout"]), 0.0),
        **{name: settings[name] for name in _UNCHANGED},
    }


_UNCHANGED = (
    *("weight_decay", "decay_biases", "clip_norm", "init"),
    *("scale", "scale_targets", "scale_window", "dtype", "seed", "threads"),
)


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) == 1  # type: ignore[arg-type]


def _sizes(sizes: Any) -> list[int]:
    if not _is_sequence(sizes):
        raise TypeError(f"expected sizes to be a list such as [784, 128, 10]; got {sizes!r}")
    if len(sizes) < 2:
        raise ValueError(f"expected at least two sizes, the inputs and the outputs; got {sizes!r}")
    return [integer("each size", size, 1) for size in sizes]


def _per_hidden_layer(name: str, value: Any, layers: int) -> list[Any]:
    if not _is_sequence(value):
        return [value] * layers
    if len(value) != layers:
        raise ValueError(
            f"expected {name} to have one entry per hidden layer ({layers}); got {len(value)}"
        )
    return list(value)


def _one_if_alike(values: list[Any], otherwise: object) -> object:
    if not values:
        return otherwise
    return values[0] if values.count(values[0]) == len(values) else values


def _check_unused(hidden: object, dropout: object) -> None:
    if not _is_sequence(hidden):
        _activation_name(hidden)
    if not _is_sequence(dropout) and not 0 <= number("dropout", dropout) < 1:
        raise ValueError(f"expected a dropout of at least 0 and below 1; got {dropout}")


def _activation_name(unit: Any) -> str:
    return unit.name if isinstance(unit, Activation) else choice("an activation", unit, ACTIVATIONS)


def _optimizer(optimizer: object) -> SGD | Adam | Optimizer:
    if optimizer is None:
        return SGD()
    if not isinstance(optimizer, SGD | Adam | Optimizer):
        raise TypeError(
            "expected optimizer to be cmlp.SGD(...), cmlp.Adam(...) or a cmlp.Optimizer; "
            f"got {optimizer!r}"
        )
    return optimizer


def _dtype_name(dtype: Any) -> str:
    with suppress(TypeError, ValueError, SyntaxError):  # what NumPy cannot read is refused below
        dtype = None if dtype is None else np.dtype(dtype).name
    return choice("dtype", dtype, _core.DTYPES)


def _fresh_seed() -> int:
    return int.from_bytes(os.urandom(8))
