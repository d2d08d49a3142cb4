"""The kinds of layer. These are settings only: the parameters live in the network.

Between layers, one sample is flat, `(units,)`, or an image, `(height, width, channels)`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

from cmlp._base.checks import choice, integer

Shape = tuple[int, ...]
Pair = tuple[int, int]


@dataclass(frozen=True)
class Dense:
    """What a number in `sizes` stands for. It flattens an image, channels last."""

    kind: ClassVar[str] = "dense"
    units: int

    def shapes(self, inputs: Shape) -> tuple[Shape, Shape | None]:
        """The shapes of the outputs and of any weights."""
        return (self.units,), (self.units, math.prod(inputs))


@dataclass(frozen=True, init=False)
class Conv:
    """A convolution, as PyTorch's `Conv2d`. Its weights are `(out, height, width, in)`.

    Args:
        channels: How many it makes.
        kernel: The size of its window: a number, or `(height, width)`.
        stride: How far the window moves: a number or a pair.
        padding: `"valid"` keeps the window inside the image. `"same"` adds zeros so as to keep
            the image's size, any odd one below and on the right, and needs a stride of 1.
    """

    kind: ClassVar[str] = "conv"
    channels: int
    kernel: Pair
    _: KW_ONLY
    stride: Pair
    padding: str

    def __init__(
        self, channels: int, kernel: int | Pair, *, stride: int | Pair = 1, padding: str = "valid"
    ) -> None:
        vars(self).update(
            channels=integer("channels", channels, 1),
            kernel=_pair("kernel", kernel),
            stride=_pair("stride", stride),
            padding=choice("padding", padding, ("valid", "same")),
        )
        if self.padding == "same" and self.stride != (1, 1):
            raise ValueError(f"expected a stride of 1 with padding='same'; got {stride}")

    @property
    def margins(self) -> tuple[Pair, Pair]:
        """The zeros added: `(above, below), (left, right)`."""
        height, width = self.kernel if self.padding == "same" else (1, 1)
        return ((height - 1) // 2, height // 2), ((width - 1) // 2, width // 2)

    def shapes(self, inputs: Shape) -> tuple[Shape, Shape | None]:
        positions = _positions(inputs, self.kernel, self.stride, self.margins)
        return (*positions, self.channels), (self.channels, *self.kernel, inputs[2])


@dataclass(frozen=True, init=False)
class Pool:
    """One number for each channel of each window. Windows do not overlap."""

    kind: ClassVar[str]
    size: Pair

    def __init__(self, size: int | Pair) -> None:
        vars(self).update(size=_pair("size", size))

    def shapes(self, inputs: Shape) -> tuple[Shape, Shape | None]:
        return (*_positions(inputs, self.size, self.size, ((0, 0), (0, 0))), inputs[2]), None


class MaxPool(Pool):
    """The largest value of each window, as PyTorch's `MaxPool2d`.

    Args:
        size: A number, or `(height, width)`. Rows and columns that fill no window are dropped.
    """

    kind = "max_pool"


class AveragePool(Pool):
    """The mean of each window, as PyTorch's `AvgPool2d`. `size` is as for `MaxPool`."""

    kind = "average_pool"


Kind = Dense | Conv | Pool


class Placed(NamedTuple):
    """A layer in its place in a network, with the shapes that follow from that."""

    layer: Kind
    inputs: Shape
    outputs: Shape
    weights: Shape | None  # its first axis is also the biases'


def plan(sizes: Sequence[Any]) -> list[Placed]:
    """The layers for `sizes`: a number of inputs or an image's shape, then numbers and layers."""
    shape = (sizes[0],) if isinstance(sizes[0], int) else (*sizes[0], 1)[:3]
    placed = []
    for position, size in enumerate(sizes[1:], 1):
        layer = Dense(size) if isinstance(size, int) else size
        try:
            outputs, weights = layer.shapes(shape)
        except ValueError as error:
            raise ValueError(f"at sizes[{position}], {layer}: {error}") from None
        placed.append(Placed(layer, shape, outputs, weights))
        shape = outputs
    return placed


def _pair(name: str, value: Any) -> Pair:
    both = value if isinstance(value, tuple | list) else (value, value)
    if len(both) != 2:
        raise ValueError(f"expected {name} to be a number or (height, width); got {value!r}")
    return integer(name, both[0], 1), integer(name, both[1], 1)


def _positions(image: Shape, window: Pair, stride: Pair, margins: tuple[Pair, Pair]) -> Shape:
    """How many places a window takes, down and across."""
    if len(image) != 3:
        raise ValueError(f"expected an image, as in [(28, 28), ...]; got {image[0]} flat values")
    room = [image[axis] + sum(margins[axis]) - window[axis] for axis in (0, 1)]
    if min(room) < 0:
        raise ValueError(f"expected an image of at least {window}; got {image[:2]}")
    return room[0] // stride[0] + 1, room[1] // stride[1] + 1
