"""Writes a network's `predict` as an ONNX graph, from "x" (rows, inputs) to "y" (rows, outputs)."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp import _core
from cmlp._checks import require

if TYPE_CHECKING:
    from cmlp._network import Network

# Old enough for runtimes from 2020 on. By default, onnx asks for its newest, which few can load.
OPSET, IR_VERSION = 13, 7


class _Graph:
    """A graph under construction. Values go by name, and each node has one output."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._onnx = require("onnx", "onnx")
        self._dtype = dtype
        self._nodes: list[Any] = []
        self._constants: dict[str, Any] = {}

    def constant(self, name: str, values: object) -> str:
        array = np.asarray(values, self._dtype)
        self._constants[name] = self._onnx.numpy_helper.from_array(array, name)
        return name

    def apply(self, operator: str, *inputs: str, **attributes: int) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(
            self._onnx.helper.make_node(operator, inputs, [name], name, **attributes)
        )
        return name

    def serialize(self, inputs: int, outputs: int) -> bytes:
        """The whole model, with the last node's output as "y"."""
        helper = self._onnx.helper
        element = helper.np_dtype_to_tensor_dtype(self._dtype)
        self._nodes[-1].output[0] = "y"
        graph = helper.make_graph(
            self._nodes,
            "mlp",
            [helper.make_tensor_value_info("x", element, ["rows", inputs])],
            [helper.make_tensor_value_info("y", element, ["rows", outputs])],
            list(self._constants.values()),
        )
        model = helper.make_model(
            graph,
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="cmlp",
            producer_version=_core.version(),
        )
        return bytes(model.SerializeToString())


# Activations that every runtime has as one node. The rest are built from their C formulas, as
# ONNX's LeakyRelu and Softplus do not work in float64.
NATIVE = {"relu": "Relu", "sigmoid": "Sigmoid", "softmax": "Softmax"}
OPERATORS = {
    "Add": "Add", "Sub": "Sub", "Mult": "Mul", "Div": "Div", "Lt": "Less", "Gt": "Greater",
    "exp": "Exp", "log": "Log", "sqrt": "Sqrt", "tanh": "Tanh",
    "fabs": "Abs", "fmax": "Max", "fmin": "Min",
}  # fmt: skip


def _activate(graph: _Graph, name: str, a: str) -> str:
    if name in NATIVE:
        return graph.apply(NATIVE[name], a)

    def emit(node: ast.expr) -> str:
        match node:
            case ast.Name("a"):
                return a
            case ast.Constant(value):
                return graph.constant(f"constant_{value!r}", value)
            case ast.UnaryOp(ast.USub(), operand):
                return graph.apply("Neg", emit(operand))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return graph.apply(OPERATORS[type(operator).__name__], emit(left), emit(right))
            case ast.IfExp(condition, yes, no):
                return graph.apply("Where", emit(condition), emit(yes), emit(no))
            case ast.Call(ast.Name("log1p"), [operand]):
                return graph.apply("Log", graph.apply("Add", emit(operand), emit(ast.Constant(1))))
            case ast.Call(ast.Name(function), operands):
                return graph.apply(OPERATORS[function], *map(emit, operands))
        raise NotImplementedError(f"no ONNX form for {ast.unparse(node)}")

    formula = str(_core.activation_formulas()[name])
    as_python = re.sub(r"(.+) \? (.+) : (.+)", r"\2 if \1 else \3", formula)
    return emit(ast.parse(as_python, mode="eval").body)


def export_onnx(network: Network, path: str | os.PathLike[str]) -> None:
    for name in network.activations:
        if name not in _core.activation_formulas():
            raise ValueError(
                f"expected built-in activations, as ONNX cannot call a C function; got {name!r}"
            )
    graph, z = _Graph(network.dtype), "x"
    # The scalers stay apart from the weights: folding a large shift into a bias would lose digits.
    if scaler := network.scaler:
        z = graph.apply("Sub", z, graph.constant("input.shift", scaler.shift))
        z = graph.apply("Mul", z, graph.constant("input.factor", scaler.factor))
    layers = zip(network.weights, network.biases, network.activations, strict=True)
    for index, (weights, biases, activation) in enumerate(layers):
        w, b = graph.constant(f"{index}.weight", weights), graph.constant(f"{index}.bias", biases)
        z = _activate(graph, activation, graph.apply("Gemm", z, w, b, transB=1))
    if scaler := network.target_scaler:
        z = graph.apply("Div", z, graph.constant("target.factor", scaler.factor))
        graph.apply("Add", z, graph.constant("target.shift", scaler.shift))
    Path(path).write_bytes(graph.serialize(network.sizes[0], network.sizes[-1]))
