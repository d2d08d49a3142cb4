import ctypes
import os
import re
import sys

import numpy as np
import pytest
from images import EVERYDAY, EXPORTED, by_hand, in_everyday_units, with_holes
from support import assert_close
from toolchain import CORTEX_M4, EXAMPLES, WARNINGS, run, shared_library, symbols

import cmlp
from cmlp import _core
from cmlp._export.c import export_c
from cmlp._export.snapshot import Scaling, Snapshot, take_snapshot

OUTPUTS = list(_core.activation_formulas())
HIDDEN = [name for name in OUTPUTS if name not in ("softmax", "exp")]
STRICT = ["-std=c99", *WARNINGS, "-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Wvla"]
X = np.random.default_rng(0).normal([0, 50, -3, 7], [1, 20, 0.01, 0], (40, 4))


def exported(net, folder):
    """The compiled file of a network or a snapshot, as a function of rows."""
    snapshot = net if isinstance(net, Snapshot) else take_snapshot(net)
    export_c(snapshot, folder / "model.c", "model")
    library = ctypes.CDLL(shared_library(folder / "model.so", folder / "model.c", *STRICT))

    def predict(rows):
        rows = np.array(rows, snapshot.input_dtype)
        results = np.full((len(rows), *snapshot.stages[-1].outputs), np.nan, snapshot.output_dtype)
        for x, y in zip(rows, results, strict=True):
            library.model_predict(x.ctypes, y.ctypes)
        return results

    return predict


def assert_matches(net, folder, rows):
    expected, tolerance = net.predict(rows), 200 * np.finfo(net.dtype).eps
    actual = exported(net, folder)(rows)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * abs(expected).max())


def with_everything(dtype):
    sizes = [4, *[5] * len(HIDDEN), 3]
    return cmlp.Network(sizes, hidden=HIDDEN, output="softmax", scale="minmax", dtype=dtype, seed=0)


@pytest.mark.parametrize("output", OUTPUTS)
def test_each_activation_matches_predict(output, dtype, tmp_path):
    hidden = output if output in HIDDEN else "relu"
    net = cmlp.Network([4, 19, 7, 3], hidden=hidden, output=output, dtype=dtype, seed=0)
    rng = np.random.default_rng(1)
    net.biases = [rng.normal(size=bias.shape) for bias in net.biases]
    assert_matches(net, tmp_path, rng.normal(size=(40, 4)))


@pytest.mark.parametrize("output", [name for name in OUTPUTS if name != "exp"])
def test_huge_inputs_match_predict(output, tmp_path):
    net = cmlp.Network([2, 2], output=output)
    net.weights, net.biases = [np.eye(2)], [np.zeros(2)]
    assert_matches(net, tmp_path, [[1000, -1000], [-200, -100], [0, 0]])


@pytest.mark.parametrize("scale", ["minmax", "maxabs", "standard"])
def test_scalers_and_a_trained_state_are_exported(scale, dtype, tmp_path):
    net = cmlp.Network(
        [4, 70, 70, 2], scale=scale, scale_targets=True, dropout=0.2, dtype=dtype, seed=0
    )
    net.partial_fit(X, 1000 + 30 * X[:, :2])
    assert_matches(net, tmp_path, X)


def test_empty_scalers_and_one_unit(tmp_path):
    assert_matches(cmlp.Network([1, 1], scale="standard", scale_targets=True), tmp_path, X[:, :1])


def test_weights_keep_every_bit(dtype, tmp_path):
    net, limits = cmlp.Network([1, 104], dtype=dtype), np.finfo(dtype)
    weights = np.r_[np.random.default_rng(0).normal(size=100), 1, 0, limits.tiny, 1e-20]
    net.weights, net.biases = [weights[:, None]], [np.zeros(104)]
    np.testing.assert_array_equal(exported(net, tmp_path)([[1]]), net.weights[0].T)


