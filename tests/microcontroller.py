"""What training 8-16-3 costs on a Cortex-M4. To see the figures: python tests/microcontroller.py"""

import struct
import subprocess
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import cmlp

TESTS = Path(__file__).parent
FLAGS = [
    *("-Os", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"),
    *("-fno-math-errno", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
    *(f"-DCMLP_NO_{part}" for part in ("THREADS", "FILES", "FLOAT64", "MALLOC")),
    *("--specs=nano.specs", "-nostartfiles", "-Wall", "-Wextra", "-Werror"),
]
FEATURES = "IMAGES", "BATCHES", "REPLAY", "KALMAN", "SPARSE", "EXTENSIONS"
LEFT_OUT = [f"-DCMLP_NO_{feature}" for feature in FEATURES]
SMALLEST = [*LEFT_OUT, "-flto", "-flto-partition=one"]
REPORT = ["status", "arena", "stack_for_steps", "stack_for_saving", "counted_steps", "correct"]


def count_instructions(log):
    """By function, between the program's marks. QEMU lists each block of code once, as it
    translates it, and gives a line of trace each time that it runs it."""
    lengths, counts, listed, marks, caller = {}, Counter(), [], 0, ""
    for line in log:
        if line.startswith("0x"):
            listed.append(line)
        elif line.startswith("Trace"):
            block, function = line.split()[2], line.split()[-1]
            if listed:
                lengths[block], listed = len(listed), []
            marks += function == "mark"
            if function.startswith(("__", "mem", "sqrt", "log")):
                function = f"libraries, for {caller}"
            else:
                caller = function
            if marks == 1 and caller != "draw_sample":
                counts[function] += lengths[block]
    return counts


def build(folder, flags):
    """The program, and its bytes of flash. `folder` holds cmlp.c and cmlp.h."""
    program = folder / "program.elf"
    sources = [TESTS / "c/microcontroller.c", folder / "cmlp.c", "-I", folder]
    subprocess.check_call(["arm-none-eabi-gcc", *FLAGS, *flags, *sources, "-lm", "-o", program])
    text, data = subprocess.check_output(["arm-none-eabi-size", program]).split()[6:8]
    return program, int(text) + int(data)


def measure(folder):
    """The smallest build's figures, and each function's instructions in a step."""
    (program, flash), log = build(folder, SMALLEST), folder / "trace.log"
    report = subprocess.check_output(["qemu-arm", "-d", "in_asm,exec,nochain", "-D", log, program])
    figures = dict(zip(REPORT, struct.unpack("<6I", report), strict=True))
    with log.open() as lines:
        counts = count_instructions(lines)
    log.unlink()
    profile = {name: count / figures["counted_steps"] for name, count in counts.most_common()}
    return figures | {"flash": flash, "instructions": sum(profile.values())}, profile


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        cmlp.write_c_library(folder)
        for table in measure(Path(folder)):
            print(*(f"{name:48}{value:8.0f}" for name, value in table.items()), "", sep="\n")
        for name, flags in {"without -flto": LEFT_OUT, "and with every feature": []}.items():
            print(f"flash {name:42}{build(Path(folder), flags)[1]:8}")
