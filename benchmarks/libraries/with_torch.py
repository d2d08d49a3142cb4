"""PyTorch, with its fused optimizers."""

from __future__ import annotations

from typing import Any

import torch

from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.task import BETA1, BETA2, EPSILON, MOMENTUM, Task

torch.set_num_threads(1)


def _create_optimizer(task: Task, parameters: list[torch.Tensor]) -> torch.optim.Optimizer:
    if task.optimizer == "SGD":
        return torch.optim.SGD(parameters, task.rate, MOMENTUM, fused=True)
    return torch.optim.Adam(parameters, task.rate, (BETA1, BETA2), EPSILON, fused=True)


class TorchModel(Model):
    """Calls the functional interface, which spares it the overhead of modules."""

    version = torch.__version__

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.layers = [
            [torch.tensor(array, requires_grad=True) for array in layer]
            for layer in task.initial_layers()
        ]
        self.activation = getattr(torch, f"{task.hidden}_")
        self.optimizer = _create_optimizer(task, [p for layer in self.layers for p in layer])

    @property
    def training_rows(self) -> int:
        return min(self.task.rows, 100 * self.task.batch_size)

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        return torch.from_numpy(x), torch.from_numpy(y)

    def train(self, x: Any, y: Any) -> None:
        size = self.task.batch_size
        torch.set_flush_denormal(True)
        for inputs, targets in zip(x.split(size), y.split(size), strict=True):
            self.optimizer.zero_grad()
            self._loss(self._scores(inputs), targets).backward()
            self.optimizer.step()
        torch.set_flush_denormal(False)

    def predict(self, x: Any) -> Array:
        with torch.inference_mode():
            scores = self._scores(torch.as_tensor(x))
            return (scores.softmax(dim=1) if self.task.classifies else scores).numpy()

    def _scores(self, z: torch.Tensor) -> torch.Tensor:
        for w, b in self.layers[:-1]:
            z = self.activation(torch.nn.functional.linear(z, w, b))
        return torch.nn.functional.linear(z, *self.layers[-1])

    def _loss(self, scores: torch.Tensor, targets: torch.Tensor) -> Any:
        if self.task.classifies:
            return torch.nn.functional.cross_entropy(scores, targets)
        return torch.nn.functional.mse_loss(scores, targets) / 2


MODEL = TorchModel
