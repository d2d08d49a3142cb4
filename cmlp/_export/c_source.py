"""A snapshot as C99: a function for each layer, and the `predict` that calls them."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cmlp import _core
from cmlp._export.snapshot import NORM_EPSILON, Snapshot, Stage
from cmlp._settings.layers import Conv, MaxPool, Pool

if TYPE_CHECKING:
    from cmlp._base.types import Array

BANNER = "/* A neural network, exported by cmlp"

# The source file repeats this, so that it also compiles alone.
HEADER = """\
{banner} {version}: {sizes} units, {activations}. */
#ifndef {macro}_CMLP_H
#define {macro}_CMLP_H

#define {macro}_INPUTS {inputs}
#define {macro}_OUTPUTS {outputs}
{definitions}
typedef {input} {name}_input;
typedef {output} {name}_output;

#ifdef __cplusplus
extern "C" {{
#endif

/* Reads x[{inputs}] and writes y[{outputs}], which may overlap.
 * It keeps no state, and uses about {stack} bytes of stack. */
void {name}_predict(const {input} *x, {output} *y);
{declarations}
#ifdef __cplusplus
}}
#endif
#endif
"""

SOFTMAX = """\
{real} peak = a[0], total = 0;
for (long j = 1; j < n; j++) peak = a[j] > peak ? a[j] : peak;
for (long j = 0; j < n; j++) {{
    a[j] = {exp}(a[j] - peak);
    total += a[j];
}}
for (long j = 0; j < n; j++) a[j] /= total;
"""


# ---- Layers. Each function gives the body of a C function that fills y from x. A layer that makes
# an image fills only the channels at `row` and `column`. `k` is the layer's index.


def _dense(c: Source, stage: Stage, k: int) -> str:
    return f"""\
{_start_sums(c, stage, k)}
for (long i = 0; i < {math.prod(stage.inputs)}; i++) {{
{indented(_add_input(c, stage, k, "i"))}
}}
{_finish_sums(c, stage, k)}
"""


def _conv(c: Source, stage: Stage, k: int) -> str:
    conv, (height, width, channels) = stage.layer, stage.inputs
    assert isinstance(conv, Conv)
    (above, _), (left, _) = conv.margins
    cell = f"(down * {conv.kernel[1]} + across) * {channels} + channel"
    return f"""\
{_start_sums(c, stage, k)}
for (long down = 0; down < {conv.kernel[0]}; down++)
    for (long across = 0; across < {conv.kernel[1]}; across++) {{
        const long r = row * {conv.stride[0]} + down - {above};
        const long c = column * {conv.stride[1]} + across - {left};
        if (r < 0 || r >= {height} || c < 0 || c >= {width}) continue;
        for (long channel = 0; channel < {channels}; channel++) {{
            const long i = (r * {width} + c) * {channels} + channel;
{indented(_add_input(c, stage, k, cell), 3)}
        }}
    }}
{_finish_sums(c, stage, k)}
"""


def _pool(c: Source, stage: Stage, k: int) -> str:
    """Windows do not overlap, so the layer below is computed as it is needed, and never stored."""
    assert isinstance(stage.layer, Pool)
    (height, width), channels = stage.layer.size, stage.inputs[2]
    each = f"for (long j = 0; j < {channels}; j++)"
    fetch = f"{c.name}_layer{k}(x, r, c, cell);"
    if k == 0:
        fetch = f"{each} {{ const long i = (r * {stage.inputs[1]} + c) * {channels} + j; "
        fetch += f"cell[j] = {c.read(k)}; }}"
    combined, result = "sum[j] + cell[j]", f"sum[j] / {height * width}"
    if isinstance(stage.layer, MaxPool):
        combined, result = "sum[j] > cell[j] ? sum[j] : cell[j]", "sum[j]"
    return f"""\
{c.sums(channels)}
{c.value} cell[{channels}];
for (long down = 0; down < {height}; down++)
    for (long across = 0; across < {width}; across++) {{
        const long r = row * {height} + down, c = column * {width} + across;
        {fetch}
        {each} sum[j] = !down && !across ? cell[j] : {combined};
    }}
{each} y[j] = ({c.value})({result});
"""


def _layer_norm(c: Source, stage: Stage, k: int) -> str:
    assert stage.weights is not None
    assert stage.biases is not None
    gains = c.constant(f"gains{k + 1}", stage.weights)
    biases, n = c.constant(f"biases{k + 1}", stage.biases), len(stage.biases)
    return f"""\
{c.real} mean = 0, squares = 0;
for (long i = 0; i < {n}; i++) mean += y[i] = {c.read(k)};
mean /= {n};
for (long j = 0; j < {n}; j++) squares += (y[j] - mean) * (y[j] - mean);
const {c.real} factor = 1 / sqrt{c.suffix}(squares / {n} + {NORM_EPSILON}{c.suffix});
for (long j = 0; j < {n}; j++) y[j] = (y[j] - mean) * factor * {gains}[j] + {biases}[j];
"""


def _start_sums(c: Source, stage: Stage, k: int) -> str:
    assert stage.biases is not None
    units, biases = len(stage.biases), c.constant(f"biases{k + 1}", stage.biases)
    return f"{c.sums(units)}\nfor (long j = 0; j < {units}; j++) sum[j] = {biases}[j];"


def _add_input(c: Source, stage: Stage, k: int, index: str) -> str:
    """Input by input, so that a compiler can vectorise the loop without reordering a sum."""
    assert stage.weights is not None
    units = len(stage.weights)
    weights = c.constant(f"weights{k + 1}", stage.weights.reshape(units, -1).T)
    return f"""\
