"""What `Kalman` gains and costs: `python -m benchmarks.streams.kalman` prints Markdown."""

from __future__ import annotations

import argparse
import itertools
import time
import timeit
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np

import cmlp
from benchmarks import machine
from benchmarks.defaults import FIRST_UNSEEN_SEED
from benchmarks.problems import Array, Problem
from benchmarks.streams import data, drawn, ours
from benchmarks.streams.measure import UNSCORED

PROBLEMS, SERIES = 24, 10
DELAY = 24


def backtest(x: Array, y: Array, hidden: list[int], optimizer: Any) -> Array:
    """The errors of predicting each row and then learning it."""
    net = cmlp.Network([x.shape[1], *hidden, 1], optimizer=optimizer, seed=0)
    guesses = np.empty(y.shape, net.dtype)
    net.partial_fit(x, y, out=guesses)
    errors: Array = guesses - y
    return errors


def learning_curve(problem: Problem, optimizer: Any) -> Iterator[tuple[int, float]]:
    """The rows learned so far, a tenth more each time, and the gain on the test rows."""
    net = cmlp.Network(problem.sizes, hidden=problem.hidden, optimizer=optimizer, seed=0)
    ends = np.unique(np.geomspace(16, len(problem.x), 64).round().astype(int))
    for start, end in itertools.pairwise([0, *ends]):
        net.partial_fit(problem.x[start:end], problem.y[start:end])
        yield end, problem.gain(net.predict(problem.x_test))


def share_of_samples(problem: Problem, goal: float) -> float:
    """That Kalman needs for this gain, or infinity."""
    enough = (rows for rows, gain in learning_curve(problem, cmlp.Kalman()) if gain >= goal)
    return next(enough, np.inf) / len(problem.x)


def over_last_value(x: Array, y: Array, optimizer: Any) -> float:
    errors = backtest(x, y, [ours.HIDDEN], optimizer), x[:, -1:] - y
    return float(np.sqrt(np.mean(errors[0][UNSCORED:] ** 2) / np.mean(errors[1][UNSCORED:] ** 2)))


def decibels_over_least_squares(x: Array, y: Array, optimizer: Any) -> float:
    """In the second half, against recursive least squares that never forgets."""
    rows = np.c_[x, np.ones(len(x))]
    weights, covariance, errors = np.zeros(rows.shape[1]), 1e4 * np.eye(rows.shape[1]), []
    for row, target in zip(rows, y[:, 0], strict=True):
        errors.append(row @ weights - target)
        gain = covariance @ row
        total = 1 + row @ gain
        weights -= errors[-1] * gain / total
        covariance -= np.outer(gain, gain) / total
    own, theirs = (
        np.square(e[len(y) // 2 :]).mean() for e in (backtest(x, y, [], optimizer), errors)
    )
    return float(10 * np.log10(own / theirs))


def print_learning(first: int) -> None:
    problems = itertools.islice(drawn.regressions(first), PROBLEMS)
    shares = [share_of_samples(p, dict(learning_curve(p, None))[len(p.x)]) for p in problems]
    print(
        f"Share of the samples to match the default: a median of {np.median(shares):.2f},", end=" "
    )
    print(f"and never on {np.isinf(shares).sum()} of {PROBLEMS}.\n")
    print("| Mean, and worst | Default | Kalman |\n|---|--:|--:|")
    for name, draw, measure, mean in [
        ("Random walks, over the last value", drawn.random_walk, over_last_value, geometric_mean),
        ("Counters, the same", drawn.counter, over_last_value, geometric_mean),
        ("Filters, dB over RLS", drawn.coloured_filter, decibels_over_least_squares, np.mean),
    ]:
        series = [draw(first + k) for k in range(SERIES)]
        scores = [[measure(x, y, rule) for x, y in series] for rule in (None, cmlp.Kalman())]
        print(f"| {name} | {' | '.join(f'{mean(s):.2f}, {max(s):.2f}' for s in scores)} |")


def intervals(stream: data.Stream, delay: int) -> tuple[float, float]:
    """The coverage of the finite 90% intervals, and their width in the last third over that of
    split conformal, calibrated on the same predictions' errors in the middle third.

    A series is forecast so much further ahead as its answers are late.
    """
    rows, inputs = ours.as_rows(stream)
    y = np.array([y for _, y in stream.events])[delay * ("lag 1" in stream.events[0][0]) :]
    optimizer = cmlp.Kalman(delay=delay)
    net = cmlp.Network([inputs, ours.HIDDEN, 1], optimizer=optimizer, missing=True, seed=0)
    errors, margins = np.empty((2, len(y)))
    for t in range(len(y)):
        if t > delay:
            net.step(rows[t - delay - 1], y[t - delay - 1])
        guess, high = net.predict(rows[t]).item(), net.predict_interval(rows[t])[1].item()
        errors[t], margins[t] = abs(guess - y[t]), high - guess
    third = len(y) // 3
    width = margins[-third:].mean() / np.quantile(errors[-2 * third : -third], 0.9)
    return float(np.mean((errors <= margins)[np.isfinite(margins)])), float(width)


def print_intervals(streams: list[data.Stream]) -> None:
    print(f"\n| 90% intervals | Coverage | Width | {DELAY} late: coverage | Width |")
    print("|---|--:|--:|--:|--:|")
    for stream in streams:
        cells = (f"{c:.1%} | {w:.2f}" for c, w in (intervals(stream, d) for d in (0, DELAY)))
        print(f"| {stream.name} | {' | '.join(cells)} |", flush=True)


def print_times() -> None:
    print("\n| Microseconds a step | Default | Kalman |\n|---|--:|--:|")
    rng = np.random.default_rng(0)
    for sizes, output in ([10, 64, 1], "linear"), ([32, 64, 64, 10], "softmax"):
        x = rng.normal(size=(10_000, sizes[0])).astype("f")
        scores = abs(x[:, : sizes[-1]]) + rng.normal(size=(len(x), sizes[-1])).astype("f")
        y = scores if output == "linear" else scores.argmax(axis=1)
        cells = []
        for optimizer in None, cmlp.Kalman():
            net = cmlp.Network(sizes, output=output, optimizer=optimizer, seed=0)
            timer = timeit.Timer(
                "fit(x, y)",
                timer=time.process_time,
                globals={"fit": net.partial_fit, "x": x, "y": y},
            )
            cells.append(f"{1e6 * min(timer.repeat(15, 1)) / len(x):.2f}")
        print(f"| {'-'.join(map(str, sizes))} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the streams that chose the defaults")
    tuning = parser.parse_args().tuning
    first = 0 if tuning else FIRST_UNSEEN_SEED
    print(f"Hardware: {machine.describe()}.\n")
    print_learning(first)
    real = [s for s in (data.TUNING if tuning else data.HELD_OUT) if not s.classes]
    print_intervals([*real, *(data.drifting(first, kind) for kind in ("abrupt", "gradual"))])
    print_times()


if __name__ == "__main__":
    main()
