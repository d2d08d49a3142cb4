"""Extreme numbers give a right answer or an error, and a refused sample leaves no trace."""

import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import make_data, state

import cmlp
from trust.helpers import is_finite, output_of, trained

SETTINGS = {
    "default": {},
    "plain": {"optimizer": cmlp.SGD(0.01, momentum=0), "hidden": "tanh"},
    "decay": {"optimizer": cmlp.SGD(0.001, nesterov=True), "weight_decay": 0.01, "dropout": 0.2},
    "momentum": {"optimizer": cmlp.SGD(0.001)},
    "scaled": {"optimizer": cmlp.SGD(0.001), "scale": "standard", "scale_targets": True},
    "adam": {"optimizer": cmlp.Adam(), "output": "softmax", "clip_norm": 1.0},
    "standard": {"scale": "standard", "scale_targets": True},
    "window": {"scale": "maxabs", "scale_window": 10, "output": "sigmoid"},
    "counts": {"output": "exp", "hidden": "silu"},
}
each_setting = pytest.mark.parametrize("name", SETTINGS)


def passing_through(size, **settings):
    """A network whose logits are its inputs."""
    net = cmlp.Network([size, size], seed=0, **settings)
    net.weights, net.biases = [np.eye(size)], [np.zeros(size)]
    return net


@pytest.mark.parametrize("logit", [50, 1e3, 1e10, 1e37])
def test_extreme_logits_give_the_right_answer(isa, dtype, logit):
    x = np.array([logit, -logit, 0])
    softmax, sigmoid = (passing_through(3, output=o, dtype=dtype) for o in ("softmax", "sigmoid"))
    assert_allclose(softmax.predict(x), [1, 0, 0], atol=1e-20)
    assert_allclose(sigmoid.predict(x), [1, 0, 0.5], atol=1e-20)
    assert_allclose([softmax.loss(x, k) for k in range(3)], [0, 2 * logit, logit], 1e-6, 1e-20)
    assert_allclose(sigmoid.loss(x, [0, 1, 1]), 2 * logit + np.log(2), 1e-6)
    assert_allclose(softmax.gradients(x, 1)[1][0], [1, -1, 0], atol=1e-20)


def test_an_output_that_overflows_is_an_error(isa, dtype):
    net = passing_through(2, output="exp", dtype=dtype, scale=None, scale_targets=False)
    X = np.array([[0, 0], [0, 0], [0, 1000]])
    with pytest.raises(cmlp.DivergenceError) as caught:
        net.predict(X)
    assert caught.value.row == 2
    for call in (net.loss, net.gradients, net.step):
        with pytest.raises(cmlp.DivergenceError):
            call(X, np.ones((3, 2)))
    assert_allclose(net.predict(-X), [[1, 1], [1, 1], [1, 0]])


@each_setting
def test_subnormal_inputs_act_as_zeros(name, dtype):
    net, twin = (trained(dtype=dtype, **SETTINGS[name]) for _ in range(2))
    X, y = make_data(net, 10, density=0.5)
    net.partial_fit(np.where(X == 0, np.finfo(dtype).smallest_subnormal, X), y)
    twin.partial_fit(X, y)
    assert_allclose(net.parameters, twin.parameters, atol=1e-6)


@each_setting
@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize("rate", [10, 1e6])
def test_a_rate_far_too_high_stops_at_a_whole_batch(name, batch_size, rate, dtype):
    net, twin = (trained(dtype=dtype, **SETTINGS[name]) for _ in range(2))
    net.learning_rate = twin.learning_rate = rate
    X, y = make_data(net, 500)
    done = len(X)
    try:
        assert np.isfinite(net.partial_fit(X, y, batch_size=batch_size))
    except cmlp.DivergenceError as error:
        done = error.row
    if done:
        twin.partial_fit(X[:done], y[:done], batch_size=batch_size)
    assert is_finite(net)
    assert state(pickle.loads(state(net))) == state(twin)
    if name in ("momentum", "scaled"):  # adaptive steps are bounded, so they need not diverge
        assert done < len(X)


@each_setting
@pytest.mark.parametrize("rows", [1, 4])
def test_a_stream_can_skip_refused_samples(name, rows, dtype):
    net, twin = (trained(dtype=dtype, **SETTINGS[name]) for _ in range(2))
    X, y = make_data(net, rows)
    good = {"x": X, "y": y, "sample_weight": np.ones(rows)}
    flaws = [(part, value) for part in good for value in (np.nan, np.inf)]
    for part, value in [*flaws, ("sample_weight", np.finfo(dtype).max)]:
        spoilt = good[part].astype(float)
        spoilt.flat[-1] = value
        with pytest.raises((ValueError, cmlp.DivergenceError)):
            net.step(**{**good, part: spoilt})
        assert state(net) == state(twin)
        assert net.partial_fit(X, y) == twin.partial_fit(X, y)


powers = st.integers(-330, 307) | st.integers(-45, 39) | st.just(0)


