"""What exports cost on a Cortex-M0+. To see the figures: python tests/small_chip.py"""

import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from microcontroller import count_instructions

import cmlp
from cmlp import Conv, MaxPool

FLAGS = [
    *("-Os", "-mcpu=cortex-m0plus", "-mthumb", "--specs=nano.specs", "-nostartfiles"),
    *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
]
NETWORKS = {
    "64-32-10": ([64, 32, 10], "relu"),
    "64-32-10, tanh": ([64, 32, 10], "tanh"),
    "convolution": ([(8, 8), Conv(8, 3, padding="same"), MaxPool(2), Conv(16, 3), 10], "relu"),
}
COUNTED_ROWS = 3

# Answers each row of its standard input, under QEMU's Linux.
PROGRAM = """
#include "model.h"

static long call_linux(long number, long file, void *bytes, long size) {
    register long r0 __asm__("r0") = file, r2 __asm__("r2") = size, r7 __asm__("r7") = number;
    register void *r1 __asm__("r1") = bytes;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r7) : "memory");
    return r0;
}

__attribute__((noipa)) void mark(void) {}

void _start(void) {
    enum { EXIT = 1, READ = 3, WRITE = 4 };
    NUMBER x[MODEL_INPUTS], y[MODEL_OUTPUTS];
    mark();
    while (call_linux(READ, 0, x, sizeof x) > 0) {
        PREDICT(x, y);
        call_linux(WRITE, 1, y, sizeof y);
    }
    mark();
    call_linux(EXIT, 0, 0, 0);
}
"""


def listed(header, name):
    """The numbers in one of a header's macros."""
    items = re.search(rf"MODEL_{name}[\s\\]*\{{(.*?)\}}", header.read_text(), re.DOTALL)[1]
    return np.array(items.replace("\\", "").split(","), float)


def run_on_chip(folder, function, rows):
    """The outputs, the instructions for a row, and the bytes of flash, libraries included."""
    program, log, data = folder / "program.elf", folder / "trace.log", folder / "rows"
    (folder / "main.c").write_text(PROGRAM)
    number = "float" if rows.dtype == np.float32 else "int32_t"
    sources = [f"-DNUMBER={number}", f"-DPREDICT={function}", "main.c", "model.c", "-lm"]
    subprocess.check_call(["arm-none-eabi-gcc", *FLAGS, *sources, "-o", program], cwd=folder)

    def answer(rows, *options):
        rows.tofile(data)
        with data.open() as stdin:
            return subprocess.check_output(["qemu-arm", *options, program], stdin=stdin)

    outputs = np.frombuffer(answer(rows), rows.dtype).reshape(len(rows), -1)
    answer(rows[:COUNTED_ROWS], "-d", "in_asm,exec,nochain", "-D", log)
    with log.open() as lines:
        instructions = count_instructions(lines).total() // COUNTED_ROWS
    log.unlink()
    text, data = subprocess.check_output(["arm-none-eabi-size", program]).split()[6:8]
    return outputs, instructions, int(text) + int(data)


def measure(name, folder):
    """Accuracy, instructions and flash for each function, on digits that chose nothing."""
    from sklearn.datasets import load_digits

    (X, y), (sizes, hidden) = load_digits(return_X_y=True), NETWORKS[name]
    net = cmlp.Network(sizes, hidden=hidden, output="softmax", seed=0)
    net.fit(X[:1200], y[:1200], epochs=20)
    figures = {}
    for label, quantize, function, dtype in (
        ("float", None, "model_predict", np.float32),
        ("integers", X[:1200], "model_predict_int", np.int32),
        ("float around integers", X[:1200], "model_predict", np.float32),
    ):
        net.export_c(folder / "model.c", "model", quantize=quantize)
        outputs, *costs = run_on_chip(folder, function, X[1200:].astype(dtype))
        figures[label] = np.mean(outputs.argmax(axis=1) == y[1200:]), *costs
    return figures


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for name in NETWORKS:
            print(name)
            for label, (accuracy, count, flash) in measure(name, Path(folder)).items():
                print(f"  {label:24}{accuracy:7.2%}{count:10,} instructions{flash:8,} bytes")
