"""Greedy layer-wise pre-training: each hidden layer learns to encode the one below it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cmlp._base.arrays import as_real_array, is_sparse
from cmlp._base.checks import batch_rows, integer, number
from cmlp._base.frames import by_name
from cmlp._settings.layers import Dense
from cmlp._settings.optimizers import Adam
from cmlp._state.flat import split
from cmlp._state.readable import ReadableNetwork
from cmlp._state.units import hidden_scaling

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data
    from cmlp._state.units import Parameters

BLOCK_VALUES = 2**21  # features are computed a block at a time, so memory does not grow with X


def pretrain(
    network: ReadableNetwork,
    make: Callable[..., ReadableNetwork],
    X: Data,
    epochs: int,
    batch_size: int | str,
    noise: float,
    learning_rate: float,
) -> list[list[float]]:
    epochs, batch = integer("epochs", epochs, 1), batch_rows(batch_size)
    if not 0 <= number("noise", noise) < 1:
        raise ValueError(f"expected noise of at least 0 and below 1; got {noise}")
    if len(network.sizes) < 3:
        raise ValueError(f"expected a hidden layer to pre-train; got sizes {list(network.sizes)}")
    layers = network._plan()
    hidden = range(network.frozen_layers, len(layers) - 1)
    for index in hidden:
        if not isinstance(layers[index].layer, Dense):
            raise ValueError(
                f"expected only dense layers to pre-train; got {layers[index].layer} at "
                f"sizes[{index + 1}]. Those within frozen_layers are passed over"
            )
    inputs = math.prod(layers[0].inputs)
    draft = copy.copy(network)  # so that a failure changes nothing
    X, names = by_name(X, network.feature_names or (), inputs)
    if names is not None and len(names) == inputs:
        draft.feature_names = names
    rows = draft._fit_input_scaler(X)
    if rows < 2:
        raise ValueError("expected at least two samples to pre-train on; got one")
    X = X.tocsr() if is_sparse(X) else as_real_array(X, "x")
    random = np.random.default_rng([network.seed, network.samples])
    losses = []
    for layer in hidden:
        autoencoder = _autoencoder(make, draft, layer, learning_rate, random)
        losses.append(
            [_epoch(autoencoder, draft, layer, X, batch, noise, random) for _ in range(epochs)]
        )
        _write_layer(draft, layer, _read_layer(autoencoder, 0))
    draft.reset_optimizer()
    network._restore(draft._to_bytes())
    return losses


def _autoencoder(
    make: Callable[..., ReadableNetwork],
    network: ReadableNetwork,
    layer: int,
    rate: float,
    random: np.random.Generator,
) -> ReadableNetwork:
    parameters, settings = _read_layer(network, layer), network.settings
    units, inputs = parameters[0].shape
    activation = network.activations[layer]
    autoencoder = make(
        [inputs, units, inputs],
        hidden=next((own for own in network._extensions if own.name == activation), activation),
        optimizer=Adam(rate),
        scale=None,
        scale_targets=False,
        dtype=settings["dtype"],
        threads=settings["threads"],
        seed=int(random.integers(2**63)),
    )
    _write_layer(autoencoder, 0, parameters)
    return autoencoder


def _entry(network: ReadableNetwork, layer: int) -> int:
    """A layer's place in `weights`."""
    return sum(placed.weights is not None for placed in network._plan()[:layer])


def _read_layer(network: ReadableNetwork, layer: int) -> Parameters:
    """The parameters as they act on `_features`, which are scaled."""
    entry, scaling = _entry(network, layer), hidden_scaling(network)
    parameters = network.weights[entry], network.biases[entry]
    return scaling.for_scaled_inputs(*parameters) if scaling and entry == 0 else parameters


def _write_layer(network: ReadableNetwork, layer: int, parameters: Parameters) -> None:
    entry, scaling = _entry(network, layer), hidden_scaling(network)
    if scaling and entry == 0:
        parameters = scaling.inverse().for_scaled_inputs(*parameters)
    flat = network._get_flat()
    for views, values in zip(split(flat, network._plan()), parameters, strict=True):
        views[entry][...] = values
    network.parameters = flat


def _epoch(
    autoencoder: ReadableNetwork,
    network: ReadableNetwork,
    layer: int,
    X: Data,
    batch: int,
    noise: float,
    random: np.random.Generator,
) -> float:
    order = random.permutation(X.shape[0])
    widest = max(math.prod(placed.inputs) for placed in network._plan())
    block = batch * max(1, BLOCK_VALUES // (batch * widest))
    total = 0.0
    for start in range(0, len(order), block):
        clean = _features(network, X[order[start : start + block]], layer)
        seen = clean * (random.random(clean.shape, np.float32) >= noise) if noise else clean
        total += len(clean) * autoencoder.partial_fit(seen, clean, batch_size=batch)
    return total / len(order)


def _features(network: ReadableNetwork, rows: Data, depth: int) -> Array:
    """The inputs themselves are targets at depth 0, and targets are dense."""
    return network._transform(rows.toarray() if depth == 0 and is_sparse(rows) else rows, depth)
