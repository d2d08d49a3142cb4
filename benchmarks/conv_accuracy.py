"""A two-convolution network on Fashion-MNIST: `python -m benchmarks.conv_accuracy`.

The recipe is chosen on the last 10,000 training pictures. Only then is the test set scored, once.
"""

from __future__ import annotations

from dataclasses import dataclass
from time import process_time

import cmlp
from benchmarks.data import Data, fashion

VALIDATION_ROWS = 10_000


@dataclass(frozen=True)
class Recipe:
    """Adam in batches of 64, with the rate lowered along a cosine."""

    channels: tuple[int, int]
    epochs: int

    def create(self) -> cmlp.Network:
        first, second = (cmlp.Conv(count, 3, padding="same") for count in self.channels)
        return cmlp.Network(
            [(28, 28), first, cmlp.MaxPool(2), second, cmlp.MaxPool(2), 128, 10],
            output="softmax",
            optimizer=cmlp.Adam(0.002),
            weight_decay=0.0001,
            dropout=[0, 0, 0.4],
            seed=0,
            threads=1,
        )

    def score(self, name: str, data: Data) -> float:
        """Train, and print the accuracy after the last epoch and the time that training took."""
        net, schedule, start = self.create(), cmlp.CosineDecay(self.epochs), process_time()
        net.fit(data.x, data.y, epochs=self.epochs, batch_size=64, schedule=schedule)
        seconds = process_time() - start
        accuracy = 1 - data.error(net.predict(data.x_test))
        print(f"{name} {accuracy:.4f}  {seconds:.0f} s of CPU time  {self}", flush=True)
        return accuracy


RECIPES = [Recipe((16, 32), epochs=32), Recipe((32, 64), epochs=20)]


def main() -> None:
    x, y, cut = fashion().x, fashion().y, -VALIDATION_ROWS
    validation = Data(x[:cut], y[:cut], x[cut:], y[cut:])
    best = max(RECIPES, key=lambda recipe: recipe.score("validation", validation))
    best.score("test", fashion())


if __name__ == "__main__":
    main()