const {c.sum} input = {c.read(k)};
for (long j = 0; j < {units}; j++) sum[j] += input * {weights}[{index}][j];"""


def _finish_sums(c: Source, stage: Stage, k: int) -> str:
    return f"for (long j = 0; j < {stage.outputs[-1]}; j++) y[j] = {c.activated(k, 'sum[j]')};"


LAYERS = {
    "dense": _dense,
    "conv": _conv,
    "max_pool": _pool,
    "average_pool": _pool,
    "layer_norm": _layer_norm,
}


class Source:
    """The file, in floating point. Every name has the prefix, so that exports can be combined."""

    layers: ClassVar[Mapping[str, Callable[..., str]]] = LAYERS

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        snapshot.require_kinds(self.layers)
        self.snapshot, self.name = snapshot, name
        self.input_dtype, self.output_dtype = snapshot.input_dtype, snapshot.output_dtype
        self.input, self.output = c_type(self.input_dtype), c_type(self.output_dtype)
        # The types of the values between layers, and of their sums.
        self.real = self.value = self.sum = c_type(snapshot.dtype)
        self.suffix = "f" if self.real == "float" else ""
        shapes = snapshot.stages[0].inputs, *(stage.outputs for stage in snapshot.stages)
        self.sizes = [math.prod(shape) for shape in shapes]
        # A pool computes the layer below it for itself. The other layers' outputs are stored.
        above = [stage.layer for stage in snapshot.stages[1:]]
        self.stored = [k for k, layer in enumerate([*above, None]) if not isinstance(layer, Pool)]
        self._definitions: dict[str, str] = {}

    # ---- What a layer's function can ask for

    def constant(self, label: str, values: Array) -> str:
        """Defines an array, in the type that `values` have, and gives its name."""
        if values.ndim == 1:
            body = _numbers(values, indent=4)
        else:
            body = ",\n    ".join("{" + _numbers(row, indent=5) + "}" for row in values)
        name, shape = f"{self.name}_{label}", "".join(f"[{length}]" for length in values.shape)
        declared = f"static const {c_type(values.dtype)} {name}{shape}"
        self._definitions[name] = f"{declared} = {{\n    {body}\n}};\n"
        return name

    def entry(self, label: str, values: Array, index: str) -> str:
        """`values[index]`. Values that only repeat, as for each pixel, are stored once."""
        periods = (n for n in range(1, len(values) + 1) if len(values) % n == 0)
        period = next(n for n in periods if (values.reshape(-1, n) == values[:n]).all())
        wrapped = index if period == len(values) else f"{index} % {period}"
        return f"{self.constant(label, values[:period])}[{wrapped}]"

    def function(self, result: str, label: str, parameters: str, body: str) -> str:
        """Defines a function, and gives its name."""
        name = f"{self.name}_{label}"
        self._definitions[name] = f"static {result} {name}({parameters}) {{\n{indented(body)}\n}}\n"
        return name

    def read(self, k: int) -> str:
        """Input `i` of layer `k`."""
        return "x[i]" if k else self.scaled_input()

    def sums(self, count: int) -> str:
        return f"{self.sum} *sum = y;"

    def activated(self, k: int, total: str) -> str:
        """What layer `k` makes of unit `j`'s sum. Softmax comes afterwards."""
        activation = self.snapshot.stages[k].activation
        formula = _core.activation_formulas()[activation]
        if formula in (None, "a"):
            return total
        body = f"return {_with_suffix(str(formula), self.suffix)};"
        return f"{self.function(self.real, activation, f'{self.real} a', body)}({total})"

    def softmax(self, k: int) -> str:
        body = SOFTMAX.format(real=self.real, exp=f"exp{self.suffix}")
        return self.function("void", "softmax", f"{self.real} *a, long n", body)

    # ---- The whole

    def text(self) -> str:
        public = self.public_functions()
        return "\n".join(
            [self.header(), "#include <math.h>\n", *self._definitions.values(), public]
        )

    def header(self, definitions: str = "", declarations: str = "") -> str:
        return HEADER.format(
            banner=BANNER,
            version=_core.version(),
            sizes="-".join(map(str, self.sizes)),
            activations=", ".join(stage.activation for stage in self.snapshot.stages),
            inputs=self.sizes[0],
            outputs=self.sizes[-1],
            stack=self.stack(),
            name=self.name,
            macro=self.name.upper(),
            input=self.input,
            output=self.output,
            definitions=definitions,
            declarations=declarations,
        )

    def stack(self) -> int:
        return (self.places()[1] + self.channels()) * self.snapshot.dtype.itemsize

    def channels(self) -> int:
        """How many values of single positions the layers of images may hold."""
        return sum(stage.outputs[2] for stage in self.snapshot.stages if len(stage.outputs) > 1)

    def public_functions(self) -> str:
        starts, length = self.places()
        body = f"{self.value} work[{length}];\n{self.calls('x', self.input)}\n"
        return self.predict(body + self.write_outputs(self.unscaled(f"work[{starts[-1]} + j]")))

    def predict(self, body: str) -> str:
        parameters = f"const {self.input} *x, {self.output} *y"
        return f"void {self.name}_predict({parameters}) {{\n{indented(body)}\n}}\n"

    def write_outputs(self, output: str) -> str:
        return f"for (long j = 0; j < {self.sizes[-1]}; j++) y[j] = {output};"

    def places(self, inputs: int = 0) -> tuple[list[int], int]:
        """Where each stored layer's outputs start in `work`, and its length. They take turns at
        its two ends, so that only two are kept at a time. It may begin with some inputs."""
        sizes = [inputs, *(self.sizes[k + 1] for k in self.stored)]
        length = max(map(sum, pairwise(sizes)))
        return [length - size if n % 2 else 0 for n, size in enumerate(sizes)][1:], length

    def calls(self, x: str, x_type: str) -> str:
        """Defines the layers' functions, and gives the code that runs them on `x`."""
        starts, lines = dict(zip(self.stored, self.places()[0], strict=True)), []
        for k, stage in enumerate(self.snapshot.stages):
            position = "long row, long column, " if len(stage.outputs) > 1 else ""
            parameters = f"const {x_type} *x, {position}{self.value} *y"
            body = self.layers[stage.layer.kind](self, stage, k)
            if stage.activation == "softmax":
                body += f"{self.softmax(k)}(y, {stage.outputs[-1]});"
            function = self.function("void", f"layer{k + 1}", parameters, body)
            if k in starts:
                y = f"work + {starts[k]}"
                lines.append(_call(function, stage, x, y))
                x, x_type = y, self.value
        return "\n".join(lines)

    def scaled_input(self) -> str:
        snapshot, x = self.snapshot, "x[i]"
        if scaling := snapshot.input_scaling:
            shift = self.entry("input_shift", scaling.shift.astype(self.input_dtype), "i")
            factor = self.entry("input_factor", scaling.factor.astype(snapshot.dtype), "i")
            rounded = "" if self.input == self.real else f"({self.real})"
            x = f"{rounded}({x} - {shift}) * {factor}"
        if snapshot.unknown is None:
            return x
        unknown = self.entry("unknown", snapshot.unknown.astype(snapshot.dtype), "i")
        return f"isnan(x[i]) ? {unknown} : {x}"

    def unscaled(self, output: str) -> str:
        if not (scaling := self.snapshot.target_scaling):
            return output
        shift = self.entry("output_shift", scaling.shift.astype(self.output_dtype), "j")
        factor = self.entry("output_factor", scaling.factor.astype(self.snapshot.dtype), "j")
        widened = "" if self.output == self.real else f"({self.output})"
        return f"{widened}({output} / {factor}) + {shift}"


