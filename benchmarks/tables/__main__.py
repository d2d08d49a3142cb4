"""Score the tabular estimators and their peers on real tables, and print Markdown."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks import machine


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="*", help="measure these only; none to print what is kept")
    add("--splits", type=int, default=3, help="of each table (default: 3)")
    add("--results", type=Path, default=machine.ROOT / "build/tables", help="where they are kept")
    add("--chart", action="store_true", help="draw docs/images/tables.svg")
    add("--scaling", action="store_true", help="measure time and memory against size instead")
    arguments = parser.parse_args()

    with machine.cores(1):  # Libraries size their thread pools on import.
        from benchmarks.tables import chart, data, measure, models, report, scaling

        print(machine.describe(), end="\n\n")
        if arguments.scaling:
            print(scaling.markdown())
            return
        names = list(models.MODELS) if arguments.models is None else arguments.models
        if unknown := [name for name in names if name not in models.MODELS]:
            parser.error(f"no model {unknown[0]!r}: choose from {list(models.MODELS)}")
        for name in names:
            measure.measure(name, data.TUNING + data.HELD_OUT, arguments.splits, arguments.results)
        results = measure.results(arguments.results)
        print(report.markdown(results))
        if arguments.chart:
            summary = report.summary(results, data.HELD_OUT)
            chart.draw(summary, machine.ROOT / "docs/images/tables.svg")


if __name__ == "__main__":
    main()
