"""ONNX Runtime, for prediction."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.stems import Stem
from benchmarks.task import Task


class Chain:
    """An ONNX graph in which each node takes the one before it, starting from "x"."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.end = "x"

    def add(self, operator: str, *parameters: Array, **attributes: Any) -> None:
        name = f"z{len(self.nodes)}"
        constants = [numpy_helper.from_array(p, f"{name}_{i}") for i, p in enumerate(parameters)]
        inputs = [self.end, *(constant.name for constant in constants)]
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        self.constants += constants
        self.end = name

    def serialize(self, input_shape: tuple[int, ...], outputs: int) -> bytes:
        """The model, whose last node gives "y"."""
        self.nodes[-1].output[0] = "y"
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", *input_shape])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", outputs])
        graph = helper.make_graph(self.nodes, "network", [x], [y], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return bytes(model.SerializeToString())


def _channels_first(rows: Array, image: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(rows.reshape(-1, *image).transpose(0, 3, 1, 2))


def _add_stem(chain: Chain, stem: Stem) -> None:
    for stage, (w, b) in zip(stem.stages, stem.initial_layers(), strict=True):
        kernels = _channels_first(w, w.shape[1:])
        chain.add("Conv", kernels, b, strides=[stage.stride] * 2, pads=[stage.margin] * 4)
        chain.add("Relu")
        if stage.pool > 1:
            chain.add("MaxPool", kernel_shape=[stage.pool] * 2, strides=[stage.pool] * 2)
    chain.add("Flatten")


def _serialize(task: Task, input_shape: tuple[int, ...]) -> bytes:
    chain, layers = Chain(), task.initial_layers()
    if task.stem:
        _add_stem(chain, task.stem)
        w, b = layers[0]
        layers[0] = _channels_first(w, task.stem.output).reshape(w.shape), b
    for layer in layers[:-1]:
        chain.add("Gemm", *layer, transB=1)
        chain.add(task.hidden.title())
    chain.add("Gemm", *layers[-1], transB=1)
    if task.classifies:
        chain.add("Softmax")
    return chain.serialize(input_shape, task.shape[-1])


class OnnxModel(Model):
    """Predicts single rows through buffers that are bound once, which is faster than `run`."""

    version = onnxruntime.__version__

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.x = self._arrange(task.data.x[:1]).copy()
        self.y = np.zeros((1, task.shape[-1]), np.float32)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.runtime = onnxruntime.InferenceSession(
            _serialize(task, self.x.shape[1:]), options, providers=["CPUExecutionProvider"]
        )
        self.binding = self.runtime.io_binding()
        self.binding.bind_ortvalue_input("x", onnxruntime.OrtValue.ortvalue_from_numpy(self.x))
        self.binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(self.y))

    def predict(self, x: Array) -> Array:
        return np.asarray(self.runtime.run(["y"], {"x": self._arrange(x)})[0])

    def predict_each(self, rows: list[Array]) -> None:
        """A row counts as channels first, so that ONNX Runtime need not rearrange it."""
        run, binding, x = self.runtime.run_with_iobinding, self.binding, self.x.reshape(1, -1)
        for row in rows:
            x[0] = row
            run(binding)

    def _arrange(self, x: Array) -> Array:
        return _channels_first(x, self.task.stem.image) if self.task.stem else x


MODEL = OnnxModel
