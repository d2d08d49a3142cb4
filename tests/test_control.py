"""`backward`, `copy_from` and each row's loss."""

import copy
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from images import ARCHITECTURES
from support import OPTIMIZERS, assert_close, make_data, refused, state, twins

import cmlp

SIZES = {"dense": [7, 20, 9, 3], "linear": [7, 3], "images": ARCHITECTURES["same"]}
every_architecture = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal([0, 500, -3, 70], [1, 200, 0.1, 9], (200, 4))
Y = np.c_[X[:, 1] * 3 + 1000, X[:, 2] / 100]


def trained(x=X, y=Y, seed=0, **settings):
    net = cmlp.Network([4, 8, 2], hidden="tanh", seed=seed, **settings)
    net.fit(x, y, epochs=3)
    return net


def assert_predict_alike(net, other, x=X):
    spread = Y.std(axis=0)
    np.testing.assert_allclose(net.predict(x) / spread, other.predict(x) / spread, atol=1e-3)


# ---- backward


@every_architecture
@pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
@pytest.mark.parametrize("rows", [1, 10])
def test_backward_from_the_errors_is_a_step(sizes, optimizer, rows, dtype):
    net, reference = twins(sizes, optimizer=optimizer, weight_decay=0.01, dtype=dtype)
    for seed in range(4):
        x, y = make_data(net, rows, seed=seed)
        net.backward(x, net.predict(x) - y)
        reference.step(x, y)
    assert_close(net.parameters, reference.parameters)
    assert net.samples == 4 * rows


@pytest.mark.parametrize("rows", [slice(10), 0], ids=["batch", "sample"])
@pytest.mark.parametrize("optimizer", [None, cmlp.Adam()], ids=str)
def test_that_holds_under_automatic_scaling(optimizer, rows):
    net = trained(optimizer=optimizer, dtype="float64", scale_targets=False)
    twin = copy.copy(net)
    y = net.predict(X[rows]) + RANDOM.normal(size=Y[rows].shape)
    net.backward(X[rows], net.predict(X[rows]) - y)
    twin.step(X[rows], y)
    assert_close(net.parameters, twin.parameters)


@every_architecture
@pytest.mark.parametrize("output", ["linear", "softmax", "sigmoid"])
@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("rows", [1, 10])
def test_backward_returns_each_rows_gradient_from_before(sizes, output, update, rows, isa):
    net, reference = twins(sizes, hidden="tanh", output=output)
    x, gradient = make_data(net, rows)[0], RANDOM.normal(size=(rows, 3))
    expected = sum(gradient[:, [j]] * reference.input_gradient(x, j) for j in range(3))
    before = state(net)
    assert_close(net.backward(x, gradient, update=update), expected.reshape(x.shape))
    assert (state(net) != before) == update


@pytest.mark.parametrize("update", [False, True])
def test_gradients_are_in_the_users_units(update):
    net, gradient = trained(dtype="float64"), RANDOM.normal(size=(5, 2))
    expected = sum(gradient[:, [j]] * net.input_gradient(X[:5], j) for j in range(2))
    assert_close(net.backward(X[:5], gradient, update=update), expected)


@pytest.mark.parametrize("rows", [slice(5), 0], ids=["batch", "sample"])
def test_two_networks_chain_into_one(rows):
    whole, _ = twins([7, 9, 5, 3], dtype="float64")
    lower, _ = twins([7, 9, 5], output="relu", dtype="float64")
    upper, _ = twins([5, 3], dtype="float64")
    lower.parameters, upper.parameters = np.split(whole.parameters, [lower.parameters.size])
    for seed in range(5):
        x, y = (part[rows] for part in make_data(whole, 5, seed=seed))
        whole.step(x, y)
        features = lower.predict(x)
        lower.backward(x, upper.backward(features, upper.predict(features) - y))
    assert_close(np.r_[lower.parameters, upper.parameters], whole.parameters)


def test_backward_takes_sparse_rows():
    net, _ = twins([30, 8, 1])
    twin, (x, gradient) = copy.copy(net), make_data(net, 6, density=0.1)
    sparse = scipy.sparse.csr_array(x)
    assert_close(net.backward(sparse, gradient, update=False), twin.backward(x, gradient))
    assert net.backward(sparse, gradient) is None
    assert net.backward({3: 2.0}, 0.5) is None
    twin.backward(2 * np.eye(30)[3], 0.5)
    assert_close(net.parameters, twin.parameters)


def test_backward_follows_a_frames_columns():
    net, frame = trained(), pd.DataFrame(X, columns=list("abcd"))
    net.backward(frame, 0 * Y)
    assert net.feature_names == tuple("abcd")
    slopes = net.backward(X, Y, update=False)
    assert np.array_equal(net.backward(frame[list("cabd")], Y), slopes[:, [2, 0, 1, 3]])


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize(
    ("x", "gradient", "message"),
    [
        (X, Y[:5], r"output_gradient to be shaped like predict\(X\).*got \(5, 2\)"),
        (X, Y[:, 0], r"output_gradient.*got \(200,\)"),
        (X[:2], [[0, 0], [0, np.nan]], "output_gradient to be finite.*row 1, column 1"),
        (X[:, :3], Y, r"x of shape \(4,\) or \(rows, 4\)"),
        (X[:1] * np.inf, Y[:1], "x to be finite"),
    ],
)
def test_a_refused_backward_changes_nothing(x, gradient, message, update):
    net = cmlp.Network([4, 8, 2], output="softmax")
    with refused(net, ValueError, message):
        net.backward(x, gradient, update=update)


