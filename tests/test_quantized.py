"""`export_c(quantize=X)`: both of its functions against `predict`, and what they cost."""

import ctypes
import re
from types import SimpleNamespace

import numpy as np
import pytest
import small_chip
from images import EVERYDAY, EXPORTED, by_hand, in_everyday_units, with_holes
from scipy import sparse
from test_export_c import HIDDEN, OUTPUTS, STRICT, stack_of, with_everything
from toolchain import need, run, shared_library, symbols

import cmlp
from cmlp._export import c_integers
from cmlp._export.c import export_c
from cmlp._export.snapshot import Snapshot, take_snapshot

# An overflow, a wild shift or an index out of bounds stops the process.
TRAPS = ["-O0", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
INT32 = np.iinfo(np.int32)
X = np.random.default_rng(0).normal(size=(300, 4))


def quantized(net, rows, folder):
    """The compiled functions, over rows: `real`, `integer`, and `fixed` in the user's units."""
    snapshot = net if isinstance(net, Snapshot) else take_snapshot(net)
    export_c(snapshot, folder / "model.c", "model", rows)
    library = ctypes.CDLL(shared_library(folder / "model.so", folder / "model.c", *STRICT, *TRAPS))

    def call(function, rows, x_type, y_type):
        rows = np.array(rows, x_type)
        results = np.zeros((len(rows), *snapshot.stages[-1].outputs), y_type)
        for x, y in zip(rows, results, strict=True):
            function(x.ctypes, y.ctypes)
        return results

    def listed(name):
        return small_chip.listed(folder / "model.h", name)

    def real(rows):
        return call(library.model_predict, rows, snapshot.input_dtype, snapshot.output_dtype)

    def integer(rows):
        return call(library.model_predict_int, rows, np.int32, np.int32)

    def fixed(rows):
        x = (rows.reshape(len(rows), -1) - listed("INPUT_ORIGINS")) * 10 ** listed("INPUT_DECIMALS")
        y = integer(np.where(np.isnan(x), INT32.min, x.round()))
        return y / 10 ** listed("OUTPUT_DECIMALS") + listed("OUTPUT_ORIGINS")

    return SimpleNamespace(real=real, integer=integer, fixed=fixed, listed=listed)


def assert_near(model, rows, expected):
    """Each output is typically within 1% of its range, and always within 5%."""
    for function in model.real, model.fixed:
        errors = abs(function(rows) - expected) / np.ptp(expected, axis=0)
        assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.01
        assert errors.max() < 0.05


@pytest.mark.parametrize("output", OUTPUTS)
def test_each_activation(output, tmp_path):
    hidden = output if output in HIDDEN else "relu"
    net = cmlp.Network([4, 19, 7, 3], hidden=hidden, output=output, init="glorot", seed=0)
    assert_near(quantized(net, X[:200], tmp_path), X[200:], net.predict(X[200:]))


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "silu", "softplus", "leaky_relu", "exp"])
@pytest.mark.parametrize("reach", [0.5, 40])
def test_a_curve_suits_the_range(activation, reach, tmp_path):
    net, x = cmlp.Network([1, 1], output=activation), np.linspace(-1, 1, 2001)[:, None]
    net.parameters = [reach, 0]
    actual, expected = quantized(net, x, tmp_path).real(x), net.predict(x)
    np.testing.assert_allclose(actual, expected, 0, abs(expected).max() * max(2, reach / 2) / 1000)
    assert activation != "sigmoid" or 0 <= actual.min() <= actual.max() <= 1


@pytest.mark.parametrize("name", EXPORTED)
def test_convolutions_and_pools(name, tmp_path):
    snapshot, reference, images = by_hand(EXPORTED[name], scaled=True)
    images = np.random.default_rng(1).normal(size=(100, *images.shape[1:]))
    assert_near(quantized(snapshot, images[:50], tmp_path), images, reference.predict(images))


@pytest.mark.parametrize("name", EVERYDAY)
@pytest.mark.parametrize("scale", ["auto", "minmax"])
def test_everyday_units_and_unknown_values(name, scale, tmp_path):
    net, x, _ = in_everyday_units(name, scale=scale, missing=True)
    model = quantized(net, with_holes(x)[:100], tmp_path)
    assert_near(model, with_holes(x), net.predict(with_holes(x)))
    assert "#define MODEL_UNKNOWN INT32_MIN" in (tmp_path / "model.h").read_text()


def test_raw_units_with_no_scaler(tmp_path):
    spread, mean = np.array([1e-4, 5, 1e6, 1]), np.array([0, 1013, -1e7, 0])
    net = cmlp.Network([4, 16, 2], hidden="tanh", scale=None, dtype="float64", seed=0)
    first, last = net.weights[0] / spread, net.weights[1] * [[1e-3], [100]]
    net.weights, net.biases = [first, last], [-first @ mean, [37, 1.7e9]]
    x = X * spread + mean
    x[0, 3] = 100  # a wild value must not coarsen the other columns
    assert_near(quantized(net, x, tmp_path), x[1:], net.predict(x[1:]))


def test_whole_numbers_go_in_as_they_are(tmp_path):
    x = np.random.default_rng(0).integers([0, 0, -500, 7], [2, 4096, 500, 8], (300, 4))
    net = cmlp.Network([4, 8, 2], seed=0)
    net.fit(x, X[:, :2] + 3 * x[:, :1] + x[:, 1:3] / 500, epochs=5)
    model = quantized(net, x, tmp_path)
    assert not np.any([model.listed("INPUT_DECIMALS"), model.listed("INPUT_ORIGINS")])
    assert_near(model, x, net.predict(x))
    between = x + np.array([0.5, 0, 0, 0])
    assert abs(model.real(between) - net.predict(between)).max() < 0.01 * np.ptp(net.predict(x))


