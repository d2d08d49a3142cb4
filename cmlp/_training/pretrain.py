"""Greedy layer-wise pre-training: each hidden layer learns to encode the one below it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cmlp._base.arrays import as_real_array, is_sparse
from cmlp._base.checks import batch_rows, integer, number
from cmlp._base.frames import by_name
from cmlp._settings.optimizers import Adam
from cmlp._state.readable import ReadableNetwork

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data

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
    draft = copy.copy(network)  # so that a failure changes nothing
    X, names = by_name(X, network.feature_names or (), network.sizes[0])
    if names is not None and len(names) == network.sizes[0]:
        draft.feature_names = names
    rows = draft._fit_input_scaler(X)
    if rows < 2:
        raise ValueError("expected at least two samples to pre-train on; got one")
    X = X.tocsr() if is_sparse(X) else as_real_array(X, "x")
    random = np.random.default_rng([network.seed, network.samples])
    losses = []
    for layer in range(network.frozen_layers, len(network.sizes) - 2):
        autoencoder = _autoencoder(make, draft, layer, learning_rate, random)
        losses.append(
            [_epoch(autoencoder, draft, layer, X, batch, noise, random) for _ in range(epochs)]
        )
        _copy_layer(autoencoder, 0, draft, layer)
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
    inputs, units = network.sizes[layer : layer + 2]
    settings = network.settings
    hidden = settings["hidden"]
    autoencoder = make(
        [inputs, units, inputs],
        hidden=hidden[layer] if isinstance(hidden, list) else hidden,
        optimizer=Adam(rate),
        scale=None,
        scale_targets=False,
        dtype=settings["dtype"],
        threads=settings["threads"],
        seed=int(random.integers(2**63)),
    )
    _copy_layer(network, layer, autoencoder, 0)
    return autoencoder


def _copy_layer(
    source: ReadableNetwork, source_layer: int, target: ReadableNetwork, target_layer: int
) -> None:
    weights, biases = list(target.weights), list(target.biases)
    weights[target_layer] = source.weights[source_layer]
    biases[target_layer] = source.biases[source_layer]
    target.weights, target.biases = weights, biases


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
    block = batch * max(1, BLOCK_VALUES // (batch * max(network.sizes)))
    total = 0.0
    for start in range(0, len(order), block):
        clean = _features(network, X[order[start : start + block]], layer)
        seen = clean * (random.random(clean.shape, np.float32) >= noise) if noise else clean
        total += len(clean) * autoencoder.partial_fit(seen, clean, batch_size=batch)
    return total / len(order)


def _features(network: ReadableNetwork, rows: Data, depth: int) -> Array:
    """The inputs themselves are targets at depth 0, and targets are dense."""
    return network._transform(rows.toarray() if depth == 0 and is_sparse(rows) else rows, depth)
