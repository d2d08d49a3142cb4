"""ONNX Runtime, for prediction."""

from __future__ import annotations

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.task import Task


def _serialize(task: Task) -> bytes:
    """The task's network as an ONNX graph from "x" to "y"."""
    activations = [task.hidden.title()] * (len(task.shape) - 2)
    activations.append("Softmax" if task.classifies else "Identity")
    nodes, constants, z = [], [], "x"
    for i, (w, b) in enumerate(task.initial_layers()):
        constants += [numpy_helper.from_array(w, f"w{i}"), numpy_helper.from_array(b, f"b{i}")]
        nodes.append(helper.make_node("Gemm", [z, f"w{i}", f"b{i}"], [f"a{i}"], transB=1))
        z = "y" if i == len(activations) - 1 else f"z{i}"
        nodes.append(helper.make_node(activations[i], [f"a{i}"], [z]))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", task.shape[0]])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", task.shape[-1]])
    graph = helper.make_graph(nodes, "mlp", [x], [y], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


class OnnxModel(Model):
    """Predicts single rows through buffers that are bound once, which is faster than `run`."""

    version = onnxruntime.__version__

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.runtime = onnxruntime.InferenceSession(
            _serialize(task), options, providers=["CPUExecutionProvider"]
        )
        self.x, self.y = (np.zeros((1, task.shape[end]), np.float32) for end in (0, -1))
        self.binding = self.runtime.io_binding()
        self.binding.bind_ortvalue_input("x", onnxruntime.OrtValue.ortvalue_from_numpy(self.x))
        self.binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(self.y))

    def predict(self, x: Array) -> Array:
        return np.asarray(self.runtime.run(["y"], {"x": x})[0])

    def predict_each(self, rows: list[Array]) -> None:
        run, binding, x = self.runtime.run_with_iobinding, self.binding, self.x
        for row in rows:
            x[0] = row
            run(binding)


MODEL = OnnxModel