@each_setting
@settings(max_examples=40)
@given(st.lists(st.tuples(powers, powers, powers, st.sampled_from([1, 3]), st.booleans())))
@example(calls=[(0, 0, 0, 1, False)] * 8 + [(0, 0, 8, 1, True), (18, 0, 0, 3, True)])
def test_no_magnitude_gives_a_silent_nan(name, dtype, calls):
    net = trained((8, 20, 100, 3), dtype=dtype, **SETTINGS[name])
    is_unbounded = net.activations[-1] in ("linear", "exp")
    for seed, (x_power, y_power, weight_power, rows, is_sparse) in enumerate(calls):
        X, y = (values.astype(float) for values in make_data(net, rows, 0.5, seed))
        X, y = X * 10.0**x_power, y * 10.0 ** (y_power * is_unbounded)
        X = sparse.csr_array(X) if is_sparse else X
        weights, out = np.full(rows, 10.0**weight_power), np.empty((rows, 3), dtype)
        before = state(net)
        try:
            loss = net.step(X, y, sample_weight=weights, out=out)
        except (ValueError, cmlp.DivergenceError):
            assert state(net) == before
        else:
            assert np.isfinite(loss)
            assert np.isfinite(out).all()
        for read in (net.predict, net.transform, net.input_gradient):
            with suppress(ValueError, cmlp.DivergenceError):
                assert np.isfinite(read(X)).all()
        assert is_finite(pickle.loads(state(net)))


@pytest.mark.parametrize(
    ("optimizer", "decay", "weight"), [(cmlp.Adam(), 1.0, 1e25), (cmlp.SGD(1e-7), 1e6, 1e33)]
)
def test_decay_of_a_huge_weight_cannot_overflow_the_optimizer(optimizer, decay, weight):
    net = cmlp.Network([2, 1], optimizer=optimizer, weight_decay=decay, seed=0)
    with suppress(ValueError, cmlp.DivergenceError):
        net.weights = [[[weight, 1]]]
        net.step([0, 1], 1)
    assert is_finite(pickle.loads(state(net)))


@pytest.mark.parametrize("batch_size", [1, 5000])
def test_a_stream_recovers_from_an_outlier_as_its_first_sample(batch_size):
    """Its label is the predicted one, so only the automatic rate can suffer.

    The rate doubles every 20 updates, and has a factor of 1e20 to make up.
    """
    net = cmlp.Network([4, 2], output="softmax", seed=0)
    outlier = np.full(4, 1e10)
    net.step(outlier, net.predict(outlier).argmax())
    X = np.random.default_rng(0).normal(size=(5000, 4))
    labels = X[:, 0] > 0
    while net.samples < 2000 * batch_size:
        net.partial_fit(X, labels, batch_size=batch_size)
    assert np.mean(net.predict(X).argmax(axis=1) == labels) > 0.95


def test_importing_leaves_subnormals_alone():
    code = """
        import cmlp
        tiny = float("1e-310")
        print(repr(tiny / 2 * 4))
    """
    assert float(output_of(code)) == pytest.approx(2e-310, rel=1e-6, abs=0)


def keeps_subnormals():
    """Compared as bits, since a mode that flushes would also call the two sides equal."""
    return (np.array([2], np.int64).view(np.float64) * 2).view(np.int64)[0] == 4


def test_every_call_restores_the_floating_point_mode(isa, tmp_path):
    net = trained(scale="standard")
    X, y = make_data(net, 10)
    calls = [
        lambda: net.step(X, y),
        lambda: net.fit(X, y, epochs=1, validation=0.2, patience=1),
        lambda: net.pretrain(X, epochs=1),
        lambda: (net.predict(X), net.transform(X), net.input_gradient(X), net.gradients(X, y)),
        lambda: setattr(net, "parameters", net.parameters),
        lambda: setattr(net, "weight_decay", 0.1),
        lambda: (net.optimizer_state, net.reset_optimizer()),
        lambda: (net.save(tmp_path / "model"), cmlp.load(tmp_path / "model").grow(100, 100)),
    ]
    failing = [
        lambda: net.step(X * np.nan, y),
        lambda: net.step(X, y, sample_weight=np.full(10, 1e38)),
        lambda: net.predict(X * np.nan),
        lambda: net.loss(X, y * 1e30),
        lambda: setattr(net, "parameters", net.parameters * np.nan),
    ]
    for call in calls:
        call()
        assert keeps_subnormals()
    for call in failing:
        with pytest.raises((ValueError, cmlp.DivergenceError)):
            call()
        assert keeps_subnormals()


def test_a_failure_leaves_nothing_in_the_scratch_memory(isa):
    net = trained()
    X, _ = make_data(net, 60)
    expected = net.predict(X), net.predict(X[0])
    for overflowing in (np.full((60, 8), 3.4e38), np.full(8, 3.4e38)):
        with pytest.raises(cmlp.DivergenceError):
            net.predict(overflowing)
        assert_array_equal(net.predict(X), expected[0])
        assert_array_equal(net.predict(X[0]), expected[1])
