"""The built-in optimizers. These are settings only: the state lives in the network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SGD:
    """Gradient descent: `v = momentum * v + g`, then `w -= learning_rate * v`.

    Attributes:
        learning_rate: `None` picks one from the architecture, the momentum, the batch size and
            the size of the data, and keeps it up to date.
        momentum: From 0, which keeps no velocity, to just below 1.
        nesterov: Step along `g + momentum * v` instead of `v`.
    """

    learning_rate: float | None = None
    momentum: float = 0.9
    nesterov: bool = False


@dataclass(frozen=True)
class Adam:
    """Adam, as PyTorch documents it. Weight decay is part of its gradient.

    Attributes:
        learning_rate: About the most that a weight moves in a step.
        beta1: How much of the mean gradient is kept at each step.
        beta2: How much of the mean squared gradient is kept.
        epsilon: Added to the root of that mean before dividing by it.
    """

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


OPTIMIZERS: dict[str, type[SGD | Adam]] = {"sgd": SGD, "adam": Adam}  # by their names in C