def test_outputs_can_be_compared_as_integers(tmp_path):
    net = cmlp.Network([4, 3], seed=0)
    net.weights = [net.weights[0] * [[1], [30], [0.2]]]
    assert len(set(quantized(net, X, tmp_path).listed("OUTPUT_DECIMALS"))) == 1


def test_there_is_room_beyond_the_rows(tmp_path):
    net = cmlp.Network([4, 16, 2], seed=0)
    assert_near(quantized(net, X, tmp_path), 3 * X, net.predict(3 * X))


def test_wild_inputs_saturate_and_no_sum_overflows(tmp_path):
    net, signs = cmlp.Network([3000, 1]), np.array([[1], [-1]])
    net.parameters = np.ones(3001)
    model = quantized(net, signs * np.ones(3000), tmp_path)
    top = model.integer(signs * np.full(3000, INT32.max)) / 10 ** model.listed("OUTPUT_DECIMALS")
    for results in top, model.real(signs * np.full(3000, np.inf)):
        np.testing.assert_allclose(results, signs * 12_000, 0.5 / 43)  # 43 * 3000 * 2**14 just fits
    model.real(np.full((1, 3000), np.nan))


def test_dead_units_unused_inputs_and_constant_outputs(tmp_path):
    net = cmlp.Network([4, 3, 2])
    net.weights = [[[1, 0, 0, 0], [0, 0, 0, 0], [0, 1e-30, 0, 0]], [[1, 1, 1], [0, 0, 0]]]
    net.biases = [[0, 0, -5], [0, 0.3]]
    model = quantized(net, X, tmp_path)
    for function in model.real, model.fixed:
        np.testing.assert_allclose(function(X), net.predict(X), 0, 0.005)


def test_the_rows_may_come_in_any_form(tmp_path):
    pandas, net, texts = pytest.importorskip("pandas"), cmlp.Network([4, 3, 1]), set()
    x = (X * 3).round()
    for rows in x, x.tolist(), x.astype(np.int8), sparse.coo_array(x), pandas.DataFrame(x):
        net.export_c(tmp_path / "model.c", "model", quantize=rows)
        texts.add((tmp_path / "model.c").read_text())
    assert len(texts) == 1


@pytest.mark.parametrize(
    "rows", [True, "int8", X[:0], X[0], X[:, :2], X.T, X[[0, 0]], with_holes(X), X + np.inf]
)
def test_bad_rows_write_nothing(rows, tmp_path):
    with pytest.raises((TypeError, ValueError), match="expected quantize to be rows"):
        cmlp.Network([4, 1]).export_c(tmp_path / "model.c", "model", quantize=rows)
    assert not list(tmp_path.iterdir())


def test_a_kind_without_integer_code_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.delitem(c_integers.LAYERS, "max_pool")
    net = cmlp.Network([(2, 2), cmlp.MaxPool(2), 1])
    with pytest.raises(ValueError, match="can write; got MaxPool"):
        net.export_c(tmp_path / "model.c", "model", quantize=X)


@pytest.mark.parametrize("compiler", ["gcc", "clang", "c++", "arm-none-eabi-gcc"])
def test_two_exports_compile_together_without_warnings(compiler, tmp_path):
    images = cmlp.Network(EXPORTED["lenet"], missing=True)
    images.export_c(tmp_path / "x.c", "x", quantize=X.ravel()[:1152].reshape(8, 144))
    with_everything("float32").export_c(tmp_path / "exp.c", "exp", quantize=X)
    (tmp_path / "both.c").write_text('#include "x.c"\n#include "exp.h"\n#include "exp.c"\n')
    flags = STRICT[1:] if compiler == "c++" else [*STRICT, "-Wmissing-prototypes"]
    assert run(compiler, "-O2", "-c", *flags, "both.c", cwd=tmp_path) == ""


def test_the_stack_is_as_the_header_says(tmp_path):
    used, stated = stack_of(tmp_path, quantize=np.arange(2 * 784).reshape(2, 784))
    assert abs(used - stated) < 300
    assert used < 5000


def test_the_integer_function_links_no_floating_point(tmp_path):
    need("arm-none-eabi-gcc", "qemu-arm")
    model, x = quantized(with_everything("float32"), X, tmp_path), (X * 1e4).astype(np.int32)
    on_chip = small_chip.run_on_chip(tmp_path, "model_predict_int", x)[0]
    np.testing.assert_array_equal(on_chip, model.integer(x))
    linked = symbols(tmp_path / "program.elf", nm="arm-none-eabi-nm")
    assert "model_predict_int" in linked
    assert not [name for name in linked if re.search(r"__aeabi_([fd]|\w+2[fd])|[sd]f\d", name)]


def test_on_a_small_chip_it_is_cheaper_smaller_and_as_accurate(tmp_path):
    need("arm-none-eabi-gcc", "qemu-arm")
    pytest.importorskip("sklearn")
    figures = small_chip.measure("64-32-10", tmp_path)
    accuracy, instructions, flash = figures["float"]
    assert figures["integers"][0] > accuracy - 0.01 > 0.85
    assert figures["integers"][1] * 10 < instructions
    assert figures["integers"][2] * 3 < flash
