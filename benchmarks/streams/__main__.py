"""Test-then-train, one event at a time: cmlp against Vowpal Wabbit and River's learners."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import cmlp
from benchmarks import machine
from benchmarks.streams import data, ours, peers
from benchmarks.streams.measure import Result, measure

OURS = {
    "`Network`": ours.network,
    "`Network`, `replay=4`": partial(ours.network, replay=4),
    "`Kalman`": partial(ours.network, optimizer=cmlp.Kalman()),
    "`cmlp.river`": ours.estimator,
}
PEERS = {
    "VW": partial(peers.vowpal_wabbit, ""),
    "VW, nn": partial(peers.vowpal_wabbit, "--nn 16 --inpass"),
    "Forest": peers.adaptive_forest,
}
REGRESSORS = {"Bayes": peers.bayesian_linear, "Last value": peers.last_value}
NAMES = [*OURS, *PEERS, *REGRESSORS]
Results = dict[str, Result]


def run(stream: data.Stream, seeds: int, cache: dict[str, Sequence[float]]) -> Results:
    results = {
        name: Result(*np.mean([measure(learner(stream, s), stream) for s in range(seeds)], axis=0))
        for name, learner in OURS.items()
    }
    for name, learner in (PEERS if stream.classes else PEERS | REGRESSORS).items():
        key = f"{name}/{stream.name}"
        if key not in cache:
            cache[key] = measure(learner(stream, 0), stream)
        results[name] = Result(*cache[key])
    return results


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def show(loss: float) -> str:
    return f"{loss:,.0f}" if loss >= 1000 else f"{loss:#.3g}".rstrip(".")


def print_summary(table: list[Results]) -> None:
    """Each learner over the streams that it can take."""
    best = [min(r.loss for name, r in results.items() if name not in OURS) for results in table]
    ratios = [
        [row[name].loss / b for row, b in zip(table, best, strict=True) if name in row]
        for name in NAMES
    ]
    print_row("Over the best peer's: mean", "", *(f"{geometric_mean(r):.2f}" for r in ratios))
    print_row("worst", "", *(f"{max(r):.2f}" for r in ratios))
    print_row("streams below 1", "", *(str(sum(ratio < 1 for ratio in r)) for r in ratios))
    times = (geometric_mean(r[name].microseconds for r in table if name in r) for name in NAMES)
    print_row("Microseconds an event", "", *(f"{time:.3g}" for time in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the streams that chose the defaults")
    parser.add_argument("--folder", type=Path, help="adds its .npz files, as streams of classes")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' results")
    parser.add_argument("--seeds", type=int, default=5, help="of cmlp's models (default: 5)")
    arguments = parser.parse_args()
    streams = data.from_folder(arguments.folder) if arguments.folder else []
    streams += data.TUNING if arguments.tuning else data.HELD_OUT
    file = arguments.cache
    cache = json.loads(file.read_text()) if file and file.exists() else {}

    print(f"Hardware: {machine.describe()}.\n")
    print_row("Stream", "Events", *NAMES)
    print_row("---", *["--:"] * (1 + len(NAMES)))
    table = []
    for stream in streams:
        table.append(run(stream, arguments.seeds, cache))
        name = stream.name if stream.classes else f"{stream.name} (RMSE)"
        losses = (show(table[-1][n].loss) if n in table[-1] else "" for n in NAMES)
        print_row(name, f"{len(stream.events):,}", *losses)
        if file:
            file.write_text(json.dumps(cache))
    print_summary(table)


if __name__ == "__main__":
    main()
