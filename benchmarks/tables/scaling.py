"""Time and memory against the size of a table, which is made up so that it can have any size."""

from __future__ import annotations

import time
import timeit
import tracemalloc

import numpy as np
import pandas as pd

from benchmarks.tables.report import as_markdown
from cmlp.sklearn import TabularRegressor

SIZES = (100, 20), (10_000, 20), (100_000, 20), (10_000, 2000)
TEST_ROWS = 5000


def make_table(rows: int, columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Two columns are text, one of them with 1,000 levels. The noise in y has a deviation of 1."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, columns - 2))
    shops, groups = rng.integers(1000, size=rows), rng.integers(5, size=rows)
    a, b, c, d = numbers.T[:4]
    y = a * b + np.sin(3 * c) + (d > 1) * groups + np.sin(shops) + rng.normal(size=rows)
    text = {"shop": np.char.add("s", shops.astype(str)), "group": np.array(list("abcde"))[groups]}
    return pd.DataFrame(numbers).add_prefix("x").assign(**text), y


def measure(rows: int, columns: int) -> dict[str, float]:
    X, y = make_table(TEST_ROWS + rows, columns)
    tracemalloc.start()  # It sees NumPy's arrays and Python's objects, but not the small networks.
    start = time.process_time()
    model = TabularRegressor(random_state=0).fit(X[TEST_ROWS:], y[TEST_ROWS:])
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    def microseconds(row: object) -> float:
        timer = timeit.Timer(lambda: model.predict(row), timer=time.process_time)
        return 1e6 * np.median(timer.repeat(repeat=50, number=20)) / 20

    return {
        "Fit, s": seconds,
        "Peak memory, MB": peak / 1e6,
        "A dict, µs": microseconds(X.iloc[0].to_dict()),
        "A frame of one row, µs": microseconds(X[:1]),
        "RMSE": np.sqrt(np.mean((model.predict(X[:TEST_ROWS]) - y[:TEST_ROWS]) ** 2)),
    }


def markdown() -> str:
    figures = {f"{rows:,} x {columns:,}": measure(rows, columns) for rows, columns in SIZES}
    return as_markdown(pd.DataFrame(figures).T, "Rows x columns")
