"""Training under the defaults keeps what a network knew, whatever data comes next."""

import numpy as np
import pytest
from test_automatic_scaling import RAW_X, RAW_Y, X, Y, explained

from cmlp import SGD, Network


@pytest.mark.parametrize("seed", range(3))
def test_at_a_rate_of_0_nothing_moves(seed):
    net = Network([4, 16, 1], optimizer=SGD(momentum=0.9), seed=seed)
    net.partial_fit(RAW_X[:2000], RAW_Y[:2000])
    before, net.learning_rate = net.predict(RAW_X[:100]), 0
    net.partial_fit(RAW_X[2000:6000], 3 * RAW_Y[2000:6000])
    np.testing.assert_allclose(net.predict(RAW_X[:100]), before, atol=1e-3 * RAW_Y.std())


@pytest.mark.parametrize("column", range(4))
def test_a_second_fit_on_one_region_keeps_the_rest(column):
    net, region = Network([4, 32, 1], seed=0), np.flatnonzero(abs(X[:3000, column]) < 0.1)
    net.fit(RAW_X[:3000], RAW_Y[:3000])
    net.fit(RAW_X[region], RAW_Y[region])
    assert explained(net, RAW_X, RAW_Y) > 0.9


@pytest.mark.parametrize("column", range(4))
def test_a_few_placeholders_are_soon_forgotten(column):
    x, net = X[:8000].copy(), Network([4, 32, 1], seed=0)
    x[5000:5003, column] = -999
    net.partial_fit(x, Y[:8000])
    assert explained(net, X, Y) > 0.9


@pytest.mark.parametrize("output", ["relu", "softplus", "exp"])
def test_an_outlier_leaves_no_output_stuck(output):
    y = 500 * np.exp(X[:, 0] / 2)
    x, net = X[:8000].copy(), Network([4, 32, 1], output=output, seed=0)
    x[4000] = 1e9
    net.partial_fit(x, y[:8000])
    assert explained(net, X, y) > 0.9
