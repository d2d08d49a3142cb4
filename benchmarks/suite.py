"""Run the chosen sections, print their tables and, if asked, write them into the manual."""

from __future__ import annotations

import json
import pkgutil
from argparse import Namespace
from dataclasses import asdict
from time import perf_counter

from benchmarks import libraries, machine, native, overview
from benchmarks.contest import Contest
from benchmarks.libraries import TITLES
from benchmarks.report import Row, Table
from benchmarks.sections import SECTIONS

RECORD = machine.ROOT / "build/benchmarks.json"

Results = dict[str, list[Table]]  # by section


def run(arguments: Namespace) -> None:
    """Do what the command line asks."""
    contest = Contest(
        native.measure_peak(), arguments.peers, arguments.shapes, arguments.seed, arguments.rounds
    )
    setting = _setting(contest)
    print(setting.markdown(), flush=True)
    results = _load() if arguments.write else {}
    for section in arguments.sections:
        results[section] = _run_section(section, contest)
        if arguments.write:
            _save(results)
    tables = [table for section in SECTIONS for table in results.get(section, [])]
    races = overview.collect(tables)
    totals = [overview.summary(races), overview.losses(races)] if races else []
    print(*(table.markdown() for table in totals), sep="\n")
    if arguments.write:
        from benchmarks import page  # Nothing else needs matplotlib.

        is_complete = results.keys() >= SECTIONS.keys()
        page.write([setting, *tables, *(totals if is_complete else [])])


def _run_section(section: str, contest: Contest) -> list[Table]:
    tables, start = [], perf_counter()
    for table in pkgutil.resolve_name(f"benchmarks.sections.{SECTIONS[section]}")(contest):
        print(table.markdown(), flush=True)
        tables.append(table)
    print(f"`{section}` took {perf_counter() - start:.0f} s.\n", flush=True)
    return tables


def _setting(contest: Contest) -> Table:
    versions = ", ".join(map(_describe, ["cmlp", *contest.peers]))
    caption = (
        f"- Hardware: {machine.describe()}. One core's float32 peak is "
        f"{contest.peak / 1e9:.0f} GFLOP/s.\n"
        f"- Libraries: {versions}.\n"
        f"- Each time is the best of {contest.rounds} rounds, after warming up."
    )
    return Table("Setting", caption, [])


def _describe(library: str) -> str:
    model = libraries.find(library)
    return f"{TITLES[library]} {model.version if model else '(missing)'}".strip()


def _save(results: Results) -> None:
    RECORD.parent.mkdir(exist_ok=True)
    RECORD.write_text(json.dumps(results, default=asdict, indent=1) + "\n")


def _load() -> Results:
    """What earlier runs wrote, so that the overview survives running one section again."""
    saved = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    return {
        section: [Table(**table | {"rows": [Row(**r) for r in table["rows"]]}) for table in tables]
        for section, tables in saved.items()
    }
