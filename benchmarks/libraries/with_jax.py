"""JAX: the whole pass is one compiled `lax.scan`, which updates donated buffers in place."""

from __future__ import annotations

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import machine
from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.stems import Stem
from benchmarks.task import BETA1, BETA2, EPSILON, MOMENTUM, Task

# XLA reads its flags when it is first used, and sizes its thread pool by the CPU affinity.
WIDTH = "max_isa=AVX2" if machine.IS_HELD_TO_AVX2 else "prefer_vector_width=512"
os.environ.setdefault("XLA_FLAGS", f"--xla_cpu_multi_thread_eigen=false --xla_cpu_{WIDTH}")
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)

Tree = Any

AXES = "NHWC", "HWIO", "NHWC"


def _zeros_like(tree: Tree) -> Tree:
    return jax.tree.map(jnp.zeros_like, tree)


def _sgd(rate: float, layers: Tree, velocity: Tree, gradient: Tree) -> tuple[Tree, Tree]:
    velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, gradient)
    return jax.tree.map(lambda w, v: w - rate * v, layers, velocity), velocity


def _adam(rate: float, layers: Tree, state: Tree, gradient: Tree) -> tuple[Tree, Tree]:
    mean, square, steps = state
    steps += 1
    mean = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, mean, gradient)
    square = jax.tree.map(lambda s, g: BETA2 * s + (1 - BETA2) * g * g, square, gradient)
    size, unbias = rate / (1 - BETA1**steps), 1 / (1 - BETA2**steps)
    layers = jax.tree.map(
        lambda w, m, s: w - size * m / (jnp.sqrt(s * unbias) + EPSILON), layers, mean, square
    )
    return layers, (mean, square, steps)


def _convolve(stem: Stem, kernels: Tree, z: Any) -> Any:
    """ReLU follows the pooling, which gives the same result for less work."""
    z = z.reshape(-1, *stem.image)
    for stage, (w, b) in zip(stem.stages, kernels, strict=True):
        strides, margins = [stage.stride] * 2, [(stage.margin, stage.margin)] * 2
        z = jax.lax.conv_general_dilated(z, w, strides, margins, dimension_numbers=AXES)
        z = jax.nn.relu((_pool(z, stage.pool) if stage.pool > 1 else z) + b)
    return z.reshape(len(z), -1)


def _pool(z: Any, size: int) -> Any:
    """Faster than `lax.reduce_window`, above all in the backward pass."""
    side = z.shape[1] // size
    whole = z[:, : side * size, : side * size]
    return whole.reshape(len(z), side, size, side, size, -1).max(axis=(2, 4))


class JaxModel(Model):
    """Stores each matrix as (in, out) if `input_major`, else as (out, in)."""

    version = jax.__version__

    def __init__(self, task: Task, input_major: bool = True) -> None:
        super().__init__(task)
        self.input_major = input_major
        self.layers = [
            (jnp.array(w.transpose(1, 2, 3, 0)), jnp.array(b)) for w, b in task.initial_kernels()
        ]
        self.layers += [
            (jnp.array(w.T if input_major else w), jnp.array(b)) for w, b in task.initial_layers()
        ]
        self.state = _zeros_like(self.layers)
        if task.optimizer == "Adam":
            self.state = self.state, _zeros_like(self.layers), jnp.float32(0)
        self.compiled_pass = jax.jit(self._pass, donate_argnums=0)
        self.compiled_outputs = jax.jit(self._outputs)

    @classmethod
    def variants(cls, task: Task) -> list[Model]:
        model = LoopingJaxModel if task.stem else cls
        return [model(task, input_major) for input_major in (True, False)]

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        return jax.device_put(x), jax.device_put(self.task.dense_targets(y))

    def train(self, x: Any, y: Any) -> None:
        trained = self.compiled_pass((self.layers, self.state), x, y)
        self.layers, self.state = jax.block_until_ready(trained)

    def predict(self, x: Any) -> Array:
        return np.asarray(self.compiled_outputs(self.layers, x))

    def _scores(self, layers: Tree, z: Any) -> Any:
        activation = getattr(jax.nn, self.task.hidden)
        if stem := self.task.stem:
            z, layers = _convolve(stem, layers[: len(stem.stages)], z), layers[len(stem.stages) :]
            z = z[0] if len(z) == 1 else z
        for w, b in layers:
            a = (z @ w if self.input_major else jnp.inner(z, w)) + b
            z = activation(a)
        return a

    def _outputs(self, layers: Tree, x: Any) -> Any:
        scores = self._scores(layers, x)
        return jax.nn.softmax(scores) if self.task.classifies else scores

    def _loss(self, layers: Tree, x: Any, y: Any) -> Any:
        scores = self._scores(layers, x)
        terms = -y * jax.nn.log_softmax(scores) if self.task.classifies else (scores - y) ** 2 / 2
        return terms.sum() / self.task.batch_size

    def _step(self, carry: Tree, batch: Tree) -> tuple[Tree, None]:
        layers, state = carry
        update = _sgd if self.task.optimizer == "SGD" else _adam
        return update(self.task.rate, layers, state, jax.grad(self._loss)(layers, *batch)), None

    def _pass(self, carry: Tree, x: Any, y: Any) -> Tree:
        if self.task.batch_size > 1:
            x, y = (a.reshape(-1, self.task.batch_size, a.shape[1]) for a in (x, y))
        return jax.lax.scan(self._step, carry, (x, y))[0]


class LoopingJaxModel(JaxModel):
    """Calls a compiled step from Python: in `lax.scan`, convolutions are many times slower."""

    def __init__(self, task: Task, input_major: bool) -> None:
        super().__init__(task, input_major)
        self.compiled_step = jax.jit(self._step, donate_argnums=0)

    @property
    def training_rows(self) -> int:
        return 256

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        count, targets = len(x) // self.task.batch_size, self.task.dense_targets(y)
        return jax.device_put((np.split(x, count), np.split(targets, count)))

    def train(self, x: Any, y: Any) -> None:
        carry = self.layers, self.state
        for batch in zip(x, y, strict=True):
            carry, _ = self.compiled_step(carry, batch)
        self.layers, self.state = jax.block_until_ready(carry)


MODEL = JaxModel