# ---- copy_from


@every_architecture
@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_copy_from_blends_the_parameters(sizes, share, isa, dtype):
    net, other = (twins(sizes, seed=seed, dtype=dtype)[0] for seed in (0, 1))
    for each in net, other:  # sparse steps leave work pending
        each.partial_fit(*make_data(each, 9, density=0.3))
    expected = (1 - share) * net.parameters + share * other.parameters
    velocity, untouched = net.optimizer_state["velocity"], state(other)
    net.copy_from(other, share)
    assert_close(net.parameters, expected)
    assert_close(net.optimizer_state["velocity"], velocity)
    assert state(other) == untouched


SCALERS = [{}, {"scale": "standard", "scale_targets": True}, {"scale": "minmax"}]


@pytest.mark.parametrize("ours", SCALERS, ids=str)
@pytest.mark.parametrize("theirs", SCALERS, ids=str)
@pytest.mark.parametrize("is_new", [False, True])
def test_a_copy_predicts_alike_whatever_the_scalers(ours, theirs, is_new):
    other = trained(**theirs)
    net = (
        cmlp.Network([4, 8, 2], hidden="tanh", **ours) if is_new else trained(X * 3, Y * 2, **ours)
    )
    net.copy_from(other)
    assert_predict_alike(net, other)


def test_a_blend_is_of_the_parameters_that_the_user_sees():
    net, other = trained(X * 3 + 1, Y * 2, dtype="float64"), trained(seed=1, dtype="float64")
    expected = 0.9 * net.parameters + 0.1 * other.parameters
    net.copy_from(other, share=0.1)
    np.testing.assert_allclose(net.parameters, expected, rtol=1e-9)


def test_copy_from_keeps_the_digits_of_timestamps():
    other, net = trained(X + 1.7e9), cmlp.Network([4, 8, 2], hidden="tanh")
    net.copy_from(other)
    assert np.array_equal(net.predict(X + 1.7e9), other.predict(X + 1.7e9))


def test_copy_from_heeds_the_feature_names():
    net, other = trained(), trained(pd.DataFrame(X, columns=list("abcd")))
    net.copy_from(other, 0.5)
    assert net.feature_names == tuple("abcd")
    other.feature_names = list("dcba")
    with refused(net, ValueError, "the same feature_names"):
        net.copy_from(other)


@pytest.mark.parametrize(
    ("other", "share", "kind", "message"),
    [
        (cmlp.Network([4, 9, 2]), 1, ValueError, "the same layers"),
        (cmlp.Network([4, 8, 2], hidden="tanh"), 1, ValueError, "activations"),
        (cmlp.Network([4, 8, 2], dtype="float64"), 1, ValueError, "dtype"),
        (cmlp.Network([4, 8, 2]), 1.5, ValueError, "share from 0 to 1; got 1.5"),
        (cmlp.Network([4, 8, 2]), np.nan, ValueError, "share from 0 to 1; got nan"),
        (cmlp.Network([4, 8, 2]), "1", TypeError, "share to be a number"),
        (np.zeros(58), 1, TypeError, "cmlp.Network; got ndarray"),
    ],
)
def test_a_refused_copy_changes_nothing(other, share, kind, message):
    net = cmlp.Network([4, 8, 2])
    with refused(net, kind, message):
        net.copy_from(other, share)


def test_networks_may_copy_from_each_other_at_once():
    a, b = (cmlp.Network([600, 500, 1], seed=seed) for seed in (0, 1))  # copied without the GIL

    def follow(net, other):
        for _ in range(100):
            net.copy_from(other, 0.5)

    pairs = (a, b), (b, a), (a, a)
    threads = [threading.Thread(target=follow, args=pair, daemon=True) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()
    assert_close(a.parameters, b.parameters)


# ---- Each row's loss


@every_architecture
@pytest.mark.parametrize("output", ["linear", "softmax", "sigmoid", "exp"])
def test_each_rows_loss(sizes, output, dtype):
    net, reference = twins(sizes, output=output, dtype=dtype)
    (x, y), weights = make_data(net, 300), RANDOM.random(300)
    expected = [reference.evaluate(x[[i]], y[[i]], weights[[i]])[0] for i in range(300)]
    assert_close(net.loss(x, y, sample_weight=weights, per_row=True), expected)
    assert net.loss(x[0], y[0], per_row=True).shape == (1,)


def test_each_rows_loss_is_in_the_users_units():
    net = trained(dtype="float64")
    losses = net.loss(X, Y, per_row=True)
    assert_close(losses, ((net.predict(X) - Y) ** 2).sum(axis=1) / 2)
    assert losses.mean() == pytest.approx(net.loss(X, Y))
