"""A scaler is empty, running or frozen."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import assert_close, assert_trains_alike, make_data, twins

from cmlp import SGD, Network

KINDS = "minmax", "maxabs", "standard"
X = np.random.default_rng(0).normal([5, -300, 0], [1, 50, 0.001], (200, 3))
Y = 1e5 * X[:, 0]


def scaled(net, x):
    return (x - net.scaler.shift) * net.scaler.factor


def test_no_scaler():
    net = Network([3, 1])
    assert net.scaler is net.target_scaler is None


@pytest.mark.parametrize("kind", KINDS)
def test_fit_fills_an_empty_scaler_and_freezes_it(kind):
    net = Network([3, 1], scale=kind, scale_targets=True, dtype="float64")
    assert (net.scaler.kind, net.scaler.state) == (kind, "empty")
    np.testing.assert_array_equal(scaled(net, X), X)
    net.fit(X, Y, epochs=2)
    net.partial_fit(2 * X, Y)
    net.fit(X + 0.001, Y / 2, epochs=1)
    for scaler, values in (net.scaler, X), (net.target_scaler, Y[:, None]):
        assert scaler.state == "frozen"
        assert set(scaler.samples) == {200}
        read = scaler.mean, scaler.std, scaler.minimum, scaler.maximum
        np.testing.assert_allclose(read, [f(values, 0) for f in (np.mean, np.std, np.min, np.max)])


def test_fit_fills_it_from_the_training_rows_only():
    net = Network([3, 1], scale="standard")
    net.fit(X, X[:, 0], epochs=1, validation=0.25)
    assert set(net.scaler.samples) == {150}


def test_streaming_keeps_it_running_with_float64_statistics():
    net, x = Network([3, 1], scale="standard"), np.tile(X + 1e6, (50, 1)).astype(np.float32)
    net.partial_fit(x[:-200], np.zeros(9800))
    net.fit(x[-200:], np.zeros(200), epochs=1)
    assert net.scaler.state == "running"
    np.testing.assert_allclose(net.scaler.mean, x.mean(0, float), rtol=1e-13)
    np.testing.assert_allclose(net.scaler.variance, x.var(0, float), rtol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_window_forgets_and_never_freezes(kind):
    net = Network([3, 1], scale=kind, scale_window=50)
    net.fit(100 * X + 1000, np.zeros(200), epochs=1)
    assert net.scaler.state == "running"
    net.partial_fit(np.tile(X, (10, 1)), np.zeros(2000))
    fresh = Network([3, 1], scale=kind)
    fresh.step(X, np.zeros(200))
    # The old spread was at least 100 times this. A window's extremes lie within those of all rows.
    ratio = net.scaler.factor / fresh.scaler.factor
    assert 0.8 < ratio.min() <= ratio.max() < 3


def test_a_window_is_about_its_number_of_samples():
    net = Network([1, 1], scale="standard", scale_window=100)
    net.partial_fit(np.r_[np.zeros(1000), np.ones(100)][:, None], np.zeros(1100))
    assert net.scaler.mean[0] == pytest.approx(1 - 1 / np.e, abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trainer", ["fit", "partial_fit"])
def test_constant_and_rare_columns_do_not_blow_up(trainer, kind, dtype):
    x = np.zeros((5000, 3))
    x[:, 1], x[2500, 2] = 0.1, 7
    net = Network([3, 4, 1], scale=kind, scale_targets=True, dtype=dtype, seed=0)
    getattr(net, trainer)(x, np.full(5000, 0.3))
    assert net.scaler.factor[0] == net.target_scaler.factor[0] == 1
    assert net.scaler.factor[1] == pytest.approx(10 if kind == "maxabs" else 1)
    assert abs(scaled(net, x)).max() == pytest.approx(16 if kind == "standard" else 1)
    assert net.predict(x[0]) == pytest.approx(0.3, abs=0.01)


def test_maxabs_keeps_zeros_and_takes_sparse_input():
    x = X * (X.mean(0) < X)
    dense, sparse = (Network([3, 1], scale="maxabs", seed=0) for _ in range(2))
    dense.partial_fit(x, X[:, 0])
    sparse.partial_fit(csr_array(x), X[:, 0])
    assert not sparse.scaler.shift.any()
    np.testing.assert_equal(tuple(sparse.scaler), tuple(dense.scaler))


def test_results_are_in_the_users_units_and_losses_in_scaled_ones():
    net = Network(
        [3, 1], optimizer=SGD(0.05), scale="standard", scale_targets=True, dtype="float64", seed=0
    )
    net.fit(X, Y, epochs=100)
    np.testing.assert_allclose(net.predict(X)[:, 0], Y, rtol=1e-6)
    assert net.input_gradient(X[0])[0] == pytest.approx(1e5)
    assert_close(net.loss(X, net.predict(X) + 3 * Y.std()), 3**2 / 2, "float64")


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("kind", KINDS)
def test_an_outlier_is_left_out_and_its_row_is_damped(kind, batch_size):
    net, reference = twins([3, 4, 2], scale=kind, scale_targets=True, dtype="float64")
    x, y = make_data(net, 80)
    x[30, 1], y[50, 0] = 1e3, -1e3
    assert_trains_alike(net, reference, x, y, batch_size)
    assert net.scaler.samples.tolist() == [80, 79, 80]


@pytest.mark.parametrize("trainer", ["fit", "partial_fit"])
def test_wild_values_that_recur_are_part_of_the_data(trainer):
    x = np.random.default_rng(0).random((1000, 1))
    x[100::50] = 1000
    net = Network([1, 1], scale="minmax")
    getattr(net, trainer)(x, np.zeros(1000))
    assert net.scaler.maximum[0] == 1000


@pytest.mark.parametrize("given", [np.float64, np.int64])
@pytest.mark.parametrize("trainer", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", ["auto", "minmax", "standard"])
def test_timestamps_keep_their_digits(kind, trainer, given):
    seconds = np.random.default_rng(0).integers(60, size=(5000, 1))
    net, x = Network([1, 16, 1], scale=kind, seed=0), (1_800_000_000 + seconds).astype(given)
    getattr(net, trainer)(x, seconds)
    assert abs(net.predict(x) - seconds).mean() < 2  # float32 has steps of 128 there
