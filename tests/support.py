"""Made-up data, and the comparisons that many tests share."""

import pickle
from contextlib import contextmanager

import numpy as np
import pytest
from reference import ACTIVATIONS, ERROR_LOSSES, Reference, flatten

import cmlp

HIDDEN = [name for name in ACTIVATIONS if name not in ("softmax", "exp")]
OUTPUTS_AND_LOSSES = [
    *((output, loss) for output in (*HIDDEN, "exp") for loss in ERROR_LOSSES),
    ("softmax", "squared_error"),
    ("softmax", "cross_entropy"),
    ("sigmoid", "cross_entropy"),
    ("exp", "poisson"),
    ("exp", "gamma"),
]
OPTIMIZERS = {
    "plain": cmlp.SGD(0.02, momentum=0),
    "momentum": cmlp.SGD(0.005),
    "nesterov": cmlp.SGD(0.005, nesterov=True),
    # A tiny epsilon would turn the rounding of a gradient near 0 into a whole step.
    "adam": cmlp.Adam(0.003, beta1=0.8, beta2=0.99, epsilon=1e-3),
}
TOLERANCE = {"float32": 2e-5, "float64": 1e-12}


def twins(sizes, **settings):
    """A network and its reference. Biases are random too, so that they count from the start."""
    defaults = {"optimizer": OPTIMIZERS["momentum"], "init": "fan_in", "seed": 0}
    defaults |= {"scale": None, "scale_targets": False}
    net = cmlp.Network(sizes, **{**defaults, **settings})
    return net, Reference(net)


def make_data(net, rows, density=1.0, seed=0):
    """Inputs, and targets that suit the output. Both are exact in float32."""
    random = np.random.default_rng(seed)
    shape, outputs = (rows, *np.ravel(net.sizes[0])), net.sizes[-1]
    x = random.standard_normal(shape, np.float32) * (random.random(shape) < density)
    if net.activations[-1] == "softmax":
        return x, random.integers(outputs, size=rows)
    y = random.random((rows, outputs), np.float32)
    return x, y if net.activations[-1] == "sigmoid" else 3 * y


def assert_close(actual, expected, dtype=None, at_least=0.0):
    """To within rounding in `dtype` (by default the array's own), relative to the largest value."""
    tolerance = TOLERANCE[str(dtype or actual.dtype)]
    assert np.shape(actual) == np.shape(expected)
    size = np.max(np.abs(expected), initial=at_least)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * size, equal_nan=False)


def assert_same_function(net, reference, x, y, sample_weight=None, form=np.asarray):
    """Everything that can be read from a network, given `form(x)`."""
    loss, gradients = reference.evaluate(x, y, sample_weight)
    given, output = form(x), net.sizes[-1] // 2
    assert_close(net.predict(given), reference.predict(x), at_least=1)
    assert_close(net.loss(given, y, sample_weight=sample_weight), loss, net.dtype, at_least=1)
    flat = net.gradients(given, y, sample_weight=sample_weight, flat=True)
    assert_close(flat, flatten(gradients), at_least=0.1)
    by_input = reference.input_gradient(x, output).reshape(np.shape(x))
    assert_close(net.input_gradient(given, output), by_input, at_least=0.01)
    for layer, features in enumerate(reference.forward(x)[1][1:-1]):
        shaped = features.reshape(-1, *reference.kinds[layer].shape)
        assert_close(net.transform(given, layer), shaped, at_least=1)


def assert_same_state(net, reference):
    assert_close(net.parameters, reference.parameters)
    expected = reference.first, reference.second
    for slot, layers in zip(net.optimizer_state.values(), expected, strict=False):
        assert_close(slot, flatten(layers), at_least=0.1)
    assert net.samples == reference.samples


def assert_trains_alike(net, reference, x, y, batch_size=1, sample_weight=None, form=np.asarray):
    loss = net.partial_fit(form(x), y, batch_size=batch_size, sample_weight=sample_weight)
    expected = reference.partial_fit(x, y, batch_size, sample_weight)
    assert_close(loss, expected, net.dtype, at_least=1)
    assert_same_state(net, reference)


def state(net):
    """All that a network holds, for comparing bit for bit."""
    return pickle.dumps(net)


def falls_short(*values, reason):
    """A case that ought to pass and does not yet. It fails the run once it does."""
    return pytest.param(*values, marks=pytest.mark.xfail(reason=reason, strict=True))


@contextmanager
def refused(net, kind, match):
    """The block must raise exactly this, and leave the network as it was."""
    before = state(net)
    with pytest.raises(kind, match=match) as caught:
        yield caught
    assert caught.type is kind
    assert state(net) == before
