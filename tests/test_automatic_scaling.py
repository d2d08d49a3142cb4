"""Units do not matter, the scaling is invisible, and outliers and changes do no lasting harm."""

import copy

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import assert_close, falls_short

from cmlp import SGD, Adam, Network

RANDOM = np.random.default_rng(0)
ROWS, TESTED = 30_000, slice(-2000, None)
X = np.c_[RANDOM.normal(size=(ROWS, 2)), RANDOM.random(ROWS), RANDOM.exponential(size=ROWS)]
X[RANDOM.random(ROWS) < 0.7, 3] = 0
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + RANDOM.normal(0, 0.1, ROWS)
# Everyday units, in which the last column keeps its zeros.
RAW_X, RAW_Y = X * [1e4, 1e-3, 60, 500] + [5e4, 0, 1.8e9, 0], 2e5 * Y + 1e6

UNITS = [(1e-6, 0), (1e9, 0), (1, 1.8e9), (1e-3, 5), (1e3, -1e5), (1e9, 1.8e9)]
OPTIMIZERS = {"default": SGD(), "adam": Adam(0.003)}
TRAINERS = {
    "online": lambda net, x, y: net.partial_fit(x, y),
    "batches": lambda net, x, y: net.partial_fit(x, y, batch_size=32),
    "fit": lambda net, x, y: net.fit(x[:3000], y[:3000]),
}
SCALERS = {
    "auto": {},
    **{kind: {"scale": kind, "scale_targets": True} for kind in ("standard", "minmax", "maxabs")},
}


def trained(x, y, trainer="online", rows=8000, form=np.asarray, **settings):
    net = Network([x.shape[1], 32, 1], seed=0, **settings)
    TRAINERS[trainer](net, form(x[:rows]), y[:rows])
    return net


def explained(net, x, y):
    return 1 - np.mean((net.predict(x[TESTED])[:, 0] - y[TESTED]) ** 2) / np.var(y[TESTED])


def score(x, y, *how, **settings):
    return explained(trained(x, y, *how, **settings), x, y)


# ---- Units


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_units_do_not_matter(trainer, optimizer, form):
    settings = {"optimizer": OPTIMIZERS[optimizer], "form": form, "rows": 24_000}
    usual = score(X, Y, trainer, **settings)
    assert usual > 0.9
    for a, b in UNITS:
        assert score(a * X + b, Y, trainer, **settings) > usual - 0.03, (a, b)
        assert score(X, a * Y + b, trainer, **settings) > usual - 0.03, (a, b)


def test_outputs_of_unlike_size_count_alike():
    x, y = X[:1000], np.c_[0.5 + 1e-3 * np.tanh(X[:1000, 0]), 4e4 * X[:1000, 1]]
    net = Network([4, 64, 2], seed=0)
    net.fit(x, y)
    assert (np.mean((net.predict(x) - y) ** 2, axis=0) < 0.01 * y.var(axis=0)).all()


@pytest.mark.parametrize("trainer", TRAINERS)
def test_dense_and_sparse_forms_of_a_table_train_alike(trainer):
    x = RAW_X[:600] * (np.random.default_rng(1).random((600, 4)) < [1, 0.95, 1, 1])
    dense, sparse = (
        trained(x, RAW_Y, trainer, 600, form, dtype="float64") for form in (np.asarray, csr_array)
    )
    np.testing.assert_allclose(sparse.predict(x), dense.predict(x), rtol=1e-6)


def test_a_rare_column_in_large_units():
    x = np.c_[X[:, :1], 1e6 * (np.arange(ROWS) % 200 == 150)]
    for trainer in TRAINERS:
        assert score(x, x[:, 0] + x[:, 1] / 2e5, trainer) > 0.9, trainer


@pytest.mark.parametrize("batch_sizes", [(1, 8, 1), (8, 1, 8)])
@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_growing_under_a_running_scaler(scale, batch_sizes):
    net = Network([100, 256, 1], scale=scale, seed=0)
    x = 1000 + 50 * np.random.default_rng(0).normal(size=(3000, 117))
    for inputs, batch_size in zip([100, 101, 117], batch_sizes, strict=True):
        net.grow(inputs=inputs - net.sizes[0])
        net.partial_fit(x[:, :inputs], x[:, 0] + x[:, inputs - 1], batch_size=batch_size)
    assert explained(net, x, x[:, 0] + x[:, -1]) > 0.8


