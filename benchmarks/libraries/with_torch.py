"""PyTorch, with its fused optimizers."""

from __future__ import annotations

from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch.nn import functional

from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.stems import Stem
from benchmarks.task import BETA1, BETA2, EPSILON, MOMENTUM, Task

torch.set_num_threads(1)

Layers = list[list[torch.Tensor]]


def _trainable(*tensors: torch.Tensor) -> list[torch.Tensor]:
    return [tensor.requires_grad_() for tensor in tensors]


def _create_optimizer(task: Task, parameters: list[torch.Tensor]) -> torch.optim.Optimizer:
    if task.optimizer == "SGD":
        return torch.optim.SGD(parameters, task.rate, MOMENTUM, fused=True)
    return torch.optim.Adam(parameters, task.rate, (BETA1, BETA2), EPSILON, fused=True)


class TorchModel(Model):
    """Calls the functional interface, which spares it the overhead of modules."""

    version = torch.__version__

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.layers = [_trainable(*map(torch.tensor, layer)) for layer in task.initial_layers()]
        # Permuted and not copied, so that they are stored as `channels_last`, which is fastest.
        self.kernels = [
            _trainable(torch.tensor(w).permute(0, 3, 1, 2), torch.tensor(b))
            for w, b in task.initial_kernels()
        ]
        self.activation = getattr(torch, f"{task.hidden}_", None) or getattr(
            functional, task.hidden
        )
        parameters = [p for layer in (*self.kernels, *self.layers) for p in layer]
        self.optimizer = _create_optimizer(task, parameters)
        self.precision = torch.autocast("cpu", torch.bfloat16) if task.bfloat16 else nullcontext()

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
            with self.precision:
                loss = self._loss(self._scores(self.layers, inputs), targets)
            loss.backward()
            self.optimizer.step()
        torch.set_flush_denormal(False)

    def predict(self, x: Any) -> Array:
        with torch.inference_mode():
            layers = self._rounded_layers if self.task.bfloat16 else self.layers
            scores = self._scores(layers, torch.as_tensor(x).to(layers[0][0].dtype)).float()
            return (scores.softmax(dim=1) if self.task.classifies else scores).numpy()

    @cached_property
    def _rounded_layers(self) -> Layers:
        """For a network that only predicts. Autocast would round them again in every call."""
        return [[p.detach().bfloat16() for p in layer] for layer in self.layers]

    def _scores(self, layers: Layers, z: torch.Tensor) -> torch.Tensor:
        if self.task.stem:
            z = self._convolve(self.task.stem, z)
        for w, b in layers[:-1]:
            z = self.activation(functional.linear(z, w, b))
        return functional.linear(z, *layers[-1])

    def _convolve(self, stem: Stem, z: torch.Tensor) -> torch.Tensor:
        """ReLU follows the pooling, which gives the same result for less work."""
        z = z.view(-1, *stem.image).permute(0, 3, 1, 2)
        for stage, (w, b) in zip(stem.stages, self.kernels, strict=True):
            z = functional.conv2d(z, w, b, stage.stride, stage.margin)
            z = self.activation(functional.max_pool2d(z, stage.pool) if stage.pool > 1 else z)
        return z.permute(0, 2, 3, 1).flatten(1)

    def _loss(self, scores: torch.Tensor, targets: torch.Tensor) -> Any:
        if self.task.classifies:
            return functional.cross_entropy(scores, targets)
        return functional.mse_loss(scores, targets) / 2


MODEL = TorchModel
