"""Time cmlp against its peers and against itself, and print the results as Markdown."""

from __future__ import annotations

import argparse

from benchmarks import machine, shapes
from benchmarks.sections import SECTIONS

PEERS = ("numba", "jax", "fann", "torch", "sklearn", "onnx")


def parse_arguments() -> argparse.Namespace:
    """The command line, checked."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="these only; none for cmlp alone")
    add("--shapes", nargs="+", type=shapes.parse, default=[], help="such as 784-128-10")
    add("--seed", type=int, default=0, help="draws the random shapes (default: 0)")
    add("--rounds", type=int, default=5, help="turns, of which the best counts (default: 5)")
    add("--write", action="store_true", help="rewrite the tables and charts of docs/benchmarks.md")
    arguments = parser.parse_args()
    arguments.sections = arguments.sections or list(SECTIONS)
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    if arguments.write and (arguments.shapes or arguments.peers != PEERS):
        parser.error("--write needs the usual shapes and all the peers")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    """Run the benchmarks on one core."""
    arguments = parse_arguments()
    switches = machine.PEERS_AT_AVX2 if machine.IS_HELD_TO_AVX2 else {}
    with machine.cores(1), machine.environment(**switches):
        from benchmarks import suite  # Only now: libraries size their thread pools on import.

        suite.run(arguments)


if __name__ == "__main__":
    main()