@pytest.mark.parametrize("compiler", ["gcc", "clang", "arm-none-eabi-gcc"])
def test_compiles_without_warnings(compiler, dtype, tmp_path):
    with_everything(dtype).export_c(tmp_path / "model.c", "model")
    flags = [*STRICT, "-Wmissing-prototypes", *(CORTEX_M4 if "arm" in compiler else [])]
    assert run(compiler, "-O2", "-c", *flags, "model.c", cwd=tmp_path) == ""


def test_float32_needs_only_single_precision_maths_and_no_ram(tmp_path):
    with_everything("float32").export_c(tmp_path / "model.c", "model")
    assert re.findall("#include.*", (tmp_path / "model.c").read_text()) == ["#include <math.h>"]
    run("arm-none-eabi-gcc", "-c", *CORTEX_M4, "model.c", cwd=tmp_path)
    model, nm = tmp_path / "model.o", "arm-none-eabi-nm"
    assert symbols(model, "--defined-only", "--extern-only", nm=nm) == {"model_predict"}
    called = symbols(model, "--undefined-only", nm=nm)
    assert called
    assert all(re.fullmatch("[a-z0-9]+f", name) for name in called), called
    assert run("arm-none-eabi-size", model).split()[7:9] == ["0", "0"]  # data and bss


@pytest.mark.parametrize("name", EXPORTED)
def test_convolutions_and_pools(name, dtype, tmp_path):
    snapshot, reference, images = by_hand(EXPORTED[name], dtype, scaled=True)
    assert_close(exported(snapshot, tmp_path)(images), reference.predict(images))


def stack_of(folder, **options):
    """The bytes that a network for 28 by 28 images takes on ARM, and what its header says."""
    layers = [cmlp.Conv(8, 3), cmlp.MaxPool(2), cmlp.Conv(16, 3), cmlp.MaxPool(2)]
    cmlp.Network([(28, 28), *layers, 10]).export_c(folder / "model.c", "model", **options)
    run("arm-none-eabi-gcc", "-Os", "-fstack-usage", "-c", *CORTEX_M4, "model.c", cwd=folder)
    frames = re.findall(r":([\w.]+)\t(\d+)", (folder / "model.su").read_text())
    used = sum(int(size) for name, size in frames if name != "model_predict_int")
    return used, int(re.search(r"(\d+) bytes of stack", (folder / "model.h").read_text())[1])


def test_a_convolution_keeps_only_two_pooled_images(tmp_path):
    used, stated = stack_of(tmp_path)
    assert 4 * (13 * 13 * 8 + 5 * 5 * 16) <= used < stated + 300 < 8000


@pytest.mark.parametrize("name", EVERYDAY)
@pytest.mark.parametrize("scale", ["auto", "minmax"])
def test_everyday_units_and_unknown_values(name, scale, dtype, tmp_path):
    net, x, _ = in_everyday_units(name, scale=scale, missing=True, dtype=dtype)
    expected = net.predict(with_holes(x))
    actual = exported(take_snapshot(net), tmp_path)(with_holes(x))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * expected.std())


def test_timestamps_keep_their_digits(tmp_path):
    net, start = cmlp.Network([1, 1]), 1_700_000_000.25
    net.weights = [[[1]]]
    scaling = Scaling(np.array([start]), np.array([0.5]))
    predict = exported(Snapshot(net.dtype, take_snapshot(net).stages, scaling), tmp_path)
    assert predict([[start + 1], [start - 3]]).tolist() == [[0.5], [-1.5]]
    assert "model_predict(const double *x, float *y);" in (tmp_path / "model.h").read_text()


def test_predicted_timestamps_keep_their_digits(tmp_path):
    net = cmlp.Network([4, 1], seed=0)
    net.fit(X, 1_700_000_000 + 10 * X[:, 0])
    np.testing.assert_allclose(exported(net, tmp_path)(X), net.predict(X), rtol=0, atol=0.01)
    assert "model_predict(const float *x, double *y);" in (tmp_path / "model.h").read_text()


