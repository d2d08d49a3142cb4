"""Builds examples/forecaster, a separate package, and drives networks through it."""

import importlib
import re
import shutil
import signal
import sys
import sysconfig
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from toolchain import CSRC, EXAMPLES, need, run

import cmlp

SERIES = np.sin(np.arange(4000) / 5).astype(np.float32)


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    need("cc")
    folder = tmp_path_factory.mktemp("forecaster")
    source = shutil.copytree(EXAMPLES / "forecaster", folder / "source")
    options = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
    pip = [sys.executable, "-m", "pip", "install", *options]
    run(*pip, "--target", folder / "site", source, cwd=folder, env={"CFLAGS": "-O0"})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        yield importlib.import_module("forecaster")


def network(**settings):
    return cmlp.Network([8, 16, 1], hidden="tanh", seed=0, **settings)


def test_a_cython_loop_trains_as_python_does(forecaster):
    net, twin = network(dropout=0.1), network(dropout=0.1)
    guesses = forecaster.learn(net, SERIES)
    expected = np.empty((len(SERIES) - 8, 1), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(SERIES[:-1], 8)
    twin.partial_fit(windows, SERIES[8:], out=expected)
    np.testing.assert_array_equal(net.parameters, twin.parameters)
    np.testing.assert_array_equal(guesses[8:], expected.ravel())


def test_a_c_loop_predicts_as_python_does(forecaster):
    net, future = network(), np.r_[SERIES[:8], np.zeros(20, np.float32)]
    forecaster.learn(net, SERIES)
    forecaster.forecast(net, future)
    assert future[8:].tolist() == [net.predict(future[t : t + 8])[0] for t in range(20)]
    np.testing.assert_allclose(future, SERIES[:28], atol=0.3)


@pytest.mark.parametrize("loop", ["learn", "forecast"])
def test_errors_are_pythons_and_the_loan_comes_back(forecaster, loop):
    drive, net, flawed = getattr(forecaster, loop), network(), SERIES[:20].copy()
    flawed[3] = np.inf
    with pytest.raises(ValueError, match="got inf in row 0, column 3"):
        drive(net, flawed)
    with pytest.raises(TypeError, match=r"expected a cmlp\.Network; got str"):
        drive("net", flawed)
    with pytest.raises(TypeError, match="never initialised"):
        drive(cmlp.Network.__new__(cmlp.Network), flawed)
    with pytest.raises(ValueError, match="float32"):
        drive(network(dtype="float64"), flawed)
    net.step(SERIES[:8], 0)
    assert net.samples == 1
    alive = weakref.ref(net)
    del net
    assert alive() is None


def test_divergence_is_reported(forecaster):
    net = cmlp.Network([8, 1], optimizer=cmlp.SGD(100.0), seed=0)
    with pytest.raises(cmlp.DivergenceError):
        forecaster.learn(net, SERIES)
    assert np.isfinite(net.parameters).all()


def test_other_threads_wait_for_a_loan(forecaster):
    net, series, seen = network(), np.tile(SERIES, 100), set()
    learner = threading.Thread(target=forecaster.learn, args=(net, series))
    learner.start()
    while learner.is_alive():
        seen.add(net.samples)
    assert seen | {0, net.samples} == {0, len(series) - 8}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_training_loop_hears_signals(forecaster):
    net, series = cmlp.Network([8, 256, 256, 1], hidden="tanh", seed=0), np.tile(SERIES, 500)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            forecaster.learn(net, series)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert net.samples < len(series) - 8


def test_the_version_is_checked(tmp_path):
    major, minor, _ = cmlp.__version__.split(".")

    def import_after_building_for(version, status, last_field="} cmlp_table;"):
        header = (CSRC / "cmlp.h").read_text().replace(f'"{cmlp.__version__}"', f'"{version}"')
        table = (CSRC / "cmlp_python.h").read_text().replace("} cmlp_table;", last_field)
        (tmp_path / "cmlp.h").write_text(header)
        (tmp_path / "cmlp_python.h").write_text(table)
        source = EXAMPLES / "forecaster/forecaster/_forecast.c"
        folders = [f"-I{tmp_path}", f"-I{sysconfig.get_path('include')}"]
        run("cc", "-shared", "-fPIC", *folders, source, "-o", tmp_path / "_forecast.so")
        return run(sys.executable, "-c", "import _forecast", cwd=tmp_path, status=status)

    import_after_building_for(f"{major}.{minor}.99", 0)
    other = f"{major}.{minor}0.0"
    assert f"ImportError: this module was built for cmlp {other}, but {cmlp.__version__} is" in (
        import_after_building_for(other, 1)
    )
    longer = "void (*newer)(void); } cmlp_table;"
    assert "rebuild" in import_after_building_for(f"{major}.{minor}.99", 1, longer)


def test_the_declarations_cover_the_headers():
    package = Path(cmlp.__file__).parent
    for header, declarations, pattern in [
        ("cmlp.h", "libcmlp.pxd", r"\b(cmlp_\w+)\("),
        ("cmlp_python.h", "table.pxd", r"\(\*(\w+)\)\("),
    ]:
        in_c = re.findall(pattern, (CSRC / header).read_text())
        assert set(in_c) == set(re.findall(pattern, (package / declarations).read_text()))
