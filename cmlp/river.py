"""Multi-layer perceptrons for River: dicts in, with features and classes that come and go."""

from __future__ import annotations

import abc
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._checks import integer, require
from cmlp._extensions import Activation, Loss, Optimizer
from cmlp._network import Network
from cmlp._optimizers import SGD, Adam
from cmlp._stream import Stream

if TYPE_CHECKING:
    from river import base
    from river.base.typing import ClfTarget

    Features = dict[Hashable, Any]
else:
    base = require("river.base", "river")

__all__ = ["Classifier", "Regressor"]

_OPTIMIZER = Adam(0.003, beta1=0.5, beta2=0.99)
_BIAS_RANGE = 2.0  # standard deviations of an input


class _Estimator(base.Estimator):
    """The parameters, and a network that is made at the first sample and grows with the stream."""

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (32, 32),
        *,
        activation: str | Activation | Sequence[str | Activation] | None = None,
        loss: str | Loss | None = None,
        optimizer: SGD | Adam | Optimizer | None = None,
        weight_decay: float = 0.001,
        dropout: float | Sequence[float] = 0.0,
        replay: int = 7,
        window: int = 1000,
        scale: str | None = "standard",
        dtype: str = "float32",
        seed: int | None = None,
    ) -> None:
        if not isinstance(hidden_sizes, Sequence):
            raise TypeError(f"expected hidden_sizes such as (32, 32); got {hidden_sizes!r}")
        self.hidden_sizes = list(hidden_sizes)  # River's `clone` fails on an empty tuple.
        self.activation = activation
        self.loss = loss
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.replay = integer("replay", replay, 0, 2**20)
        self.window = integer("window", window, 2, 2**40)
        self.scale = scale
        self.dtype = dtype
        self.seed = seed

        self.network: Network | None = None
        self._labels: dict[ClfTarget, int] = {}  # a classifier's output for each
        self._shape = (0, 0)  # the network's inputs and outputs
        self._seed = self._new_network(1, 2, seed).seed  # This also checks the settings.
        self._stream = Stream(self.window, self.replay, scale in ("standard", "minmax"), self._seed)

    @property
    def columns(self) -> dict[Hashable, int]:
        """Which of the network's inputs holds each feature's value."""
        return dict(self._stream.columns)

    @abc.abstractmethod
    def _output_settings(self) -> dict[str, Any]: ...

    def _new_network(self, inputs: int, outputs: int, seed: int | None) -> Network:
        # A bounded last layer keeps an outlier in x from becoming one in the prediction.
        usual = [*["silu"] * len(self.hidden_sizes), "tanh"][1:]
        output = self._output_settings()
        scales = self.scale is not None or output.get("scale_targets")
        return Network(
            [inputs, *self.hidden_sizes, outputs],
            hidden=usual if self.activation is None else self.activation,
            loss=self.loss,
            optimizer=_OPTIMIZER if self.optimizer is None else self.optimizer,
            weight_decay=self.weight_decay,
            dropout=self.dropout,
            scale=self.scale,
            scale_window=self.window * (1 + self.replay) if scales else None,
            dtype=self.dtype,
            seed=seed,
            **output,
        )

    def _first_network(self, inputs: int, outputs: int) -> Network:
        """It predicts the mean target, and its first layer bends all over the data, where zero
        biases would put every bend at the data's centre."""
        network = self._new_network(inputs, outputs, self._seed)
        weights, biases = list(network.weights), list(network.biases)
        spread = np.random.default_rng(self._seed).uniform(-1, 1, len(biases[0]))
        biases[0] = _BIAS_RANGE * spread
        weights[-1], biases[-1] = np.zeros_like(weights[-1]), np.zeros_like(biases[-1])
        network.weights, network.biases = weights, biases
        return network

    def _learn(self, x: Features, target: float, weight: float, outputs: int) -> None:
        stream = self._stream
        sample = stream.admit(x, target, weight)
        shape = stream.width, outputs
        if self.network is None:
            self.network, self._shape = self._first_network(*shape), shape
        elif shape != self._shape:
            grown = shape[0], max(outputs, self._shape[1])
            self.network.grow(grown[0] - self._shape[0], grown[1] - self._shape[1])
            self._shape = grown
        inputs, targets, weights = stream.batch(sample)
        self.network.step(inputs, targets, sample_weight=weights)
        stream.remember(sample)

    def _predict(self, x: Features) -> list[float]:
        """The network's outputs: none before the first sample."""
        row = self._stream.row(x)
        outputs: list[float] = [] if self.network is None else self.network.predict(row).tolist()
        return outputs


class Classifier(_Estimator, base.Classifier):
    """A multi-layer perceptron for any number of classes, which may appear at any time.

    Args:
        hidden_sizes: The units of each hidden layer. `()` makes a linear model.
        activation: As `Network`'s `hidden`. By default SiLU, and tanh in the last hidden layer.
        loss: As for `Network`. By default cross-entropy.
        optimizer: One of cmlp's, not River's. By default `Adam(0.003, beta1=0.5, beta2=0.99)`.
        weight_decay: As for `Network`.
        dropout: As for `Network`.
        replay: How many recent samples, drawn at random, join each new one in its update.
        window: How many samples count as recent, for replay and for scaling.
        scale: With `"standard"` or `"minmax"`, a missing feature is unknown: it takes its mean,
            and the network is told so. With `"maxabs"` or `None`, it is zero.
        dtype: `"float32"` or `"float64"`.
        seed: Fixes the initial weights, the replay and the dropout.

    Attributes:
        network: The `Network`, or `None` before the first sample.
    """

    @property
    def classes(self) -> list[ClfTarget]:
        """The labels seen so far, in the order of the network's outputs."""
        return list(self._labels)

    @property
    def _multiclass(self) -> bool:
        return True

    def _output_settings(self) -> dict[str, Any]:
        return {"output": "softmax"}

    def learn_one(self, x: Features, y: ClfTarget, w: float = 1.0) -> None:
        """Learn from the features `x` and the label `y`, with the weight `w`."""
        labels = self._labels
        index = labels.get(y)
        if index is not None:
            self._learn(x, index, w, self._shape[1])
        elif y is None or y != y:
            raise ValueError(f"expected y to be a label; got the missing value {y!r}")
        else:
            self._learn(x, len(labels), w, max(2, len(labels) + 1))  # A softmax needs two outputs.
            labels[y] = len(labels)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[ClfTarget, float]:
        """The probability of each label seen so far."""
        labels = self._labels
        shares = self._predict(x)[: len(labels)]
        total = sum(shares)  # River expects a sum of 1 in double precision.
        return {label: share / total for label, share in zip(labels, shares, strict=True)}


class Regressor(_Estimator, base.Regressor):
    """A multi-layer perceptron for one real target, of any scale.

    It takes the arguments of `Classifier`. Its `loss` is by default the squared error;
    `"huber"` and `"absolute_error"` heed outliers less.

    Attributes:
        network: The `Network`, or `None` before the first sample.
    """

    def _output_settings(self) -> dict[str, Any]:
        return {"scale_targets": True}

    def learn_one(self, x: Features, y: float, w: float = 1.0) -> None:
        """Learn from the features `x` and the target `y`, with the weight `w`."""
        self._learn(x, y, w, 1)

    def predict_one(self, x: Features) -> float:
        """The predicted target: 0 before the first sample."""
        outputs = self._predict(x)
        return outputs[0] if outputs else 0.0
