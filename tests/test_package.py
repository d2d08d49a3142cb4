"""Importing the package, and what it says of itself."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cmlp
from cmlp import _core

BUILT = Path(_core.__file__)


def run(code, folder, *path):
    """In a fresh interpreter that sees only `folder`, `path` and the standard library."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [sys.executable, "-S", "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    """A folder like the repository's root, with the sources but no build."""
    unbuilt = shutil.ignore_patterns(BUILT.name, "csrc", "__pycache__")
    shutil.copytree(BUILT.parent, tmp_path / "cmlp", ignore=unbuilt)
    return tmp_path


def test_the_source_folder_borrows_the_installed_build(checkout):
    code = "import cmlp; print(cmlp.__file__, cmlp.from_dnf([[1]]).predict([1]).round())"
    result = run(code, checkout, BUILT.parents[1], Path(np.__file__).parents[1])
    assert result.stdout == f"{checkout / 'cmlp' / '__init__.py'} [1.]\n", result.stderr


def test_the_source_folder_alone_says_how_to_build(checkout):
    assert "not built: run `pip install .`" in run("import cmlp", checkout).stderr


def test_training_imports_no_package_but_numpy(tmp_path):
    code = (
        "import sys, numpy; before = set(sys.modules)\n"
        "import cmlp; cmlp.Network([1, 1]).fit([[0], [1]], [0, 1], epochs=1)\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    result = run(code, tmp_path, BUILT.parents[1], Path(np.__file__).parents[1])
    imported = set(result.stdout.split()) - sys.stdlib_module_names
    assert {name for name in imported if "cython" not in name} == {"cmlp"}, result.stderr


def test_public_names():
    assert all(inspect.getdoc(getattr(cmlp, name)) for name in cmlp.__all__)
    members = [name for name in dir(cmlp.Network) if not name.startswith("_")]
    assert all(inspect.getdoc(getattr(cmlp.Network, name)) for name in members)
    with pytest.raises(AttributeError, match="no attribute 'Net'"):
        _ = cmlp.Net


def test_the_compiled_methods_have_signatures():
    net = cmlp.Network([1, 1])
    assert str(inspect.signature(net.step)) == "(x, y, *, sample_weight=None, out=None)"
    assert str(inspect.signature(net.predict)) == "(X, *, out=None)"
    assert "batch_size=1" in str(inspect.signature(net.partial_fit))


def test_type_information_ships():
    assert BUILT.with_name("py.typed").is_file()
    assert BUILT.with_name("_core.pyi").is_file()


def test_show_config(isa, capsys):
    cmlp.show_config()
    shown = capsys.readouterr().out
    assert f"cmlp {cmlp.__version__}" in shown
    assert f"instruction set: {isa}\n" in shown


def test_an_unknown_instruction_set(monkeypatch):
    monkeypatch.setenv("CMLP_ISA", "sse9")
    with pytest.raises(ValueError, match="CMLP_ISA to be baseline, avx2 or avx512; got 'sse9'"):
        cmlp.Network([1, 1])
