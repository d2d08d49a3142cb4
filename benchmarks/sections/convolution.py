"""Convolutional networks against the peers."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks import stems
from benchmarks.contest import ONE_ROW, TRAINING, WITH_DEFAULTS, Contest
from benchmarks.report import Table
from benchmarks.task import Task

PEERS = ("torch", "jax")


def run(contest: Contest) -> Iterator[Table]:
    """Two usual networks and some drawn ones: in batches, online, and predicting one image."""
    plans = [stems.LENET, stems.PADDED, *stems.draw(contest.seed)]
    for mode, batch_size in (("batches of 64", 64), ("online", 1)):
        tasks = [Task.convolutional(plan, batch_size) for plan in plans]
        rows = [contest.compare(TRAINING, task, PEERS, WITH_DEFAULTS) for task in tasks]
        title = f"Convolution, {mode}"
        yield Table(title, f"Microseconds per image, {mode}.", rows, {"Speed-up": title})
    rows = [contest.compare(ONE_ROW, Task.convolutional(plan), ["onnx"]) for plan in plans]
    title = "Convolution, predicting one image"
    yield Table(title, "Microseconds to predict one image.", rows, {"Speed-up": title})
