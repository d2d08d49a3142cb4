"""Rewrite the tables and charts of docs/benchmarks.md.

A table goes between the lines `<!-- table: Its title -->` and `<!-- end -->`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from benchmarks import chart, machine
from benchmarks.report import Table

PAGE = machine.ROOT / "docs/benchmarks.md"
IMAGES = machine.ROOT / "docs/images"
BLOCK = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(tables: Sequence[Table]) -> None:
    """Put in the tables that the page has a place for, and leave its other places as they are."""
    by_title = {table.title: table for table in tables}

    def fill(block: re.Match[str]) -> str:
        start, title, end = block.groups()
        return f"{start}\n{by_title[title].body()}\n\n{end}" if title in by_title else block[0]

    PAGE.write_text(BLOCK.sub(fill, PAGE.read_text("utf-8")), "utf-8")
    if "Online training" in by_title:
        chart.draw_speeds(by_title["Online training"], IMAGES / "benchmark.svg")
