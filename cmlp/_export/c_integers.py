"""A snapshot as C99 that computes with integers. It shares the loops of the floating-point file."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cmlp import _core
from cmlp._export import c_source
from cmlp._export.c_source import Source, indented
from cmlp._export.quantize import (
    CERTAINTY,
    MOST_FIXED,
    MOST_STEPS,
    Fixed,
    IntegerStage,
    Ratio,
    fixed_point,
    quantize,
)
from cmlp._export.ranges import measure
from cmlp._export.snapshot import NORM_EPSILON, Snapshot

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data

DEFINITIONS = """
#include <stdint.h>

/* For {name}_predict_int, a value is the integer (value - origin) * 10^decimals. */
{lists}
"""

DECLARATIONS = """
/* The same in fixed point, with no floating point at all. */
void {name}_predict_int(const int32_t *x, int32_t *y);
"""

CLAMP = "return a > most ? most : a < -most ? -most : a;"

DOT = """\
/* Four at a time: on a small CPU, going round a loop costs half as much as a product. */
const int8_t *end = w + n;
int32_t sum = 0;
for (; end - w >= 4; x += 4, w += 4)
    sum += (int32_t)x[0] * w[0] + (int32_t)x[1] * w[1] +
           (int32_t)x[2] * w[2] + (int32_t)x[3] * w[3];
while (w < end) sum += (int32_t)*x++ * *w++;
return sum;
"""

RESCALE = """\
/* a * multiplier / 2^shift, within 32 bits: a wide product is a slow call on a small CPU. */
const int late = shift < 15 ? shift : 15;
return ({clamp}(a >> (shift - late), 65535) * multiplier + ((int32_t)1 << late >> 1)) >> late;
"""

INTERPOLATE = """\
/* The height at a of the line through the n points (x, y). */
while (n > 2) {
    const long half = n / 2;
    if (a >= x[half]) x += half, y += half, n -= half;
    else n = half + 1;
}
return (int16_t)(y[0] + (a - x[0]) * (y[1] - y[0]) / (x[1] - x[0]));
"""

SOFTMAX = """\
int32_t peak = a[0], total = 0;
for (long j = 1; j < n; j++) peak = a[j] > peak ? a[j] : peak;
for (long j = 0; j < n; j++) total += a[j] = {power};
for (long j = 0; j < n; j++) a[j] = (int16_t)((a[j] * (int32_t){certainty} + total / 2) / total);
"""


def _dense(c: IntegerSource, stage: IntegerStage, k: int) -> str:
    """Unit by unit, so that the sum stays in a register."""
    weights = c.constant(f"weights{k + 1}", stage.weights)
    biases, (units, inputs) = c.constant(f"biases{k + 1}", stage.biases), stage.weights.shape
    dot = c.function("int32_t", "dot", "const int16_t *x, const int8_t *w, long n", DOT)
    return f"""\
for (long j = 0; j < {units}; j++) {{
    const int32_t sum = {biases}[j] + {dot}(x, {weights}[j], {inputs});
    y[j] = {c.activated(k, "sum")};
}}
"""


def _layer_norm(c: IntegerSource, stage: IntegerStage, k: int) -> str:
    """A deviation over the root of all their squares is within 1, which gets `MOST_STEPS`."""
    gains = c.constant(f"gains{k + 1}", stage.weights)
    biases, n = c.constant(f"biases{k + 1}", stage.biases), len(stage.biases)
    epsilon = int(np.clip(n * NORM_EPSILON / stage.input_step[0] ** 2, 1, 2**58))
    return f"""\
