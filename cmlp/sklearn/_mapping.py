"""From an estimator's parameters and weights to a `Network`."""

from __future__ import annotations

import copy
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import neural_network
from sklearn.utils.validation import check_is_fitted

from cmlp._network import Network
from cmlp._settings.optimizers import SGD, Adam

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

OUR_NAMES = {"identity": "linear", "logistic": "sigmoid"}
AUTOMATIC_BATCH = 200


def to_network(mlp: Any) -> Network:
    """A new `Network` with the weights of a fitted scikit-learn MLP, or of one of cmlp's.

    Its `predict` gives a regressor's predictions or a classifier's probabilities, in the order of
    `classes_`. With two classes there is one output, the probability of the second.
    """
    if isinstance(getattr(mlp, "network_", None), Network):
        return copy.deepcopy(mlp.network_)  # type: ignore[no-any-return]
    check_is_fitted(mlp)
    if not isinstance(mlp, neural_network.MLPClassifier | neural_network.MLPRegressor):
        raise TypeError(f"expected an MLPClassifier or MLPRegressor; got {type(mlp).__name__}")
    sizes = [len(mlp.coefs_[0]), *map(len, mlp.intercepts_)]
    network = build_network(mlp, sizes, mlp.coefs_[0].dtype, weight_decay=mlp.alpha / _batch(mlp))
    network.weights, network.biases = [coefs.T for coefs in mlp.coefs_], mlp.intercepts_
    return network


def _batch(mlp: Any) -> int:
    """The rows that shared each `alpha`. L-BFGS keeps no count of its rows."""
    batch = AUTOMATIC_BATCH if mlp.batch_size == "auto" else mlp.batch_size
    epochs = len(getattr(mlp, "loss_curve_", ()))
    return int(min(batch, mlp.t_ // epochs) if epochs else batch)


def build_network(mlp: Any, sizes: list[int], dtype: DTypeLike, **settings: Any) -> Network:
    """A network with the estimator's activations and solver."""
    return Network(
        sizes,
        hidden=_rename(mlp.activation),
        output=_rename(mlp.out_activation_),
        optimizer=_optimizer(mlp),
        decay_biases=False,
        scale=None,
        scale_targets=False,
        dtype=dtype,
        **settings,
    )


def draw_parameters(network: Network, activation: Any, random: np.random.RandomState) -> None:
    """Glorot's uniform draws in scikit-learn's order, so that a `random_state` means the same."""
    hidden = network.activations[:-1]
    last = hidden[-1] if hidden else _rename(activation)  # sets the output layer's range too
    weights, biases = [], []
    for (inputs, units), name in zip(pairwise(network.sizes), (*hidden, last), strict=True):
        bound = np.sqrt((2 if name == "sigmoid" else 6) / (inputs + units))
        weights.append(random.uniform(-bound, bound, (inputs, units)).T)
        biases.append(random.uniform(-bound, bound, units))
    network.weights, network.biases = weights, biases


def _rename(activation: Any) -> Any:
    if isinstance(activation, list | tuple):
        return [_rename(each) for each in activation]
    return OUR_NAMES.get(activation, activation) if isinstance(activation, str) else activation


def _optimizer(mlp: Any) -> SGD | Adam:
    if mlp.solver != "sgd":
        return Adam(mlp.learning_rate_init, mlp.beta_1, mlp.beta_2, mlp.epsilon)
    nesterov = bool(mlp.nesterovs_momentum and mlp.momentum > 0)
    return SGD(mlp.learning_rate_init, mlp.momentum, nesterov)
