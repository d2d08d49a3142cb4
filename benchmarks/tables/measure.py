"""Score models on splits of tables. Each result is kept on disk, and is never measured twice."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.utils.validation import has_fit_parameter

from benchmarks.tables.data import Table
from benchmarks.tables.models import MODELS


def measure(name: str, tables: Iterable[Table], splits: int, folder: Path) -> None:
    """Add the results that `folder` lacks for one model."""
    folder.mkdir(parents=True, exist_ok=True)
    for table in tables:
        for split in range(splits):
            path = folder / f"{name} {table.name} {split}.json"
            if not path.exists():
                result = {"model": name, "table": table.name, "split": split}
                path.write_text(json.dumps(result | score(name, table, split), default=float))


def results(folder: Path) -> pd.DataFrame:
    """A row for each model, table and split."""
    return pd.DataFrame([json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))])


def score(name: str, table: Table, split: int) -> dict[str, float]:
    """The errors on the test rows, and the CPU time to fit and to predict them."""
    X, X_test, y, y_test, groups = table.split(split)
    if table.classes:
        classes, y = np.unique(y, return_inverse=True)
        y_test = classes.searchsorted(y_test)
    model = MODELS[name](X, table, split)
    takes_groups = groups is not None and has_fit_parameter(model, "groups")
    start = time.process_time()
    model.fit(X, np.asarray(y), **({"groups": groups} if takes_groups else {}))
    answers = model.predict_proba(X_test) if table.classes else model.predict(X_test)
    seconds = time.process_time() - start
    if table.classes:
        return {"seconds": seconds, **_class_scores(y_test, answers)}
    rmse = root_mean_squared_error(y_test, answers)
    return {"seconds": seconds, "RMSE": rmse, **_coverage(model, X_test, y_test)}


def _class_scores(y: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    right, confidence = probabilities.argmax(1) == y, probabilities.max(1)
    tenths = np.array_split(confidence.argsort(), 10)
    return {
        "log loss": log_loss(y, probabilities, labels=range(probabilities.shape[1])),
        "errors": 1 - right.mean(),
        "calibration error": np.mean([abs((right - confidence)[rows].mean()) for rows in tenths]),
    }


def _coverage(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    if not hasattr(model, "predict_interval"):
        return {}
    low, high = model.predict_interval(X, 0.9)
    return {"coverage": ((low <= y) & (y <= high)).mean()}