# ---- Invisibility


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_parameters_carry_the_whole_function(trainer, optimizer):
    source = trained(RAW_X, RAW_Y, trainer, optimizer=OPTIMIZERS[optimizer])
    expected = source.predict(RAW_X[:100])
    for other in (
        Network([4, 32, 1]),
        trained(RAW_X * 1.000000001, Y),
        trained(X, Y, dtype="float64"),
    ):
        other.parameters = source.parameters
        np.testing.assert_allclose(other.predict(RAW_X[:100]), expected, atol=1e-3 * RAW_Y.std())


@pytest.mark.parametrize("units", [4, 32])
def test_a_new_network_recovers_the_shifts_of_timestamps(units):
    x, y = X[:1000] * [60, 600, 1, 1] + [1.8e9, 1.7e9, 0, 0], 1.8e9 + 30 * Y[:1000]
    source, other = Network([4, units, 1], seed=0), Network([4, units, 1])
    source.fit(x, y)
    other.parameters = source.parameters
    np.testing.assert_allclose(other.predict(x), source.predict(x), rtol=0, atol=0.1)
    np.testing.assert_array_equal(copy.copy(other).predict(x), other.predict(x))


def test_predictions_are_float64_only_where_they_must_be():
    assert trained(X, RAW_Y).predict(X[0]).dtype == np.float32
    net = trained(X, Y + 1.8e9)
    assert net.predict(X[0]).dtype == net.predict(X[:9]).dtype == np.float64
    assert net.predict(X[:0]).shape == (0, 1)


def test_assigned_parameters_go_on_training_from_where_they_were():
    source = trained(RAW_X, RAW_Y, "fit")
    for trainer in TRAINERS.values():
        other = Network([4, 32, 1], seed=1)
        other.parameters = source.parameters
        other.learning_rate = 1e-9
        trainer(other, RAW_X[:200], RAW_Y[:200])
        assert explained(other, RAW_X, RAW_Y) == pytest.approx(
            explained(source, RAW_X, RAW_Y), 1e-3
        )


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_losses_and_gradients_are_in_the_users_units(loss):
    x, y = X * [100, 0.01, 1, 5] + [300, 0, 7, 0], 50 * Y + 200
    scaled = trained(x, y, loss=loss, dtype="float64")
    plain = Network([4, 32, 1], loss=loss, scale=None, scale_targets=False, dtype="float64")
    plain.parameters = scaled.parameters
    x, y = x[:50], y[:50]
    for read in Network.loss, lambda *given: Network.gradients(*given, flat=True):
        np.testing.assert_allclose(read(scaled, x, y), read(plain, x, y), rtol=1e-8, atol=1e-9)
    assert_close(scaled.input_gradient(x), plain.input_gradient(x))
    assert scaled.step(x, y) == pytest.approx(plain.loss(x, y))


@pytest.mark.parametrize(("a", "b"), [(1000, 0), (1e-3, 0), (1, 500)])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_change_in_the_targets_scale_does_not_move_the_predictions(trainer, optimizer, a, b):
    net = trained(X, Y, optimizer=OPTIMIZERS[optimizer], dtype="float64")
    before, net.learning_rate = net.predict(X[:100]), 1e-15
    factor = net._describe_scaler(True)["factor"]
    TRAINERS[trainer](net, X, a * Y + b)
    assert trainer == "fit" or net._describe_scaler(True)["factor"] != factor
    np.testing.assert_allclose(net.predict(X[:100]), before, atol=1e-6)


def test_ordinary_columns_are_left_as_they_are():
    x, y = np.c_[X[:2000, :2], X[:2000, 2:] > 0.5], X[:2000, 0]
    automatic, plain = (
        trained(x, y, "batches", scale=scale, scale_targets=False) for scale in ("auto", None)
    )
    np.testing.assert_array_equal(automatic.parameters, plain.parameters)


