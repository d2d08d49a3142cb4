"""Between `Network`'s `sizes` and the C library's layers, whose shapes C works out."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cmlp import _core
from cmlp._base.checks import integer, is_sequence
from cmlp._settings.extensions import Extension, Layer
from cmlp._settings.layers import KINDS, BuiltIn, Dense, Shape

Kind = BuiltIn | Layer
Size = int | Shape | Kind


class Placed(NamedTuple):
    """A layer in its place. One sample is flat, `(units,)`, or `(height, width, channels)`."""

    layer: Kind
    inputs: Shape
    outputs: Shape
    weights: Shape | None  # None without parameters
    biases: int


def flatten_sizes(sizes: Any) -> tuple[dict[str, Any], list[Kind]]:
    """The settings that give the inputs and the layers; and the layers themselves."""
    if not is_sequence(sizes):
        raise TypeError(f"expected sizes to be a list such as [784, 128, 10]; got {sizes!r}")
    if len(sizes) < 2:
        raise ValueError(f"expected at least two sizes, the inputs and the outputs; got {sizes!r}")
    layers = [size if isinstance(size, Kind) else Dense(_units(size)) for size in sizes[1:]]
    if not isinstance(layers[-1], Dense):
        raise ValueError(f"expected sizes to end in the number of outputs; got {layers[-1]!r}")
    settings: dict[str, Any] = {
        **_input_fields(sizes[0]),
        "layers": [{"kind": layer.kind, **layer.fields()} for layer in layers],
        "extensions": distinct(layer for layer in layers if isinstance(layer, Layer)),
        "sizes": list(sizes),  # for errors to quote
    }
    for fields, (layer, inputs, *_) in zip(settings["layers"], plan(settings), strict=True):
        if isinstance(layer, Layer):
            fields["initial"] = layer.initial(math.prod(inputs))
            fields["parameters"] = len(fields["initial"])
    # A strip with many channels is legitimate, so this cannot be an error.
    spans_rows = any(fields.get("kernel[0]", 1) > 1 for fields in settings["layers"])
    if spans_rows and (advice := _if_channels_first(settings)):
        warnings.warn(f"check sizes[0]{advice}", stacklevel=4)
    return settings, layers


def distinct(extensions: Iterable[Extension]) -> tuple[Extension, ...]:
    by_name: dict[str, Extension] = {}
    for extension in extensions:
        if by_name.setdefault(extension.name, extension) is not extension:
            raise ValueError(
                f"expected a name that no other extension has; got {extension.name!r} twice. "
                "One object can serve in several places"
            )
    return tuple(by_name.values())


def sizes_of(settings: Mapping[str, Any]) -> tuple[Size, ...]:
    shape = _input_shape(settings)
    first = shape[0] if len(shape) == 1 else shape[:2] if shape[2] == 1 else shape
    return first, *(each.units if isinstance(each, Dense) else each for each in _layers(settings))


def plan(settings: dict[str, Any]) -> list[Placed]:
    """Each layer of these settings with its shapes, or an error that names the one at fault."""
    shapes, inputs, placed = iter(_core.layer_shapes(settings)), _input_shape(settings), []
    for position, layer in enumerate(_layers(settings), 1):
        if layer.needs_image and len(inputs) == 1:
            fault = f"expected an image, as in [(28, 28), ...]; got {inputs[0]} flat values"
            raise ValueError(f"at sizes[{position}], {layer}: {fault}")
        if (shape := next(shapes, None)) is None:
            fault = f"does not fit its input of {inputs}{_if_channels_first(settings)}"
            raise ValueError(f"at sizes[{position}], {layer} {fault}")
        outputs: Shape = shape["height"], shape["width"], shape["channels"]
        if layer.flattens or len(inputs) == 1:
            outputs = (math.prod(outputs),)
        placed.append(Placed(layer, inputs, outputs, *_parameters(layer, shape)))
        inputs = outputs
    return placed


def check_own_layers(settings: dict[str, Any]) -> None:
    """A `Layer` that only shares its name with a saved one would read beyond its arrays."""
    for fields, (layer, inputs, *_) in zip(settings["layers"], plan(settings), strict=True):
        if isinstance(layer, Layer):
            given = len(layer.initial(math.prod(inputs))), layer.outputs
            if given != (saved := (fields["parameters"], fields["units"] or None)):
                raise ValueError(
                    f"expected {layer} to have {saved[0]} parameters and outputs={saved[1]}, as "
                    f"when it was saved; got {given[0]} and outputs={given[1]}"
                )


def _parameters(layer: Kind, shape: Mapping[str, int]) -> tuple[Shape | None, int]:
    if not (units := shape["units"]):
        return None, 0
    return ((units,), 0) if isinstance(layer, Layer) else layer.split(units, shape["fan_in"])


def _layers(settings: Mapping[str, Any]) -> list[Kind]:
    own = {extension.name: extension for extension in settings["extensions"]}
    return [
        own.get(fields["kind"]) or KINDS[fields["kind"]].from_fields(fields)
        for fields in settings["layers"]
    ]


def _units(size: object) -> int:
    return integer("each size", size, 1)


def _input_fields(first: Any) -> dict[str, int]:
    if isinstance(first, Kind):
        raise TypeError(f"expected sizes to start with the inputs, as in [(28, 28), {first}, ...]")
    if not is_sequence(first):
        return {"inputs": _units(first), "height": 0, "width": 0}
    if len(first) not in (2, 3):
        raise ValueError(
            f"expected a shape of (height, width) or (height, width, channels); got {first!r}. "
            "A signal is (length, 1, channels)"
        )
    shape = [_units(length) for length in first]
    return {"inputs": _units(math.prod(shape)), "height": shape[0], "width": shape[1]}


def _if_channels_first(settings: Mapping[str, Any]) -> str:
    """A sentence of advice, if the shape has a picture's few channels first and its sides after."""
    first, *rest = shape = _input_shape(settings)
    if not rest or first > 4 or min(rest) < 8:
        return ""
    return (
        f". Channels come last, so {shape} has a height of {first} and {rest[1]} channels. If "
        f"yours come first, write {(*rest, first)} and pass np.moveaxis(X, -3, -1)"
    )


def _input_shape(settings: Mapping[str, Any]) -> Shape:
    inputs, height, width = settings["inputs"], settings["height"], settings["width"]
    if not height and not width:
        return (inputs,)
    height, width = height or 1, width or 1
    return height, width, inputs // (height * width)
