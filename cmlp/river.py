"""Multi-layer perceptrons for River: dicts in, with features and classes that come and go."""

from __future__ import annotations

import abc
import sys
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.checks import integer, require
from cmlp._core import stream
from cmlp._network import Network
from cmlp._settings.extensions import Activation, Loss, Optimizer
from cmlp._settings.optimizers import SGD, Adam

if TYPE_CHECKING:
    from river import base
    from river.base.typing import ClfTarget

    Features = dict[Hashable, Any]
else:
    base = require("river.base", "river")

__all__ = ["Classifier", "Regressor"]
sys.modules["cmlp._stream"] = stream  # as pickles of 0.1.0 name it

_OPTIMIZER = Adam(0.005, beta1=0.5, beta2=0.99)
_BIAS_RANGE = 2.0
# A batch's gradient is a mean, so it would count as only one sample's. Adam's steps are bounded and
# can take a heavier batch; other optimizers' rates would have to fall to match.
_ADAM_REPLAY_WEIGHT = 16.0


class _Estimator(base.Estimator):
    """The parameters, and a network that is made at the first sample and grows with the stream."""

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (32, 16),
        *,
        activation: str | Activation | Sequence[str | Activation] | None = None,
        loss: str | Loss | None = None,
        optimizer: SGD | Adam | Optimizer | None = None,
        weight_decay: float = 0.001,
        dropout: float | Sequence[float] = 0.0,
        replay: int = 4,
        window: int = 1000,
        scale: str | None = "standard",
        dtype: str = "float32",
        seed: int | None = None,
    ) -> None:
        if not isinstance(hidden_sizes, Sequence):
            raise TypeError(f"expected hidden_sizes such as (32, 16); got {hidden_sizes!r}")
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

        self._labels: dict[ClfTarget, int] = {}  # a classifier's output for each
        self._seed = self._new_network(1, 2, seed).seed  # This also checks the settings.
        self._stream = stream.Stream(
            window=self.window,
            replay=self.replay,
            replay_weight=_ADAM_REPLAY_WEIGHT if isinstance(optimizer, Adam | None) else 1.0,
            imputes=scale in ("standard", "minmax"),
            seed=self._seed,
        )

    @property
    def network(self) -> Network | None:
        """The network itself, or `None` before the first sample."""
        network: Network | None = self._stream.network
        return network

    @property
    def columns(self) -> dict[Hashable, int]:
        """Which of the network's inputs holds each feature's value."""
        return dict(self._stream.columns)

    @abc.abstractmethod
    def _task_settings(self) -> dict[str, Any]: ...

    def _new_network(self, inputs: int, outputs: int, seed: int | None) -> Network:
        settings = self._task_settings()
        if self.activation is not None:
            settings["hidden"] = self.activation
        scales = self.scale is not None or settings.get("scale_targets")
        return Network(
            [inputs, *self.hidden_sizes, outputs],
            loss=self.loss,
            optimizer=_OPTIMIZER if self.optimizer is None else self.optimizer,
            weight_decay=self.weight_decay,
            dropout=self.dropout,
            scale=self.scale,
            scale_window=self.window * (1 + self.replay) if scales else None,
            dtype=self.dtype,
            seed=seed,
            **settings,
        )

    def _first_network(self, inputs: int, outputs: int) -> Network:
        network = self._new_network(inputs, outputs, self._seed)
        # It starts from even odds, or from the mean target, and not from a random guess.
        network.weights = [*network.weights[:-1], np.zeros_like(network.weights[-1])]
        if self.hidden_sizes:
            # Zero biases would put every unit's bend at the centre of the data.
            rng = np.random.default_rng(self._seed)
            spread = rng.uniform(-_BIAS_RANGE, _BIAS_RANGE, self.hidden_sizes[0])
            network.biases = [spread, *network.biases[1:]]
        return network


class Classifier(_Estimator, base.Classifier):
    """A multi-layer perceptron for any number of classes, which may appear at any time.

    Args:
        hidden_sizes: The units of each hidden layer. `()` makes a linear model.
        activation: As `Network`'s `hidden`. By default SiLU.
        loss: As for `Network`. By default cross-entropy.
        optimizer: One of cmlp's, not River's. By default `Adam(0.005, beta1=0.5, beta2=0.99)`.
        weight_decay: As for `Network`.
        dropout: As for `Network`.
        replay: How many recent samples are learned again for each new one. 0 turns that off.
        window: How many samples count as recent, for replay and for scaling.
        scale: With `"standard"` or `"minmax"`, a missing feature is unknown: it takes its mean,
            and the network is told so. With `"maxabs"` or `None`, it is zero.
        dtype: `"float32"` or `"float64"`.
        seed: Fixes the initial weights, the replay and the dropout.
    """

    @property
    def classes(self) -> list[ClfTarget]:
        """The labels seen so far, in the order of the network's outputs."""
        return list(self._labels)

    @property
    def _multiclass(self) -> bool:
        return True

    def _task_settings(self) -> dict[str, Any]:
        return {"hidden": "silu", "output": "softmax"}

    def learn_one(self, x: Features, y: ClfTarget, w: float = 1.0) -> None:
        """Learn from the features `x` and the label `y`, with the weight `w`."""
        labels = self._labels
        index = labels.get(y)
        if index is not None:
            self._stream.learn(x, index, w, 2, self._first_network)
        elif y is None or y != y:
            raise ValueError(f"expected y to be a label; got the missing value {y!r}")
        else:
            outputs = max(2, len(labels) + 1)  # A softmax needs two.
            self._stream.learn(x, len(labels), w, outputs, self._first_network)
            labels[y] = len(labels)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[ClfTarget, float]:
        """The probability of each label seen so far."""
        return self._stream.probabilities(x, self._labels)


class Regressor(_Estimator, base.Regressor):
    """A multi-layer perceptron for one real target, of any scale.

    It takes the arguments of `Classifier`. By default its last hidden layer is tanh, and its
    `loss` is the squared error; `"huber"` and `"absolute_error"` heed outliers less.
    """

    def _task_settings(self) -> dict[str, Any]:
        # A bounded last layer keeps an outlier in x from becoming one in the prediction.
        hidden = [*["silu"] * len(self.hidden_sizes), "tanh"][1:]
        return {"hidden": hidden, "scale_targets": True}

    def learn_one(self, x: Features, y: float, w: float = 1.0) -> None:
        """Learn from the features `x` and the target `y`, with the weight `w`."""
        self._stream.learn(x, y, w, 1, self._first_network)

    def predict_one(self, x: Features) -> float:
        """The predicted target: 0 before the first sample."""
        outputs = self._stream.predict(x)
        return outputs[0] if outputs else 0.0
