"""Between `Network`'s arguments and the flat settings of the C library, which checks ranges."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from cmlp import _core
from cmlp._base.checks import choice, flag, integer, number, optional
from cmlp._settings.extensions import Activation, Extension, Loss, Optimizer
from cmlp._settings.optimizers import OPTIMIZERS, SGD

ACTIVATIONS = tuple(_core.activation_formulas())
LOSSES = (None, *_core.loss_names())
LARGEST_SEED = 2**64 - 1


def _dtype(name: str, dtype: Any) -> str:
    with suppress(TypeError, ValueError, SyntaxError):  # what NumPy cannot read is refused below
        dtype = None if dtype is None else np.dtype(dtype).name
    return choice(name, dtype, _core.DTYPES)


def _seed(name: str, seed: object) -> int:
    return int.from_bytes(os.urandom(8)) if seed is None else integer(name, seed, 0, LARGEST_SEED)


# The arguments that go to C under their own names, each with the check of its type.
Check = Callable[[str, Any], object]
OF_NETWORK: dict[str, Check] = {
    "weight_decay": number,
    "decay_biases": flag,
    "clip_norm": optional(number),
    "init": partial(choice, options=_core.INITS),
    "scale": partial(choice, options=_core.SCALES),
    "scale_targets": flag,
    "scale_window": optional(partial(integer, low=2)),
    "dtype": _dtype,
    "seed": _seed,
    "threads": optional(partial(integer, low=1, high=2**16)),
}
OF_OPTIMIZERS: dict[str, Check] = {
    "learning_rate": optional(number),
    "momentum": number,
    "nesterov": flag,
    "beta1": number,
    "beta2": number,
    "epsilon": number,
}


def flatten(sizes: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for `Network(sizes, **given)`, with their types checked."""
    widths = _sizes(sizes)
    units = [*_per_hidden_layer("hidden", given["hidden"], len(widths) - 2), given["output"]]
    rates = _per_hidden_layer("dropout", given["dropout"], len(widths) - 2)
    if len(widths) == 2:  # unused here, but a mistake in them is still a mistake
        _check_unused(given["hidden"], given["dropout"])
    activations = [_activation_name(unit) for unit in units]
    dropout = [number("dropout", rate) for rate in rates]
    loss, optimizer = given["loss"], SGD() if given["optimizer"] is None else given["optimizer"]
    parts = [part for part in (*units, loss, optimizer) if isinstance(part, Extension)]
    return {
        "inputs": widths[0],
        "layers": [
            {"units": size, "activation": activation, "dropout": rate}
            for size, activation, rate in zip(widths[1:], activations, [*dropout, 0], strict=True)
        ],
        "loss": loss.name if isinstance(loss, Loss) else choice("loss", loss, LOSSES),
        **_flatten_optimizer(optimizer),
        **{name: check(name, given[name]) for name, check in OF_NETWORK.items()},
        "extensions": tuple({id(part): part for part in parts}.values()),
        # For errors to quote.
        "sizes": widths,
        "activations": activations,
        "dropout": dropout,
    }


def sizes_of(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return settings["inputs"], *(layer["units"] for layer in settings["layers"])


def unflatten(settings: Mapping[str, Any], extensions: Iterable[Extension]) -> dict[str, Any]:
    """The keyword arguments that would make a network with these settings."""
    by_name = {extension.name: extension for extension in extensions}
    layers = settings["layers"]
    *hidden, output = (by_name.get(layer["activation"], layer["activation"]) for layer in layers)
    optimizer: object = by_name.get(settings["optimizer"])
    if optimizer is None:
        kind = OPTIMIZERS[settings["optimizer"]]
        optimizer = kind(**{field.name: settings[field.name] for field in fields(kind)})
    return {
        "hidden": _one_if_alike(hidden, "relu"),
        "output": output,
        "loss": by_name.get(settings["loss"], settings["loss"]),
        "optimizer": optimizer,
        "dropout": _one_if_alike([layer["dropout"] for layer in layers[:-1]], 0.0),
        **{name: settings[name] for name in OF_NETWORK},
    }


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


def _flatten_optimizer(optimizer: object) -> dict[str, object]:
    if isinstance(optimizer, Optimizer):
        return {"optimizer": optimizer.name, "learning_rate": optimizer.learning_rate}
    for name, kind in OPTIMIZERS.items():
        if isinstance(optimizer, kind):
            values = {field.name: getattr(optimizer, field.name) for field in fields(kind)}
            if kind is not SGD:  # only SGD can choose its own rate
                number("learning_rate", optimizer.learning_rate)
            return {"optimizer": name, **{k: OF_OPTIMIZERS[k](k, v) for k, v in values.items()}}
    raise TypeError(
        "expected optimizer to be cmlp.SGD(...), cmlp.Adam(...) or a cmlp.Optimizer; "
        f"got {optimizer!r}"
    )
