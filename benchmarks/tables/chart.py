"""Draw error against time."""

from __future__ import annotations

from itertools import cycle
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.chart import OWN_COLOUR, PEER_COLOUR, STYLE


def draw(summary: pd.DataFrame, path: Path) -> None:
    """A point for each model, at the geometric mean of its relative log loss and RMSE."""
    points = pd.DataFrame({"x": summary.seconds, "y": (summary["log loss"] * summary.RMSE) ** 0.5})
    own = points.index.str.startswith("cmlp")
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(7, 3.4), layout="constrained")
        panel = figure.subplots()
        panel.plot(*points[own].sort_values("x").to_numpy().T, "o-", color=OWN_COLOUR)
        panel.plot(*points[~own].to_numpy().T, "o", color=PEER_COLOUR)
        # Neighbours' names go on opposite sides.
        for (name, point), rise in zip(points.sort_values("x").iterrows(), cycle([7, -15])):
            panel.annotate(name, point, (0, rise), textcoords="offset points", ha="center")
        panel.set_title("Error against time on the held-out tables: lower left is better")
        panel.set(xscale="log", xlabel="CPU seconds to fit and predict a table")
        panel.set(ylabel="Error, relative to LightGBM stopped early")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.margins(0.12)
        panel.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None})
