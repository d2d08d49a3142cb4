"""Fast multi-layer perceptrons for the CPU, above all one sample at a time."""

import importlib
import sys
from types import ModuleType

from cmlp import _core
from cmlp._base.checks import DivergenceError
from cmlp._build_info import get_include, show_config, write_c_library
from cmlp._constructors import from_dnf, from_piecewise_linear
from cmlp._network import Network, load
from cmlp._settings.extensions import Activation, Layer, Loss, Optimizer
from cmlp._settings.layers import AveragePool, Conv, LayerNorm, MaxPool
from cmlp._settings.losses import Quantile
from cmlp._settings.optimizers import SGD, Adam, AdamW, Kalman
from cmlp._state.scaler import Scaler
from cmlp._training.history import History
from cmlp._training.schedules import CosineDecay, PlateauDecay, StepDecay

__version__ = _core.version()

__all__ = [
    "SGD",
    "Activation",
    "Adam",
    "AdamW",
    "AveragePool",
    "Conv",
    "CosineDecay",
    "DivergenceError",
    "History",
    "Kalman",
    "Layer",
    "LayerNorm",
    "Loss",
    "MaxPool",
    "Network",
    "Optimizer",
    "PlateauDecay",
    "Quantile",
    "Scaler",
    "StepDecay",
    "from_dnf",
    "from_piecewise_linear",
    "get_include",
    "load",
    "show_config",
    "write_c_library",
]

# Pickles of 0.1.0 name these modules by where they were then.
for _module in (
    *("_settings.extensions", "_settings.optimizers", "_state.scaler"),
    *("_training.history", "_training.schedules"),
):
    sys.modules[f"cmlp._{_module.partition('.')[2]}"] = sys.modules[f"cmlp.{_module}"]


def __getattr__(name: str) -> ModuleType:
    """The adapters, and the packages behind them, are imported on first use."""
    if name in ("sklearn", "river"):
        return importlib.import_module(f"cmlp.{name}")
    raise AttributeError(f"module 'cmlp' has no attribute {name!r}")
