"""Exported ONNX graphs give `predict`'s results in ONNX Runtime."""

import ctypes
import os
import sys

import numpy as np
import pytest
from images import EVERYDAY, EXPORTED, by_hand, in_everyday_units, with_holes
from numpy.testing import assert_allclose

import cmlp
from cmlp._core import activation_formulas
from cmlp._export.onnx import export_onnx
from cmlp._export.snapshot import Scaling, Snapshot, take_snapshot

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

ACTIVATIONS = list(activation_formulas())
TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
both_dtypes = pytest.mark.parametrize("dtype", TOLERANCE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def run(path, rows):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(["y"], {"x": rows})[0]


def assert_same_in_runtime(net, X, path):
    net.export_onnx(path)
    tolerance = TOLERANCE[net.dtype.name]
    for rows in (X[:1].astype(net.dtype), X.astype(net.dtype)):
        y = run(path, rows)
        assert (y.shape, y.dtype) == ((len(rows), net.sizes[-1]), net.dtype)
        assert_allclose(y, net.predict(rows), rtol=tolerance, atol=tolerance)


@both_dtypes
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation(activation, dtype, path):
    rng = np.random.default_rng(0)
    hidden = "tanh" if activation in ("exp", "softmax") else activation
    net = cmlp.Network([5, 7, 6, 3], hidden=hidden, output=activation, dropout=0.5, dtype=dtype)
    net.parameters = rng.normal(0, 0.5, net.parameters.shape)
    assert_same_in_runtime(net, rng.normal(0, 2, (40, 5)), path)


@both_dtypes
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_tails_do_not_overflow(activation, dtype, path):
    net = cmlp.Network([2, 2], output=activation, dtype=dtype)
    net.weights, net.biases = [np.eye(2)], [np.zeros(2)]
    large = 80 if activation == "exp" else 2000
    assert_same_in_runtime(net, np.array([[-2000, large], [-30, 30], [0, 1e-6]]), path)


@both_dtypes
@pytest.mark.parametrize("scale", [None, "minmax", "maxabs", "standard"])
@pytest.mark.parametrize("training", [None, "fit", "partial_fit"])
def test_scalers_that_are_empty_frozen_or_running(training, scale, dtype, path):
    rng = np.random.default_rng(0)
    X = rng.normal([20, -3, 0, 7], [1, 5, 0.01, 0], (60, 4))
    net = cmlp.Network(
        [4, 8, 8, 2], hidden=["tanh", "silu"], scale=scale, scale_targets=True, dtype=dtype, seed=0
    )
    if training:
        getattr(net, training)(X, X[:, :2] * [30, 0.1] + 500, batch_size=30)
    assert_same_in_runtime(net, X, path)


@both_dtypes
@pytest.mark.parametrize("activation", ["softplus", "sigmoid", "silu"])
def test_small_values_keep_their_digits(activation, dtype, path):
    net, x = cmlp.Network([1, 1], output=activation, dtype=dtype), -np.arange(60, dtype=dtype)
    net.weights, net.biases = [[[1]]], [[0]]
    net.export_onnx(path)
    assert_allclose(run(path, x[:, None]), net.predict(x[:, None]), rtol=TOLERANCE[dtype])


@both_dtypes
@pytest.mark.parametrize("name", EXPORTED)
def test_convolutions_and_pools(name, dtype, path):
    snapshot, reference, images = by_hand(EXPORTED[name], dtype, scaled=True)
    export_onnx(snapshot, path)
    assert_allclose(run(path, images), reference.predict(images), atol=TOLERANCE[dtype])


@both_dtypes
@pytest.mark.parametrize("name", EVERYDAY)
@pytest.mark.parametrize("scale", ["auto", "minmax"])
def test_everyday_units_and_unknown_values(name, scale, dtype, path):
    net, x, _ = in_everyday_units(name, scale=scale, missing=True, dtype=dtype)
    x = with_holes(x).astype("float64" if name == "timestamps" else dtype)
    net.export_onnx(path)
    assert_allclose(run(path, x), net.predict(x), rtol=0, atol=1e-4 * net.predict(x).std())


def test_timestamps_keep_their_digits(path):
    net, start = cmlp.Network([1, 1]), 1_700_000_000.25
    net.weights = [[[1]]]
    scaling = Scaling(np.array([start]), np.array([0.5]))
    export_onnx(Snapshot(net.dtype, take_snapshot(net).stages, scaling), path)
    y = run(path, np.array([[start + 1], [start - 3]]))
    assert (y.tolist(), y.dtype) == ([[0.5], [-1.5]], np.float32)


def test_predicted_timestamps_keep_their_digits(path):
    net, x = cmlp.Network([1, 1], seed=0), np.linspace(-2, 2, 40, dtype="float32")[:, None]
    net.fit(x, 1_700_000_000 + 10 * x.astype(float))
    net.export_onnx(path)
    assert_allclose(run(path, x), net.predict(x), rtol=0, atol=0.01)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def fsync(descriptor):
        raise OSError(28, "No space left")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space left"):
        cmlp.Network([2, 1]).export_onnx(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


@pytest.fixture
def uncalled():
    """Makes a C function of so many arrays. Exporting never calls one."""

    def make(arrays):
        pointers = [ctypes.POINTER(ctypes.c_float)] * arrays
        return ctypes.CFUNCTYPE(None, *pointers, ctypes.c_size_t, ctypes.c_void_p)(lambda *_: None)

    return make


def test_an_activation_of_your_own_is_refused_and_nothing_is_written(path, uncalled):
    net = cmlp.Network([2, 3, 1], hidden=cmlp.Activation("mish", uncalled(2), uncalled(3)))
    with pytest.raises(ValueError, match=r"expected built-in layers and activations.*got 'mish'"):
        net.export_onnx(path)
    assert not path.exists()


def test_a_loss_of_your_own_is_no_obstacle(path, uncalled):
    net = cmlp.Network([2, 3, 1], loss=cmlp.Loss("pinball", uncalled(4)))
    assert_same_in_runtime(net, np.eye(2), path)


def test_without_onnx_the_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\[onnx\] extra"):
        cmlp.Network([2, 1]).export_onnx(path)
