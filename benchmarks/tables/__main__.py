"""Score the tabular estimators and their peers on real tables, and print Markdown."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks import machine


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="*", help="measure these only; none to print what is kept")
    add("--suite", default="small", choices=["small", "large", "time", "groups", "text"])
    add("--held-out", action="store_true", help="leave out the tuning tables")
    add("--splits", type=int, default=3, help="of each table (default: 3)")
    add("--results", type=Path, default=machine.ROOT / "build/tables", help="where they are kept")
    add("--chart", action="store_true", help="draw docs/images/explain.svg instead")
    add("--scaling", action="store_true", help="measure time and memory against size instead")
    arguments = parser.parse_args()

    with machine.cores(1):  # Libraries size their thread pools on import.
        from benchmarks.tables import chart, data, measure, models, report, scaling

        print(machine.describe(), end="\n\n")
        if arguments.chart:
            chart.draw(machine.ROOT / "docs/images/explain.svg")
            return
        if arguments.scaling:
            print(scaling.markdown())
            return
        names = report.PEERS[arguments.suite] if arguments.models is None else arguments.models
        if unknown := [name for name in names if name not in models.MODELS]:
            parser.error(f"no model {unknown[0]!r}: choose from {list(models.MODELS)}")
        tuning, held_out = data.SUITES[arguments.suite]
        tables = held_out if arguments.held_out else tuning + held_out
        folder = arguments.results / arguments.suite
        for name in names:
            measure.measure(name, tables, arguments.splits, folder)
        print(report.markdown(measure.results(folder), arguments.suite))


if __name__ == "__main__":
    main()
