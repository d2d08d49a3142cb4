"""Writes a snapshot as an ONNX graph, from "x" (rows, inputs) to "y" (rows, outputs)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cmlp import _core
from cmlp._base.checks import require
from cmlp._export.files import replace_files
from cmlp._export.snapshot import NORM_EPSILON, Snapshot, Stage
from cmlp._settings.layers import Conv, MaxPool, Pair, Pool

# Old enough for runtimes from 2020 on. By default, onnx asks for its newest, which few can load.
OPSET, IR_VERSION = 13, 7


class _Graph:
    """A graph under construction. Values go by name, and each node has one output."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self._onnx = require("onnx", "onnx")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def element(self, dtype: np.dtype[Any]) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(dtype))

    def constant(self, values: object, dtype: Any = None, name: str | None = None) -> str:
        name = name or f"constant_{len(self._constants)}"
        array = np.asarray(values, self.dtype if dtype is None else dtype)
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def __call__(self, operator: str, *inputs: str | float, **attributes: object) -> str:
        """Adds a node. A number among its inputs becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def serialize(self, snapshot: Snapshot) -> bytes:
        """The whole model, with the last node's output as "y"."""
        helper = self._onnx.helper
        self._nodes[-1].output[0] = "y"
        x = self.element(snapshot.input_dtype), ["rows", *snapshot.stages[0].inputs]
        y = self.element(snapshot.output_dtype), ["rows", *snapshot.stages[-1].outputs]
        graph = helper.make_graph(
            self._nodes,
            "mlp",
            [helper.make_tensor_value_info("x", *x)],
            [helper.make_tensor_value_info("y", *y)],
            self._constants,
        )
        model = helper.make_model(
            graph,
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="cmlp",
            producer_version=_core.version(),
        )
        return bytes(model.SerializeToString())


def export_onnx(snapshot: Snapshot, path: str) -> None:
    snapshot.require_kinds(LAYERS)
    g, z = _Graph(snapshot.dtype), "x"
    inputs, input_dtype = snapshot.stages[0].inputs, snapshot.input_dtype
    # The scalers stay apart from the weights: folding a large shift into a bias would lose digits.
    if scaling := snapshot.input_scaling:
        z = g("Sub", z, g.constant(scaling.shift.reshape(inputs), input_dtype, "input.shift"))
        if input_dtype != g.dtype:
            z = g("Cast", z, to=g.element(g.dtype))
        z = g("Mul", z, g.constant(scaling.factor.reshape(inputs), name="input.factor"))
    if snapshot.unknown is not None:
        unknown = g.constant(snapshot.unknown.reshape(inputs), name="input.unknown")
        z = g("Where", g("IsNaN", z), unknown, z)
    for index, stage in enumerate(snapshot.stages):
        z = ACTIVATIONS[stage.activation](g, LAYERS[stage.layer.kind](g, z, stage, index))
    if scaling := snapshot.target_scaling:
        z = g("Div", z, g.constant(scaling.factor, name="target.factor"))
        if snapshot.output_dtype != g.dtype:
            z = g("Cast", z, to=g.element(snapshot.output_dtype))
        g("Add", z, g.constant(scaling.shift, snapshot.output_dtype, "target.shift"))
    replace_files({Path(path): g.serialize(snapshot)})


# ---- Activations


def _one_plus_exp_of_minus(g: _Graph, a: str) -> str:
    return g("Add", g("Exp", g("Neg", a)), 1)


def _softplus(g: _Graph, a: str) -> str:
    """max(a, 0) + log(1 + e). ONNX has no log1p: e * log(u) / (u - 1) undoes u's rounding."""
    e = g("Exp", g("Neg", g("Abs", a)))
    u = g("Add", e, 1)
    corrected = g("Mul", e, g("Div", g("Log", u), g("Sub", u, 1)))
    return g("Add", g("Relu", a), g("Where", g("Greater", u, 1), corrected, e))


