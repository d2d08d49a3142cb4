"""Import time, package size and memory.

Run as a module, with the name of a probe and its arguments, this file prints that probe's bytes.
"""

from __future__ import annotations

import io
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cmlp
from benchmarks import machine, shapes
from benchmarks.contest import Contest
from benchmarks.report import Row, Table
from benchmarks.shapes import LARGE, MEDIUM, SMALL, Shape

FEW, MANY = 20_000, 200_000
STATUS = Path("/proc/self/status")
PACKAGED = {".py", ".pyi", ".pxd", ".so", ".pyd"}
# Each with the numbers that it keeps for a parameter, the parameter included.
OPTIMIZERS = {
    "defaults": (cmlp.SGD(), 1),
    "momentum": (cmlp.SGD(1e-4), 2),
    "Adam": (cmlp.Adam(), 3),
}
COPIES = 20

IMPORT = """
import time, numpy
start = time.process_time()
import cmlp
print(time.process_time() - start)
"""


def run(contest: Contest) -> Iterator[Table]:
    """Every figure but the package's size comes from a fresh process."""
    figures = {
        "Import after NumPy, ms": 1e3 * _import_time(contest),
        "Zipped, MB": _zipped_bytes() / 1e6,
    }
    caption = "The size is that of the package and its C sources, compressed as in a wheel."
    yield Table("Import time and size", caption, [Row("cmlp", {**figures})])
    if not STATUS.exists():
        return
    chosen = contest.choose_shapes([SMALL, MEDIUM, LARGE])
    caption = (
        f"Megabytes for each of {COPIES} networks that learn online and predict. The state is "
        "the parameters, and their velocities or moments."
    )
    yield Table("Resident memory", caption, [_residence(s, o) for s in chosen for o in OPTIMIZERS])
    caption = (
        f"Peak megabytes added by creating a {shapes.name(MEDIUM)} network and making one call, "
        "on memory-mapped uint8 rows. The shuffled index and the output grow with them."
    )
    yield Table("Memory as the rows grow", caption, _growths())


def _import_time(contest: Contest) -> float:
    """With the bytecode cached, as it is once installed."""
    with (
        tempfile.TemporaryDirectory() as cache,
        machine.environment(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=cache),
    ):
        return min(float(machine.run_python("-c", IMPORT)) for _ in range(contest.rounds + 1))


def _zipped_bytes() -> int:
    files = [path for path in Path(cmlp.__file__).parent.rglob("*") if path.suffix in PACKAGED]
    files += Path(cmlp.get_include()).rglob("*.[ch]")
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in files:
            archive.write(path)
    return zipped.tell()


def _probe(*arguments: str) -> int:
    return int(machine.run_python("-m", __name__, *arguments))


def _residence(shape: Shape, optimizer: str) -> Row:
    numbers_per_parameter = OPTIMIZERS[optimizer][1]
    state = numbers_per_parameter * cmlp.Network(shape).parameters.nbytes
    resident = _probe("resident", shapes.name(shape), optimizer)
    figures = {"State": state / 1e6, "Resident": resident / 1e6}
    return Row(f"{shapes.name(shape)}, {optimizer}", {**figures}, {"Ratio": resident / state})


def _growths() -> list[Row]:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{rows}.npy" for rows in (FEW, MANY)]
        for rows, file in zip((FEW, MANY), files, strict=True):
            np.save(file, rng.integers(0, 2, (rows, MEDIUM[0]), np.uint8))
        return [_growth(call, files) for call in ("fit", "predict")]


def _growth(call: str, files: list[str]) -> Row:
    few, many = (_probe("added", call, file) for file in files)
    megabytes = {f"{FEW:,} rows": few / 1e6, f"{MANY:,} rows": many / 1e6}
    return Row(call, {**megabytes, "Bytes per extra row": (many - few) / (MANY - FEW)})


def _used_network(shape: Shape, optimizer: str) -> cmlp.Network:
    net = cmlp.Network(shape, optimizer=OPTIMIZERS[optimizer][0], seed=0, threads=1)
    rng = np.random.default_rng(0)
    for _ in range(100):
        x = rng.standard_normal(shape[0], np.float32)
        net.step(x, x[:1] - net.predict(x))
    return net


def resident_bytes(shape: str, optimizer: str) -> int:
    """What each further network adds to this process. The first also pays for the code."""
    networks = [_used_network(shapes.parse(shape), optimizer)]
    before = _status_bytes("VmRSS")
    networks += (_used_network(shapes.parse(shape), optimizer) for _ in range(COPIES))
    return (_status_bytes("VmRSS") - before) // COPIES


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
    print({"resident": resident_bytes, "added": added_bytes}[sys.argv[1]](*sys.argv[2:]))
