"""Automatic scaling cannot be seen from outside. Also unknown values, and bfloat16."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from images import EVERYDAY, in_everyday_units, with_holes
from support import assert_close, assert_trains_alike, falls_short, make_data, refused, twins

import cmlp


def assert_near(actual, expected):
    """To a thousandth of how much the values vary."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3 * expected.std())


@pytest.mark.parametrize("name", [name for name in EVERYDAY if name != "timestamps"])
def test_assigned_parameters_give_the_same_predictions(name):
    net, x, y = in_everyday_units(name)
    assert (net.scaler, net.target_scaler, net.parameters.dtype) == (None, None, np.float32)
    new, plain = (cmlp.Network(net.sizes, scale=scale) for scale in ("auto", None))
    used = cmlp.Network(net.sizes)
    used.fit(x * 3, y * 2, epochs=1)
    for other in new, plain, used:
        other.parameters = net.parameters
        assert_near(other.predict(x), net.predict(x))


def test_float64_parameters_restore_a_model_on_timestamps():
    net, x, y = in_everyday_units("timestamps")
    parameters, weights, biases, expected = net.parameters, net.weights, net.biases, net.predict(x)
    assert {array.dtype.name for array in (parameters, *weights, *biases)} == {"float64"}
    net.fit(x, -y, epochs=2)
    net.parameters = parameters
    assert_near(net.predict(x), expected)
    net.partial_fit(x, -y)
    net.weights, net.biases = weights, biases
    assert_near(net.predict(x), expected)
    assert net.predict(x).dtype == np.float32


@pytest.mark.parametrize("name", EVERYDAY)
def test_assigning_what_was_read_changes_no_bit(name):
    net, x, _ = in_everyday_units(name)
    expected = net.predict(x)
    net.parameters = net.parameters
    assert np.array_equal(net.predict(x), expected)


@pytest.mark.parametrize("units", [(1, 0), (1000, 5e4), (1e-3, 0)], ids=str)
def test_pretraining_does_not_depend_on_the_units(units):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 2)) @ random.normal(size=(2, 8)) * units[0] + units[1]
    net = cmlp.Network([8, 4, 1], hidden="linear", seed=0)
    [losses] = net.pretrain(x, epochs=30, noise=0, learning_rate=0.01)
    assert losses[-1] < 0.01
    features = net.transform(x)
    assert 0.1 < features.std(axis=0).max() < 10
    assert abs(features.mean(axis=0)).max() < 5
    net.learning_rate = 1e-9
    net.fit(x, x[:, 0], epochs=1)
    assert_near(net.transform(x), features)


@pytest.mark.parametrize(
    ("optimizer", "batch_size"),
    [
        (cmlp.Adam(), 1),
        (cmlp.Adam(), 32),
        (cmlp.SGD(), 1),
        falls_short(cmlp.SGD(), 32, reason="it ends 0.109 of the spread away"),
    ],
    ids=str,
)
def test_a_built_line_survives_training(optimizer, batch_size):
    knots, values = np.array([1990, 2000, 2010, 2025]), np.array([3e4, 9e4, 4e4, 5e4])
    net = cmlp.from_piecewise_linear(knots, values, optimizer=optimizer, scale="auto", seed=0)
    x = np.linspace(1990, 2025, 200)[:, None]
    y = np.interp(x, knots, values)
    assert_close(net.predict(x), y)
    net.fit(
        x, y + np.random.default_rng(0).normal(0, 500, y.shape), epochs=30, batch_size=batch_size
    )
    assert np.std(net.predict(x) - y) < y.std() / 10


@pytest.mark.parametrize("train", ["fit", "partial_fit"])
def test_a_built_formula_survives_training(train):
    net = cmlp.from_dnf([[1, -2], [2, 4]], seed=0)
    x = np.random.default_rng(0).random((300, 4)) < [0.95, 0.05, 0.5, 0.5]
    y = x[:, 0] & ~x[:, 1] | x[:, 1] & x[:, 3]
    getattr(net, train)(x, y)
    assert np.array_equal(net.predict(x).ravel() > 0.5, y)