def c_type(dtype: np.dtype[Any]) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, f"{dtype.name}_t")


def indented(code: str, levels: int = 1) -> str:
    return textwrap.indent(code.rstrip(), "    " * levels)


def _call(function: str, stage: Stage, x: str, y: str) -> str:
    if len(stage.outputs) == 1:
        return f"{function}({x}, {y});"
    height, width, channels = stage.outputs
    return f"""\
for (long row = 0; row < {height}; row++)
    for (long column = 0; column < {width}; column++)
        {function}({x}, row, column, {y} + (row * {width} + column) * {channels});"""


def _numbers(values: Array, indent: int) -> str:
    """In columns, with enough digits to give back the same bits."""
    formats = {"float32": ("{: .8e}f", 5), "float64": ("{: .16e}", 3)}
    literal, columns = formats.get(values.dtype.name, ("{:4}", 16 if values.itemsize == 1 else 8))
    items = [literal.format(value) for value in values.tolist()]
    lines = (", ".join(items[i : i + columns]) for i in range(0, len(items), columns))
    return (",\n" + " " * indent).join(lines)


def _with_suffix(formula: str, suffix: str) -> str:
    """Gives functions and fractions C's `f` suffix: many small CPUs have no double arithmetic."""
    function, fraction = r"\w+(?=\()", r"\d*\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+"
    return re.sub(f"{function}|{fraction}", rf"\g<0>{suffix}", formula)
