"""The defaults, where the first data says little of what follows."""

import numpy as np
import pytest
from test_automatic_scaling import NEVER_FORGETS, OPTIMIZERS, RAW_X, RAW_Y, X, Y, explained

from cmlp import Conv, MaxPool, Network


@pytest.mark.parametrize("reading", [0, np.nan])
@pytest.mark.parametrize("rows", [100, 1500])
def test_a_sensor_that_is_off_at_first_is_soon_learned_from(rows, reading):
    x = X * [1, 1, 1, 800] + [0, 0, 0, 1e5]
    off = x[:6000].copy()
    off[:rows, 3] = reading
    net = Network([4, 32, 1], missing=True, seed=0)
    net.partial_fit(off, Y[:6000])
    assert explained(net, x, Y) > 0.9


def test_a_column_that_was_never_known_has_no_effect():
    unknown, net = RAW_X[:2000] * [np.nan, 1, 1, 1], Network([4, 32, 1], missing=True, seed=0)
    net.fit(unknown, Y[:2000])
    np.testing.assert_array_equal(net.predict(RAW_X[:2000]), net.predict(unknown))


@pytest.mark.xfail(reason=NEVER_FORGETS, strict=True)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_refit_on_targets_in_other_units(optimizer):
    for later in RAW_Y / 1000, Y, RAW_Y + 1e9:
        net = Network([4, 32, 1], optimizer=OPTIMIZERS[optimizer], seed=0)
        net.fit(X[:3000], RAW_Y[:3000])
        net.fit(X[:3000], later[:3000])
        assert explained(net, X, later) > 0.9


@pytest.mark.parametrize("trainer", [Network.fit, Network.partial_fit])
@pytest.mark.parametrize(("a", "b"), [(0.01, 0.5), (1e4, 1e6)])
@pytest.mark.parametrize("seed", range(3))
def test_a_new_output_in_other_units(seed, a, b, trainer):
    net, both = Network([4, 32, 1], seed=seed), np.c_[RAW_Y, a * X[:, 2] + b]
    net.fit(X[:3000], RAW_Y[:3000])
    net.grow(outputs=1)
    trainer(net, X[:3000], both[:3000])
    assert (np.mean((net.predict(X) - both) ** 2, axis=0) < 0.1 * both.var(axis=0)).all()


@pytest.mark.parametrize("seed", range(10))
def test_counts_are_predicted_from_the_first_raw_sample(seed):
    rates = np.exp(4 + X[:3000, 2] / 2)
    counts = np.random.default_rng(seed).poisson(rates)
    net = Network([4, 32, 1], output="exp", seed=seed)
    net.partial_fit(RAW_X[:3000], counts, out=np.empty((3000, 1), "float32"))
    assert explained(net, RAW_X[:3000], rates) > 0.7


def test_a_padded_signal_far_from_zero():
    fast = np.arange(600) % 2
    waves = np.sin((0.3 + 0.5 * fast[:, None]) * np.arange(32) + 6 * X[:600, :1])
    layers = [(32, 1, 1), Conv(8, (5, 1), padding="same"), MaxPool((8, 1)), 2]
    net, temperatures = Network(layers, output="softmax", seed=0), 37 + 0.2 * waves
    net.fit(temperatures[:400], fast[:400])
    assert (net.predict(temperatures[400:]).argmax(axis=1) == fast[400:]).mean() > 0.95
