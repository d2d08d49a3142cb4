"""Results relative to LightGBM's on the same split, as geometric means."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from benchmarks.tables.data import SUITES, Table
from benchmarks.tables.models import MODELS

STOPPED, SPECIAL = "LightGBM, stopped early", ("TF-IDF, linear", "A constant")
PEERS = {  # The first is the baseline.
    "small": ["LightGBM", *(name for name in MODELS if name not in ("LightGBM", *SPECIAL))],
    "large": [STOPPED, "cmlp"],
    "time": [STOPPED, "cmlp", "A constant"],
    "groups": [STOPPED, "cmlp"],
    "text": [STOPPED, "cmlp", "TF-IDF, linear"],
}
ERRORS = ["log loss", "errors", "RMSE"]


def summary(ratios: pd.DataFrame, tables: Iterable[Table]) -> pd.DataFrame:
    """A row for each model."""
    chosen = ratios[ratios.index.isin([table.name for table in tables], "table")]
    means = np.exp(np.log(chosen).groupby("model").mean())
    return means.reindex([name for name in MODELS if name in means.index])


def markdown(results: pd.DataFrame, suite: str) -> str:
    ratios = _by_table(results, PEERS[suite][0])
    groups = zip(("Tuning tables", "Held-out tables"), SUITES[suite], strict=True)
    parts = [as_markdown(summary(ratios, tables), title) for title, tables in groups]
    losses = ratios["log loss"].fillna(ratios["RMSE"]).unstack("model")
    parts.append(as_markdown(losses, "Log loss or RMSE"))
    parts.append(as_markdown(ratios["errors"].dropna().unstack("model"), "Errors"))
    for score in results.columns.intersection(["calibration error", "coverage"]):
        means = results.pivot_table(score, "table", "model")
        parts.append(as_markdown(means.agg(["mean", "min", "max"]).T, score.capitalize()))
    return "\n\n".join(parts)


def as_markdown(frame: pd.DataFrame, title: str) -> str:
    rows = [[title, *frame.columns], ["---"] * (1 + frame.shape[1])]
    rows += [[name, *(f"{value:.3f}" for value in row)] for name, row in frame.iterrows()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _by_table(results: pd.DataFrame, peer: str) -> pd.DataFrame:
    """For each model and table: errors relative to the baseline, and seconds as they are."""
    logs = np.log(
        results.set_index(["model", "table", "split"]).reindex(columns=[*ERRORS, "seconds"])
    )
    baseline = logs.loc[peer].assign(seconds=0).reindex(logs.index.droplevel("model"))
    return np.exp((logs - baseline.to_numpy()).groupby(["model", "table"]).mean())
