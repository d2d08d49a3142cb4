"""Adaptive SGD's every path, held to its equations."""

import numpy as np
import pytest
from reference_adaptive import AdaptiveReference
from scipy.sparse import csr_array
from support import OUTPUTS_AND_LOSSES, assert_close, make_data

from cmlp import SGD, Conv, MaxPool, Network

pytestmark = pytest.mark.usefixtures("isa")
FORMS = {"dense": np.asarray, "sparse": csr_array}


def twins(sizes, biases=None, **settings):
    defaults = {"scale": None, "scale_targets": False, "dtype": "float64", "seed": 0}
    net = Network(sizes, **{**defaults, **settings})
    net.biases = biases or net.biases
    return net, AdaptiveReference(net)


def assert_trains_alike(net, reference, x, y, batch_size, weights=None, form=np.asarray):
    loss = net.partial_fit(form(x), y, batch_size=batch_size, sample_weight=weights)
    assert_close(loss, reference.partial_fit(x, y, batch_size, weights), net.dtype, at_least=1)
    assert_close(net.parameters, reference.parameters)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch_size", [1, 5, 40])
@pytest.mark.parametrize("sizes", [[7, 1], [5, 9, 3], [40, 33, 17, 20], [150, 130, 2]], ids=str)
def test_shapes(sizes, batch_size, form, dtype):
    net, reference = twins(sizes, hidden="tanh", dtype=dtype)
    x, y = make_data(net, 81, density=0.4)
    assert_trains_alike(net, reference, x, y, batch_size, form=FORMS[form])


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(("output", "loss"), OUTPUTS_AND_LOSSES[-8:])
def test_outputs(output, loss, batch_size):
    net, reference = twins([5, 9, 3], output=output, loss=loss)
    assert_trains_alike(net, reference, *make_data(net, 70), batch_size, np.linspace(0, 2, 70))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sizes", [[6, 9, 5, 2], [150, 130, 2]], ids=str)
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": SGD(momentum=0.8)},
        {"optimizer": SGD(0.1, nesterov=True, adaptive=True)},
        {"optimizer": SGD(momentum=0.5), "weight_decay": 0.1},
        {"clip_norm": 0.5},
        {"weight_decay": 0.1},
        {"weight_decay": 0.1, "decay_biases": False},
        {"dropout": 0.3},
    ],
    ids=str,
)
def test_settings_under_batches_that_change_size(settings, sizes, form):
    net, reference = twins(sizes, **settings)
    for seed, batch_size in enumerate([1, 20, 1, 3]):
        x, y = make_data(net, 41, density=0.4, seed=seed)
        assert_trains_alike(net, reference, x, y, batch_size, form=FORMS[form])


def test_a_batch_of_many_chunks():
    net, reference = twins([30, 40, 3], output="softmax")
    assert_trains_alike(net, reference, *make_data(net, 9000), 3000)


@pytest.mark.parametrize("batch_size", [1, 6])
def test_convolution(batch_size):
    net, reference = twins([(7, 7, 2), Conv(3, 2), MaxPool(2), Conv(4, 2), 5, 2], hidden="tanh")
    assert_trains_alike(net, reference, *make_data(net, 70), batch_size)


def test_frozen_layers_and_an_assigned_rate():
    net, reference = twins([5, 9, 4, 2])
    for frozen, rate in (0, 0.5), (1, 0.5), (2, 0.1), (0, 0.2):
        for twin in net, reference:
            twin.frozen_layers, twin.learning_rate = frozen, rate
        assert_trains_alike(net, reference, *make_data(net, 40, seed=frozen), 1)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch_size", [1, 16])
def test_drift_shrinks_the_weights_in_use(batch_size, form):
    net, reference = twins([8, 12, 2], hidden="tanh")
    x, y = make_data(net, 1200, density=0.4)
    y[900:] += 5 * x[900:, :2] + 4
    assert_trains_alike(net, reference, x, y, batch_size, form=FORMS[form])
    assert reference.shrinkings


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("hidden", ["relu", "leaky_relu", "softplus", "silu"])
@pytest.mark.parametrize("dead", [3, 6])
def test_dead_units_are_pushed_towards_life(dead, hidden, batch_size):
    biases = [np.r_[[-12] * dead, [0] * (6 - dead)], np.zeros(2)]
    net, reference = twins([4, 6, 2], biases, hidden=hidden)
    assert_trains_alike(net, reference, *make_data(net, 200), batch_size)
    assert reference.revivals or (dead == 6 and hidden != "relu")


def test_halving_the_rate_halves_the_step():
    steps = []
    for share in 1, 0.5:
        net = twins([5, 9, 2])[0]
        x, y = make_data(net, 31)
        net.partial_fit(x[:30], y[:30])
        net.learning_rate *= share
        before = net.parameters
        net.step(x[30], y[30])
        steps.append(net.parameters - before)
    assert_close(2 * steps[1], steps[0])
