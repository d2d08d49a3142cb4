"""Runs compilers and the programs that they make."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import cmlp

EXAMPLES = Path(__file__).parents[1] / "examples"
CSRC = Path(cmlp.get_include())
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


def need(*programs):
    for program in programs:
        if shutil.which(program) is None:
            pytest.skip(f"{program} is not installed")


def run(*command, cwd=None, stdin="", env=None, status=0):
    """What the command prints. The test is skipped if the program is not installed."""
    if isinstance(command[0], str):
        need(command[0])
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        input=stdin,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def shared_library(target, *sources_and_flags):
    run("cc", "-O2", "-shared", "-fPIC", *WARNINGS, *sources_and_flags, "-o", target, "-lm")
    return str(target)


def symbols(binary, *options, nm="nm"):
    lines = run(nm, "--portability", *options, binary).splitlines()
    return {line.split()[0].partition("@")[0] for line in lines if line and line[-1] != ":"}