def test_ordinary_columns_stay_float(tmp_path):
    net = cmlp.Network([4, 1], scale="standard")
    net.fit(X + np.array([2000, 101_325, 0, 0]), X[:, 0], epochs=1)
    net.export_c(tmp_path / "model.c", "model")
    assert "model_predict(const float *x, float *y);" in (tmp_path / "model.h").read_text()


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_the_header_serves_cpp(compiler, tmp_path):
    with_everything("float32").export_c(tmp_path / "model.c", "model")
    (tmp_path / "main.cpp").write_text(
        '#include "model.h"\nstatic_assert(MODEL_INPUTS == 4 && MODEL_OUTPUTS == 3, "");\n'
        "int main() { model_input x[MODEL_INPUTS] = {}; model_output y[MODEL_OUTPUTS];\n"
        "model_predict(x, y); return !(y[0] + y[1] + y[2] > 0.99f); }\n"
    )
    language = {"cc": "c", "c++": "c++"}[compiler]
    run(compiler, "-x", language, "-c", *WARNINGS, "model.c", cwd=tmp_path)
    run("c++", "-std=c++11", *WARNINGS, "main.cpp", "model.o", cwd=tmp_path)
    run(tmp_path / "a.out")


def test_only_our_own_header_is_replaced(tmp_path):
    header = tmp_path / "model.h"
    for inputs in 2, 3:
        cmlp.Network([inputs, 1]).export_c(tmp_path / "model.c", "model")
    assert "MODEL_INPUTS 3" in header.read_text()
    header.write_text("by hand")
    with pytest.warns(UserWarning, match="model.h is not cmlp's"):
        cmlp.Network([2, 1]).export_c(tmp_path / "model.c", "model")
    assert header.read_text() == "by hand"


@pytest.mark.parametrize("failing", [1, 2])
def test_a_full_disk_leaves_the_old_files(failing, tmp_path, monkeypatch):
    cmlp.Network([2, 1]).export_c(tmp_path / "model.c", "model")
    before, calls = {path: path.read_bytes() for path in tmp_path.iterdir()}, []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            raise OSError(28, "No space left")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"No space left.*model\.[ch]"):
        cmlp.Network([3, 1]).export_c(tmp_path / "model.c", "model")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_a_mode_are_kept(tmp_path):
    real, link = tmp_path / "real.c", tmp_path / "link.c"
    real.touch(0o600)
    link.symlink_to(real)
    cmlp.Network([2, 1]).export_c(link, "model")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert "model_predict" in real.read_text()


def test_two_exports_share_a_file(tmp_path):
    for name in ("x", "exp"):
        with_everything("float32").export_c(tmp_path / f"{name}.c", name)
    (tmp_path / "both.c").write_text('#include "x.c"\n#include "exp.c"\n')
    assert run("cc", "-c", *STRICT, "both.c", cwd=tmp_path) == ""


@pytest.mark.parametrize("name", ["", "1st", "a-b", "a b", "né", "model\n", "a*/", "int", None])
def test_a_bad_name_writes_nothing(name, tmp_path):
    with pytest.raises(TypeError if name is None else ValueError, match="expected name"):
        cmlp.Network([2, 1]).export_c(tmp_path / "model.c", name)
    assert not list(tmp_path.iterdir())


def test_the_example(tmp_path):
    from_python = run(sys.executable, EXAMPLES / "export/train.py", cwd=tmp_path)
    sources = EXAMPLES / "export/main.c", "dew_point.c", "small.c"
    run("cc", *WARNINGS, "-I.", *sources, "-lm", cwd=tmp_path)
    exact, quantized = map(float, run(tmp_path / "a.out").split())
    assert exact == pytest.approx(float(from_python), abs=0.011)
    assert quantized == pytest.approx(exact, abs=0.2)
    assert float(from_python) == pytest.approx(16.69, abs=0.5)
