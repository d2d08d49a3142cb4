"""Fast multi-layer perceptrons for the CPU, above all one sample at a time."""

import importlib
from importlib.util import find_spec
from types import ModuleType

if find_spec("cmlp._core") is None:
    # In the repository's root, this source folder hides the installed package. Borrow its build.
    from pkgutil import extend_path

    __path__ = extend_path(__path__, __name__)
    if find_spec("cmlp._core") is None:
        raise ImportError("cmlp's extension module is not built: run `pip install .` first")

from cmlp import _core
from cmlp._build_info import get_include, show_config
from cmlp._checks import DivergenceError
from cmlp._constructors import from_dnf, from_piecewise_linear
from cmlp._extensions import Activation, Loss, Optimizer
from cmlp._history import History
from cmlp._network import Network, load
from cmlp._optimizers import SGD, Adam
from cmlp._scaler import Scaler
from cmlp._schedules import CosineDecay, PlateauDecay, StepDecay

__version__ = _core.version()

__all__ = [
    "SGD",
    "Activation",
    "Adam",
    "CosineDecay",
    "DivergenceError",
    "History",
    "Loss",
    "Network",
    "Optimizer",
    "PlateauDecay",
    "Scaler",
    "StepDecay",
    "from_dnf",
    "from_piecewise_linear",
    "get_include",
    "load",
    "show_config",
]


def __getattr__(name: str) -> ModuleType:
    """The adapters, and the packages behind them, are imported on first use."""
    if name in ("sklearn", "river"):
        return importlib.import_module(f"cmlp.{name}")
    raise AttributeError(f"module 'cmlp' has no attribute {name!r}")
