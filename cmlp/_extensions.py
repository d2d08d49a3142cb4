"""Activations, losses and optimizers of your own, as C functions."""

from typing import Any

import numpy as np


class Extension:
    name: str
    dtype: np.dtype[Any]
    _addresses: dict[str, int]


class Activation(Extension):
    pass


class Loss(Extension):
    pass


class Optimizer(Extension):
    learning_rate: float
    slots: int

    def _settings(self) -> dict[str, object]:
        return {"optimizer": self.name, "learning_rate": self.learning_rate}