def test_a_rate_of_your_own_gets_the_raw_values():
    automatic, plain = (
        trained(10 * X, Y, optimizer=SGD(1e-4), **settings)
        for settings in ({}, {"scale": None, "scale_targets": False})
    )
    np.testing.assert_array_equal(automatic.parameters, plain.parameters)


# ---- Outliers


@pytest.mark.parametrize("where", ["input", "target"])
@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("scaler", SCALERS)
def test_an_outlier_does_no_lasting_harm(scaler, trainer, where):
    usual = score(100 * X, 50 * Y, trainer, **SCALERS[scaler])
    for row in 0, 1, 5, 500, 2999:
        x, y = 100 * X, 50 * Y
        (x[:, 1] if where == "input" else y)[row] = 1e8
        assert score(x, y, trainer, **SCALERS[scaler]) > usual - 0.04, row


@pytest.mark.parametrize("where", ["input", "target"])
@pytest.mark.parametrize("scaler", SCALERS)
def test_nor_does_a_glitch_of_many_rows(scaler, where):
    x, y = X.copy(), Y.copy()
    (x[:, 1] if where == "input" else y)[5000:5020] = 1e6
    usual = score(X, Y, rows=ROWS, **SCALERS[scaler])
    assert score(x, y, rows=ROWS, **SCALERS[scaler]) > usual - 0.04


# ---- Changes


NEVER_FORGETS = "a scale still spans the values from before the change"
FOLLOWED = [(1000, 0), (5, 0)]
UNFOLLOWED = [(1e-3, 0), (1, 1000), (1e6, 1e9)]
CHANGES = [
    *((*change, how) for change in FOLLOWED for how in ("online", "batches")),
    *(
        falls_short(*change, how, reason=NEVER_FORGETS)
        for change in UNFOLLOWED
        for how in ("online", "batches")
    ),
    (1, 5, "online"),
    falls_short(1, 5, "batches", reason=NEVER_FORGETS),
]


@pytest.mark.parametrize(("a", "b", "trainer"), CHANGES)
def test_a_feature_whose_level_or_spread_changes_is_followed(a, b, trainer):
    x = X.copy()
    x[12_000:, :3] = a * x[12_000:, :3] + b
    assert score(x, Y, trainer, ROWS) > 0.93


@pytest.mark.parametrize(
    ("a", "b"), [(1000, 0), (0.1, 0), (1, 30), falls_short(1, 1000, reason=NEVER_FORGETS)]
)
def test_so_is_a_target(a, b):
    y = Y.copy()
    y[12_000:] = a * y[12_000:] + b
    assert score(X, y, rows=ROWS) > 0.9


@pytest.mark.parametrize("start", [90, 3000])
@pytest.mark.parametrize("length", [12, 100])
def test_a_sensor_that_sticks_and_recovers_gives_no_wild_predictions(start, length):
    """The inputs move by 75 spreads, so the predictions may too, but no more."""
    x, predicted = X + 100, np.empty((ROWS, 1), "float32")
    x[start : start + length] = 25 + 0.01 * X[:length]
    Network([4, 32, 1], seed=0).partial_fit(x, Y, out=predicted)
    assert abs(predicted).max() < 75 * abs(Y).max()


@pytest.mark.xfail(reason="it explains 0.94", strict=True)
@pytest.mark.parametrize("trainer", ["online", "batches"])
def test_a_clock_column_does_no_harm(trainer):
    assert score(np.c_[X, 1.8e9 + 60 * np.arange(ROWS)], Y, trainer, ROWS) > 0.95


def test_a_fitted_network_is_not_jolted_by_rows_from_one_end_of_a_column():
    net = trained(RAW_X, RAW_Y, "fit")
    before, net.learning_rate = copy.copy(net), 1e-9
    rows = np.flatnonzero(X[:, 0] > 0.5)
    net.partial_fit(RAW_X, RAW_Y, rows=np.tile(rows, 3))
    assert net._describe_scaler(False)["shift"][0] > before._describe_scaler(False)["shift"][0]
    np.testing.assert_allclose(net.predict(RAW_X), before.predict(RAW_X), atol=1e-3 * RAW_Y.std())
