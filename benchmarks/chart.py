"""Draw cmlp's speed beside its peers'."""

from __future__ import annotations

from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import Row, Table, number

OWN_COLOUR, PEER_COLOUR = "#0b6bcb", "#b4bcc6"
STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "cmlp",  # The same figures give the same file.
}


def draw_speeds(table: Table, path: Path) -> None:
    """One panel of bars for each row of a table in microseconds per sample."""
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(1 + 1.7 * len(table.rows), 2.6), layout="constrained")
        panels = figure.subplots(1, len(table.rows), sharey=True, squeeze=False)[0]
        for panel, row in zip(panels, table.rows, strict=True):
            _draw_panel(panel, row)
        panels[0].invert_yaxis()
        figure.suptitle("Online training on one core, thousands of samples per second")
        figure.savefig(path, metadata={"Date": None})


def _draw_panel(panel: Axes, row: Row) -> None:
    speeds = {name: 1000 / time for name, time in row.figures.items() if time}
    colours = [OWN_COLOUR if name.startswith("cmlp") else PEER_COLOUR for name in speeds]
    bars = panel.barh(list(speeds), list(speeds.values()), height=0.7, color=colours)
    panel.bar_label(bars, [number(speed) for speed in speeds.values()], padding=3)
    panel.set_title(row.label, loc="left", fontsize=9, fontweight="bold")
    panel.set(xticks=[], xlim=(0, 1.45 * max(speeds.values())))
    panel.tick_params(left=False)
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    panel.spines["left"].set_color(PEER_COLOUR)
