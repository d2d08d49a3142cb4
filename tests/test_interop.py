"""The PyTorch recipe and the Dask example."""

import re
import runpy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toolchain import EXAMPLES, run

import cmlp

X = np.random.default_rng(0).normal(size=(30, 4))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def recipe(torch):
    return runpy.run_path(str(EXAMPLES / "torch_weights.py"))


@pytest.mark.parametrize(
    "activation", ["linear", "relu", "leaky_relu", "tanh", "sigmoid", "softplus", "silu", "softmax"]
)
def test_a_network_goes_to_torch_and_back(torch, recipe, activation, dtype):
    hidden = "relu" if activation == "softmax" else activation
    net, other = (
        cmlp.Network([4, 9, 9, 3], hidden=hidden, output=activation, init="fan_in", **settings)
        for settings in ({"dtype": dtype, "seed": 0}, {"dtype": dtype, "seed": 1})
    )
    model = recipe["to_torch"](net)
    outputs = model(torch.tensor(X.astype(dtype))).numpy(force=True)
    assert outputs.dtype == dtype
    assert_allclose(outputs, net.predict(X), atol=50 * np.finfo(dtype).eps)
    recipe["load_from_torch"](other, model)
    assert_array_equal(other.parameters, net.parameters)


def test_a_torch_model_with_dropout_and_no_bias_comes_over(torch, recipe):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(4, 8, bias=False), nn.SiLU(), nn.Dropout(), nn.Linear(8, 2))
    net = cmlp.Network([4, 8, 2], hidden="silu", init="fan_in")
    recipe["load_from_torch"](net, model)
    expected = model.eval()(torch.tensor(X).float()).numpy(force=True)
    assert_allclose(net.predict(X), expected, atol=1e-5)
    with pytest.raises(ValueError, match="shape"):
        recipe["load_from_torch"](cmlp.Network([4, 7, 2]), model)


@pytest.mark.parametrize(
    "settings", [{"scale": "minmax"}, {"scale_targets": True}, {"output": "exp"}]
)
def test_the_recipe_refuses_what_it_would_lose(recipe, settings):
    with pytest.raises(ValueError, match="expected no scaler"):
        recipe["to_torch"](cmlp.Network([4, 2], **settings))


def test_the_torch_example_runs(torch, capsys):
    runpy.run_path(str(EXAMPLES / "torch_weights.py"), run_name="__main__")
    assert capsys.readouterr().out == "The same outputs: True\n"


def test_a_search_runs_on_dask_workers_and_matches_a_serial_one():
    pytest.importorskip("distributed")
    printed = run(sys.executable, EXAMPLES / "dask_search.py")
    assert re.search(r"tcp://127\.0\.0\.1:\d+ ran [1-9]", printed)
    assert re.search(r"with accuracy 9\d\.\d%", printed)
    assert "The same scores as a serial run: True" in printed
