"""Activations, layers, losses and optimizers of your own, as C functions.

`pointers` loads ctypes, so it is imported only when it is needed.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from cmlp import _core
from cmlp._base.arrays import as_real_array, copy_into
from cmlp._base.checks import choice, integer, number

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cmlp._base.types import Array, Data

LONGEST_NAME = 31  # bytes: CMLP_NAME_SIZE, less the NUL
MOST_SLOTS = 8  # CMLP_MAX_SLOTS


class Extension:
    """C functions under a name. It keeps them and their state alive, and cannot be changed."""

    # By field of cmlp_extension: the argument that gives the function, and its C signature.
    _signatures: ClassVar[dict[str, tuple[str, str]]]

    def __init__(self, name: str, functions: list[object], state: object, dtype: Any) -> None:
        from cmlp._settings import pointers

        self._name, self._owners = _checked_name(name), (*functions, state)
        self._addresses = {"state": pointers.state(state)}
        dtypes = set() if dtype is None else {choice("dtype", np.dtype(dtype).name, _core.DTYPES)}
        for (field, (label, wanted)), given in zip(
            self._signatures.items(), functions, strict=True
        ):
            function = pointers.function(label, given)
            self._addresses[field] = function.address
            dtypes |= pointers.check_signature(label, function, wanted, state)
        if len(dtypes) > 1:
            raise TypeError(
                f"expected {name!r} to have one precision; its arrays and dtype give both "
                "float32 and float64"
            )
        self._dtype: np.dtype[Any] = np.dtype(dtypes.pop() if dtypes else "float32")

    @property
    def name(self) -> str:
        """What a saved model calls it."""
        return self._name

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision that the functions are written for, which the network must have too."""
        return self._dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {self.dtype})"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        """Copies of a network share its extensions, as they would share a Python function."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing to another process, so a pickle says where to import this."""
        modules = sorted(sys.modules.items(), key=lambda item: item[0] == "__main__")
        for module_name, module in modules:
            for variable, value in list(getattr(module, "__dict__", {}).items()):
                if value is self and variable != "_":
                    return _import_extension, (module_name, variable, self.name)
        raise TypeError(
            f"cannot pickle {self!r}, as a C pointer cannot travel. Assign it to a variable at the "
            "top level of a module, or use net.save(path) and cmlp.load(path, extensions=[...])"
        )

    def _points(self, name: str, given: Data | None) -> Array | None:
        """The user's points for `check`, as (samples, units)."""
        if given is None:
            return None
        array = np.ascontiguousarray(np.atleast_2d(as_real_array(given, name)), np.float64)
        if array.ndim != 2 or not array.size or not (abs(array) <= np.finfo(self.dtype).max).all():
            raise ValueError(
                f"expected {name} to be one or more rows of finite numbers; got {given!r}"
            )
        return array


