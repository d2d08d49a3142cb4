"""cmlp and its peers behind one interface. Each module defines one `Model`, as `MODEL`."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any, ClassVar

from benchmarks.data import Array
from benchmarks.task import Task

TITLES = {
    "cmlp": "cmlp",
    "numba": "Numba",
    "jax": "JAX",
    "fann": "FANN",
    "torch": "PyTorch",
    "sklearn": "scikit-learn",
    "onnx": "ONNX Runtime",
}


class Model:
    """A task's network in one library. A library implements the calls that it is timed on."""

    version: ClassVar[str] = ""

    def __init__(self, task: Task) -> None:
        self.task = task

    @classmethod
    def variants(cls, task: Task) -> list[Model]:
        """Every plausible way to do the task. All are timed, and the fastest counts."""
        return [cls(task)]

    @property
    def training_rows(self) -> int:
        """Rows per timed call of `train`. Slow libraries take fewer."""
        return self.task.rows

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        """Inputs and targets in the form that suits the library best. This is not timed."""
        return x, y

    def train(self, x: Any, y: Any) -> None:
        """One pass over converted rows, in order."""
        raise NotImplementedError

    def predict(self, x: Any) -> Array:
        """The (rows, outputs) output activations, for converted rows or a NumPy array."""
        raise NotImplementedError

    def predict_each(self, rows: list[Array]) -> None:
        """Predict 1-D samples, one call each, from a Python loop."""
        raise NotImplementedError

    def has_learned(self) -> bool:
        """Whether the held-out error is well below that of any constant answer."""
        data = self.task.data
        return data.error(self.predict(data.x_test)) < 0.8 * data.constant_error()


@functools.cache
def find(library: str) -> type[Model] | None:
    """A library's model, or None if the library is not installed."""
    try:
        model: type[Model] = importlib.import_module(f"{__name__}.with_{library}").MODEL
    except ImportError as error:
        print(f"{TITLES[library]} is missing: {error}", file=sys.stderr)
        return None
    return model
