"""Importing the package, and what it says of itself."""

import inspect
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest

import cmlp
from cmlp._core import model

BUILT = Path(model.__file__)
PACKAGE = BUILT.parents[1]


def run(code, folder, *path):
    """In a fresh interpreter that sees only `folder`, `path` and the standard library."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [sys.executable, "-S", "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    """A folder like the repository's root, with the sources but no build."""
    unbuilt = shutil.ignore_patterns(f"*{BUILT.suffix}", "csrc", "__pycache__")
    shutil.copytree(PACKAGE, tmp_path / "cmlp", ignore=unbuilt)
    return tmp_path


def test_the_source_folder_borrows_the_installed_build(checkout):
    code = "import cmlp; print(cmlp.__file__, cmlp.from_dnf([[1]]).predict([1]).round())"
    result = run(code, checkout, PACKAGE.parent, Path(np.__file__).parents[1])
    assert result.stdout == f"{checkout / 'cmlp' / '__init__.py'} [1.]\n", result.stderr


def test_the_source_folder_alone_says_how_to_build(checkout):
    assert "not built: run `pip install .`" in run("import cmlp", checkout).stderr


def test_importing_cmlp_loads_no_foreign_function_library(tmp_path):
    code = "import sys, numpy; old = {*sys.modules}; import cmlp; print(*{*sys.modules} - old)"
    loaded = set(run(code, tmp_path, PACKAGE.parent, Path(np.__file__).parents[1]).stdout.split())
    assert "cmlp._settings.extensions" in loaded
    assert not loaded & {"ctypes", "cmlp._settings.pointers", "cffi", "_cffi_backend", "numba"}


def test_training_imports_no_package_but_numpy(tmp_path):
    code = (
        "import sys, numpy; before = set(sys.modules)\n"
        "import cmlp; cmlp.Network([1, 1]).fit([[0], [1]], [0, 1], epochs=1)\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    result = run(code, tmp_path, PACKAGE.parent, Path(np.__file__).parents[1])
    imported = set(result.stdout.split()) - sys.stdlib_module_names - {"numpy"}
    assert {name for name in imported if "cython" not in name} == {"cmlp"}, result.stderr


# From the bottom up. A part may import only itself and those before it.
PARTS = [
    *("libcmlp", "table", "_base", "_core", "_settings", "_state", "_training", "_export"),
    *("_network", "_constructors", "_amalgamate", "_build_info", "_stream", "river", "sklearn"),
]


def imports():
    """Which modules each one names, even inside a function or only for a type."""
    files = [path for suffix in ("py", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{suffix}")]
    names = {
        path: ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in files
    }
    graph = {name.removesuffix(".__init__"): set() for name in names.values()}
    statement = r"^ *from (cmlp[\w.]*) c?import (\([^)]*\)|.*)|^ *c?import (cmlp[\w.]*)"
    for path, name in names.items():
        for source, items, whole in re.findall(statement, path.read_text("utf-8"), re.MULTILINE):
            inside = {f"{source}.{item}" for item in re.findall(r"\w+", items)} & graph.keys()
            graph[name.removesuffix(".__init__")] |= inside or {source or whole}
    return graph


def test_imports_go_one_way():
    graph = imports()
    assert "cmlp._state.readable" in graph["cmlp._network"]
    del graph["cmlp"]
    for module, used in graph.items():
        ranks = [PARTS.index(name.split(".")[1]) for name in (module, *used - {"cmlp"})]
        assert max(ranks) == ranks[0], (module, used)
        assert "cmlp" not in used or module.startswith("cmlp.sklearn"), module
    TopologicalSorter(graph).prepare()  # raises on a circle


def test_the_adapters_use_no_private_name_of_a_network():
    private = [name for name in dir(cmlp.Network) if re.fullmatch("_[a-z_]+[a-z]", name)]
    assert "_fit_epoch" in private
    for path in PACKAGE / "river.py", *(PACKAGE / "sklearn").rglob("*.py"):
        assert not re.findall(rf"(?<!self)\.({'|'.join(private)})\b", path.read_text("utf-8")), path


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_the_gil_stays_off(tmp_path):
    code = "import sys, cmlp._core.stream; print(sys._is_gil_enabled())"
    assert run(code, tmp_path, PACKAGE.parent, Path(np.__file__).parents[1]).stdout == "False\n"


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
    assert (PACKAGE / "py.typed").is_file()
    assert BUILT.with_name("calls.pyi").is_file()


def test_show_config(isa, capsys):
    cmlp.show_config()
    shown = capsys.readouterr().out
    assert f"cmlp {cmlp.__version__}" in shown
    assert f"instruction set: {isa}\n" in shown


def test_an_unknown_instruction_set(monkeypatch):
    monkeypatch.setenv("CMLP_ISA", "sse9")
    with pytest.raises(ValueError, match="CMLP_ISA to be baseline, avx2 or avx512; got 'sse9'"):
        cmlp.Network([1, 1])
