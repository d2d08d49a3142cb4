"""Whole processes: start, import, read Fashion-MNIST, and train until the test accuracy is 87%.

Run as a module, with a library's name, this file is that process.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator

from benchmarks import libraries, machine
from benchmarks.contest import Contest, race_result
from benchmarks.libraries import TITLES
from benchmarks.report import Table
from benchmarks.shapes import MEDIUM
from benchmarks.task import Task
from benchmarks.timing import Job, race

TASK = Task(MEDIUM, optimizer="Adam", batch_size=100)
ACCURACY = 0.87
MOST_EPOCHS = 30
MOST_ROUNDS = 2


def run(contest: Contest) -> Iterator[Table]:
    """Time one process for each library."""
    chosen = ["cmlp", *contest.choose_peers(["jax", "torch", "sklearn"])]
    epochs: dict[str, str] = {}

    def launch(library: str) -> None:
        epochs[TITLES[library]] = machine.run_python("-m", __name__, library).strip()

    jobs = {name: Job(functools.partial(launch, name)) for name in chosen if libraries.find(name)}
    seconds = race(jobs, min(contest.rounds, MOST_ROUNDS))
    own = {"cmlp": seconds.pop("cmlp")}
    row = race_result(TASK.label, own, {TITLES[name]: time for name, time in seconds.items()})
    row.fault = "an accuracy fell short" if "None" in epochs.values() else ""
    yield Table(
        "Cold start",
        f"Seconds for a whole process to reach {ACCURACY:.0%} on Fashion-MNIST, with imports, "
        "reading the data, compiling, and a test after each epoch. All start from the same "
        "weights and take the rows in the same order. "
        f"Epochs: {', '.join(f'{name} {count}' for name, count in epochs.items())}.",
        [row],
        {"Speed-up": "A whole script, from a cold start"},
    )


def epochs_needed(library: str) -> int | None:
    """Train until the accuracy is reached. None if it never is."""
    create = libraries.find(library)
    if create is None:
        raise SystemExit(f"{library} is not installed")
    model, data = create(TASK), TASK.data
    x, y = model.convert(data.x, data.y)
    for epoch in range(1, MOST_EPOCHS + 1):
        model.train(x, y)
        if 1 - data.error(model.predict(data.x_test)) >= ACCURACY:
            return epoch
    return None


if __name__ == "__main__":
    print(epochs_needed(sys.argv[1]))
