"""The Kalman optimizer: its arithmetic, what it serves and refuses, and what it withstands."""

import copy
import math
import pickle

import numpy as np
import pytest
from reference_kalman import PRIOR, KalmanReference
from scipy import sparse
from support import OUTPUTS_AND_LOSSES, make_data, refused, state

import cmlp
from cmlp import Kalman

UNSCALED = {"scale": None, "scale_targets": False}


def network(sizes, optimizer=None, **settings):
    return cmlp.Network(sizes, optimizer=optimizer or Kalman(), **{"seed": 0, **settings})


def twins(sizes, optimizer=None, **settings):
    net = network(
        sizes, optimizer, **{"dtype": "float64", "hidden": "tanh", **UNSCALED, **settings}
    )
    return net, KalmanReference(net)


def assert_learns_alike(net, reference, x, y, weights=None, form=np.asarray, tolerance=1e-8):
    loss = net.partial_fit(form(x), y, sample_weight=weights)
    assert loss == pytest.approx(reference.partial_fit(x, y, 1, weights), rel=tolerance)
    np.testing.assert_allclose(net.parameters, reference.parameters, rtol=0, atol=tolerance)
    deviations = [reference.predict_std(row) for row in x[:3]]
    np.testing.assert_allclose(net.predict_std(form(x[:3])), deviations, rtol=10 * tolerance)


def backtest(net, x, y, **how):
    out = np.empty((len(y), net.sizes[-1]), net.dtype)
    net.partial_fit(x, y, out=out, **how)
    return out


