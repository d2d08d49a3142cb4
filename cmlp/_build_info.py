"""Facts about this installation."""

from pathlib import Path

import numpy as np

from cmlp import _core


def get_include() -> str:
    """The folder that holds `cmlp.h` and the C sources."""
    package = Path(_core.__file__).parent
    in_wheel, in_checkout = package / "csrc", package.parent / "csrc"
    return str(in_wheel if in_wheel.is_dir() else in_checkout)


def show_config() -> None:
    """Print the version, and the instruction set and threads that a new network would use."""
    print(f"cmlp {_core.version()}, NumPy {np.__version__}")
    print(f"instruction set: {_core.instruction_set()}")
    print(f"threads: up to {_core.default_threads()}")
    print(f"extension module: {_core.__file__}")
