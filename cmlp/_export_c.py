"""Writes a network's `predict` as one C99 file that needs only <math.h>."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cmlp import _core

if TYPE_CHECKING:
    from cmlp._network import Network
    from cmlp._typing import Array

KEYWORDS = (
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|"
    "inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|typedef|"
    "union|unsigned|void|volatile|while|_Bool|_Complex|_Imaginary"
)

HEADER = """\
/* A multi-layer perceptron, exported by cmlp {version}: {sizes} units, {activations}.
 *
 * {name}_predict reads x[{inputs}] and writes y[{outputs}], which may overlap.
 * It keeps no state, and uses about {stack} bytes of stack. */
#include <math.h>

void {name}_predict(const {real} *x, {real} *y);
"""

SOFTMAX = """\
static void {name}_softmax({real} *a, long n) {{
    {real} peak = a[0], total = 0;
    for (long j = 1; j < n; j++) peak = a[j] > peak ? a[j] : peak;
    for (long j = 0; j < n; j++) {{
        a[j] = {exp}(a[j] - peak);
        total += a[j];
    }}
    for (long j = 0; j < n; j++) a[j] /= total;
}}
"""

# Input by input, so that a compiler can vectorise the inner loop without reordering a sum.
LAYER = """\
    {real} z{layer}[{units}];
    for (long j = 0; j < {units}; j++) z{layer}[j] = {name}_biases{layer}[j];
    for (long i = 0; i < {inputs}; i++) {{
        const {real} input = {source};
        for (long j = 0; j < {units}; j++) z{layer}[j] += input * {name}_weights{layer}[i][j];
    }}
"""


def export_c(network: Network, path: str | os.PathLike[str], name: str) -> None:
    """Write the file, or raise and leave `path` as it was."""
    if not isinstance(name, str):
        raise TypeError(f"expected name to be a string; got {name!r}")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or re.fullmatch(KEYWORDS, name):
        raise ValueError(f"expected name to be a C identifier, such as 'model'; got {name!r}")
    for activation in network.activations:
        if activation not in _core.activation_formulas():
            raise ValueError(
                f"expected built-in activations only; got {activation!r}. To run it from C, save "
                "the network and load it with the C library"
            )
    snapshot = copy.copy(network)  # another thread may be training it
    Path(path).write_text(_Source(snapshot, name).text(), encoding="ascii")


class _Source:
    """The parts of the file. Every name in it has the prefix, so that exports can be combined."""

    def __init__(self, network: Network, name: str) -> None:
        self.network, self.name = network, name
        self.single = network.dtype == "float32"
        self.real = "float" if self.single else "double"

    def text(self) -> str:
        return "\n".join([self.header(), *self.constants(), *self.activations(), self.predict()])

    def header(self) -> str:
        sizes = self.network.sizes
        return HEADER.format(
            version=_core.version(),
            sizes="-".join(map(str, sizes)),
            activations=", ".join(self.network.activations),
            inputs=sizes[0],
            outputs=sizes[-1],
            stack=sum(sizes[1:]) * self.network.dtype.itemsize,
            name=self.name,
            real=self.real,
        )

    def constants(self) -> Iterator[str]:
        network = self.network
        for side, scaler in (("input", network.scaler), ("output", network.target_scaler)):
            if scaler is not None:
                yield self.array(f"{side}_shift", scaler.shift)
                yield self.array(f"{side}_factor", scaler.factor)
        layers = zip(network.weights, network.biases, strict=True)
        for layer, (weights, biases) in enumerate(layers, 1):
            yield "/* [input][unit] */\n" + self.array(f"weights{layer}", weights.T)
            yield self.array(f"biases{layer}", biases)

    def array(self, label: str, values: Array) -> str:
        if values.ndim == 1:
            body = self.numbers(values, indent=4)
        else:
            body = ",\n    ".join("{" + self.numbers(row, indent=5) + "}" for row in values)
        shape = "".join(f"[{length}]" for length in values.shape)
        return f"static const {self.real} {self.name}_{label}{shape} = {{\n    {body}\n}};\n"

    def numbers(self, values: Array, indent: int) -> str:
        """In columns, with enough digits to give back the same bits."""
        literal, columns = ("{: .8e}f", 5) if self.single else ("{: .16e}", 3)
        items = [literal.format(value) for value in values.tolist()]
        lines = (", ".join(items[i : i + columns]) for i in range(0, len(items), columns))
        return (",\n" + " " * indent).join(lines)

    def activations(self) -> Iterator[str]:
        name, real = self.name, self.real
        for activation, formula in _core.activation_formulas().items():
            if activation not in self.network.activations or activation == "linear":
                continue
            if formula is None:
                yield SOFTMAX.format(name=name, real=real, exp="expf" if self.single else "exp")
            else:
                body = _in_single_precision(formula) if self.single else formula
                yield f"static {real} {name}_{activation}({real} a) {{ return {body}; }}\n"

    def predict(self) -> str:
        name, real, sizes = self.name, self.real, self.network.sizes
        output = f"z{len(sizes) - 1}[j]"
        if self.network.target_scaler is not None:
            output += f" / {name}_output_factor[j] + {name}_output_shift[j]"
        return (
            f"void {name}_predict(const {real} *x, {real} *y) {{\n"
            + "\n".join(map(self.layer, range(1, len(sizes))))
            + f"\n    for (long j = 0; j < {sizes[-1]}; j++) y[j] = {output};\n}}\n"
        )

    def layer(self, layer: int) -> str:
        name, z, activation = self.name, f"z{layer}", self.network.activations[layer - 1]
        inputs, units = self.network.sizes[layer - 1 : layer + 1]
        source = f"z{layer - 1}[i]" if layer > 1 else "x[i]"
        if layer == 1 and self.network.scaler is not None:
            source = f"(x[i] - {name}_input_shift[i]) * {name}_input_factor[i]"
        code = LAYER.format(
            name=name, real=self.real, layer=layer, inputs=inputs, units=units, source=source
        )
        if activation == "softmax":
            code += f"    {name}_softmax({z}, {units});\n"
        elif activation != "linear":
            code += (
                f"    for (long j = 0; j < {units}; j++) {z}[j] = {name}_{activation}({z}[j]);\n"
            )
        return code


def _in_single_precision(formula: str) -> str:
    """Gives functions and fractions C's `f` suffix: many small CPUs have no double arithmetic."""
    function, fraction = r"\w+(?=\()", r"\d*\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+"
    return re.sub(f"{function}|{fraction}", r"\g<0>f", formula)
