"""What C programmers get: the cost of their own activation, and the library with no Python.

Run it as `python -m benchmarks.extensions`.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import cmlp
from benchmarks import machine, native
from benchmarks.data import Array
from benchmarks.libraries.with_cmlp import create_network
from benchmarks.report import Row, Table, microseconds
from benchmarks.shapes import SMALL, TINY
from benchmarks.task import Task
from benchmarks.timing import Job, race, streaming

ROUNDS, TURN = 400, 0.001  # Many short turns, so that some escape any interruption.
ROWS = 2000
# As docs/c.md gives them.
LIBRARY_FLAGS = ("-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")


def compile_library(folder: Path, *arguments: str | Path) -> ctypes.CDLL:
    """One `cc` command, for any CPU of this kind."""
    target = Path(tempfile.mkdtemp(dir=folder), "library.so")
    shared = [
        "-shared",
        "-fPIC",
        "-fno-semantic-interposition",
    ]  # so that it calls as a program does
    subprocess.run(["cc", *shared, *arguments, "-o", target, "-lm", "-pthread"], check=True)
    return ctypes.CDLL(str(target))


def own_relu(folder: Path) -> Table:
    """The same training with the built-in ReLU, and with relu.c compiled two ways."""
    task = Task(SMALL)
    units: dict[str, str | cmlp.Activation] = {"built-in": "relu"}
    for flags in ("-O3", "-O3 -march=native"):
        library = compile_library(folder, *flags.split(), native.HERE / "relu.c")
        units[f"own, {flags}"] = cmlp.Activation("own", library.relu, library.relu_slope)
    jobs = {
        name: streaming(create_network(task, hidden=unit).partial_fit, task.chunks(ROWS), ROWS)
        for name, unit in units.items()
    }
    seconds = race(jobs, ROUNDS, TURN)
    rows = [
        Row(name, {"cmlp": 1e6 * time}, {"Cost": time / seconds["built-in"]})
        for name, time in seconds.items()
    ]
    return Table(f"Your own ReLU: {task.label}", "Microseconds per sample, online.", rows)


def c_against_python(folder: Path) -> Table:
    """The library built with one command, against `partial_fit` from the installed package."""
    csrc = Path(cmlp.get_include())
    sources = [native.HERE / "cmlp_loop.c", *csrc.glob("*/*.c")]
    library = compile_library(folder, *LIBRARY_FLAGS, "-I", csrc, *sources)
    rows = [_race_c(library, Task(shape), folder / "model") for shape in (TINY, SMALL)]
    caption = "Microseconds per sample, online. The cost is `cmlp_train` over `partial_fit`."
    return Table("C against Python", caption, rows)


def _race_c(library: ctypes.CDLL, task: Task, path: Path) -> Row:
    chunks = [(x, task.dense_targets(y)) for x, y in task.chunks(ROWS)]
    sizes = [ctypes.c_size_t(n) for n in (ROWS, task.shape[0], task.shape[-1])]
    net = create_network(task)
    net.save(path)

    def in_c(function: str) -> Job:
        handle = ctypes.c_void_p()
        _succeed(library.cmlp_load(os.fsencode(path), None, ctypes.byref(handle), None))

        def train(x: Array, y: Array) -> None:
            _succeed(library[function](handle, x.ctypes, y.ctypes, *sizes))

        return streaming(train, chunks, ROWS)

    jobs = {
        "partial_fit": streaming(net.partial_fit, chunks, ROWS),
        "cmlp_train": in_c("train_at_once"),
        "cmlp_step": in_c("train_step_by_step"),
    }
    seconds = race(jobs, ROUNDS, TURN)
    cost = seconds["cmlp_train"] / seconds["partial_fit"]
    return Row(task.label, microseconds(seconds), {"Cost": cost})


def _succeed(status: int) -> None:
    if status:
        raise RuntimeError(f"the C library returned status {status}")


def main() -> None:
    """Print both tables, measured on one core."""
    with machine.cores(1), tempfile.TemporaryDirectory() as folder:
        print(f"Hardware: {machine.describe()}.\n")
        for measure in (own_relu, c_against_python):
            print(measure(Path(folder)).markdown(), flush=True)


if __name__ == "__main__":
    main()
