"""Tests a wheel as cibuildwheel does in a release, by the `test-` options in pyproject.toml.

    python3 .ci/try_wheel.py build/wheel/cmlp-*.whl

The test command runs in a new environment that has only the wheel and `test-requires`, and in a
folder that has only `test-sources`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
FOLLOWED = {"test-requires", "test-sources", "test-command"}
WITHOUT_BEARING = {"build", "skip", "archs"}


def read_options() -> dict[str, Any]:
    options = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["cibuildwheel"]
    if unknown := options.keys() - FOLLOWED - WITHOUT_BEARING:
        sys.exit(f"expected options that {Path(__file__).name} follows; got {sorted(unknown)}")
    return options


def copy_sources(names: list[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / name)


def run_tests(wheel: Path, work: Path) -> int:
    options, programs, folder = read_options(), work / "venv" / "bin", work / "sources"
    environment = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": ""}
    copy_sources(options["test-sources"], folder)
    venv.create(programs.parent, with_pip=True)
    install = [programs / "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:"]
    subprocess.check_call([*install, wheel, *options["test-requires"]], env=environment)
    command = " && ".join(options["test-command"])
    return subprocess.call(command, shell=True, cwd=folder, env=environment)


if __name__ == "__main__":
    [wheel] = sys.argv[1:]
    with tempfile.TemporaryDirectory() as work:
        sys.exit(run_tests(Path(wheel), Path(work)))
