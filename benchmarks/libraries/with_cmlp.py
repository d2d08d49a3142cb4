"""cmlp, through its public interface."""

from __future__ import annotations

from typing import Any

import cmlp
from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.task import BETA1, BETA2, EPSILON, MOMENTUM, Task
from cmlp import SGD, Adam, Conv, MaxPool, Network


def default_network(task: Task, **settings: Any) -> Network:
    """The task's layers on one thread, with all else left to cmlp or to `settings`."""
    given = {
        "sizes": _sizes(task),
        "hidden": task.hidden,
        "output": "softmax" if task.classifies else "linear",
        "precision": "bfloat16" if task.bfloat16 else None,
        "seed": 0,
        "threads": 1,
    }
    return Network(**(given | settings))


def create_network(task: Task, **settings: Any) -> Network:
    """The same with the optimizer and the initial weights that the peers get."""
    sgd, adam = SGD(task.rate, MOMENTUM), Adam(task.rate, BETA1, BETA2, EPSILON)
    optimizer = sgd if task.optimizer == "SGD" else adam
    net = default_network(task, **({"optimizer": optimizer} | settings))
    net.weights, net.biases = zip(*task.initial_kernels(), *task.initial_layers(), strict=True)
    return net


def _sizes(task: Task) -> list[Any]:
    if not task.stem:
        return list(task.shape)
    layers: list[Conv | MaxPool] = []
    for stage in task.stem.stages:
        padding = "same" if stage.same else "valid"
        layers.append(Conv(stage.channels, stage.kernel, stride=stage.stride, padding=padding))
        if stage.pool > 1:
            layers.append(MaxPool(stage.pool))
    return [task.stem.image, *layers, *task.shape[1:]]


class CmlpModel(Model):
    """Trains with `partial_fit`: as the peers do, or with cmlp's `defaults`."""

    version = cmlp.__version__

    def __init__(self, task: Task, defaults: bool = False, **settings: Any) -> None:
        super().__init__(task)
        self.net = (default_network if defaults else create_network)(task, **settings)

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
