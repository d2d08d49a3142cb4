"""Draw what `explain` says of the strength of concrete."""

from __future__ import annotations

from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.chart import OWN_COLOUR, PEER_COLOUR, STYLE
from benchmarks.tables.data import TUNING
from cmlp.sklearn import TabularRegressor


def draw(path: Path) -> None:
    """One test row's parts, and one column's part in every test row."""
    X, X_test, y, *_ = next(table for table in TUNING if table.name == "concrete").split(0)
    model = TabularRegressor(random_state=0).fit(X, y)
    parts = pd.DataFrame(model.explain(X_test), columns=X.columns)
    first = parts.iloc[0].sort_values(key=abs)
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(7.5, 2.8), layout="constrained")
        row, column = figure.subplots(1, 2)
        labels = [f"{name} = {X_test[name].iloc[0]:g}" for name in first.index]
        row.barh(labels, first, color=[OWN_COLOUR if part > 0 else PEER_COLOUR for part in first])
        row.set(xlabel="Part of its strength, MPa")
        row.set_title(f"One concrete: {model.baseline_:.1f} {first.sum():+.1f} MPa")
        column.plot(X_test["cement"], parts["cement"], ".", color=OWN_COLOUR, markersize=4)
        column.set(title="Cement, in each concrete", xlabel="kg/m³", ylabel="Its part, MPa")
        for panel in row, column:
            panel.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None})
