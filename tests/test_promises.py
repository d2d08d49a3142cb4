"""Reproducibility, clean failure, `out` and the rate."""

import copy
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import assert_close, make_data, refused, state

import cmlp
from cmlp import SGD, Adam, DivergenceError, Network

SETTINGS = {
    "defaults": {},
    "nesterov": {"optimizer": SGD(0.002, nesterov=True), "weight_decay": 0.01, "dropout": 0.2},
    "adam": {"optimizer": Adam(), "clip_norm": 1.0, "dropout": 0.2},
    "scalers": {"scale": "maxabs", "scale_targets": True, "scale_window": 20},
}
each_setting = pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
each_form = pytest.mark.parametrize("form", [np.asarray, csr_array])


def network(**settings):
    return Network([20, 50, 50, 3], seed=1, **settings)


def look_at_everything(net, x, y):
    for rows in slice(1), slice(3), slice(None):
        net.predict(x[rows])
        net.transform(x[rows])
        net.gradients(x[rows], y[rows])
        net.input_gradient(x[rows])
    return repr(net), net.parameters, net.optimizer_state, net.scaler, state(net)


@each_setting
@each_form
@pytest.mark.parametrize("batch_size", [1, 4])
def test_calls_reads_and_saves_leave_no_trace(batch_size, form, settings, dtype, isa):
    whole, stepped, resumed = (network(dtype=dtype, **settings) for _ in range(3))
    x, y = make_data(whole, 18, density=0.3)
    x = form(x)
    mean_loss, total = whole.partial_fit(x, y, batch_size=batch_size), 0
    for start in range(0, 18, batch_size):
        batch = x[start : start + batch_size], y[start : start + batch_size]
        total += stepped.step(*batch, out=np.empty(batch[1].shape, dtype)) * len(batch[1])
        look_at_everything(stepped, x, y)
        resumed = pickle.loads(state(resumed))
        resumed.partial_fit(*batch, batch_size=batch_size)
    assert state(whole) == state(stepped) == state(resumed)
    assert mean_loss == pytest.approx(total / 18, rel=1e-12)


@each_setting
def test_a_sample_is_a_batch_of_one(settings):
    samples, batches = network(**settings), network(**settings)
    for x, y in zip(*make_data(samples, 5), strict=True):
        assert samples.step(x, y, sample_weight=2) == batches.step([x], [y], sample_weight=[2])
    assert state(samples) == state(batches)


def test_a_grown_network_resumes_exactly(isa):
    """Loading lays the rows out afresh, without the spare room that growing left."""
    net = network(scale="maxabs", weight_decay=0.01)
    for _ in range(6):
        net.grow(7, 5)
        loaded, data = copy.deepcopy(net), make_data(net, 5, density=0.3)
        for each in net, loaded:
            each.partial_fit(*data, batch_size=2)
        assert state(loaded) == state(net)


@each_setting
@pytest.mark.parametrize("batch_size", [1, 7, "full"])
def test_two_fits_equal_one(batch_size, settings):
    once, twice = network(**settings), network(**settings)
    data = make_data(once, 30)
    how = {"batch_size": batch_size, "validation": 0.2, "schedule": cmlp.CosineDecay(10)}
    whole = once.fit(*data, epochs=10, **how)
    first = twice.fit(*data, epochs=5, **how)
    twice = copy.deepcopy(twice)
    second = twice.fit(*data, epochs=5, **how)
    assert state(once) == state(twice)
    assert whole.validation_loss == first.validation_loss + second.validation_loss


@each_setting
@pytest.mark.parametrize(
    ("batch_size", "form"), [(100, np.asarray), (300, np.asarray), (250, csr_array)]
)
def test_the_number_of_threads_changes_nothing(batch_size, form, settings, isa):
    def results(threads):
        # Large enough that every call below shares its work.
        net = Network([600, 500, 300, 3], seed=1, threads=threads, **settings)
        x, y = make_data(net, 700, density=0.6)
        x, out = form(x), np.empty_like(y)
        return [
            net.partial_fit(x, y, batch_size=batch_size, out=out),
            out,
            net.parameters,
            net.optimizer_state,
            net.predict(x),
            net.gradients(x, y, flat=True),
        ]

    np.testing.assert_equal(results(3), results(1))


def test_a_saved_model_goes_on_under_another_instruction_set(isa, monkeypatch, dtype):
    net = network(dtype=dtype, **SETTINGS["nesterov"])
    x, y = make_data(net, 10, density=0.3)
    net.partial_fit(x, y)
    monkeypatch.setenv("CMLP_ISA", "baseline")
    moved = copy.deepcopy(net)
    assert (net._describe()["isa"], moved._describe()["isa"]) == (isa, "baseline")
    assert_close(moved.parameters, net.parameters)  # each rounds what is pending in its own way
    monkeypatch.setenv("CMLP_ISA", isa)
    assert state(copy.deepcopy(moved)) == state(net)
    for each in net, moved:
        each.partial_fit(x, y, batch_size=3)
    assert_close(moved.parameters, net.parameters)


