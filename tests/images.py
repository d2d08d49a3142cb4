"""Convolutional networks built by hand, and networks trained on data in everyday units."""

from types import SimpleNamespace

import numpy as np
from reference import Reference

import cmlp
from cmlp import AveragePool, Conv, LayerNorm, MaxPool
from cmlp._export.snapshot import Scaling, Snapshot, Stage

ARCHITECTURES = {
    "lenet": [(12, 12), Conv(3, 3), MaxPool(2), Conv(4, 2), AveragePool(2), 5, 3],
    "same": [(5, 6, 2), Conv(3, (2, 4), padding="same"), Conv(2, 3, padding="same"), 3],
    "strides": [(9, 11, 3), Conv(4, (3, 2), stride=(2, 3)), Conv(2, 1, stride=2), 3],
    "remainders": [(7, 11, 2), MaxPool((2, 3)), Conv(3, 1), AveragePool((2, 1)), 3],
    "signal": [(20, 1, 2), Conv(4, (5, 1)), MaxPool((3, 1)), 3],
    "kernel beyond the image": [(2, 3), Conv(2, 5, padding="same"), 3],
}
EXPORTED = {**ARCHITECTURES, "layer norm": [(5, 4, 2), Conv(3, 2), LayerNorm(), 40, LayerNorm(), 3]}


def by_hand(sizes, dtype="float64", scaled=False):
    """A snapshot with random parameters, its reference, and some images."""
    random, stages = np.random.default_rng(0), []
    for layer, inputs, outputs, shape, _ in cmlp.Network(sizes)._plan():
        if shape is None:
            stages.append(Stage(layer, inputs, outputs))
        else:
            arrays = (random.normal(0, 0.4, each).astype(dtype) for each in (shape, shape[0]))
            activation = "tanh" if layer.is_activated else "linear"
            stages.append(Stage(layer, inputs, outputs, activation, *arrays))
    net = SimpleNamespace(
        sizes=sizes,
        activations=[stage.activation for stage in stages],
        weights=[stage.weights for stage in stages if stage.weights is not None],
        biases=[stage.biases for stage in stages if stage.biases is not None],
        settings=cmlp.Network([1, 1], optimizer=cmlp.SGD(0.01)).settings,
        learning_rate=0.01,
    )
    reference, scaling = Reference(net), None
    images = random.normal(size=(6, *stages[0].inputs)).astype(dtype)
    if scaled:
        scaling = Scaling(*random.uniform(0.5, 2, (2, images[0].size)))
        reference.scaler.shift, reference.scaler.factor = scaling.shift, scaling.factor
    return Snapshot(np.dtype(dtype), tuple(stages), scaling), reference, images


# The sizes, and the mean and deviation of each input or channel.
EVERYDAY = {
    "table": ([4, 8, 1], [0, 5e4, -0.003, 40], [1, 2e4, 1e-4, 12]),
    "one layer": ([2, 1], [70, 0], [9, 1e-3]),
    "timestamps": ([2, 8, 1], [1.7e9, 0], [50, 1]),
    "image": ([(6, 6, 2), Conv(3, 3), MaxPool(2), 1], [120, -4], [40, 0.1]),
    "padded": ([(4, 4, 2), Conv(3, 3, padding="same"), 1], [120, 0], [40, 0.1]),
    "pooled": ([(4, 4, 2), MaxPool(2), 5, 1], [120, -4], [40, 0.1]),
}


def in_everyday_units(name, **settings):
    """A briefly trained network, and its data."""
    sizes, mean, deviation = EVERYDAY[name]
    scores = np.random.default_rng(0).normal(size=(200, *np.ravel(sizes[0])))
    x, y = scores * deviation + mean, 3e5 + 1e4 * scores.reshape(200, -1).sum(axis=1)
    net = cmlp.Network(sizes, seed=0, **settings)
    net.fit(x, y, epochs=5)
    return net, x, y


def with_holes(x):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.2, np.nan, x)
