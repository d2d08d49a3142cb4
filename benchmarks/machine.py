"""Confine the benchmarks to their cores, start fresh processes, and name the hardware.

Nothing here imports NumPy, whose thread pool is sized on import.
"""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
IS_HELD_TO_AVX2 = os.environ.get("CMLP_ISA") == "avx2"
PEERS_AT_AVX2 = {  # ONNX Runtime has no such switch, and FANN uses no wide vectors.
    "NUMBA_CPU_FEATURES": "-avx512f",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
CAN_PIN = hasattr(os, "sched_setaffinity")
CORES = sorted(os.sched_getaffinity(0) if CAN_PIN else range(os.cpu_count() or 1))


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables for a while."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Confine this thread, and the threads and processes that it starts, to `count` cores."""
    with environment(**dict.fromkeys(THREAD_VARIABLES, str(count))), _pinned(CORES[-count:]):
        yield


@contextmanager
def _pinned(chosen: list[int]) -> Iterator[None]:
    if not CAN_PIN:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, chosen)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def run_python(*arguments: str) -> str:
    """What a fresh interpreter prints, when given these arguments."""
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)


def describe() -> str:
    """The processor, the system and the interpreter."""
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"(.+?)\s*: (.+)", info.read_text())) if info.exists() else {}
    processor = fields.get("model name", platform.machine())
    if "cpu family" in fields:  # Virtual machines often give a vague name.
        processor += f" (family {fields['cpu family']}, model {fields['model']})"
    if IS_HELD_TO_AVX2:
        processor += " held to AVX2"
    return f"{processor}, {platform.system()}, Python {platform.python_version()}"
