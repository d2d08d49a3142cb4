"""The programs in examples/extensions, built and run as the manual says."""

import re
import sys

import numpy as np
import pytest
from toolchain import EXAMPLES, run, shared_library


def numbers_from_example(name, folder):
    source = EXAMPLES / f"extensions/{name}.c"
    if source.exists():
        shared_library(folder / f"{name}.so", source)
    printed = run(sys.executable, source.with_suffix(".py"), cwd=folder)
    return list(map(float, re.findall(r"\d+\.\d+", printed)))


def test_the_sine_example(tmp_path):
    with_tanh, with_sine = numbers_from_example("sine", tmp_path)
    assert with_sine < min(0.001, with_tanh / 10)


def test_the_quantile_example(tmp_path):
    pytest.importorskip("numba")
    numbers = numbers_from_example("quantile", tmp_path)
    np.testing.assert_allclose(numbers[1::2], [0.1, 0.5, 0.9], atol=0.05)


def test_the_rmsprop_example(tmp_path):
    pytest.importorskip("cffi")
    assert numbers_from_example("rmsprop", tmp_path)[0] > 0.97
