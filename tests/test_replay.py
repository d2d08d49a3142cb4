"""`replay`: what it gains, when it holds back, and the promises that it keeps."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cmlp

sparse = pytest.importorskip("scipy.sparse")
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 6)) * (rng.random((300, 6)) < 0.6)
X[:, 0] = rng.normal(1000, 5, 300)
Y = np.c_[X[:, 1] * X[:, 2], X[:, 0] - X[:, 3]]
forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])


def replaying(sizes=(6, 16, 2), **settings):
    return cmlp.Network(sizes, **{"replay": 3, "replay_window": 40, "seed": 0, **settings})


def online_loss(X, y, **settings):
    nets = [cmlp.Network([X.shape[1], 64, 2], output="softmax", seed=s, **settings) for s in (0, 1)]
    return np.mean([net.partial_fit(X, y) for net in nets])


def test_it_learns_more_from_a_steady_stream():
    X = np.random.default_rng(1).normal(size=(3000, 4))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    assert online_loss(X, y, replay=4) < 0.85 * online_loss(X, y)


@pytest.mark.parametrize("period", [50, 200, 1000])
def test_it_does_not_hurt_when_the_rule_keeps_changing(period):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50_000, 4))
    y = ((X * rng.normal(size=(len(X) // period, 4)).repeat(period, 0)).sum(1) > 0).astype(int)
    assert online_loss(X, y, replay=4) < 1.03 * online_loss(X, y)


def test_it_does_not_learn_noise_by_heart():
    rng = np.random.default_rng(1)
    X, y = (
        sparse.csr_matrix(np.eye(2000)[rng.integers(2000, size=5000)]),
        rng.integers(2, size=5000),
    )
    assert online_loss(X, y, replay=4) < 1.02 * online_loss(X, y)


@pytest.mark.parametrize("weights", [None, 0.5, [0.5, 2.0]])
@pytest.mark.parametrize("x", [X[0], {0: 1.5, 4: -2.0}])
def test_with_a_window_of_one_it_repeats_the_step(x, weights):
    plain = {"optimizer": cmlp.SGD(1e-8), "dtype": "float64"}
    net, twin = (
        replaying(replay_window=1, **plain),
        replaying(replay=0, replay_window=None, **plain),
    )
    for _ in range(40):
        net.step(x, Y[0], sample_weight=weights)
        for _ in range(1 + 3):
            twin.step(x, Y[0], sample_weight=weights)
    assert_array_equal(net.parameters, twin.parameters)
    assert net.samples == 40


@forms
@pytest.mark.parametrize("settings", [{}, {"dropout": 0.2}, {"optimizer": cmlp.Adam()}])
def test_calls_and_saves_change_no_bit(form, settings):
    whole, pieces = replaying(**settings), replaying(**settings)
    weights = np.linspace(0.5, 2, len(X))
    guesses = np.empty(Y.shape, whole.dtype)
    loss = whole.partial_fit(form(X), Y, sample_weight=weights, out=guesses)
    losses = []
    for i in range(len(X)):
        row = slice(i, i + 1)
        assert pieces.predict(form(X[row])) == pytest.approx(guesses[row], rel=1e-5, abs=1e-5)
        losses.append(pieces.step(form(X[row]), Y[row], sample_weight=weights[row]))
        if i % 37 == 0:
            pieces = pickle.loads(pickle.dumps(pieces))
    assert pickle.dumps(pieces) == pickle.dumps(whole)
    assert loss == pytest.approx(np.mean(losses))


@forms
def test_chosen_rows_and_a_lone_last_row_are_as_steps(form):
    whole, pieces, rows = replaying(), replaying(), np.arange(299, 0, -3)
    whole.partial_fit(form(X), Y, rows=rows)
    whole.partial_fit(form(X[:9]), Y[:9], batch_size=4)
    for part in *rows[:, None], slice(0, 4), slice(4, 8), slice(8, 9):
        pieces.step(form(X[part]), Y[part])
    assert pickle.dumps(pieces) == pickle.dumps(whole)


def test_fit_batches_and_backward_take_no_part():
    net, twin = replaying(), replaying(replay=0, replay_window=None)
    for each in net, twin:
        each.fit(X, Y, epochs=2, batch_size=1)
        each.partial_fit(X, Y, batch_size=10)
        for x in X:
            each.backward(x, [0.1, -0.1])
    assert_array_equal(net.parameters, twin.parameters)


def test_the_scalers_see_each_sample_once():
    net = replaying(scale="standard", scale_targets=True, optimizer=cmlp.Adam())
    net.partial_fit(X, Y)
    assert net.scaler.mean == pytest.approx(X.mean(axis=0))
    assert net.target_scaler.samples[1] == len(X)


@forms
def test_a_failed_call_changes_nothing(form):
    net = replaying()
    net.partial_fit(form(X), Y)
    before = pickle.dumps(net)
    with pytest.raises(ValueError, match="row 299"):
        net.partial_fit(form(X), np.r_[Y[:-1], [[0, np.nan]]])
    with pytest.raises(cmlp.DivergenceError):
        net.step(form(X[:1]), Y[:1], sample_weight=[1e30])
    assert pickle.dumps(net) == before
    with pytest.raises(cmlp.DivergenceError, match="row 2"):
        net.partial_fit(form(X[:3]), Y[:3], sample_weight=[1, 1, 1e30])
    assert net.samples == len(X) + 2


@forms
def test_kept_samples_teach_nothing_about_what_is_added_later(form):
    net = replaying(optimizer=cmlp.SGD(1e-8))
    net.partial_fit(form(X), Y)
    net.grow(inputs=1, outputs=1)
    net = copy.deepcopy(net)
    net.biases = [net.biases[0], [*net.biases[1][:2], 5]]
    before = net.parameters
    net.partial_fit(form(np.c_[X, X[:, 0]][:5]), np.zeros((5, 3)), sample_weight=np.zeros(5))
    assert not np.array_equal(net.parameters, before)
    assert not net.weights[0][:, 6].any()
    assert not net.weights[1][2].any()


def test_memory_is_bounded_by_the_window():
    net = replaying()
    net.partial_fit(X[:40], Y[:40])
    size = len(pickle.dumps(net))
    net.partial_fit(X, Y)
    assert len(pickle.dumps(net)) == size


@pytest.mark.parametrize("settings", [{"replay": -1}, {"replay": 0}, {"replay_window": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match="replay"):
        replaying(**settings)
