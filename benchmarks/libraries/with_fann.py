"""FANN, trained online by the C loop in native/fann_loop.c."""

from __future__ import annotations

import weakref
from ctypes import POINTER, c_bool, c_float, c_size_t, c_uint, c_void_p
from typing import Any

from benchmarks import native
from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.task import MOMENTUM, Task

fann = native.load("fann_loop", "-lfloatfann")
fann.create.argtypes = c_uint, POINTER(c_uint), c_bool, c_float, c_float
fann.create.restype = c_void_p
fann.train.argtypes = c_void_p, c_void_p, c_void_p, c_size_t
fann.fann_destroy.argtypes = (c_void_p,)


class FannModel(Model):
    """Has logistic units in place of ReLU and softmax, and FANN's own initial weights."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        sizes = (c_uint * len(task.shape))(*task.shape)
        self.net = fann.create(len(sizes), sizes, task.hidden == "tanh", task.rate, MOMENTUM)
        weakref.finalize(self, fann.fann_destroy, self.net)

    @property
    def training_rows(self) -> int:
        return self.task.rows // 8

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        return x, self.task.dense_targets(y)

    def train(self, x: Array, y: Array) -> None:
        fann.train(self.net, x.ctypes.data, y.ctypes.data, len(x))


MODEL = FannModel
