"""`cmlp.Layer`, with the examples' layer normalisation and PReLU."""

import copy
import ctypes
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import reference_layers
from support import (
    OPTIMIZERS,
    assert_close,
    assert_same_function,
    assert_trains_alike,
    make_data,
    twins,
)
from toolchain import CSRC, EXAMPLES, WARNINGS, run, shared_library

import cmlp
from cmlp import Conv, Layer, MaxPool

SOURCES = [EXAMPLES / "extensions" / name for name in ("layer_norm.c", "prelu.c")]
SUMS = """
void sums(const float *x, const float *p, float *y, size_t n, size_t outputs, void *state) {
    for (size_t j = 0; j < outputs; j++) y[j] = 0;
    for (size_t i = 0; i < n; i++) y[i % outputs] += x[i];
    (void)p, (void)state;
}
void sums_backward(const float *x, const float *p, const float *dy, float *dx, float *gradient,
                   size_t n, size_t outputs, void *state) {
    for (size_t i = 0; i < n; i++) dx[i] = dy[i % outputs];
    (void)x, (void)p, (void)gradient, (void)state;
}
"""


def build(folder, dtype="float32", mistake=("", "")):
    source = "".join(path.read_text() for path in SOURCES) + SUMS
    assert mistake[0] in source
    source = source.replace(*mistake)
    if dtype == "float64":
        source = source.replace("float", "double").replace("sqrtf", "sqrt")
    (folder / "layers.c").write_text(source)
    c = ctypes.CDLL(shared_library(folder / "layers.so", folder / "layers.c"))

    def layer(name, **settings):
        return Layer(name, c[name], c[f"{name}_backward"], dtype=dtype, **settings)

    return SimpleNamespace(
        norm=layer("layer_norm", parameters=lambda n: [[1] * n, [0] * n]),
        prelu=layer("prelu", parameters=lambda n: np.linspace(0.1, 0.4, n)),
        sums=layer("sums", outputs=4),
        layer=layer,
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return {dtype: build(tmp_path_factory.mktemp(dtype), dtype) for dtype in ("float32", "float64")}


@pytest.fixture
def own(built):
    return built["float32"]


@pytest.mark.parametrize("batch_size", [1, 7, 300])
@pytest.mark.parametrize("place", [1, 2])
def test_backward_is_called_once_for_each_sample(place, batch_size, tmp_path):
    counting = "int calls;\nvoid prelu_backward("
    source = (EXAMPLES / "extensions/prelu.c").read_text()
    source = re.sub(r"void prelu_backward\(([^{]*\{)", rf"{counting}\1 calls++;", source)
    (tmp_path / "counting.c").write_text(source)
    c = ctypes.CDLL(shared_library(tmp_path / "counting.so", tmp_path / "counting.c"))
    sizes = [3, 5, 1]
    sizes.insert(place, Layer("prelu", c.prelu, c.prelu_backward, parameters=np.ones))
    x = np.random.default_rng(0).normal(size=(300, 3))
    net = cmlp.Network(sizes, seed=0)
    calls = ctypes.c_int.in_dll(c, "calls")
    calls.value = 0
    net.partial_fit(x, x[:, 0], batch_size=batch_size)
    assert calls.value == len(x)


class InNumPy:
    has_parameters, is_activated = True, False

    def __init__(self, layer, inputs):
        self.shape = (layer.outputs,) if layer.outputs else inputs


class PReLU(InNumPy):
    def forward(self, w, z):
        return np.where(z > 0, z, w.T * z)

    def backward(self, w, z, d):
        return np.sum(np.minimum(z, 0) * d, axis=0)[:, None], np.where(z > 0, d, w.T * d)


class LayerNorm(InNumPy):
    def scores(self, z):
        deviation = np.sqrt(z.var(axis=1, keepdims=True) + 1e-5)
        return (z - z.mean(axis=1, keepdims=True)) / deviation, deviation

    def forward(self, w, z):
        gain, bias = w.reshape(2, -1)
        return gain * self.scores(z)[0] + bias

    def backward(self, w, z, d):
        (s, deviation), n = self.scores(z), z.shape[1]
        jacobians = (np.eye(n) - (1 + s[:, None] * s[..., None]) / n) / deviation[..., None]
        by_z = np.einsum("rij,rj->ri", jacobians, d * w[:n].T)
        return np.r_[np.sum(d * s, axis=0), d.sum(axis=0)][:, None], by_z


class Sums(InNumPy):
    has_parameters = False

    def matrix(self, z):
        return np.arange(z.shape[1])[:, None] % self.shape[0] == np.arange(self.shape[0])

    def forward(self, w, z):
        return z @ self.matrix(z)

    def backward(self, w, z, d):
        return np.zeros_like(w), d @ self.matrix(z).T


@pytest.fixture(autouse=True)
def _reference_knows_them(monkeypatch):
    for name, kind in {"prelu": PReLU, "layer_norm": LayerNorm, "sums": Sums}.items():
        monkeypatch.setitem(reference_layers.KINDS, name, kind)


PLACES = {
    "between": lambda own: [5, 37, own.norm, own.prelu, 9, own.norm, 3],
    "first": lambda own: [21, own.prelu, 3],
    "fewer outputs": lambda own: [5, 19, own.sums, 3],
    "in an image": lambda own: [(6, 7), Conv(3, 3), own.norm, MaxPool(2), own.sums, 3],
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_training_matches_the_reference(place, optimizer, built, isa, dtype):
    settings = {"hidden": "tanh", "weight_decay": 0.01, "dropout": 0.1, "dtype": dtype}
    net, reference = twins(PLACES[place](built[dtype]), optimizer=optimizer, **settings)
    x, y = make_data(net, 8)
    for batch_size, frozen in (1, 0), (5, 0), (1, 2), (8, 1):
        net.frozen_layers = reference.frozen_layers = frozen
        assert_trains_alike(net, reference, x, y, batch_size)
    assert_same_function(net, reference, x, y)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_its_parameters_are_clipped_and_decay_as_biases_do(batch_size, own):
    settings = {"clip_norm": 0.1, "weight_decay": 0.5, "decay_biases": False}
    net, reference = twins(PLACES["between"](own), **settings)
    assert_trains_alike(net, reference, *make_data(net, 8), batch_size)


def test_its_parameters_are_its_weights(own):
    prelu = own.layer("prelu", parameters=[0.5, 0.25])
    net = cmlp.Network([3, 2, prelu, own.sums, 1], hidden="linear")
    assert net.sizes == (3, 2, prelu, own.sums, 1)
    assert net.weights[1].tolist() == [0.5, 0.25]
    assert [each.shape for each in net.biases] == [(2,), (0,), (1,)]
    net.weights = np.zeros((2, 3)), [2, 3], [[1, 1, 0, 0]]
    net.biases = [-1, -10], [], [0]
    assert net.predict([0, 0, 0]) == -32
    assert [each.shape for each in net.gradients([0, 0, 0], 0)[0]] == [(2, 3), (2,), (1, 4)]


@pytest.mark.parametrize("optimizer", [None, cmlp.Adam()], ids=str)
def test_it_is_saved_and_resumes_exactly(optimizer, own, tmp_path):
    net = cmlp.Network(PLACES["between"](own), optimizer=optimizer, seed=0)
    (x, y), start = make_data(net, 40), net.weights
    net.partial_fit(x, y)
    assert not any(np.array_equal(*pair) for pair in zip(net.weights, start, strict=True))
    net.save(tmp_path / "model")
    others = [cmlp.load(tmp_path / "model", extensions=[own.prelu, own.norm]), copy.deepcopy(net)]
    for each in net, *others:
        each.partial_fit(x, y, batch_size=3)
        assert np.array_equal(each.parameters, net.parameters)
    assert_close(cmlp.Network(net.sizes, **net.settings).weights[2], start[2])

    with pytest.raises(ValueError, match="named 'prelu'"):
        cmlp.load(tmp_path / "model", extensions=[own.norm])
    impostor = own.layer("prelu", parameters=[0.25])
    with pytest.raises(ValueError, match=r"'prelu'.*37 parameters.*got 1 "):
        cmlp.load(tmp_path / "model", extensions=[own.norm, impostor])


def test_what_cannot_apply_is_refused(own, tmp_path):
    net = cmlp.Network([4, own.prelu, 5, 1])
    for call, message in [
        (lambda: net.export_c(tmp_path / "m.c", "m"), "built-in layers.*got 'prelu'"),
        (lambda: net.predict({0: 1}), "dense first layer"),
        (lambda: net.grow(inputs=1), "dense first layer"),
        (lambda: net.pretrain(np.eye(4)), "only dense layers"),
        (lambda: cmlp.Network([4, own.prelu]), "end in the number of outputs"),
        (lambda: cmlp.Network([4, own.prelu, 1], dtype="float64"), "network's dtype"),
        (lambda: cmlp.Network([4, own.sums, own.layer("sums"), 1]), "'sums' twice"),
        (lambda: cmlp.Network([(4, 4), own.sums, MaxPool(2), 1]), "4 flat values"),
        (lambda: own.layer("prelu", parameters=[1e39]), "to be finite"),
        (lambda: own.layer("prelu", outputs=0), "outputs of at least 1"),
        (lambda: Layer("conv", None, None), "no built-in"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_check_passes_right_layers(built, dtype):
    own = built[dtype]
    for layer in own.norm, own.prelu, own.sums:
        layer.check()
        layer.check(np.random.default_rng(0).normal(size=(5, 100)))
    own.prelu.check([0, 1e-4, -1e-4, 3], parameters=[0, 1, 2, -1])


@pytest.mark.parametrize(
    ("name", "mistake", "message"),
    [
        ("norm", ("-= by_mean +", "-= 0 * by_mean +"), r"input \d\), as finite differences"),
        ("norm", ("dy[i] * parameters[i] /", "(0 * *parameters + dy[i]) /"), r"input \d\)"),
        ("norm", ("[n + i] += dy[i]", "[n + i] += dy[i] * 1.05f"), r"parameter (8|9|1\d)\)"),
        ("prelu", ("gradient[i] += x", "gradient[i] = x"), "to add to `gradient`"),
        ("prelu", ("dx[i] = x[i] > 0", "dx[i] += x[i] > 0"), "to write finite numbers"),
        ("prelu", ("gradient[i] += x", "gradient[i + 1] = x"), "it wrote more"),
    ],
)
def test_check_catches_mistakes(name, mistake, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        getattr(build(tmp_path, mistake=mistake), name).check()


def test_the_example(tmp_path):
    shared_library(tmp_path / "layers.so", *SOURCES)
    printed = run(sys.executable, EXAMPLES / "extensions/layers.py", cwd=tmp_path)
    assert float(re.search(r"accuracy (\S+)", printed)[1]) > 0.95


def test_the_examples_have_the_types_of_the_c_interface(tmp_path):
    """The manual's own `cmlp_extension`s compile beside the functions that they name."""
    pages = [EXAMPLES.parent / "docs" / name for name in ("extending.md", "layers.md")]
    blocks = re.findall(r"```c\n(.*?)```", "".join(page.read_text() for page in pages), re.DOTALL)
    declarations = [block for block in blocks if "cmlp_extension " in block]
    assert len(declarations) == 2
    includes = [
        f'#include "{path}"\n' for path in [CSRC / "cmlp.h", *EXAMPLES.glob("extensions/*.c")]
    ]
    (tmp_path / "all.c").write_text("".join(includes + declarations))
    run("cc", "-std=c11", *WARNINGS, "-pedantic-errors", "-fsyntax-only", tmp_path / "all.c")
