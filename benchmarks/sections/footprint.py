"""Import time, wheel size, and memory as the rows grow.

Run as a module, with "fit" or "predict" and a file of pixels, this file measures one call.
"""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cmlp
from benchmarks import machine, shapes
from benchmarks.contest import Contest
from benchmarks.report import Row, Table, Target
from benchmarks.shapes import MEDIUM

FEW, MANY = 20_000, 200_000
STATUS = Path("/proc/self/status")

# Bytes per row: an int64 index, or the float32 outputs; and 8 for the noise of the measurement.
ALLOWANCE = {"fit": 8 + 8, "predict": 4 * MEDIUM[-1] + 8}

IMPORT = """
import time, numpy
start = time.perf_counter()
import cmlp
print(time.perf_counter() - start)
"""


def run(contest: Contest) -> Iterator[Table]:
    """Every figure but the wheel's comes from a fresh process."""
    caption = "The wheel is the newest in dist/."
    yield Table("Import time and size", caption, [_import_time(contest), _wheel_size()], "Measured")
    if not STATUS.exists():
        yield Table("Memory", "Not measured: this needs Linux.", [])
        return
    caption = (
        f"Peak megabytes added by creating a {shapes.name(MEDIUM)} network and making one call, "
        "on memory-mapped uint8 rows. Only the shuffled index and the output may grow with them."
    )
    yield Table("Memory", caption, _memory(), "Bytes per extra row")


def _import_time(contest: Contest) -> Row:
    seconds = min(float(machine.run_python("-c", IMPORT)) for _ in range(contest.rounds + 1))
    return Row("import cmlp after NumPy, ms", score=1e3 * seconds, target=Target(20, at_most=True))


def _wheel_size() -> Row:
    wheels = sorted(machine.ROOT.glob("dist/cmlp-*.whl"), key=lambda path: path.stat().st_mtime)
    size, fault = (wheels[-1].stat().st_size / 1e6, "") if wheels else (None, "not built")
    return Row("wheel, MB", score=size, target=Target(1.5, at_most=True), fault=fault)


def _memory() -> list[Row]:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{rows}.npy" for rows in (FEW, MANY)]
        for rows, file in zip((FEW, MANY), files, strict=True):
            np.save(file, rng.integers(0, 2, (rows, MEDIUM[0]), np.uint8))
        return [_growth(call, files) for call in ALLOWANCE]


def _growth(call: str, files: list[str]) -> Row:
    few, many = (int(machine.run_python("-m", __name__, call, file)) for file in files)
    figures: dict[str, float | None] = {f"{FEW:,} rows": few / 1e6, f"{MANY:,} rows": many / 1e6}
    return Row(call, figures, (many - few) / (MANY - FEW), Target(ALLOWANCE[call], at_most=True))


def added_bytes(call: str, file: str) -> int:
    """How far one call lifts this process's peak memory."""
    x = np.load(file, mmap_mode="r")
    y = np.random.default_rng(0).integers(0, MEDIUM[-1], len(x), np.uint8)
    x.max()  # Mapped pages count as memory once read, so read them all beforehand.
    before = _status_bytes("VmRSS")
    net = cmlp.Network(MEDIUM, output="softmax", seed=0)
    result = net.fit(x, y, epochs=1, batch_size=100) if call == "fit" else net.predict(x)
    added = _status_bytes("VmHWM") - before
    del result  # Only now, because the kernel's record of a peak that has passed is inexact.
    return added


def _status_bytes(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+) kB", STATUS.read_text())[0])


if __name__ == "__main__":
    print(added_bytes(*sys.argv[1:]))
