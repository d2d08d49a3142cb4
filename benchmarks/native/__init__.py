"""The benchmarks' small C programs, compiled for this CPU when they are first needed."""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import process_time

from benchmarks.timing import Job, race

HERE = Path(__file__).parent
FLAGS = ("-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC")


@functools.cache
def load(name: str, *flags: str, folder: Path = HERE) -> ctypes.CDLL:
    """Compile and load `name`.c. Raises ImportError if a header or a library is missing."""
    compiler = shlex.split(os.environ.get("CC", "cc"))
    source = folder / f"{name}.c"
    with tempfile.TemporaryDirectory() as scratch:
        library = f"{scratch}/{name}.so"
        command = [*compiler, *FLAGS, str(source), "-o", library, *flags, "-lm"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise ImportError(f"{source.name} did not compile:\n{result.stderr}")
        return ctypes.CDLL(library)


def measure_peak() -> float:
    """One core's float32 multiply-add peak, in operations per second."""
    multiply_add = load("peak").multiply_add
    multiply_add.restype = ctypes.c_double
    run = functools.partial(multiply_add, 1_000_000)
    return 1 / race({"peak": Job(run, units=run())}, rounds=20, clock=process_time)["peak"]


@contextmanager
def subnormals_flushed() -> Iterator[None]:
    """Treat subnormal numbers as zero: idle velocities decay into them, and they are slow."""
    library = load("subnormals")
    library.start_flushing()
    try:
        yield
    finally:
        library.stop_flushing()
