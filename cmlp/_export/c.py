"""Writes a snapshot as one C99 file that needs only <math.h>, and a header for it."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp import _core
from cmlp._export.files import is_special, replace_files
from cmlp._export.snapshot import Snapshot, Stage
from cmlp._settings.layers import Conv, Pool

if TYPE_CHECKING:
    from cmlp._base.types import Array

KEYWORDS = (
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|"
    "inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|typedef|"
    "union|unsigned|void|volatile|while|_Bool|_Complex|_Imaginary"
)

C_TYPES = {"float32": "float", "float64": "double"}
BANNER = "/* A neural network, exported by cmlp"

# The source file repeats this, so that it also compiles alone.
HEADER = """\
{banner} {version}: {sizes} units, {activations}. */
#ifndef {macro}_CMLP_H
#define {macro}_CMLP_H

#define {macro}_INPUTS {inputs}
#define {macro}_OUTPUTS {outputs}

typedef {input} {name}_input;
typedef {output} {name}_output;

#ifdef __cplusplus
extern "C" {{
#endif

/* Reads x[{inputs}] and writes y[{outputs}], which may overlap.
 * It keeps no state, and uses about {stack} bytes of stack. */
void {name}_predict(const {input} *x, {output} *y);

#ifdef __cplusplus
}}
#endif
#endif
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

# Each layer's code fills z from `source`, an expression for its flat input i. Sums go input by
# input, so that a compiler can vectorise the inner loop without reordering them.
DENSE = """\
    for (long j = 0; j < {units}; j++) {z}[j] = {biases}[j];
    for (long i = 0; i < {inputs}; i++) {{
        const {real} input = {source};
        for (long j = 0; j < {units}; j++) {z}[j] += input * {weights}[i][j];
    }}
"""

CONV = """\
    for (long at = 0; at < {positions}; at++) {{
        {real} *out = {z} + at * {out_channels};
        for (long j = 0; j < {out_channels}; j++) out[j] = {biases}[j];
        for (long cell = 0; cell < {cells}; cell++) {{
            const long row = at / {out_width} * {down} + cell / {window_width} - {above};
            const long column = at % {out_width} * {across} + cell % {window_width} - {left};
            if (row < 0 || row >= {height} || column < 0 || column >= {width}) continue;
            for (long c = 0; c < {channels}; c++) {{
                const long i = (row * {width} + column) * {channels} + c, k = cell * {channels} + c;
                const {real} input = {source};
                for (long j = 0; j < {out_channels}; j++) out[j] += input * {weights}[k][j];
            }}
        }}
    }}
"""

POOL = """\
    for (long at = 0; at < {positions}; at++) {{
        {real} *out = {z} + at * {channels};
        for (long cell = 0; cell < {cells}; cell++) {{
            const long row = at / {out_width} * {down} + cell / {window_width};
            const long column = at % {out_width} * {across} + cell % {window_width};
            for (long c = 0; c < {channels}; c++) {{
                const long i = (row * {width} + column) * {channels} + c;
                const {real} input = {source};
                out[c] = COMBINED;
            }}
        }}
    }}
"""

LAYERS = {
    "dense": DENSE,
    "conv": CONV,
    "max_pool": POOL.replace("COMBINED", "cell && out[c] > input ? out[c] : input"),
    "average_pool": POOL.replace("COMBINED", "(cell ? out[c] : 0) + input / {cells}"),
}


def export_c(snapshot: Snapshot, path: str, name: str) -> None:
    """Write the file and its header, or raise and leave both as they were."""
    if not isinstance(name, str):
        raise TypeError(f"expected name to be a string; got {name!r}")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or re.fullmatch(KEYWORDS, name):
        raise ValueError(f"expected name to be a C identifier, such as 'model'; got {name!r}")
    snapshot.require_kinds(LAYERS)
    source, target = _Source(snapshot, name), Path(path)
    files = {target: source.text().encode()}
    if not target.suffix.startswith(".h") and not is_special(target):
        header = target.with_suffix(".h")
        if not header.exists() or header.read_bytes().startswith(BANNER.encode()):
            files[header] = source.header().encode()
        else:
            warnings.warn(f"{header} is not cmlp's, so no header was written", stacklevel=3)
    replace_files(files)


