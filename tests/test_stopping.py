"""`fit(X, y)` decides when to stop."""

import copy
import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array

from cmlp import SGD, Adam, CosineDecay, Network

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 10))
NOISY = X[:, 0] + RANDOM.normal(size=3000)  # the best error is 1, and a constant's 2


def error(net, rows=slice(1000, None)):
    return np.mean((net.predict(X[rows])[:, 0] - NOISY[rows]) ** 2)


def regressor(seed=0, **settings):
    return Network([10, 64, 1], seed=seed, **settings)


@pytest.mark.parametrize("optimizer", [None, Adam(), SGD(0.01)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_small_noisy_table_is_not_overfitted(seed, optimizer):
    stopped, unstopped = (regressor(seed, optimizer=optimizer) for _ in range(2))
    assert stopped.fit(X[:200], NOISY[:200]).stopped_by == "plateau"
    unstopped.fit(X[:200], NOISY[:200], epochs=700)
    assert error(stopped) < 1.35 < error(unstopped)


@pytest.mark.parametrize("output", ["linear", "sigmoid", "softmax"])
@pytest.mark.parametrize(("bits", "repeats"), [(2, 1), (2, 50), (4, 1), (4, 20), (6, 1)])
def test_truth_tables_are_learned_whole(bits, repeats, output):
    x = np.array(list(itertools.product([0, 1], repeat=bits)) * repeats)
    parity = x.sum(axis=1) % 2
    for seed in range(3):
        net = Network([bits, 8 * bits, 1 + (output == "softmax")], output=output, seed=seed)
        assert net.fit(x, parity).validation_loss == []
        assert abs(net.predict(x)[:, -1] - parity).max() < 0.4


def test_history_tells_the_search_from_the_closing_epochs():
    net = regressor()
    history = net.fit(X, NOISY)
    searched, closing = (
        len(history.validation_loss),
        len(history.loss) - len(history.validation_loss),
    )
    assert history.best_epoch + 8 < searched
    assert net.epochs == history.best_epoch + 1 + closing
    assert 0 < history.learning_rate[-1] < history.learning_rate[0]
    assert net.learning_rate == regressor().learning_rate
    assert net.settings["optimizer"] == SGD()


@pytest.mark.parametrize("optimizer", [SGD(0.01), SGD(0.2, adaptive=True), Adam()], ids=str)
def test_a_rate_of_your_own_is_kept(optimizer):
    net = Network([10, 8, 1], output="sigmoid", optimizer=optimizer, seed=0)
    assert set(net.fit(X, NOISY > 0).learning_rate) == {optimizer.learning_rate}


def test_a_schedule_is_followed():
    net, schedule = Network([10, 8, 1], output="sigmoid", seed=0), CosineDecay(30)
    usual = net.learning_rate
    rates = net.fit(X, NOISY > 0, schedule=schedule).learning_rate
    assert rates == pytest.approx([usual * schedule(epoch) for epoch in range(len(rates))])


def test_a_callback_leaves_the_network_as_it_saw_it():
    net = regressor()
    history = net.fit(X, NOISY, callback=lambda network, _: network.epochs == 7)
    assert (history.stopped_by, history.best_epoch, net.epochs) == ("callback", None, 7)


def test_every_row_is_learned_from_and_scaled():
    net = Network([200, 1], scale="maxabs", seed=0)
    before = net.weights[0]
    assert net.fit(csr_array(3 * np.eye(200)), np.arange(200)).validation_loss
    assert (net.weights[0] != before).all()
    assert (net.scaler.maximum == 3).all()


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
@pytest.mark.parametrize("seed", range(5))
def test_rare_classes_in_sorted_rows_are_not_lost(seed, output):
    labels = np.repeat(range(5), [600, 400, 4, 2, 1])
    x = X[: len(labels)] + 6 * np.eye(10)[labels]
    net = Network([10, 32, 5], output=output, seed=seed)
    net.fit(x, np.eye(5)[labels])
    assert (net.predict(x[1000:]).argmax(axis=1) == labels[1000:]).all()


def test_one_example_of_each_class():
    x, net = np.eye(60), Network([60, 16, 60], output="softmax", seed=0)
    assert net.fit(x, np.arange(60)).validation_loss == []
    assert (net.predict(x).argmax(axis=1) == np.arange(60)).all()


@pytest.mark.parametrize("where", ["input", "target"])
def test_an_outlier_among_the_held_out_rows_does_not_decide(where):
    for row in range(12):
        x, y, net = X[:300, :2].copy(), X[:300, 0] * X[:300, 1], Network([2, 32, 1], seed=0)
        (x[:, 0] if where == "input" else y)[row] = 1e6
        net.fit(x, y)
        assert net.loss(X[300:, :2], X[300:, 0] * X[300:, 1]) < 0.1, row  # a constant's is 0.5


@pytest.mark.parametrize("noise", [0, 1])
def test_fitting_again_does_not_make_it_worse(noise):
    y = X[:, 0] + noise * (NOISY - X[:, 0])
    net = regressor()
    net.fit(X[:300], y[:300])
    first = copy.copy(net)
    for _ in range(3):
        net.fit(X[:300], y[:300])
    assert net.loss(X[:300], y[:300]) <= first.loss(X[:300], y[:300])
    assert net.loss(X[300:], y[300:]) <= 1.05 * first.loss(X[300:], y[300:])


def test_fitting_again_learns_new_data():
    net = regressor()
    net.fit(X, X[:, 1])
    net.fit(X[:1000], NOISY[:1000])
    assert error(net) < 1.15


@pytest.mark.parametrize("x", [[1.0, 2.0], [[1.0, 2.0]], {1: 2.0}], ids=str)
def test_a_single_sample(x):
    net = Network([2, 4, 1], seed=0)
    net.fit(x, 5.0 if np.ndim(x) < 2 else [5.0], sample_weight=2.0 if np.ndim(x) < 2 else [2.0])
    assert net.predict(x) == pytest.approx(5, abs=0.01)


def test_rows_without_weight():
    net, weights = regressor(), np.arange(3000) < 300
    net.fit(X, np.where(weights, NOISY, 1e9), sample_weight=weights)
    assert error(net) < 1.35
    assert regressor().fit(X, NOISY, sample_weight=np.zeros(3000)).stopped_by == "plateau"
