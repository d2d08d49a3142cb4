"""Run the chosen sections, print their tables and save the results."""

from __future__ import annotations

import json
import pkgutil
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks import libraries, machine, native
from benchmarks.contest import Contest
from benchmarks.libraries import TITLES
from benchmarks.report import AIM_SHARE, MUST_SHARE, Table
from benchmarks.sections import SECTIONS

CHART = machine.ROOT / "docs/images/benchmark.svg"


def run(arguments: Namespace) -> None:
    """Do what the command line asks."""
    contest = Contest(
        native.measure_peak(), arguments.peers, arguments.shapes, arguments.seed, arguments.rounds
    )
    setting = {
        "hardware": machine.describe(),
        "libraries": [_describe(library) for library in contest.choose_libraries(contest.peers)],
        **asdict(contest),
    }
    print(_introduction(setting), flush=True)
    results: dict[str, list[Table]] = {}
    for section in arguments.sections:
        results[section] = []
        for table in pkgutil.resolve_name(f"benchmarks.sections.{SECTIONS[section]}")(contest):
            print(table.markdown(), flush=True)
            results[section].append(table)
            _save(arguments.json, setting, results)
    if arguments.chart:
        from benchmarks import chart  # Nothing else needs matplotlib.

        chart.draw(results["online"][0], CHART)


def _describe(library: str) -> str:
    model = libraries.find(library)
    return f"{TITLES[library]} {model.version if model else '(missing)'}".strip()


def _introduction(setting: dict[str, Any]) -> str:
    return (
        f"# Benchmarks\n\n"
        f"- Hardware: {setting['hardware']}.\n"
        f"- Libraries: {', '.join(setting['libraries'])}.\n"
        f"- Float32 on one core unless stated; the best of {setting['rounds']} alternating rounds, "
        "after warming up. A speed-up is the fastest peer's time over cmlp's.\n"
        f"- The core's multiply-add peak is {setting['peak'] / 1e9:.0f} GFLOP/s. Percentages are "
        "shares of it, counting the dense products, so skipping zeros can pass 100%. For "
        f"mini-batches and many-row prediction, {MUST_SHARE:.0%} meets a must and "
        f"{AIM_SHARE:.0%} an aim.\n"
    )


def _save(path: Path, setting: dict[str, Any], results: dict[str, list[Table]]) -> None:
    sections = {name: list(map(_as_json, tables)) for name, tables in results.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**setting, "sections": sections}, indent=1) + "\n")


def _as_json(table: Table) -> dict[str, Any]:
    rows = [asdict(row) | {"result": row.verdict().strip("*")} for row in table.rows]
    return asdict(table) | {"rows": rows}
