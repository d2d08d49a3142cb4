"""The compiled modules. The C library is linked into `model` alone.

calls    the calls that take data
model    a network's lifetime, settings and state
views    describes users' arrays to C
config   settings, between a dict and C's structs
errors   exceptions for C's statuses
turns    how threads share a network
inputs   expands a table's values to the inputs of its model
stream   the inner loop of `cmlp.river`
"""

import os
import sys
from importlib.util import find_spec

if find_spec("cmlp._core.model") is None:
    # In the repository's root, this source folder hides the installed package. Borrow its build.
    __path__ = [*__path__, *(os.path.join(entry, "cmlp", "_core") for entry in sys.path)]
    if find_spec("cmlp._core.model") is None:
        raise ImportError("cmlp's extension module is not built: run `pip install .` first")

from cmlp._core.calls import Core, Dataset
from cmlp._core.config import DTYPES, INITS, PRECISIONS, SCALES, optimizer_types
from cmlp._core.model import (
    _function_table,
    activation_formulas,
    check_derivatives,
    default_threads,
    instruction_set,
    is_reserved,
    layer_shapes,
    loss_names,
    version,
)
from cmlp._core.views import open_capsule

__all__ = [
    "DTYPES",
    "INITS",
    "PRECISIONS",
    "SCALES",
    "Core",
    "Dataset",
    "_function_table",  # where cmlp_python.h looks for it
    "activation_formulas",
    "check_derivatives",
    "default_threads",
    "instruction_set",
    "is_reserved",
    "layer_shapes",
    "loss_names",
    "open_capsule",
    "optimizer_types",
    "version",
]
