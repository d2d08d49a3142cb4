"""LayerNorm, AdamW, and the quantile and gamma losses."""

import pickle

import numpy as np
import pytest
from support import assert_close, assert_same_function, assert_trains_alike, make_data, state, twins

import cmlp
from cmlp import AdamW, LayerNorm, Network, Quantile

SIZES = [5, 19, LayerNorm(), 7, LayerNorm(), 3]
QUANTILES = [0.1, 0.5, 0.85]


def all_three(**settings):
    settings = {"hidden": "tanh", "weight_decay": 0.3, "seed": 0, **settings}
    return Network(SIZES, loss=Quantile(QUANTILES), optimizer=AdamW(0.01, 0.8), **settings)


@pytest.mark.parametrize("batch", [1, 6])
def test_a_run_matches_pytorch_to_nine_digits(isa, batch):
    torch = pytest.importorskip("torch")
    net, nn = all_three(dtype="float64", scale=None, scale_targets=False), torch.nn
    first = nn.Linear(5, 19), nn.Tanh(), nn.LayerNorm(19)
    model = nn.Sequential(*first, nn.Linear(19, 7), nn.Tanh(), nn.LayerNorm(7), nn.Linear(7, 3))
    parameters = list(model.double().parameters())
    assert_close(net.weights[1], parameters[2].detach().numpy())
    nn.utils.vector_to_parameters(torch.tensor(net.parameters), parameters)
    optimizer = torch.optim.AdamW(parameters, 0.01, (0.8, 0.999), weight_decay=0.3)
    q = torch.tensor(QUANTILES, dtype=torch.float64)
    for seed in range(40):
        x, y = make_data(net, batch, seed=seed)
        optimizer.zero_grad()
        below = torch.tensor(y).double() - model(torch.tensor(x).double())
        loss = torch.maximum(q * below, (q - 1) * below).sum() / batch
        loss.backward()
        optimizer.step()
        assert net.step(x, y) == pytest.approx(loss.item(), rel=1e-10)
    expected = nn.utils.parameters_to_vector(parameters).detach().numpy()
    np.testing.assert_allclose(net.parameters, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("batch", [1, 5, 300])
@pytest.mark.parametrize(
    "sizes", [SIZES, [4, LayerNorm(), 2], [(4, 4), cmlp.Conv(3, 2), LayerNorm(), 2]], ids=str
)
def test_layer_norm_follows_the_reference(isa, dtype, sizes, batch):
    net, reference = twins(sizes, hidden="tanh", dtype=dtype, weight_decay=0.01)
    x, y = make_data(net, 3 * batch)
    assert_trains_alike(net, reference, x, y, batch)
    assert_same_function(net, reference, x[:9], y[:9])


@pytest.mark.parametrize("outputs", [1, 3, 21])
def test_each_output_has_its_own_quantile(isa, dtype, outputs):
    q = np.linspace(0.05, 0.9, outputs)
    net = Network([2, outputs], loss=Quantile(q), dtype=dtype, seed=0)
    x, y = make_data(net, 300)
    net.partial_fit(x, y := 500 * y + 70)
    below = y - net.predict(x)
    assert net.loss(x, y) == pytest.approx(np.maximum(q * below, (q - 1) * below).sum() / 300, 1e-4)


def test_the_defaults_learn_quantiles_and_amounts():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, (20_000, 1))
    y = 1000 * rng.gamma(4, x / 4)
    net = Network([1, 16, LayerNorm(), 3], loss=Quantile(QUANTILES), seed=0)
    net.fit(x, np.tile(y, 3))
    np.testing.assert_allclose((y < net.predict(x)).mean(axis=0), QUANTILES, atol=0.02)
    net = Network([1, 16, 1], output="exp", loss="gamma", seed=0)
    net.fit(x, y)
    assert np.median(abs(net.predict(x) / (1000 * x) - 1)) < 0.04


def test_they_resume_exactly(dtype):
    net = all_three(dtype=dtype)
    x, y = make_data(net, 90)
    net.partial_fit(x[:50], y[:50])
    twin = pickle.loads(pickle.dumps(net))
    assert (twin.sizes, twin.settings) == (tuple(SIZES), net.settings)
    assert twin.settings["loss"] == Quantile(QUANTILES)
    assert type(twin.settings["optimizer"]) is AdamW
    for each in net, twin:
        each.partial_fit(x[50:], y[50:], batch_size=3)
    assert state(twin) == state(net)


def test_they_export_to_onnx(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    net = all_three()
    x, y = make_data(net, 200)
    net.partial_fit(x, y)
    net.export_onnx(tmp_path / "net.onnx")
    assert_close(
        runtime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x})[0], net.predict(x)
    )


def test_parameters_are_right_behind_a_layer_that_cannot_fold_a_scale():
    net, twin = (Network([3, LayerNorm(), 8, 1], seed=seed) for seed in range(2))
    x, y = make_data(net, 200)
    net.fit(x := x * [1, 30, 900] + 50, y * 40)
    twin.parameters = net.parameters
    np.testing.assert_allclose(twin.predict(x), net.predict(x), rtol=1e-4)


def test_quantiles_that_do_not_suit():
    with pytest.raises(ValueError, match=r"from 0 to 1; got 90"):
        Quantile(90)
    with pytest.raises(ValueError, match=r"for all outputs or for each"):
        Network([2, 3], loss=Quantile([0.1, 0.9]))
    with pytest.raises(ValueError, match=r"for all outputs or for each"):
        Network([2, 2], loss=Quantile([0.1, 0.9])).grow(outputs=1)


def test_an_extension_may_have_the_name_of_a_later_built_in(tmp_path):
    """It hides the built-in, and a saved model knows which of the two it had."""
    numba = pytest.importorskip("numba")
    vector, size = numba.types.CPointer(numba.float32), numba.types.uintp

    @numba.cfunc(numba.void(vector, vector, vector, vector, size, numba.types.voidptr))
    def doubled(z, y, loss, gradient, n, state):
        loss[0], gradient[0] = (z[0] - y[0]) ** 2, 2 * (z[0] - y[0])

    own = cmlp.Loss("gamma", doubled)
    Network([1, 1], output="exp", loss=own).save(tmp_path / "own")
    Network([1, 1], output="exp", loss="gamma").save(tmp_path / "built in")
    assert cmlp.load(tmp_path / "own", extensions=[own]).loss([0], 4) == 9
    assert cmlp.load(tmp_path / "built in").loss([0], 4) == 4
    with pytest.raises(ValueError, match="named 'gamma'"):
        cmlp.load(tmp_path / "own")
    with pytest.raises(ValueError, match="nor any built-in in use"):
        cmlp.load(tmp_path / "built in", extensions=[own])
