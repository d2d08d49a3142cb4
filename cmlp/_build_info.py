"""Facts about this installation, and its C sources."""

import os

import numpy as np

from cmlp import _core
from cmlp._core import model


def get_include() -> str:
    """The folder that holds `cmlp.h` and the C sources."""
    package = os.path.dirname(os.path.dirname(model.__file__))
    in_wheel, in_checkout = (os.path.join(at, "csrc") for at in (package, os.path.dirname(package)))
    return in_wheel if os.path.isdir(in_wheel) else in_checkout


def write_c_library(folder: str | os.PathLike[str]) -> None:
    """Write the C library into `folder` as two files, `cmlp.c` and `cmlp.h`, replacing any there.

    `cc -O2 main.c cmlp.c -lm` builds a program with them. The folder is created if need be.
    """
    from cmlp._amalgamate import write_library

    write_library(get_include(), folder)


def show_config() -> None:
    """Print the version, and the instruction set and threads that a new network would use."""
    print(f"cmlp {_core.version()}, NumPy {np.__version__}")
    print(f"instruction set: {_core.instruction_set()}")
    print(f"threads: up to {_core.default_threads()}")
    print(f"extension module: {model.__file__}")