int32_t mean = 0, root = 0;
int64_t squares = {epsilon};
for (long j = 0; j < {n}; j++) mean += x[j];
mean = (mean + (mean < 0 ? -{n // 2} : {n // 2})) / {n};
for (long j = 0; j < {n}; j++) squares += (x[j] - mean) * (x[j] - mean);
for (int32_t bit = (int32_t)1 << 29; bit; bit >>= 1)
    if ((int64_t)(root + bit) * (root + bit) <= squares) root += bit;
for (long j = 0; j < {n}; j++) {{
    const int32_t sum = {biases}[j] + (x[j] - mean) * {MOST_STEPS} / root * {gains}[j];
    y[j] = {c.activated(k, "sum")};
}}
"""


LAYERS: dict[str, Callable[..., str]] = {
    "dense": _dense,
    "layer_norm": _layer_norm,
    **{kind: c_source.LAYERS[kind] for kind in ("conv", "max_pool", "average_pool")},
}


class IntegerSource(Source):
    """Both public functions turn their inputs into steps, and run the same layers on those."""

    layers = LAYERS

    def __init__(self, snapshot: Snapshot, name: str, rows: Data) -> None:
        super().__init__(snapshot, name)  # so the public types are those of the float export
        ranges = measure(snapshot, rows)
        self.snapshot, self.value, self.sum = quantize(snapshot, ranges), "int16_t", "int32_t"
        assert self.snapshot.input_scaling
        assert self.snapshot.target_scaling
        self.before, self.after = self.snapshot.input_scaling, self.snapshot.target_scaling
        self.x, self.y = fixed_point(self.before, ranges.are_inputs_whole), fixed_point(self.after)

    def read(self, k: int) -> str:
        return "x[i]"

    def sums(self, count: int) -> str:
        return f"int32_t sum[{count}];"

    def activated(self, k: int, total: str) -> str:
        stage = self.integer_stage(k)
        a = self.clamped(self.rescaled(total, f"layer{k + 1}", stage.ratio, "j"))
        if stage.activation in ("linear", "softmax"):
            return f"(int16_t){a}"
        if stage.curve is not None:
            return self.on_curve(k, a)
        body = f"return (int16_t)({_core.activation_formulas()[stage.activation]});"
        return f"{self.function('int16_t', stage.activation, 'int32_t a', body)}({a})"

    def softmax(self, k: int) -> str:
        power = self.on_curve(k, f"a[j] - peak + {MOST_STEPS}")
        body = SOFTMAX.format(power=power, certainty=CERTAINTY)
        return self.function("void", f"softmax{k + 1}", "int16_t *a, long n", body)

    def integer_stage(self, k: int) -> IntegerStage:
        stage = self.snapshot.stages[k]
        assert isinstance(stage, IntegerStage)
        return stage

    def clamped(self, a: str, most: int = MOST_STEPS) -> str:
        return f"{self.clamp()}({a}, {most})"

    def clamp(self) -> str:
        return self.function("int32_t", "clamp", "int32_t a, int32_t most", CLAMP)

    def rescaled(self, a: str, label: str, ratio: Ratio, index: str) -> str:
        multiplier = self.entry(f"{label}_multiplier", ratio.multiplier, index)
        shift = self.entry(f"{label}_bits", ratio.shift, index)
        parameters, body = (
            "int32_t a, int32_t multiplier, int shift",
            RESCALE.format(clamp=self.clamp()),
        )
        return (
            f"{self.function('int32_t', 'rescale', parameters, body)}({a}, {multiplier}, {shift})"
        )

    def on_curve(self, k: int, a: str) -> str:
        corners = self.integer_stage(k).curve
        assert corners is not None
        curve = self.constant(f"curve{k + 1}", corners)
        parameters = "int32_t a, const int16_t *x, const int16_t *y, long n"
        function = self.function("int16_t", "interpolate", parameters, INTERPOLATE)
        return f"{function}({a}, {curve}[0], {curve}[1], {corners.shape[1]})"

    # ---- The whole

    def header(self, definitions: str = "", declarations: str = "") -> str:
        macro, lists = self.name.upper(), []
        for side, fixed in ("INPUT", self.x), ("OUTPUT", self.y):
            lists.append(_list_macro(f"{macro}_{side}_DECIMALS", fixed.decimals))
            lists.append(_list_macro(f"{macro}_{side}_ORIGINS", fixed.origin))
        if self.snapshot.unknown is not None:
            lists.append(f"#define {macro}_UNKNOWN INT32_MIN /* stands for NaN */")
        definitions = DEFINITIONS.format(name=self.name, lists="\n".join(lists))
        return super().header(definitions, DECLARATIONS.format(name=self.name))

    def stack(self) -> int:
        return 2 * self.places()[1] + 6 * self.channels()

    def places(self, inputs: int = 0) -> tuple[list[int], int]:
        return super().places(self.sizes[0])

    def public_functions(self) -> str:
        starts, length = self.places()
        run = self.function("void", "layers", "int16_t *work", self.calls("work", "int16_t"))
        output = f"work[{starts[-1]} + j]"

        def body(steps: str, result: str) -> str:
            return f"""\
int16_t work[{length}];
for (long i = 0; i < {self.sizes[0]}; i++) work[i] = (int16_t){steps};
{run}(work);
{self.write_outputs(result)}"""

        real = body(self.steps_of_real(), self.unscaled(f"({self.real}){output}"))
        fixed = indented(body(self.steps_of_fixed(), self.fixed_of_steps(output)))
        declared = f"void {self.name}_predict_int(const int32_t *x, int32_t *y)"
        return f"{self.predict(real)}\n{declared} {{\n{fixed}\n}}\n"

    def steps_of_real(self) -> str:
        most = MOST_STEPS
        body = f"return fabs{self.suffix}(a) < {most} ? (int32_t)a : a > 0 ? {most} : -{most};"
        return f"{self.function('int32_t', 'steps', f'{self.real} a', body)}({self.scaled_input()})"

    def steps_of_fixed(self) -> str:
        centre = self.entry("input_centre", self.x.centre, "i")
        ratio = Ratio.of(self.before.factor / 10.0**self.x.decimals)
        steps = self.rescaled(f"{self.clamped('x[i]', MOST_FIXED)} - {centre}", "input", ratio, "i")
        # Between whole numbers there can be many steps, so the centre's rounding is made good.
        rest = (_value(self.x) - self.before.shift) * self.before.factor
        steps = self.clamped(f"{steps} + {self.entry('input_rest', _steps(rest), 'i')}")
        if self.snapshot.unknown is None:
            return steps
        unknown = self.entry("unknown_steps", _steps(self.snapshot.unknown), "i")
        return f"(x[i] == INT32_MIN ? {unknown} : {steps})"

    def fixed_of_steps(self, steps: str) -> str:
        ratio = Ratio.of(10.0**self.y.decimals / self.after.factor)
        centre = self.entry("output_centre", self.y.centre, "j")
        return f"{self.rescaled(steps, 'output', ratio, 'j')} + {centre}"


def _value(fixed: Fixed) -> Array:
    """What the centre stands for."""
    return fixed.origin + fixed.centre / 10.0**fixed.decimals


def _steps(values: Array) -> Array:
    return values.round().clip(-MOST_STEPS, MOST_STEPS).astype(np.int16)


def _list_macro(name: str, values: Array) -> str:
    items = ", ".join(f"{value:.16g}" for value in values.tolist())
    return " \\\n    ".join(
        textwrap.wrap(f"#define {name} {{{items}}}", 94, break_long_words=False)
    )