@pytest.mark.parametrize("is_new", [True, False])
def test_a_fit_that_learns_nothing_leaves_the_scaling_alone(is_new):
    net, x, y = in_everyday_units("table")
    net = cmlp.Network(net.sizes) if is_new else net
    with refused(net, cmlp.DivergenceError, "row"):
        net.fit(x * 50, y * 9, schedule=lambda epoch: 1e6, sample_weight=np.full(len(y), 3e38))
    with refused(net, ValueError, "from schedule"):
        net.fit(x * 50, y * 9, schedule=lambda epoch: -1)


# ---- Unknown values


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_without_a_scaler_an_unknown_value_is_zero(form, batch_size, isa, dtype):
    net, reference = twins([21, 9, 3], missing=True, dtype=dtype)
    x, y = make_data(net, 24)
    holed = with_holes(x)
    filled = np.nan_to_num(holed)
    assert_trains_alike(net, reference, filled, y, batch_size, form=lambda _: form(holed))
    assert_close(net.predict(form(holed)), reference.predict(filled))


@pytest.mark.parametrize("scale", ["standard", "minmax", "maxabs"])
def test_with_a_named_scaler_it_is_the_mean(scale):
    _, x, y = in_everyday_units("table")
    net, x = cmlp.Network([4, 8, 1], missing=True, scale=scale, dtype="float64"), with_holes(x)
    net.fit(x, y, epochs=2)
    np.testing.assert_allclose(net.scaler.mean, np.nanmean(x, axis=0))
    assert_close(net.predict(x), net.predict(np.where(np.isnan(x), net.scaler.mean, x)))


def test_the_defaults_learn_around_unknown_values():
    _, x, y = in_everyday_units("table")
    net = cmlp.Network([4, 16, 1], missing=True, seed=0)
    net.fit(with_holes(x), y, epochs=50)
    net = pickle.loads(pickle.dumps(net))
    assert np.std(net.predict(x).ravel() - y) < y.std() / 3
    assert abs(net.predict([np.nan] * 4)[0] - y.mean()) < y.std() / 2


def test_only_nan_in_the_inputs_is_unknown():
    net = cmlp.Network([2, 1], missing=True)
    with refused(net, ValueError, "x to be finite.*got inf"):
        net.step([np.nan, np.inf], 1)
    with refused(net, ValueError, "y to be finite"):
        net.step([np.nan, 1], np.nan)
    with pytest.raises(ValueError, match="missing=True"):
        cmlp.Network([2, 1]).predict([np.nan, 1])


# ---- bfloat16 and steady steps


@pytest.mark.parametrize("sizes", [[256, 256, 256, 10], [301, 203, 77]], ids=str)
def test_bfloat16_is_float32_within_its_rounding(sizes, isa):
    settings = {"hidden": "tanh", "optimizer": cmlp.SGD(0.01), "seed": 0, "threads": 1}
    exact, rounded = (cmlp.Network(sizes, precision=p, **settings) for p in (None, "bfloat16"))
    threaded, start, (x, y) = copy.copy(rounded), exact.parameters, make_data(exact, 515)
    threaded.threads = 3
    for net in exact, rounded, threaded:
        net.partial_fit(x, y, batch_size=256)
    for read in lambda net: net.predict(x), lambda net: net.parameters - start:
        assert np.linalg.norm(read(rounded) - read(exact)) < 2**-7 * np.linalg.norm(read(exact))
        assert np.array_equal(read(rounded), read(threaded))
    is_used = not np.array_equal(rounded.parameters, exact.parameters)
    assert is_used == rounded._describe()["uses_bfloat16"]


def test_bfloat16_needs_float32():
    with pytest.raises(ValueError, match=r"bfloat16 needs float32.*dtype='float64'"):
        cmlp.Network([2, 1], dtype="float64", precision="bfloat16")


def test_steady_steps_compute_the_same():
    net, reference = twins([300, 130, 3], steady=True, weight_decay=0.01)
    assert_trains_alike(net, reference, *make_data(net, 100, density=0.3))
    assert net.settings["steady"]
