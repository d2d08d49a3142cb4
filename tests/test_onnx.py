"""Exported ONNX graphs give `predict`'s results in ONNX Runtime."""

import ctypes
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cmlp
from cmlp._core import activation_formulas

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

ACTIVATIONS = list(activation_formulas())
TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
both_dtypes = pytest.mark.parametrize("dtype", TOLERANCE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def assert_same_in_runtime(net, X, path):
    net.export_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    tolerance = TOLERANCE[net.dtype.name]
    for rows in (X[:1].astype(net.dtype), X.astype(net.dtype)):
        (y,) = session.run(["y"], {"x": rows})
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


@pytest.fixture
def uncalled():
    """Makes a C function of so many arrays. Exporting never calls one."""

    def make(arrays):
        pointers = [ctypes.POINTER(ctypes.c_float)] * arrays
        return ctypes.CFUNCTYPE(None, *pointers, ctypes.c_size_t, ctypes.c_void_p)(lambda *_: None)

    return make


def test_an_activation_of_your_own_is_refused_and_nothing_is_written(path, uncalled):
    net = cmlp.Network([2, 3, 1], hidden=cmlp.Activation("mish", uncalled(2), uncalled(3)))
    with pytest.raises(ValueError, match=r"expected built-in activations.*got 'mish'"):
        net.export_onnx(path)
    assert not path.exists()


def test_a_loss_of_your_own_is_no_obstacle(path, uncalled):
    net = cmlp.Network([2, 3, 1], loss=cmlp.Loss("pinball", uncalled(4)))
    assert_same_in_runtime(net, np.eye(2), path)


def test_without_onnx_the_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\[onnx\] extra"):
        cmlp.Network([2, 1]).export_onnx(path)
