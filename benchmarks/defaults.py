"""The defaults on raw data against tuned optimizers on standardised data.

`python -m benchmarks.defaults` prints Markdown. A score is the gain over a constant on held-out
rows. The reference is the best run of a grid, picked on those same rows, which favours it.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.problems import Problem, draw, standardised
from cmlp import SGD, Adam, DivergenceError, Network, PlateauDecay

FIRST_UNSEEN_SEED = 100_000
GRID: list[SGD | Adam] = [
    *(Adam(rate) for rate in (0.001, 0.003, 0.01, 0.03)),
    *(SGD(rate, momentum=0.9) for rate in (0.001, 0.01, 0.1)),
]
# Each run of the grid halves its rate on a plateau, stops early and goes back to its best epoch.
MOST_EPOCHS, HELD_OUT_SHARE = 1000, 0.15
PATIENCE_EPOCHS, PATIENCE_UPDATES = 8, 100


@dataclass(frozen=True)
class Comparison:
    """Gains on one problem. That of a run which diverged is minus infinity."""

    seed: int
    default: float
    reference: float

    @property
    def ratio(self) -> float:
        """Where even the reference loses to a constant, there is no gain to take a share of."""
        if self.reference <= 0:
            return 1 + self.default - self.reference
        return self.default / self.reference


def compare(seed: int) -> Comparison:
    problem = draw(seed)
    reference = max(tuned_gain(problem, optimizer, seed) for optimizer in GRID)
    return Comparison(seed, default_gain(problem, seed), reference)


def default_gain(problem: Problem, seed: int) -> float:
    net = _network(problem, seed=seed)
    try:
        net.fit(
            problem.x, problem.y, batch_size=problem.batch_size, sample_weight=problem.sample_weight
        )
    except DivergenceError:
        return -np.inf
    return problem.gain(net.predict(problem.x_test))


def tuned_gain(problem: Problem, optimizer: SGD | Adam, seed: int) -> float:
    """As an expert trains: standardised columns, weights that average 1, and early stopping."""
    x, y, weights = problem.x, problem.y, problem.sample_weight
    shift, spread = (y.mean(axis=0), y.std(axis=0)) if problem.output == "linear" else (0, 1)
    batch = len(x) if problem.batch_size == "full" else min(problem.batch_size, len(x))
    patience = max(PATIENCE_EPOCHS, PATIENCE_UPDATES * batch // len(x))
    net = _network(problem, optimizer=optimizer, scale=None, scale_targets=False, seed=seed)
    try:
        net.fit(
            standardised(x, x),
            (y - shift) / spread,
            epochs=MOST_EPOCHS,
            batch_size=problem.batch_size,
            sample_weight=None if weights is None else weights / weights.mean(),
            validation=HELD_OUT_SHARE,
            patience=patience,
            schedule=PlateauDecay(patience=patience // 2),
        )
    except DivergenceError:
        return -np.inf
    return problem.gain(net.predict(standardised(problem.x_test, x)) * spread + shift)


def _network(problem: Problem, **settings: Any) -> Network:
    return Network(
        problem.sizes, hidden=problem.hidden, output=problem.output, loss=problem.loss, **settings
    )


def print_summary(comparisons: Iterable[Comparison], worst: int) -> None:
    ranked = sorted(comparisons, key=lambda comparison: comparison.ratio)
    ratios = np.array([comparison.ratio for comparison in ranked])
    print("| Problems | Diverged | Under half | At least 90% | Median ratio |")
    print("|--:|--:|--:|--:|--:|")
    print(
        f"| {len(ratios):,} | {np.isinf(ratios).sum()} | {(ratios < 0.5).sum()} "
        f"| {(ratios >= 0.9).mean():.1%} | {np.median(ratios):.3f} |"
    )
    print("\n| Worst seeds | Problem | Defaults | Reference |\n|--:|---|--:|--:|")
    for row in ranked[:worst]:
        print(f"| {row.seed} | {draw(row.seed)} | {row.default:.3f} | {row.reference:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=FIRST_UNSEEN_SEED, help="the first seed")
    parser.add_argument("--problems", type=int, default=1000, help="how many (default: 1000)")
    parser.add_argument("--worst", type=int, default=10, help="how many to list (default: 10)")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.problems)
    print_summary(map(compare, seeds), arguments.worst)


if __name__ == "__main__":
    main()
