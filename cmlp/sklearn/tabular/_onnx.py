"""Writes a table model as an ONNX graph: `Encoder.condense`, `expand` and `Ensemble.scores`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cmlp import __version__
from cmlp._core.inputs import GAP, LEVEL
from cmlp._export.files import replace_files
from cmlp._export.onnx import IR_VERSION, OPSET, _Graph
from cmlp.sklearn.tabular._calendar import DAY, ERA, Cycle, Part, days_of
from cmlp.sklearn.tabular._encoding import Encoder
from cmlp.sklearn.tabular._ensemble import Ensemble
from cmlp.sklearn.tabular._levels import Levels
from cmlp.sklearn.tabular._table import Array
from cmlp.sklearn.tabular._values import GAP_MARKS, TRUTHS

ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 2


class Graph(_Graph):
    """A float64 graph with named inputs and outputs, whose first axis is the rows."""

    def __init__(self) -> None:
        super().__init__(np.dtype(np.float64))
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: object) -> str:
        return super().__call__(operator, *inputs, **attributes)

    def input(self, name: str, dtype: Any) -> str:
        """As a matrix of one column. A colon keeps users' names apart from the graph's own."""
        self._inputs.append(self._declare(f":{name}", dtype, ()))
        return self("Unsqueeze", f":{name}", self.constant([1], np.int64))

    def output(self, name: str, value: str, dtype: Any, shape: Sequence[int]) -> None:
        while any(each.name == f":{name}" for each in self._inputs):
            name += "_"
        self._outputs.append(self._declare(f":{name}", dtype, shape))
        self("Identity", value)
        self._nodes[-1].output[0] = f":{name}"

    def take(self, matrix: str, columns: Array | list[int]) -> str:
        return self("Gather", matrix, self.constant(columns, np.int64), axis=1)

    def cast(self, value: str, dtype: Any = np.float64) -> str:
        return self("Cast", value, to=self.element(np.dtype(dtype)))

    def to_bytes(self) -> bytes:
        helper, ends = self._onnx.helper, [*self._inputs, *self._outputs]
        prefix = "_" * (1 + max(len(end.name) - len(end.name.lstrip(":_")) for end in ends))

        def final(name: str) -> str:
            return name[1:] if name.startswith(":") else prefix + name

        for node in self._nodes:
            node.input[:], node.output[:] = (
                list(map(final, node.input)),
                list(map(final, node.output)),
            )
        for named in *ends, *self._constants:
            named.name = final(named.name)
        model = helper.make_model(
            helper.make_graph(self._nodes, "table", self._inputs, self._outputs, self._constants),
            ir_version=IR_VERSION,
            opset_imports=[
                helper.make_opsetid("", OPSET),
                helper.make_opsetid(ML_DOMAIN, ML_OPSET),
            ],
            producer_name="cmlp",
            producer_version=__version__,
        )
        return bytes(model.SerializeToString())

    def _declare(self, name: str, dtype: Any, shape: Sequence[int]) -> Any:
        element = self.element(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, element, ["rows", *shape])


def export(
    encoder: Encoder, ensemble: Ensemble, finish: Callable[[Graph, str], None], path: str
) -> None:
    """`finish` turns the scores into the graph's outputs."""
    if texts := [encoder.names[column] for column in encoder.words]:
        raise ValueError(
            f"expected no free text, which ONNX cannot split into words as cmlp does; got {texts}. "
            "Fit without such columns, or give them a categorical type"
        )
    names = [f"x{name}" if isinstance(name, int) else str(name) for name in encoder.names]
    if "" in names or len(set(names)) < len(names):
        raise ValueError(f"expected distinct, non-empty names for ONNX's inputs; got {names}")
    g = Graph()
    columns = [g.input(n, str if c in encoder.levels else float) for c, n in enumerate(names)]
    values = _condense(g, encoder, columns)
    inputs, opinions = _expand(g, values, encoder.plan), []
    for network in ensemble.networks:
        z = inputs
        for layer, parameters in enumerate(zip(network.weights, network.biases, strict=True)):
            z = g("Gemm", g("Relu", z) if layer else z, *parameters, transB=1)
        opinions.append(z)
    gains, slopes, biases = ensemble.head
    scores = g("Add", g("Mul", g("Sum", *opinions), gains / len(opinions)), biases)
    if slopes.any():
        scores = g("Add", scores, g("MatMul", _expand(g, values, encoder.line_plan), slopes))
    finish(g, scores)
    replace_files({Path(path): g.to_bytes()})


def _condense(g: Graph, encoder: Encoder, columns: list[str]) -> str:
    values = [columns[column] for column in encoder.readers]
    values += [_part(g, values[place], part) for place, part in encoder.parts]
    codes = [_codes(g, levels, columns[column]) for column, levels in encoder.levels.items()]
    values += map(g.cast, codes)
    for levels, code in zip(encoder.levels.values(), codes, strict=True):
        if levels.has_means:
            values.append(g("Flatten", g("Gather", levels.means, code)))
    return g("Concat", *values, g("Expand", [0], g("Shape", columns[0])), axis=1)


def _expand(g: Graph, values: str, plan: Array) -> str:
    def of_kind(kind: int, chosen: str, others: str) -> str:
        return g("Where", g.constant(plan["kind"] == kind, bool), chosen, others)

    gaps = g("IsNaN", x := g.take(values, plan["source"]))
    y = g("Min", g("Max", g("Where", gaps, plan["fill"], x), plan["low"]), plan["high"])
    y = g("Mul", g("Sub", y, plan["start"]), plan["slope"])
    softening = g("Sqrt", g("Add", g("Mul", g("Mul", y, plan["softness"]), y), 1))
    y = of_kind(GAP, g.cast(gaps), g("Div", g("Mul", y, plan["gain"]), softening))
    y = of_kind(LEVEL, g.cast(g("Equal", x, plan["fill"])), y)
    is_later = g("Greater", g.take(values, plan["clock"]), plan["last"])
    return g("Where", is_later, 0, g("Sub", y, plan["origin"]))


def _part(g: Graph, seconds: str, part: Part) -> str:
    def modulo(value: str, period: int) -> str:
        """As Python's. ONNX's own keeps the sign of the value."""
        return g("Mod", g("Add", g("Mod", value, period, fmod=1), period), period, fmod=1)

    if isinstance(part, Cycle):
        return g("Abs", g("Sub", modulo(g("Add", seconds, part.shift), part.period), part.turn))
    known = g("Where", g("IsNaN", seconds), 0, seconds)
    day = g.cast(g("Div", modulo(known, ERA * DAY), DAY), np.int64)
    days = g.cast(g("Gather", g.constant(days_of(part.unit), np.int16), day))
    return g("Add", days, g("Mul", seconds, 0))


def _codes(g: Graph, levels: Levels, strings: str) -> str:
    """The graph can only look strings up, so it is given each level's usual spellings."""
    texts = {*map(str, levels.codes), *GAP_MARKS, *TRUTHS, "NaN", "0", "1"}
    texts |= {f"{level:.0f}" for level in levels.codes if isinstance(level, float)}
    texts |= {f"{text}.0" for text in texts if text.isdigit()} | {t.lstrip("0") for t in texts}
    changes = str, str.lower, str.upper, str.title, str.strip
    keys = sorted({change(text) for text in texts for change in changes})
    return g(
        "LabelEncoder",
        strings,
        domain=ML_DOMAIN,
        keys_strings=keys,
        values_int64s=levels.encode(keys),
        default_int64=-1,
    )
