"""cmlp, through its public interface."""

from __future__ import annotations

from typing import Any

from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.task import BETA1, BETA2, EPSILON, MOMENTUM, Task
from cmlp import SGD, Adam, Network


def create_network(task: Task, **settings: Any) -> Network:
    """The task's network, on one thread. `settings` override the arguments of `Network`."""
    sgd, adam = SGD(task.rate, MOMENTUM), Adam(task.rate, BETA1, BETA2, EPSILON)
    defaults: dict[str, Any] = {
        "hidden": task.hidden,
        "output": "softmax" if task.classifies else "linear",
        "optimizer": sgd if task.optimizer == "SGD" else adam,
        "seed": 0,
        "threads": 1,
    }
    net = Network(task.shape, **(defaults | settings))
    net.weights, net.biases = zip(*task.initial_layers(), strict=True)
    return net


class CmlpModel(Model):
    """Trains with `partial_fit`."""

    def __init__(self, task: Task, **settings: Any) -> None:
        super().__init__(task)
        self.net = create_network(task, **settings)

    def train(self, x: Array, y: Array) -> None:
        self.net.partial_fit(x, y, batch_size=self.task.batch_size)

    def predict(self, x: Array) -> Array:
        return self.net.predict(x)

    def predict_each(self, rows: list[Array]) -> None:
        predict = self.net.predict
        for row in rows:
            predict(row)


class SteppingModel(CmlpModel):
    """Trains with `step`, from a Python loop over samples that arrive as separate objects."""

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        return list(x), y.tolist() if self.task.classifies else list(y)

    def train(self, x: Any, y: Any) -> None:
        step = self.net.step
        for sample, target in zip(x, y, strict=True):
            step(sample, target)


MODEL = CmlpModel
