"""cmlp's learners, with their defaults, in the form of `peers`."""

from __future__ import annotations

from typing import Any

import numpy as np

import cmlp
from benchmarks.streams.data import Stream
from benchmarks.streams.peers import Loop, river_loop

HIDDEN = 64


def estimator(stream: Stream, seed: int, **settings: Any) -> Loop:
    kind = cmlp.river.Classifier if stream.classes else cmlp.river.Regressor
    return river_loop(kind(seed=seed, **settings), stream)


def as_rows(stream: Stream) -> tuple[list[Any], int]:
    """Arrays or, if there are words or categories, sparse dicts; and how many inputs they have."""
    inputs: dict[Any, int] = {}
    rows = [
        {
            inputs.setdefault((k, v) if isinstance(v, str) else k, len(inputs)): (
                1.0 if isinstance(v, str) else float(v)
            )
            for k, v in x.items()
        }
        for x, _ in stream.events
    ]
    measurements = {column for row in rows for column, value in row.items() if value != 1}
    rows = [dict.fromkeys(measurements, np.nan) | row for row in rows]
    if len(measurements) < len(inputs):
        return rows, len(inputs)
    return [np.array([row[i] for i in range(len(inputs))]) for row in rows], len(inputs)


def network(stream: Stream, seed: int, **settings: Any) -> Loop:
    rows, inputs = as_rows(stream)
    output = "softmax" if stream.classes else "linear"
    sizes = [inputs, HIDDEN, stream.outputs]
    net = cmlp.Network(sizes, output=output, missing=True, seed=seed, **settings)
    guesses = np.empty((len(rows), stream.outputs), net.dtype)
    targets = [y for _, y in stream.events]
    steps = list(zip(rows, targets, guesses, strict=True))

    def loop() -> list[float]:
        for x, y, guess in steps:
            net.step(x, y, out=guess)
        return guesses[np.arange(len(rows)), targets if stream.classes else 0].tolist()

    return loop
