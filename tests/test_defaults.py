"""Defaults that learn: no test here gives a learning rate."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from cmlp import Network

EXAMPLES = Path(__file__).parents[1] / "examples"


def accuracy(net, x, labels):
    return np.mean(net.predict(x).argmax(axis=1) == labels)


def explained(net, x, y):
    return 1 - np.mean((net.predict(x)[:, 0] - y) ** 2) / np.var(y)


@pytest.mark.parametrize("output", ["linear", "sigmoid"])
@pytest.mark.parametrize("hidden", ["relu", "tanh"])
@pytest.mark.parametrize("batch_size", [1, 32])
def test_xor_is_learned_from_nine_seeds_in_ten(batch_size, hidden, output):
    x, y, learned = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0]), 0
    for seed in range(30):
        net = Network([2, 8, 1], hidden=hidden, output=output, seed=seed)
        net.fit(x, y, epochs=2000, batch_size=batch_size)
        learned += abs(net.predict(x)[:, 0] - y).max() < 0.4
    assert learned >= 27


@pytest.mark.parametrize("batch_size", [1, 32, "full"])
@pytest.mark.parametrize("seed", range(3))
def test_digits(seed, batch_size):
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    split = pytest.importorskip("sklearn.model_selection").train_test_split
    x, x_test, y, y_test = split(digits.data / 16, digits.target, random_state=seed)
    net = Network([64, 64, 10], output="softmax", seed=seed)
    net.fit(x, y, batch_size=batch_size)
    assert accuracy(net, x_test, y_test) >= 0.96
    net.partial_fit(x, y)
    assert accuracy(net, x_test, y_test) >= 0.96


def test_a_fitted_network_keeps_its_accuracy_on_new_samples():
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    changes = []
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(digits.data))
        x, y = digits.data[order] / 16, digits.target[order]
        net = Network([64, 64, 10], output="softmax", seed=seed)
        net.fit(x[:1000], y[:1000])
        fitted = accuracy(net, x[1500:], y[1500:])
        net.partial_fit(x[1000:1500], y[1000:1500])
        changes.append(accuracy(net, x[1500:], y[1500:]) - fitted)
    assert np.mean(changes) > -0.005


@pytest.fixture(scope="module")
def fashion():
    try:
        return runpy.run_path(EXAMPLES / "fashion_data.py")["load"]()
    except FileNotFoundError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def scaled_fashion(fashion):
    x, y, x_test, y_test = fashion
    return x / np.float32(255), y, x_test / np.float32(255), y_test


def clothes_classifier():
    return Network([784, 128, 10], output="softmax", seed=0, threads=1)


def test_fashion_after_one_online_pass(scaled_fashion):
    x, y, *test = scaled_fashion
    net = clothes_classifier()
    net.partial_fit(x, y)
    assert accuracy(net, *test) >= 0.82


def test_fashion_after_ten_epochs_and_then_online_steps(scaled_fashion):
    x, y, *test = scaled_fashion
    net = clothes_classifier()
    net.fit(x, y, epochs=10, batch_size=100)
    fitted = accuracy(net, *test)
    assert fitted >= 0.865
    for start in range(0, 5000, 1000):
        for row in range(start, start + 1000):
            net.step(x[row], y[row])
        assert accuracy(net, *test) >= fitted - 0.03


@pytest.mark.parametrize("batch_size", [1, 32])
def test_raw_pixels_learn(fashion, batch_size):
    x, y, *test = fashion
    net = clothes_classifier()
    net.partial_fit(x, y, batch_size=batch_size)
    assert accuracy(net, *test) >= 0.7


@pytest.mark.parametrize("trainer", ["fit", "partial_fit"])
def test_large_prices_name_the_scaling_option_and_then_learn(trainer):
    random = np.random.default_rng(0)
    area, rooms, year = (houses := random.uniform([40, 1, 1900], [300, 8, 2020], (3000, 3))).T
    prices = 2000 * area + 15000 * rooms + 20 * (year - 1960) ** 2 + random.normal(0, 2e4, 3000)
    with pytest.raises(ValueError, match="scale_targets"):
        getattr(Network([3, 32, 1], seed=0), trainer)(houses, prices)
    net = Network([3, 32, 1], scale="standard", scale_targets=True, seed=0)
    getattr(net, trainer)(houses[:2000], prices[:2000])
    assert explained(net, houses[2000:], prices[2000:]) >= 0.9


def test_targets_that_would_saturate_bounded_units_name_the_scaling_option():
    x = np.linspace(-2, 2, 200)[:, None]
    with pytest.raises(ValueError, match="scale_targets"):
        Network([1, 32, 1], hidden="tanh", seed=0).fit(x, 100 * x**2)
    net = Network([1, 32, 1], hidden="tanh", seed=0)
    net.fit(x, 12 * x**2)
    assert explained(net, x, 12 * x[:, 0] ** 2) >= 0.99


def test_targets_in_the_hundreds_learn_unscaled():
    x, y = pytest.importorskip("sklearn.datasets").load_diabetes(return_X_y=True)
    net = Network([10, 32, 1], scale="standard", seed=0)
    net.fit(x[:350], y[:350])
    assert explained(net, x[350:], y[350:]) >= 0.4


@pytest.fixture
def inputs():
    return np.random.default_rng(0).normal(size=(4000, 8))


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
@pytest.mark.parametrize("size", [1000, 6000])
def test_robust_losses_learn_large_targets(inputs, loss, size):
    x, y = inputs[:1000], size * (1 + inputs[:1000, 0] / 10)
    net = Network([8, 32, 1], loss=loss, seed=0)
    net.fit(x, y)
    assert explained(net, x, y) >= 0.9


def test_an_input_added_after_fit_is_scaled(inputs):
    x, y = inputs[:, :3] * [1, 1, 1000] + [0, 0, 50000], inputs[:, 0] + inputs[:, 2] > 0
    net = Network([2, 32, 2], output="softmax", scale="standard", seed=0)
    net.fit(x[:, :2], y)
    net.grow(inputs=1)
    net.fit(x, y)
    assert accuracy(net, x, y) >= 0.98


@pytest.mark.parametrize("batch_size", [1, 32, 200])
def test_an_outlier_does_not_linger_in_the_velocity(inputs, batch_size):
    y = inputs[:, 0] * inputs[:, 1] + inputs[:, 2]
    net = Network([8, 64, 1], seed=0)
    net.partial_fit(inputs, y)
    net.step(inputs[0] * 1000, y[0])
    net.frozen_layers = 1
    net.partial_fit(inputs, y, batch_size=batch_size)
    net.frozen_layers = 0
    net.partial_fit(inputs, y, batch_size=batch_size)
    assert explained(net, inputs, y) >= 0.8


def test_events_of_very_different_sizes_seldom_change_the_rate():
    random = np.random.default_rng(0)
    net, rates = Network([4096, 16, 1], output="sigmoid", seed=0), set()
    for index, size in enumerate(1 + random.lognormal(3.4, 1, 10_000).astype(int)):
        net.step(dict.fromkeys(random.integers(4096, size=size).tolist(), 1.0), index % 2)
        rates.add(net.learning_rate)
    assert len(rates) <= 4  # each change is a pass over all the weights


@pytest.mark.parametrize("scale_targets", [False, True])
def test_a_target_of_weight_zero_may_be_anything(inputs, scale_targets):
    y = inputs[:, :2] + 1000 * scale_targets
    known = np.random.default_rng(1).random(y.shape) < 0.5

    def trained(placeholder):
        net = Network([8, 32, 2], scale_targets=scale_targets, seed=0)
        net.fit(inputs, np.where(known, y, placeholder), sample_weight=known)
        return net.predict(inputs)

    np.testing.assert_array_equal(trained(0), trained(-1e6))
    assert np.mean((trained(0) - y) ** 2) < 0.02