class Activation(Extension):
    """An activation of your own, for `hidden` or `output`.

    Each function is a capsule, a ctypes function, a cffi function pointer or a Numba cfunc. It is
    called without the GIL, on the `n` units of one sample. `real` is `float` or `double`.

    Args:
        name: Up to 31 bytes. A saved model records it.
        function: `void (const real *a, real *z, size_t n, void *state)`, which sets z = f(a).
        slope: `void (const real *a, const real *z, real *slope, size_t n, void *state)`, which
            sets slope = f'(a).
        state: A NumPy array, a ctypes object, a cffi pointer or a capsule, whose address the
            functions get. It is neither copied nor saved.
        dtype: What `real` is. By default as the functions declare, or else `"float32"`.
    """

    __module__ = "cmlp"
    _signatures: ClassVar = {
        "activation": ("function", "void (const real *a, real *z, size_t n, void *state)"),
        "slope": (
            "slope",
            "void (const real *a, const real *z, real *slope, size_t n, void *state)",
        ),
    }

    def __init__(
        self,
        name: str,
        function: object,
        slope: object,
        *,
        state: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(name, [function, slope], state, dtype)

    def check(self, a: Data | None = None) -> None:
        """Raise `ValueError` unless the slope agrees with finite differences of the function, and
        each unit's value depends on that unit alone.

        Args:
            a: Where to look: one sample's units, or rows of them. By default rows of four units,
                from -4 to 4.
        """
        at = self._points("a", a)
        _core.check_derivatives(self, 0 if at is None else at.shape[1], 0, at, None, np.empty(0))


class Layer(Extension):
    """A layer of your own, for `sizes`. `name`, `state` and `dtype` are as for an `Activation`.

    It has no activation or dropout of its own. Its parameters are optimised and saved with the
    rest, and are its entry in `weights`. One `Layer` may stand in several places, each of which
    has parameters of its own.

    Args:
        forward: `void (const real *x, const real *parameters, real *y, size_t inputs,
            size_t outputs, void *state)`, which sets one sample's y from its x.
        backward: `void (const real *x, const real *parameters, const real *dy, real *dx,
            real *gradient, size_t inputs, size_t outputs, void *state)`. Given dy = dLoss/dy, it
            sets dx = dLoss/dx and adds dLoss/dparameters to `gradient`.
        parameters: Their initial values, or a function from the number of inputs to those.
        outputs: How many there are. By default they have the shape of the inputs.
    """

    __module__ = "cmlp"
    _signatures: ClassVar = {
        "forward": (
            "forward",
            "void (const real *x, const real *parameters, real *y, size_t inputs, size_t outputs, "
            "void *state)",
        ),
        "backward": (
            "backward",
            "void (const real *x, const real *parameters, const real *dy, real *dx, "
            "real *gradient, size_t inputs, size_t outputs, void *state)",
        ),
    }
    is_activated = needs_image = False

    def __init__(
        self,
        name: str,
        forward: object,
        backward: object,
        *,
        parameters: Data | Callable[[int], Data] = (),
        outputs: int | None = None,
        state: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(name, [forward, backward], state, dtype)
        self._outputs = None if outputs is None else integer("outputs", outputs, 1)
        self._parameters = parameters if callable(parameters) else self._checked(parameters)

    @property
    def outputs(self) -> int | None:
        """How many there are, or `None` for as many as the inputs."""
        return self._outputs

    def initial(self, inputs: int) -> Array:
        """The parameters that it starts with, flat, in a place with this many inputs."""
        given = self._parameters
        return self._checked(given(inputs) if callable(given) else given)

    def _checked(self, parameters: Data) -> Array:
        values = as_real_array(parameters, "parameters").astype(np.float64).ravel()
        if not (abs(values) <= np.finfo(self.dtype).max).all():
            raise ValueError(f"expected the parameters of {self!r} to be finite; got {values}")
        return values

    def check(self, x: Data | None = None, parameters: Data | None = None) -> None:
        """Raise `ValueError` unless `backward` agrees with finite differences of `forward`.

        Args:
            x: Where to look: one sample's inputs, or rows of them. By default, random rows of 8.
                Give it if the layer is made for another number.
            parameters: By default the initial ones, moved a little: a 0 or a 1 can hide a mistake.
        """
        at = self._points("x", x)
        inputs = 8 if at is None else at.shape[1]
        values = self.initial(inputs)
        if parameters is None:
            values += np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
        else:
            copy_into(values, parameters, "parameters")
        _core.check_derivatives(self, inputs, self.outputs or 0, at, None, values)

    # As for a built-in kind.

    @property
    def kind(self) -> str:
        return self.name

    @property
    def flattens(self) -> bool:
        return self.outputs is not None

    def fields(self) -> dict[str, Any]:
        return {"units": self.outputs or 0}


class Loss(Extension):
    """A loss of your own. `name`, `state` and `dtype` are as for an `Activation`.

    Args:
        function: `void (const real *z, const real *y, real *loss, real *gradient, size_t n,
            void *state)`. For one sample's `n` outputs z and targets y, it sets each output's
            share of the loss, and the gradient dLoss/dz.
    """

    __module__ = "cmlp"
    _signatures: ClassVar = {
        "loss": (
            "function",
            "void (const real *z, const real *y, real *loss, real *gradient, size_t n, "
            "void *state)",
        )
    }

    def __init__(
        self, name: str, function: object, *, state: object = None, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(name, [function], state, dtype)

    def check(self, z: Data | None = None, y: Data | None = None) -> None:
        """Raise `ValueError` unless the gradient agrees with finite differences of the loss.

        Args:
            z: Where to look: one sample's outputs, or rows of them. By default a single output,
                from -4 to 4.
            y: The targets, shaped like `z`. By default they are spread from 0 to 1.
        """
        at, targets = self._points("z", z), self._points("y", y)
        shape = (100, 1) if at is None else at.shape
        if targets is not None and targets.shape != shape:
            raise ValueError(f"expected y to have z's shape, {shape}; got {targets.shape}")
        _core.check_derivatives(self, shape[1], 0, at, targets, np.empty(0))


class Optimizer(Extension):
    """An optimizer of your own. `name`, `state` and `dtype` are as for an `Activation`.

    Args:
        function: `void (real *parameters, const real *gradient, real *slots, size_t n,
            double rate, uint64_t step, void *state)`, which updates all `n` trainable parameters
            in place. `step` counts from 1, and the gradient includes any clipping and decay.
        slots: How many numbers, up to 8, the network keeps and saves for each parameter. They
            start at 0. Slot k of parameter i is `slots[k * n + i]`.
        learning_rate: The network's first rate, which the function gets times any schedule.
    """

    __module__ = "cmlp"
    _signatures: ClassVar = {
        "optimizer": (
            "function",
            "void (real *parameters, const real *gradient, real *slots, size_t n, double rate, "
            "uint64_t step, void *state)",
        )
    }

    def __init__(
        self,
        name: str,
        function: object,
        *,
        slots: int,
        learning_rate: float = 0.001,
        state: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(name, [function], state, dtype)
        self._slots = integer("slots", slots, 0, MOST_SLOTS)
        self._learning_rate = number("learning_rate", learning_rate)

    @property
    def slots(self) -> int:
        """How many numbers it keeps for each parameter."""
        return self._slots

    @property
    def learning_rate(self) -> float:
        """The rate that a new network starts with."""
        return self._learning_rate


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"expected name to be a string; got {name!r}")
    if not name.isprintable() or not 1 <= len(name.encode()) <= LONGEST_NAME:
        raise ValueError(f"expected a printable name of 1 to {LONGEST_NAME} bytes; got {name!r}")
    if _core.is_reserved(name):
        raise ValueError(f"expected a name that no built-in has; got {name!r}")
    return name


def _import_extension(module: str, variable: str, name: str) -> Extension:
    """Pickles name this function."""
    found = getattr(importlib.import_module(module), variable, None)
    if not isinstance(found, Extension) or found.name != name:
        raise ImportError(
            f"expected {module}.{variable} to be the extension {name!r}, as it was when this was "
            f"pickled; got {found!r}"
        )
    return found
