"""cmlp.sklearn against scikit-learn's own MLPs, on digits: `python -m benchmarks.adapters`."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sklearn.neural_network
from sklearn.base import is_classifier
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import cmlp.sklearn
from benchmarks import machine, native
from benchmarks.contest import race_result
from benchmarks.data import Array
from benchmarks.report import Row, Table
from benchmarks.timing import Job, race

LIBRARIES = {"cmlp": cmlp.sklearn, "scikit-learn": sklearn.neural_network}
ROUNDS, SEEDS, STREAMED_ROWS = 9, 150, 50


def _fit(mlp: Any, x: Array, y: Array) -> Job:
    return Job(functools.partial(mlp.fit, x, y))


def _partial_fit(mlp: Any, x: Array, y: Array) -> Job:
    """The method is looked up for each row, as in a user's loop: that too takes time."""
    mlp.partial_fit(x[:1], y[:1], **({"classes": np.unique(y)} if is_classifier(mlp) else {}))
    return _row_by_row(lambda row, label: mlp.partial_fit(row, label), x, y)


def _predict(mlp: Any, x: Array, y: Array) -> Job:
    return _row_by_row(mlp.fit(x, y).predict, x)


def _row_by_row(method: Callable[..., object], *arrays: Array) -> Job:
    rows = itertools.cycle(zip(*(np.split(array, len(array)) for array in arrays), strict=True))
    return Job(
        lambda: [method(*row) for row in itertools.islice(rows, STREAMED_ROWS)], STREAMED_ROWS
    )


WORK = {
    "fit (ms)": (_fit, 1e3),
    "one-row partial_fit (µs)": (_partial_fit, 1e6),
    "one-row predict (µs)": (_predict, 1e6),
}


def _speeds(kind: str, x: Array, y: Array) -> Iterator[Row]:
    for label, (make_job, unit) in WORK.items():
        jobs = {
            name: make_job(getattr(module, kind)(random_state=0), x, y)
            for name, module in LIBRARIES.items()
        }
        with native.subnormals_flushed():  # which can only help scikit-learn
            seconds = race(jobs, ROUNDS)
        own, peer = ({name: unit * time} for name, time in seconds.items())
        yield race_result(f"{kind}, {x.dtype}, {label}", own, peer)


def _print_scores(kind: str, x: Array, y: Array) -> None:
    scores: dict[str, list[float]] = {name: [] for name in LIBRARIES}
    for seed in range(SEEDS):
        train, test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=seed)
        for name, module in LIBRARIES.items():
            mlp = getattr(module, kind)(random_state=seed).fit(train, y_train)
            scores[name].append(mlp.score(test, y_test))
    gains = np.subtract(*scores.values())
    means = ", ".join(f"{name} {np.mean(each):.4f}" for name, each in scores.items())
    error = gains.std(ddof=1) / SEEDS**0.5
    print(f"- {kind}: {means}; difference {gains.mean():+.4f} ± {error:.4f}", flush=True)


def main() -> None:
    """Print the times, and then the test scores."""
    images, labels = load_digits(return_X_y=True)
    x, kinds = images / 16, ("MLPClassifier", "MLPRegressor")
    rows = [row for kind in kinds for t in "df" for row in _speeds(kind, x.astype(t), labels)]
    caption = (
        f"Default parameters on one core; the best of {ROUNDS} alternating rounds. "
        f"{machine.describe()}, scikit-learn {sklearn.__version__}."
    )
    print(Table("scikit-learn's estimators on digits", caption, rows).markdown(), flush=True)
    print(f"Mean test score over {SEEDS} splits and seeds, ± the standard error:\n")
    for kind in kinds:
        _print_scores(kind, x, labels)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with machine.cores(1), threadpool_limits(1):
        main()