def curve(rows, seed=0):
    """Inputs, noisy targets and their truth."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    truth = abs(x[:, :1]) + x[:, 1:2]
    return x, truth + 0.1 * rng.normal(size=truth.shape), truth


# ---- The arithmetic


@pytest.mark.parametrize(
    ("output", "loss"), [*OUTPUTS_AND_LOSSES, ("linear", cmlp.Quantile([0.1, 0.5, 0.8]))]
)
def test_every_loss_follows_the_plain_form(output, loss):
    net, reference = twins([3, 5, 3], output=output, loss=loss)
    assert_learns_alike(net, reference, *make_data(net, 20), tolerance=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "sizes", [[1, 1], [17, 2], [8, 33, 16, 20], [128, 65, 1], [129, 3, 1], [2, 130, 2]]
)
def test_every_shape_follows_the_plain_form(sizes, form):
    net, reference = twins(sizes, hidden="relu")
    assert_learns_alike(net, reference, *make_data(net, 30, density=0.4), form=form)


@pytest.mark.parametrize("sizes", [[5, 70, 1], [20, 16, 16, 17], [140, 4, 2]])
def test_single_precision_follows_the_plain_form(sizes):
    net, reference = twins(sizes, dtype="float32")
    assert_learns_alike(net, reference, *make_data(net, 12), tolerance=5e-3)


@pytest.mark.parametrize(
    "optimizer", [Kalman(20), Kalman(math.inf), Kalman(delay=1), Kalman(delay=6)]
)
def test_memory_and_delay_follow_the_plain_form(optimizer):
    net, reference = twins([3, 6, 2], optimizer)
    assert_learns_alike(net, reference, *make_data(net, 130), tolerance=1e-7)


@pytest.mark.parametrize("columns", [1, 3])
def test_weights_dropout_a_wild_target_and_a_rate_follow_the_plain_form(columns):
    net, reference = twins([3, 6, 3], dropout=0.2)
    net.learning_rate = reference.learning_rate = 0.5
    x, y = make_data(net, 40)
    weights = np.random.default_rng(1).choice([0, 20, 50.0], (40, columns))
    y[25], weights[25] = 1e4, 20
    assert_learns_alike(net, reference, x, y, weights)


def test_frozen_layers_and_growth_follow_the_plain_form():
    net, reference = twins([14, 4, 1])
    for frozen, inputs, outputs in (0, 5, 1), (1, 100, 0), (0, 20, 16), (0, 0, 0):
        net.frozen_layers = reference.frozen_layers = frozen
        assert_learns_alike(net, reference, *make_data(net, 8))
        net.grow(inputs=inputs, outputs=outputs), reference.grow(inputs, outputs)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 1e-3)])
def test_a_linear_model_that_never_forgets_is_ridge_regression(dtype, tolerance):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 5)) @ rng.normal(size=(5, 5)) / 3
    y = x @ rng.normal(size=5) + 1 + rng.normal(size=60)
    net = network([5, 1], Kalman(math.inf), dtype=dtype, **UNSCALED)
    start, z = np.array(net.parameters, float), np.c_[x, np.ones(60)]
    net.partial_fit(x, y)
    precision = z.T @ z + np.eye(6) * 6 / PRIOR
    ridge = start + np.linalg.solve(precision, z.T @ (y - z @ start))
    np.testing.assert_allclose(net.parameters, ridge, atol=tolerance)
    ratios = net.predict_std(x)[:, 0] ** 2 / np.diag(z @ np.linalg.solve(precision, z.T))
    np.testing.assert_allclose(ratios, ratios[0], rtol=10 * tolerance)


def test_memory_is_about_how_many_samples_count():
    net = network([1, 1], Kalman(50), **UNSCALED)
    noise = np.tile([1.0, -1.0], 500)
    net.partial_fit(np.zeros((1000, 1)), noise)
    net.partial_fit(np.zeros((50, 1)), 1 + noise[:50])
    assert net.predict([0])[0] == pytest.approx(1 - 1 / math.e, abs=0.03)


# ---- What it serves


def test_a_batch_is_its_rows_in_turn():
    x, y, _ = curve(50)
    whole, single = (network([4, 8, 1], dropout=0.1, **UNSCALED) for _ in range(2))
    before, out = whole.predict(x), np.empty((50, 1), "f")
    whole.step(x, y, out=out), single.partial_fit(x, y)
    np.testing.assert_allclose(out, before, atol=1e-6)
    assert state(whole) == state(single)


def test_the_size_of_the_weights_does_not_matter():
    x, y, _ = curve(200)
    weights = np.random.default_rng(0).random(200)
    light, heavy = (
        backtest(network([4, 8, 1]), x, y, sample_weight=f * weights) for f in (2**-14, 2**14)
    )
    np.testing.assert_allclose(light, heavy, atol=1e-5)


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("inputs", [4, 200])
def test_it_resumes_exactly_and_reading_changes_nothing(delay, inputs):
    net = network([inputs, 20, 2], Kalman(delay=delay), replay=1, missing=True)
    for seed in range(3):
        x, y = make_data(net, 45, density=0.3, seed=seed)
        x[3, 0] = np.nan
        resumed = pickle.loads(pickle.dumps(net))
        net.predict_std(x), net.predict_interval(x)
        for each in net, resumed:
            each.partial_fit(sparse.csr_array(x) if seed == 1 else x, y)
            each.grow(inputs=15, outputs=1)
        assert state(net) == state(resumed)


def test_settings_come_back():
    for optimizer in Kalman(), Kalman(math.inf, 3), Kalman(250.0):
        net = pickle.loads(pickle.dumps(network([2, 1], optimizer)))
        assert (net.settings["optimizer"], net.learning_rate) == (optimizer, 1)


def test_a_reset_brings_the_doubt_back():
    x, y, _ = curve(300)
    net = network([4, 8, 1], **UNSCALED)
    net.partial_fit(x, y)
    sure = net.predict_std(x)
    net.reset_optimizer()
    assert (net.predict_std(x) > 10 * sure).all()


def test_fit_copy_from_and_a_stream_mix():
    x, y, truth = curve(900)
    teacher, pupil = network([4, 16, 1]), network([4, 16, 1], seed=1)
    teacher.fit(100 * x[:300], y[:300], epochs=3, batch_size=32)
    pupil.partial_fit(100 * x[:20], y[:20])
    pupil.copy_from(teacher)
    np.testing.assert_allclose(pupil.predict(100 * x), teacher.predict(100 * x), atol=1e-4)
    for net in teacher, pupil:
        assert np.mean((backtest(net, 100 * x[300:], y[300:]) - truth[300:]) ** 2) < 0.03


def test_a_sparse_step_leaves_other_inputs_alone():
    net = network([100_000, 4, 1], **UNSCALED)
    before = np.array(net.weights[0])
    net.step({5: 1.0, 70_000: 2.0}, 1), net.step({9: 1.0}, 0)
    assert list(np.flatnonzero((net.weights[0] != before).any(axis=0))) == [5, 9, 70_000]


# ---- What it refuses


@pytest.mark.parametrize(
    ("sizes", "settings", "reason"),
    [
        ([2, 1], {"weight_decay": 0.1}, "stand in for weight_decay"),
        ([2, 1], {"clip_norm": 1.0}, "and clip_norm"),
        ([2, 4, cmlp.LayerNorm(), 1], {}, "dense layers only"),
        ([(4, 4), cmlp.Conv(2, 3), 1], {}, "dense layers only"),
        ([2, 1], {"optimizer": Kalman(0.5)}, "memory of at least 1.*memory=0.5"),
        ([2, 1], {"optimizer": Kalman(-1)}, "memory of at least 1"),
        ([2, 1], {"optimizer": Kalman(math.nan)}, "memory of at least 1"),
        ([2, 1], {"optimizer": Kalman(delay=-1)}, "delay of at least 0"),
    ],
)
def test_what_it_cannot_serve_is_refused_at_once(sizes, settings, reason):
    with pytest.raises(ValueError, match=reason):
        network(sizes, **settings)


def test_a_refused_call_changes_nothing():
    x, y, _ = curve(50)
    net = network([4, 8, 1], **UNSCALED)
    net.partial_fit(x, y)
    with refused(net, ValueError, "no negative sample_weight.*-1 in row 2"):
        net.partial_fit(x[:3], y[:3], sample_weight=[1, 1, -1])
    with refused(net, ValueError, "gradient of your own"):
        net.backward(x[0], [1.0])
    with refused(net, ValueError, "weight_decay"):
        net.weight_decay = 0.1
    with refused(net, cmlp.DivergenceError, "not applied"):
        net.step([x[0], 1e30 * x[0]], [0, 0])
    with refused(net, cmlp.DivergenceError, "overflowed"):
        net.predict_std(1e30 * x[0])
    with refused(net, ValueError, "finite"):
        net.predict_interval([np.nan, 0, 0, 0])
    with refused(net, ValueError, "coverage above 0 and below 1; got 1"):
        net.predict_interval(x, 1)


def test_only_kalman_knows_how_sure_it_is():
    with pytest.raises(ValueError, match="expected the Kalman optimizer"):
        cmlp.Network([1, 1]).predict_std([0])
    with pytest.raises(ValueError, match="a linear output"):
        network([1, 1], output="sigmoid").predict_interval([0])


# ---- What it withstands


@pytest.mark.parametrize("settings", [{}, UNSCALED])
@pytest.mark.parametrize("column", [0, 4])
@pytest.mark.parametrize(("row", "value"), [(30, 1e6), (1000, 1e6), (1000, 50)])
def test_one_wild_value_does_not_spoil_it(settings, column, row, value):
    x, y, truth = curve(1400)
    data = np.c_[x, y]
    data[row, column] = value
    clean, spoilt = (
        backtest(network([4, 16, 1], **settings), d[:, :4], d[:, 4]) for d in (np.c_[x, y], data)
    )
    assert np.mean((spoilt - truth)[1001:] ** 2) < 2 * np.mean((clean - truth)[1001:] ** 2)


def test_large_targets_that_recur_count_in_full():
    y = np.where(np.arange(20_000) % 400 == 399, 400.0, 0)
    net = network([1, 1], Kalman(2000), **UNSCALED)
    assert backtest(net, np.zeros((len(y), 1)), y)[10_000:].mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("memory", [None, math.inf])
def test_collinear_constant_and_idle_inputs_leave_it_sound(memory):
    x, y, truth = curve(20_000)
    inputs = np.c_[x, x[:, 0] + x[:, 1], x[:, 1], np.full(len(x), 3), 0 * x[:, 0]]
    net = network([8, 16, 1], Kalman(memory), **UNSCALED)
    for _ in range(10):
        net.partial_fit(inputs, y)
    assert np.mean((net.predict(inputs) - truth) ** 2) < 0.002
    assert net.predict_std(inputs[:500]).min() > 0


def test_it_learns_more_from_few_samples_than_the_default():
    errors = [
        [
            np.mean((backtest(net, x, y) - truth)[-200:] ** 2)
            for net in (network([4, 32, 1]), cmlp.Network([4, 32, 1], seed=0))
        ]
        for x, y, truth in (curve(600, seed) for seed in range(6))
    ]
    own, default = np.mean(errors, axis=0)
    assert own < default / 2


def test_it_follows_a_change_unless_it_never_forgets():
    x, y, truth = curve(6000)
    y[4000:], truth[4000:] = -y[4000:], -truth[4000:]
    following, remembering = (
        np.mean((backtest(network([4, 32, 1], Kalman(memory)), x, y) - truth)[-500:] ** 2)
        for memory in (None, math.inf)
    )
    assert following < 0.03 < remembering


# ---- How sure it is


def test_doubt_is_largest_away_from_the_data_and_is_in_the_targets_units():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 1))
    y = np.sin(3 * x) + 0.1 * np.random.default_rng(1).normal(size=x.shape)
    net = network([1, 32, 1])
    net.partial_fit(x, 1000 * y)
    near, far = net.predict_std([[0.0], [4.0]])[:, 0]
    assert 1 < near < 100 < far


def covered(net, x, y, delay, coverage=0.9):
    """For each output, the share of the later targets that were within their intervals."""
    inside = []
    for t in range(len(y)):
        if t > delay:
            net.step(x[t - delay - 1], y[t - delay - 1])
        low, high = net.predict_interval(x[t], coverage)
        inside.append((low <= y[t]) & (y[t] <= high))
    return np.mean(inside[500:], axis=0)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_cover_each_output_while_the_noise_changes(coverage):
    x, _, truth = curve(4000)
    rng, sizes = np.random.default_rng(2), np.geomspace(0.1, 3, 4000)[:, None]
    y = np.c_[truth + sizes * rng.standard_t(3, (4000, 1)), 1e4 + 50 * rng.normal(size=(4000, 1))]
    slack = 4 * math.sqrt(coverage * (1 - coverage) / 3500)
    np.testing.assert_allclose(
        covered(network([4, 16, 2]), x, y, 0, coverage), coverage, atol=slack
    )


def test_intervals_allow_for_late_answers():
    walk = np.random.default_rng(0).normal(size=5000).cumsum()
    x, y = np.c_[walk[:-2], walk[1:-1]], walk[2:, None]
    told, untold = (
        covered(network([x.shape[1], 16, 1], Kalman(delay=delay)), x[:-12], y[12:], 12)[0]
        for delay in (12, 0)
    )
    assert untold < 0.7
    assert 0.86 < told < 0.94


def test_intervals_are_shaped_like_predictions_and_start_infinite():
    x, y, _ = curve(100)
    net = network([4, 8, 1])
    assert np.array_equal(net.predict_interval(x[0]), [[-np.inf], [np.inf]])
    net.partial_fit(x, y)
    for given in x[0], x, x[:0]:
        (low, high), middle = net.predict_interval(given), net.predict(given)
        for result in low, high, net.predict_std(given):
            assert (result.shape, result.dtype) == (middle.shape, middle.dtype)
        np.testing.assert_allclose((low + high) / 2, middle, atol=1e-5)
    assert np.isinf(net.predict_interval(x[0], 0.999)).all()


# ---- Backtests with late answers, under any optimizer


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("batch", "delay"), [(1, 1), (1, 9), (1, 500), (4, 2), (7, 12)])
@pytest.mark.parametrize(
    "settings",
    [{}, {"replay": 2}, {"optimizer": cmlp.Adam(), "dropout": 0.2}, {"optimizer": Kalman()}],
)
def test_a_delayed_backtest_knows_nothing_of_late_rows(settings, batch, delay, form):
    x, y, _ = curve(57)
    rows = np.random.default_rng(0).permutation(57)
    net = cmlp.Network([4, 8, 1], seed=0, **settings)
    plain, by_hand = copy.deepcopy(net), copy.deepcopy(net)
    out = backtest(net, form(x), y, batch_size=batch, delay=delay, rows=rows)
    plain.partial_fit(form(x), y, batch_size=batch, rows=rows)
    assert state(net) == state(plain)
    for t, row in enumerate(rows):
        if t > delay and (t - delay) % batch == 0:
            by_hand.partial_fit(
                form(x), y, batch_size=batch, rows=rows[t - delay - batch : t - delay]
            )
        np.testing.assert_allclose(out[t], by_hand.predict(form(x[row : row + 1]))[0], atol=1e-5)
