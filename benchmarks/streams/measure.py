"""The score and the CPU time of one learner on one stream."""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from benchmarks.streams.data import Stream
from benchmarks.streams.peers import Loop

LEAST_PROBABILITY = 1e-3  # or the forest's outright zeros would decide its score
UNSCORED = 10  # first events, whose errors tell only how far the targets are from 0


class Result(NamedTuple):
    loss: float  # log loss, or RMSE
    microseconds: float  # an event


def measure(loop: Loop, stream: Stream) -> Result:
    start = time.process_time()
    guesses = loop()
    microseconds = 1e6 * (time.process_time() - start) / len(guesses)
    guess, y = np.array(guesses, float), np.array([y for _, y in stream.events])
    scored = np.arange(len(y)) >= UNSCORED
    if not stream.classes:
        return Result(float(np.sqrt(np.mean((guess - y)[scored] ** 2))), microseconds)
    scored[np.unique(y, return_index=True)[1]] = False  # No learner can name a class it never met.
    return Result(float(-np.log(np.maximum(guess[scored], LEAST_PROBABILITY)).mean()), microseconds)
