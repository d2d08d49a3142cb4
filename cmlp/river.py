"""Multi-layer perceptrons for River: dicts in, with features and classes that come and go."""

from __future__ import annotations

import abc
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

from cmlp import _stream
from cmlp._base.checks import integer, require
from cmlp._core import stream
from cmlp._network import Network
from cmlp._settings.extensions import Activation, Loss, Optimizer
from cmlp._settings.optimizers import SGD, BuiltInOptimizer, Kalman

if TYPE_CHECKING:
    from river import base, proba
    from river.base.typing import ClfTarget

    Features = dict[Hashable, Any]
else:
    base, proba = require("river.base", "river"), require("river.proba", "river")

__all__ = ["Classifier", "Regressor"]

_MAX_FEATURES = 2**20
_USUAL_REPLAY = 4
_COVERAGE = 0.9  # at which a regressor's distribution is calibrated
_WIDEST = 1e30  # stands for infinity, which River's Gaussian refuses
_SIGMAS = NormalDist().inv_cdf((1 + _COVERAGE) / 2)


class _Estimator(base.Estimator):
    """The parameters, and a network that is made at the first sample and grows with the stream."""

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (64, 32),
        *,
        activation: str | Activation | Sequence[str | Activation] | None = None,
        loss: str | Loss | None = None,
        optimizer: BuiltInOptimizer | Optimizer | None = None,
        weight_decay: float = 0.0,
        dropout: float | Sequence[float] = 0.0,
        replay: int | None = None,
        window: int = 1000,
        scale: str | None = "auto",
        max_features: int = _MAX_FEATURES,
        dtype: str = "float32",
        seed: int | None = None,
    ) -> None:
        if not isinstance(hidden_sizes, Sequence):
            raise TypeError(f"expected hidden_sizes such as (64, 32); got {hidden_sizes!r}")
        self.hidden_sizes = list(hidden_sizes)  # River's `clone` fails on an empty tuple.
        self.activation = activation
        self.loss = loss
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.replay = None if replay is None else integer("replay", replay, 0, 2**20)
        self.window = integer("window", window, 2, 2**40)
        self.scale = scale
        self.max_features = integer("max_features", max_features, 1, 2**27)
        self.dtype = dtype
        self.seed = seed

        self._labels: dict[ClfTarget, int] = {}  # a classifier's output for each
        self._seed, self._knows_kalman = seed, True
        self._seed = self._new_network(1, 2).seed  # This also checks the settings.
        self._stream = stream.Stream(self._input_scale(), self.max_features)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_knows_kalman" not in state:  # saved while the default was SGD
            self._knows_kalman, self.optimizer = True, self.optimizer or SGD()
        if isinstance(old := state["_stream"], _stream.Stream):
            self.max_features = _MAX_FEATURES
            self._stream = old.migrate(self.scale, self.max_features)

    @property
    def network(self) -> Network | None:
        """The network itself, or `None` before the first sample."""
        network: Network | None = self._stream.network
        return network

    @property
    def columns(self) -> dict[Hashable, int]:
        """The network's input for each number's name, and for each `(name, category)`."""
        return self._stream.categories | self._stream.numbers

    @abc.abstractmethod
    def _task_settings(self) -> dict[str, Any]: ...

    def _input_scale(self) -> str | None:
        """Automatic scaling would do nothing under plain SGD or an `Optimizer`."""
        rule = self.optimizer
        is_plain = isinstance(rule, SGD) and rule.learning_rate is not None and not rule.adaptive
        needs_name = is_plain or isinstance(rule, Optimizer)
        return "standard" if self.scale == "auto" and needs_name else self.scale

    def _optimizer(self) -> BuiltInOptimizer | Optimizer:
        if self.optimizer is not None:
            return self.optimizer
        suits_kalman = not self.weight_decay and not isinstance(self.loss, Loss)
        return Kalman() if suits_kalman else SGD()

    def _new_network(self, inputs: int, outputs: int) -> Network:
        settings, scale = self._task_settings(), self._input_scale()
        has_named_scaler = scale not in ("auto", None) or settings.get("scale_targets") is True
        optimizer, replay = self._optimizer(), self.replay
        if replay is None:
            replay = 0 if isinstance(optimizer, Kalman) else _USUAL_REPLAY
        # A bounded first layer keeps an outlier in x from becoming one in the prediction.
        usual = ["tanh", *["relu"] * len(self.hidden_sizes)][:-1]
        return Network(
            [inputs, *self.hidden_sizes, outputs],
            hidden=usual if self.activation is None else self.activation,
            loss=self.loss,
            optimizer=optimizer,
            weight_decay=self.weight_decay,
            dropout=self.dropout,
            scale=scale,
            scale_window=self.window if has_named_scaler else None,
            missing=True,
            replay=replay,
            replay_window=self.window if replay else None,
            dtype=self.dtype,
            seed=self._seed,
            **settings,
        )