class _Source:
    """The parts of the file. Every name in it has the prefix, so that exports can be combined."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.snapshot, self.name = snapshot, name
        self.real, self.input = C_TYPES[snapshot.dtype.name], C_TYPES[snapshot.input_dtype.name]
        self.output = C_TYPES[snapshot.output_dtype.name]
        self.single = self.real == "float"
        shapes = snapshot.stages[0].inputs, *(stage.outputs for stage in snapshot.stages)
        self.sizes = [math.prod(shape) for shape in shapes]

    def text(self) -> str:
        parts = [*self.constants(), *self.activations(), self.predict()]
        return "\n".join([self.header(), "#include <math.h>\n", *parts])

    def header(self) -> str:
        return HEADER.format(
            banner=BANNER,
            version=_core.version(),
            sizes="-".join(map(str, self.sizes)),
            activations=", ".join(stage.activation for stage in self.snapshot.stages),
            inputs=self.sizes[0],
            outputs=self.sizes[-1],
            stack=sum(self.sizes[1:]) * self.snapshot.dtype.itemsize,
            name=self.name,
            macro=self.name.upper(),
            input=self.input,
            output=self.output,
        )

    def constants(self) -> Iterator[str]:
        snapshot, dtype = self.snapshot, self.snapshot.dtype
        if scaling := snapshot.input_scaling:
            yield self.array("input_shift", scaling.shift, snapshot.input_dtype)
            yield self.array("input_factor", scaling.factor, dtype)
        if snapshot.unknown is not None:
            yield self.array("unknown", snapshot.unknown, dtype)
        if scaling := snapshot.target_scaling:
            yield self.array("output_shift", scaling.shift, snapshot.output_dtype)
            yield self.array("output_factor", scaling.factor, dtype)
        for layer, stage in enumerate(snapshot.stages, 1):
            if stage.weights is not None and stage.biases is not None:
                matrix = stage.weights.reshape(len(stage.weights), -1).T
                yield "/* [input][unit] */\n" + self.array(f"weights{layer}", matrix, dtype)
                yield self.array(f"biases{layer}", stage.biases, dtype)

    def array(self, label: str, values: Array, dtype: np.dtype[Any]) -> str:
        values = values.astype(dtype)
        if values.ndim == 1:
            body = _numbers(values, indent=4)
        else:
            body = ",\n    ".join("{" + _numbers(row, indent=5) + "}" for row in values)
        declared = f"{self.name}_{label}" + "".join(f"[{length}]" for length in values.shape)
        return f"static const {C_TYPES[dtype.name]} {declared} = {{\n    {body}\n}};\n"

    def activations(self) -> Iterator[str]:
        name, real = self.name, self.real
        used = {stage.activation for stage in self.snapshot.stages}
        for activation, formula in _core.activation_formulas().items():
            if activation not in used or activation == "linear":
                continue
            if formula is None:
                yield SOFTMAX.format(name=name, real=real, exp="expf" if self.single else "exp")
            else:
                body = _in_single_precision(formula) if self.single else formula
                yield f"static {real} {name}_{activation}({real} a) {{ return {body}; }}\n"

    def predict(self) -> str:
        name, depth = self.name, len(self.snapshot.stages)
        output = f"z{depth}[j]"
        if self.snapshot.target_scaling:
            widened = "" if self.output == self.real else f"({self.output})"
            output = f"{widened}({output} / {name}_output_factor[j]) + {name}_output_shift[j]"
        return (
            f"void {name}_predict(const {self.input} *x, {self.output} *y) {{\n"
            + "\n".join(map(self.layer, range(1, depth + 1)))
            + f"\n    for (long j = 0; j < {self.sizes[-1]}; j++) y[j] = {output};\n}}\n"
        )

    def layer(self, layer: int) -> str:
        stage, z, units = self.snapshot.stages[layer - 1], f"z{layer}", self.sizes[layer]
        code = f"    {self.real} {z}[{units}];\n" + LAYERS[stage.layer.kind].format(
            real=self.real,
            z=z,
            weights=f"{self.name}_weights{layer}",
            biases=f"{self.name}_biases{layer}",
            source=f"z{layer - 1}[i]" if layer > 1 else self.known_input(),
            inputs=self.sizes[layer - 1],
            units=units,
            **_geometry(stage),
        )
        function = f"{self.name}_{stage.activation}"
        if stage.activation == "softmax":
            code += f"    {function}({z}, {units});\n"
        elif stage.activation != "linear":
            code += f"    for (long j = 0; j < {units}; j++) {z}[j] = {function}({z}[j]);\n"
        return code

    def known_input(self) -> str:
        guard = "" if self.snapshot.unknown is None else f"isnan(x[i]) ? {self.name}_unknown[i] : "
        return guard + self.scaled_input()

    def scaled_input(self) -> str:
        if not self.snapshot.input_scaling:
            return "x[i]"
        rounded = "" if self.input == self.real else f"({self.real})"
        return f"{rounded}(x[i] - {self.name}_input_shift[i]) * {self.name}_input_factor[i]"


def _geometry(stage: Stage) -> dict[str, int]:
    """How the layer's window, if it has one, moves over the image."""
    layer = stage.layer
    if isinstance(layer, Conv):
        window, stride, ((above, _), (left, _)) = layer.kernel, layer.stride, layer.margins
    elif isinstance(layer, Pool):
        window, stride, above, left = layer.size, layer.size, 0, 0
    else:
        return {}
    return {
        **dict(zip(("height", "width", "channels"), stage.inputs, strict=True)),
        "positions": stage.outputs[0] * stage.outputs[1],
        "out_width": stage.outputs[1],
        "out_channels": stage.outputs[2],
        "cells": window[0] * window[1],
        "window_width": window[1],
        "down": stride[0],
        "across": stride[1],
        "above": above,
        "left": left,
    }


def _numbers(values: Array, indent: int) -> str:
    """In columns, with enough digits to give back the same bits."""
    literal, columns = ("{: .8e}f", 5) if values.dtype == np.float32 else ("{: .16e}", 3)
    items = [literal.format(value) for value in values.tolist()]
    lines = (", ".join(items[i : i + columns]) for i in range(0, len(items), columns))
    return (",\n" + " " * indent).join(lines)


def _in_single_precision(formula: str) -> str:
    """Gives functions and fractions C's `f` suffix: many small CPUs have no double arithmetic."""
    function, fraction = r"\w+(?=\()", r"\d*\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+"
    return re.sub(f"{function}|{fraction}", r"\g<0>f", formula)