# ---- out


@pytest.mark.parametrize("settings", [*SETTINGS.values(), {"output": "softmax"}])
@each_form
def test_out_receives_what_predict_would_have_given(form, settings, dtype):
    net = network(dtype=dtype, **settings)
    for seed, rows in enumerate([1, 1, 5, 1, 2, 1, 300]):
        x, y = make_data(net, rows, density=0.3, seed=seed)
        expected, out = net.predict(form(x)), np.empty((rows, 3), dtype)
        net.step(form(x), y, out=out)
        if rows == 2:  # so few are predicted one at a time, which rounds in its own way
            assert_close(out, expected)
        else:
            np.testing.assert_array_equal(out, expected)


@each_setting
def test_out_of_a_pass_is_each_prediction_before_its_update(settings):
    looped, stepped = network(**settings), network(**settings)
    x, y = make_data(looped, 9)
    out, buffer = np.empty_like(y), np.empty(3, np.float32)
    looped.partial_fit(x, y, out=out)
    for row in range(9):
        assert stepped.predict(x[row], out=buffer) is buffer
        np.testing.assert_array_equal(out[row], buffer)
        stepped.step(x[row], y[row])


# ---- Divergence


@each_form
@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_rate_far_too_high(momentum, batch_size, form, dtype, isa):
    net, stopped = (
        network(hidden="linear", optimizer=SGD(5.0, momentum), dtype=dtype) for _ in range(2)
    )
    x, y = make_data(net, 200, density=0.5)
    with pytest.raises(DivergenceError, match="lower the learning rate") as caught:
        net.partial_fit(form(x), y, batch_size=batch_size)
    row = caught.value.row
    assert f"at row {row}," in str(caught.value)
    assert np.isfinite([net.parameters, *net.optimizer_state.values()]).all()
    stopped.partial_fit(form(x[:row]), y[:row], batch_size=batch_size)
    assert state(net) == state(stopped)


@pytest.mark.parametrize("settings", [SETTINGS[name] for name in ("defaults", "nesterov", "adam")])
@pytest.mark.parametrize("rows", [1, 4, 300])
def test_a_batch_that_diverges_leaves_no_trace(rows, settings):
    net = network(**{"scale": None, "scale_targets": False, **settings})
    x, y = make_data(net, 300, density=0.3)
    net.partial_fit(x[:5], y[:5])
    with refused(net, DivergenceError, "at row 0"):
        net.step(1e30 * x[:rows], y[:rows])


@pytest.mark.parametrize("rows", [1, 4])
def test_an_outlier_that_overflows_a_step_is_passed_over(rows):
    net = network()
    x, y = make_data(net, 600)
    net.partial_fit(x, y)
    before = net.predict(x)
    assert net.step(np.full_like(x[:rows], 1e36), y[:rows]) > 1e37
    np.testing.assert_allclose(net.predict(x), before, atol=1e-4)


def test_fit_names_the_row_of_the_data_and_not_of_the_shuffle():
    net = network(optimizer=SGD(0.001))
    x, y = make_data(net, 50)
    x[17] = 1e30
    with pytest.raises(DivergenceError) as caught:
        net.fit(x, y, batch_size=1, schedule=lambda epoch: 0.5)
    assert pickle.loads(pickle.dumps(caught.value)).row == 17
    net.step(x[0], y[0])
    assert net.learning_rate == 0.001


def test_a_prediction_that_overflows():
    net = Network([1, 1], output="exp")
    net.weights = [[[1]]]
    with refused(net, DivergenceError, "at row 1, the arithmetic overflowed"):
        net.predict([[1], [1000]])


# ---- The rate


@pytest.mark.parametrize("rows", [1, 20])
def test_halving_the_default_rate_halves_the_step(rows):
    net = network(dtype="float64", scale=None, scale_targets=False)
    x, y = make_data(net, 50)
    net.partial_fit(x, y)
    halved, start = copy.copy(net), net.parameters
    halved.learning_rate /= 2
    for each in net, halved:
        each.step(x[:rows], y[:rows])
    assert_close(2 * (halved.parameters - start), net.parameters - start, at_least=1)


def test_an_assigned_rate_stays_until_none_is_assigned():
    net = network()
    x, y = make_data(net, 50)
    default, net.learning_rate = net.learning_rate, 0.00123
    for batch_size in 1, 50:
        net.partial_fit(x, y, batch_size=batch_size)
        assert net.learning_rate == 0.00123
    net.learning_rate = None
    net.step(x, y)
    assert net.learning_rate == default
