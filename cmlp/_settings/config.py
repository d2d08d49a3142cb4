"""Between `Network`'s arguments and the flat settings of the C library, which checks ranges."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import astuple, fields, replace
from functools import cache, partial
from typing import Any

import numpy as np

from cmlp import _core
from cmlp._base.checks import choice, flag, integer, is_sequence, number, optional
from cmlp._settings.extensions import Activation, Extension, Layer, Loss, Optimizer
from cmlp._settings.layers import KINDS
from cmlp._settings.losses import LOSSES_WITH_PARAMETERS
from cmlp._settings.optimizers import OPTIMIZERS, SGD, BuiltInOptimizer
from cmlp._settings.sizes import distinct, flatten_sizes

ACTIVATIONS = tuple(_core.activation_formulas())
LOSSES = (None, *(name for name in _core.loss_names() if name not in LOSSES_WITH_PARAMETERS))
LARGEST_SEED = 2**64 - 1
check_threads = optional(partial(integer, low=1, high=2**16))


def _dtype(name: str, dtype: Any) -> str:
    with suppress(TypeError, ValueError, SyntaxError):  # what NumPy cannot read is refused below
        dtype = None if dtype is None else np.dtype(dtype).name
    return choice(name, dtype, _core.DTYPES)


def _seed(name: str, seed: object) -> int:
    return int.from_bytes(os.urandom(8)) if seed is None else integer(name, seed, 0, LARGEST_SEED)


def _flag_or_auto(name: str, value: object) -> bool | str:
    return choice(name, value, ["auto"]) if isinstance(value, str) else flag(name, value)


# The arguments that go to C under their own names, each with the check of its type.
Check = Callable[[str, Any], object]
OF_NETWORK: dict[str, Check] = {
    "weight_decay": number,
    "decay_biases": flag,
    "clip_norm": optional(number),
    "init": partial(choice, options=_core.INITS),
    "scale": partial(choice, options=_core.SCALES),
    "scale_targets": _flag_or_auto,
    "scale_window": optional(partial(integer, low=2)),
    "missing": flag,
    "replay": partial(integer, low=0, high=2**20),
    "replay_window": optional(partial(integer, low=1, high=2**40)),
    "dtype": _dtype,
    "precision": partial(choice, options=_core.PRECISIONS),
    "steady": flag,
    "seed": _seed,
    "threads": check_threads,
}
BY_TYPE: dict[type, Check] = {bool: flag, int: partial(integer, low=0), float: number}


def flatten(sizes: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for `Network(sizes, **given)`, with their types checked."""
    settings, layers = flatten_sizes(sizes)
    activated = [settings["layers"][i] for i, layer in enumerate(layers) if layer.is_activated]
    units = [*_per_hidden_layer("hidden", given["hidden"], len(activated) - 1), given["output"]]
    rates = _per_hidden_layer("dropout", given["dropout"], len(activated) - 1)
    if len(activated) == 1:  # unused here, but a mistake in them is still a mistake
        _check_unused(given["hidden"], given["dropout"])
    activations = [_activation_name(unit) for unit in units]
    dropout = [number("dropout", rate) for rate in rates]
    for layer, activation, rate in zip(activated, activations, [*dropout, 0], strict=True):
        layer.update(activation=activation, dropout=rate)
    loss, optimizer = given["loss"], SGD() if given["optimizer"] is None else given["optimizer"]
    parts = [part for part in (*layers, *units, loss, optimizer) if isinstance(part, Extension)]
    flat = {
        **settings,
        **_flatten_loss(loss),
        **_flatten_optimizer(optimizer),
        **{name: check(name, given[name]) for name, check in OF_NETWORK.items()},
        "extensions": distinct(parts),
        # For errors to quote.
        "activations": activations,
        "dropout": dropout,
    }
    # In C a name means the extension, if there is one.
    used = [*(layer.kind for layer in layers), *activations, flat["loss"], flat["optimizer"]]
    for name in {part.name for part in parts}:
        if used.count(name) > sum(part.name == name for part in parts):
            raise ValueError(
                f"expected an extension not to share the name {name!r} with a built-in"
            )
    return flat


def unflatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments that would make a network with these settings."""
    by_name = {extension.name: extension for extension in settings["extensions"]}
    layers = [each for each in settings["layers"] if KINDS.get(each["kind"], Layer).is_activated]
    *hidden, output = (by_name.get(layer["activation"], layer["activation"]) for layer in layers)
    return {
        "hidden": _one_if_alike(hidden, "relu"),
        "output": output,
        "loss": by_name.get(settings["loss"]) or _built_in_loss(settings),
        "optimizer": by_name.get(settings["optimizer"]) or _built_in_optimizer(settings),
        "dropout": _one_if_alike([layer["dropout"] for layer in layers[:-1]], 0.0),
        **{name: settings[name] for name in OF_NETWORK},
    }


def _built_in_loss(settings: Mapping[str, Any]) -> object:
    kind = LOSSES_WITH_PARAMETERS.get(settings["loss"])
    return kind(settings["loss_parameters"]) if kind else settings["loss"]


def _built_in_optimizer(settings: Mapping[str, Any]) -> object:
    kind = OPTIMIZERS[settings["optimizer"]]
    optimizer = kind(**{field.name: settings[field.name] for field in fields(kind)})
    if isinstance(optimizer, SGD) and optimizer.momentum == _adaptive_momentum(optimizer.nesterov):
        return replace(optimizer, momentum=None) if settings["adaptive"] else optimizer
    return optimizer


@cache
def _adaptive_momentum(nesterov: bool) -> float:
    """What the C library makes of `momentum=None`."""
    probe, layer = _core.Core(), {"units": 1, "activation": "linear"}
    probe._create({"inputs": 1, "layers": [layer], "nesterov": nesterov, "extensions": ()})
    return float(probe._describe()["momentum"])


def _per_hidden_layer(name: str, value: Any, layers: int) -> list[Any]:
    if not is_sequence(value):
        return [value] * layers
    if len(value) != layers:
        raise ValueError(
            f"expected {name} to have one entry per hidden layer ({layers}); got {len(value)}. "
            "Only Conv and dense layers count"
        )
    return list(value)


def _one_if_alike(values: list[Any], otherwise: object) -> object:
    if not values:
        return otherwise
    return values[0] if values.count(values[0]) == len(values) else values


def _check_unused(hidden: object, dropout: object) -> None:
    if not is_sequence(hidden):
        _activation_name(hidden)
    if not is_sequence(dropout) and not 0 <= number("dropout", dropout) < 1:
        raise ValueError(f"expected a dropout of at least 0 and below 1; got {dropout}")


def _activation_name(unit: Any) -> str:
    return unit.name if isinstance(unit, Activation) else choice("an activation", unit, ACTIVATIONS)


def _flatten_loss(loss: object) -> dict[str, object]:
    for name, kind in LOSSES_WITH_PARAMETERS.items():
        if isinstance(loss, kind):
            return {"loss": name, "loss_parameters": np.ravel(astuple(loss)).tolist()}
    return {"loss": loss.name if isinstance(loss, Loss) else choice("loss", loss, LOSSES)}


def _flatten_optimizer(optimizer: object) -> dict[str, object]:
    if isinstance(optimizer, Optimizer):
        return {"optimizer": optimizer.name, "learning_rate": optimizer.learning_rate}
    if not isinstance(optimizer, BuiltInOptimizer):
        built_in = ", ".join(f"cmlp.{kind.__name__}(...)" for kind in OPTIMIZERS.values())
        raise TypeError(
            f"expected optimizer to be {built_in} or a cmlp.Optimizer; got {optimizer!r}"
        )
    types = {"learning_rate": float, **_core.optimizer_types(optimizer.kind)}
    flat: dict[str, object] = {"optimizer": optimizer.kind}
    for field in fields(optimizer):
        check = BY_TYPE[types[field.name]]
        check = optional(check) if field.default is None else check
        flat[field.name] = check(field.name, getattr(optimizer, field.name))
    return flat