# In ONNX Runtime, LeakyRelu and Softplus lack float64, and Sigmoid loses its small values.
ACTIVATIONS: dict[str, Callable[[_Graph, str], str]] = {
    "linear": lambda g, a: a,
    "relu": lambda g, a: g("Relu", a),
    "leaky_relu": lambda g, a: g("Max", a, g("Div", a, 100)),
    "tanh": lambda g, a: g("Tanh", a),
    "sigmoid": lambda g, a: g("Div", 1, _one_plus_exp_of_minus(g, a)),
    "softplus": _softplus,
    "silu": lambda g, a: g("Div", a, _one_plus_exp_of_minus(g, a)),
    "exp": lambda g, a: g("Exp", a),
    "softmax": lambda g, a: g("Softmax", a),
}


# ---- Layers. ONNX Runtime convolves and pools only in float32, so float64 is built from slices.


def _flat(g: _Graph, z: str, stage: Stage) -> str:
    return z if len(stage.inputs) == 1 else g("Flatten", z)


def _dense(g: _Graph, z: str, stage: Stage, index: int) -> str:
    weights = g.constant(stage.weights, name=f"{index}.weight")
    biases = g.constant(stage.biases, name=f"{index}.bias")
    return g("Gemm", _flat(g, z, stage), weights, biases, transB=1)


def _conv(g: _Graph, z: str, stage: Stage, index: int) -> str:
    conv, weights = stage.layer, stage.weights
    assert isinstance(conv, Conv)
    assert weights is not None
    (above, below), (left, right) = conv.margins
    biases = g.constant(stage.biases, name=f"{index}.bias")
    if g.dtype == np.float32:
        kernels = g.constant(weights.transpose(0, 3, 1, 2), name=f"{index}.weight")
        pads = [above, left, below, right]
        return _channels_first(g, "Conv", z, kernels, biases, strides=conv.stride, pads=pads)
    padded = g("Pad", z, g.constant([0, above, left, 0, 0, below, right, 0], np.int64))
    windows = g("Concat", *_window_cells(g, padded, conv.kernel, conv.stride, stage), axis=3)
    matrix = g.constant(weights.reshape(conv.channels, -1).T, name=f"{index}.weight")
    return g("Add", g("MatMul", windows, matrix), biases)


def _pool(g: _Graph, z: str, stage: Stage, index: int) -> str:
    assert isinstance(stage.layer, Pool)
    size, takes_largest = stage.layer.size, isinstance(stage.layer, MaxPool)
    if g.dtype == np.float32:
        operator = "MaxPool" if takes_largest else "AveragePool"
        return _channels_first(g, operator, z, kernel_shape=size, strides=size)
    cells = _window_cells(g, z, size, size, stage)
    return g("Max", *cells) if takes_largest else g("Div", g("Sum", *cells), len(cells))


def _layer_norm(g: _Graph, z: str, stage: Stage, index: int) -> str:
    z = _flat(g, z, stage)
    centred = g("Sub", z, g("ReduceMean", z, axes=[-1]))
    variance = g("ReduceMean", g("Mul", centred, centred), axes=[-1])
    standard = g("Div", centred, g("Sqrt", g("Add", variance, NORM_EPSILON)))
    gained = g("Mul", standard, g.constant(stage.weights, name=f"{index}.weight"))
    return g("Add", gained, g.constant(stage.biases, name=f"{index}.bias"))


def _channels_first(g: _Graph, operator: str, z: str, *inputs: str, **attributes: object) -> str:
    result = g(operator, g("Transpose", z, perm=[0, 3, 1, 2]), *inputs, **attributes)
    return g("Transpose", result, perm=[0, 2, 3, 1])


def _window_cells(g: _Graph, z: str, window: Pair, stride: Pair, stage: Stage) -> list[str]:
    """For each cell of the window, the image that it sees as the window moves."""
    integers = functools.partial(g.constant, dtype=np.int64)
    span = np.multiply(stage.outputs[:2], stride)
    axes, steps = integers([1, 2]), integers(stride)
    return [
        g("Slice", z, integers(cell), integers(span + cell), axes, steps)
        for cell in np.ndindex(window)
    ]


LAYERS = {
    "dense": _dense,
    "conv": _conv,
    "max_pool": _pool,
    "average_pool": _pool,
    "layer_norm": _layer_norm,
}
