"""Fashion-MNIST accuracy beside the published figures: `python -m benchmarks.accuracy`.

Each recipe is chosen on the last 10,000 training pictures. Only then is the test set scored.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import cmlp
from benchmarks.data import Data, fashion

SEEDS = range(5)
VALIDATION_ROWS = 10_000


@dataclass(frozen=True)
class Row:
    hidden: str
    widths: tuple[int, ...]
    published: float


@dataclass(frozen=True)
class Recipe:
    """Adam on standardised inputs, in batches of 100, with the rate lowered along a cosine."""

    learning_rate: float
    weight_decay: float
    dropout: float = 0.0
    epochs: int = 15

    def accuracy(self, row: Row, data: Data, seed: int) -> float:
        net = cmlp.Network(
            [784, *row.widths, 10],
            hidden=row.hidden,
            output="softmax",
            optimizer=cmlp.Adam(self.learning_rate),
            weight_decay=self.weight_decay,
            dropout=self.dropout,
            scale="standard",
            seed=seed,
            threads=1,
        )
        schedule = cmlp.CosineDecay(self.epochs)
        net.fit(data.x, data.y, epochs=self.epochs, batch_size=100, schedule=schedule)
        return 1 - data.error(net.predict(data.x_test))


PAPER = [  # Xiao, Rasul and Vollgraf, arXiv:1708.07747
    Row("relu", (100,), 0.871),
    Row("relu", (100, 10), 0.870),
    Row("relu", (10, 10), 0.850),
    Row("relu", (10,), 0.848),
    Row("tanh", (100,), 0.868),
    Row("tanh", (100, 10), 0.863),
    Row("tanh", (10, 10), 0.841),
    Row("tanh", (10,), 0.840),
]
PAPER_RECIPES = [Recipe(rate, decay) for rate in (0.001, 0.003) for decay in (0.0, 0.001)]

DEEP = Row("relu", (256, 128, 100), 0.8833)  # the list in the data set's repository
DEEP_RECIPES = [Recipe(0.001, 0.0001, dropout, epochs=30) for dropout in (0.1, 0.25)]


def choose(recipes: Sequence[Recipe], rows: Sequence[Row]) -> Recipe:
    x, y, cut = fashion().x, fashion().y, -VALIDATION_ROWS
    validation = Data(x[:cut], y[:cut], x[cut:], y[cut:])
    scores = []
    for recipe in recipes:
        scores.append(np.mean([recipe.accuracy(row, validation, seed=0) for row in rows]))
        print(f"validation {scores[-1]:.4f}  {recipe}", flush=True)
    return recipes[np.argmax(scores)]


def report(recipe: Recipe, rows: Sequence[Row]) -> None:
    print(f"\n{recipe}\n\n| Units | Hidden layers | Published | Mean | Lowest | Highest |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        scores = [recipe.accuracy(row, fashion(), seed) for seed in SEEDS]
        figures = [f"{figure(scores):.4f}" for figure in (np.mean, min, max)]
        cells = [row.hidden, "-".join(map(str, row.widths)), str(row.published), *figures]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    for_paper = choose(PAPER_RECIPES, [PAPER[0], PAPER[-1]])
    for_deep = choose(DEEP_RECIPES, [DEEP])
    report(for_paper, PAPER)
    report(for_deep, [DEEP])


if __name__ == "__main__":
    main()
