"""The built-in optimizers. These are settings only: the state lives in the network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from cmlp._base.checks import flag, optional

PLAIN_MOMENTUM = 0.9

OPTIMIZERS: dict[str, type[BuiltInOptimizer]] = {}  # by their names in C


@dataclass(frozen=True)
class BuiltInOptimizer:
    """Its fields are the settings that C describes, and the rate. Naming a `kind` registers it."""

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            OPTIMIZERS[cls.kind] = cls


@dataclass(frozen=True)
class SGD(BuiltInOptimizer):
    """Gradient descent: `v = momentum * v + g`, then `w -= learning_rate * v`.

    Attributes:
        learning_rate: `None` is the default rate of adaptive steps.
        momentum: From 0, which keeps no velocity, to just below 1. `None` is 0.9 for plain SGD,
            and leaves it to cmlp for adaptive SGD.
        nesterov: Step along `g + momentum * v` instead of `v`.
        adaptive: Size each input's and each unit's steps by its own recent gradients. `None` does
            so unless a rate is given.
    """

    kind = "sgd"
    learning_rate: float | None = None
    momentum: float | None = None
    nesterov: bool = False
    adaptive: bool | None = None

    def __post_init__(self) -> None:
        """Settings that mean the same are made equal."""
        has_rate = self.learning_rate is not None
        if optional(flag)("adaptive", self.adaptive) is False and not has_rate:
            raise ValueError("expected a learning_rate with adaptive=False; got None")
        if self.adaptive != has_rate:
            vars(self)["adaptive"] = None
        if self.momentum is None and has_rate and not self.adaptive:
            vars(self)["momentum"] = PLAIN_MOMENTUM

    def __repr__(self) -> str:
        shown = (f"{k}={v!r}" for k, v in vars(self).items() if v != getattr(SGD, k))
        return f"SGD({', '.join(shown)})"


@dataclass(frozen=True)
class Adam(BuiltInOptimizer):
    """Adam, as PyTorch documents it. Weight decay is part of its gradient.

    Attributes:
        learning_rate: About the most that a weight moves in a step.
        beta1: How much of the mean gradient is kept at each step.
        beta2: How much of the mean squared gradient is kept.
        epsilon: Added to the root of that mean before dividing by it.
    """

    kind = "adam"
    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


class AdamW(Adam):
    """Adam with decoupled weight decay, as in PyTorch. It takes `Adam`'s arguments.

    Before each step the weights shrink by the share `learning_rate * weight_decay`, where the
    decay is the network's, and so 0 unless you give one.
    """

    kind = "adamw"


@dataclass(frozen=True)
class Kalman(BuiltInOptimizer):
    """A Kalman filter for each layer. On a stream it needs fewer samples than SGD, and it knows how
    sure it is: see `Network.predict_std` and `Network.predict_interval`.

    It needs no rate, though `Network.learning_rate`, which starts at 1, multiplies its steps. It
    learns a mini-batch a row at a time.

    Attributes:
        memory: About how many samples count. `None` follows the errors, and `math.inf` never
            forgets.
        delay: How many samples late the answers come, which its intervals allow for.
    """

    kind = "kalman"
    memory: float | None = None
    delay: int = 0
