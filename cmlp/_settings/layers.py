"""The built-in kinds of layer. These are settings only: the parameters live in the network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

from cmlp._base.checks import choice, integer

Shape = tuple[int, ...]
Pair = tuple[int, int]
Fields = Mapping[str, Any]  # of C's cmlp_layer, as cmlp/_core/config.pyx names them

KINDS: dict[str, type[BuiltIn]] = {}  # by their names in C


class BuiltIn:
    """What a kind of layer tells the rest of the package. Naming a `kind` registers it."""

    kind: ClassVar[str]
    is_activated: ClassVar[bool] = False  # whether `hidden` and `dropout` apply
    needs_image: ClassVar[bool] = False
    flattens: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    def fields(self) -> Fields:
        return {}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        return cls()

    def split(self, units: int, fan_in: int) -> tuple[Shape, int]:
        """Its weights' shape, and how many biases follow. Without a fan-in, C has only `units`."""
        return ((units, fan_in), units) if fan_in else ((units,), 0)


@dataclass(frozen=True)
class Dense(BuiltIn):
    """What a number in `sizes` stands for. It flattens an image, channels last."""

    kind = "dense"
    is_activated = flattens = True
    units: int

    def fields(self) -> Fields:
        return {"units": self.units}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        return cls(fields["units"])


@dataclass(frozen=True, init=False)
class Conv(BuiltIn):
    """A convolution, as PyTorch's `Conv2d`. Its weights are `(out, height, width, in)`.

    Args:
        channels: How many it makes.
        kernel: The size of its window: a number, or `(height, width)`.
        stride: How far the window moves: a number or a pair.
        padding: `"valid"` keeps the window inside the image. `"same"` adds zeros so as to keep
            the image's size, any odd one below and on the right, and needs a stride of 1.
    """

    kind = "conv"
    is_activated = needs_image = True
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
            start = f"Conv({channels}, {kernel}"
            raise ValueError(
                f"expected a stride of 1 with padding='same'; got {stride}. To shrink the image, "
                f"write {start}, padding='same'), MaxPool({stride}) or {start}, stride={stride})"
            )

    @property
    def margins(self) -> tuple[Pair, Pair]:
        """The zeros added: `(above, below), (left, right)`."""
        height, width = self.kernel if self.padding == "same" else (1, 1)
        return ((height - 1) // 2, height // 2), ((width - 1) // 2, width // 2)

    def fields(self) -> Fields:
        pairs = _to_fields("kernel", self.kernel) | _to_fields("stride", self.stride)
        return {"units": self.channels, "padding": self.padding, **pairs}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        kernel, stride = _from_fields("kernel", fields), _from_fields("stride", fields)
        return cls(fields["units"], kernel, stride=stride, padding=fields["padding"])

    def split(self, units: int, fan_in: int) -> tuple[Shape, int]:
        return (units, *self.kernel, fan_in // (self.kernel[0] * self.kernel[1])), units


@dataclass(frozen=True, init=False)
class Pool(BuiltIn):
    """One number for each channel of each window. Windows do not overlap."""

    needs_image = True
    size: Pair

    def __init__(self, size: int | Pair) -> None:
        vars(self).update(size=_pair("size", size))

    def fields(self) -> Fields:
        return _to_fields("kernel", self.size)

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        return cls(_from_fields("kernel", fields))


class MaxPool(Pool):
    """The largest value of each window, as PyTorch's `MaxPool2d`.

    Args:
        size: A number, or `(height, width)`. Rows and columns that fill no window are dropped.
    """

    kind = "max_pool"


class AveragePool(Pool):
    """The mean of each window, as PyTorch's `AvgPool2d`. `size` is as for `MaxPool`."""

    kind = "average_pool"


@dataclass(frozen=True)
class LayerNorm(BuiltIn):
    """Standardises each sample's values, then applies a gain and a bias to each, as PyTorch's
    `LayerNorm` with an epsilon of 1e-5. Put it after a dense layer, whose activation comes first.
    It flattens an image. `decay_biases=False` spares its gains too.
    """

    kind = "layer_norm"
    flattens = True

    def split(self, units: int, fan_in: int) -> tuple[Shape, int]:
        return (units // 2,), units // 2


def _to_fields(name: str, pair: Pair) -> dict[str, int]:
    return {f"{name}[0]": pair[0], f"{name}[1]": pair[1]}


def _from_fields(name: str, fields: Fields) -> Pair:
    return fields[f"{name}[0]"] or 1, fields[f"{name}[1]"] or 1


def _pair(name: str, value: Any) -> Pair:
    both = value if isinstance(value, tuple | list) else (value, value)
    if len(both) != 2:
        raise ValueError(f"expected {name} to be a number or (height, width); got {value!r}")
    return integer(name, both[0], 1), integer(name, both[1], 1)