class Classifier(_Estimator, base.Classifier):
    """A multi-layer perceptron for any number of classes, which may appear at any time.

    Args:
        hidden_sizes: The units of each hidden layer. `()` makes a linear model.
        activation: As `Network`'s `hidden`. By default tanh in the first layer, and then ReLU.
        loss: As for `Network`. By default cross-entropy.
        optimizer: One of cmlp's, not River's. By default `Kalman()`, or adaptive SGD with a
            `weight_decay` or a `Loss` of your own, which that does not take.
        weight_decay: As for `Network`.
        dropout: As for `Network`.
        replay: The most recent samples to learn again for each new one. By default none with
            `Kalman`, and else 4.
        window: How many samples count as recent, for replay and for a named `scale`.
        scale: As for `Network`. An absent number is unknown with `"standard"` or `"minmax"`, and
            0 with `"maxabs"` or `None`. `"auto"` tells measurements from counts.
        max_features: How many numbers and categories get an input of their own. Later ones share.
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
        return {"output": "softmax"}

    def learn_one(self, x: Features, y: ClfTarget, w: float = 1.0) -> None:
        """Learn from the features `x` and the label `y`, with the weight `w`."""
        labels = self._labels
        index = labels.get(y)
        if index is not None:
            self._stream.learn(x, index, w, 2, self._new_network)
        elif y is None or y != y:
            raise ValueError(f"expected y to be a label; got the missing value {y!r}")
        else:
            outputs = max(2, len(labels) + 1)  # A softmax needs two.
            self._stream.learn(x, len(labels), w, outputs, self._new_network)
            if w != 0:  # Else nothing was learned of it.
                labels[y] = len(labels)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[ClfTarget, float]:
        """The probability of each label seen so far."""
        return self._stream.probabilities(x, self._labels)


class Regressor(_Estimator, base.Regressor):
    """A multi-layer perceptron for one real target, of any scale.

    It takes the arguments of `Classifier`. By default its `loss` is the squared error;
    `"huber"` and `"absolute_error"` heed outliers less.
    """

    # Until two targets differ, nothing tells the network their scale.
    _only_target: float | None = None

    def _task_settings(self) -> dict[str, Any]:
        return {"scale_targets": "auto" if self._input_scale() == "auto" else True}

    def learn_one(self, x: Features, y: float, w: float = 1.0) -> None:
        """Learn from the features `x` and the target `y`, with the weight `w`."""
        is_first = self._stream.network is None
        self._stream.learn(x, y, w, 1, self._new_network)
        if is_first or self._only_target is not None:
            self._only_target = float(y) if is_first or y == self._only_target else None

    def predict_one(self, x: Features) -> float:
        """The predicted target: 0 before the first sample."""
        outputs = self._stream.predict(x)
        if self._only_target is not None:
            return self._only_target
        return outputs[0] if outputs else 0.0

    def predict_dist_one(self, x: Features) -> proba.Gaussian:
        """With `Kalman`: a Gaussian about the prediction, whose central 90% is as wide as
        `Network.predict_interval`'s. For about the first ten samples, its sigma is 1e30."""
        if not isinstance(self._optimizer(), Kalman):
            raise ValueError(f"expected the Kalman optimizer; got {self._optimizer()!r}")
        mean, sigma = self.predict_one(x), _WIDEST
        if self.network is not None:
            low, high = self.network.predict_interval(self._stream.row(x), _COVERAGE)
            sigma = min((high.item() - low.item()) / (2 * _SIGMAS), _WIDEST)
        return proba.Gaussian._from_state(1, mean, sigma * sigma, ddof=0)
