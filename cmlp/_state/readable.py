"""A network's properties. Training and the exports need these, but not `Network` itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cmlp._base.checks import integer, number, optional
from cmlp._base.frames import refuse_repeats
from cmlp._core import Core
from cmlp._settings import config
from cmlp._settings.sizes import Placed, plan, sizes_of
from cmlp._state.flat import assign, read_only, split
from cmlp._state.scaler import Scaler

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data

    Arrays = tuple[Array, ...]


class ReadableNetwork(Core):
    @property
    def parameters(self) -> Array:
        """A read-only copy of all parameters: layer by layer, W by rows, then b.

        Assigning to this, `weights` or `biases` checks and writes, and keeps the optimizer's state.
        They are in your units. So they are float64 where automatic scaling shifts a column, such as
        a timestamp, by more than float32 could hold.
        """
        return read_only(self._get_flat())

    @parameters.setter
    def parameters(self, flat: Data) -> None:
        self._set_flat(flat)

    @property
    def weights(self) -> Arrays:
        """Read-only copies of each layer's `(out, in)` matrix; a `Conv`'s are `(out, height, width,
        in)`, and a `Layer`'s are its parameters. A `LayerNorm`'s are its gains. A layer
        without parameters has no entry."""
        return split(self.parameters, self._plan())[0]

    @weights.setter
    def weights(self, arrays: Sequence[Data]) -> None:
        self._assign(0, arrays, "weights")

    @property
    def biases(self) -> Arrays:
        """Read-only copies of each layer's `(out,)` vector. A `Layer`'s is empty."""
        return split(self.parameters, self._plan())[1]

    @biases.setter
    def biases(self, arrays: Sequence[Data]) -> None:
        self._assign(1, arrays, "biases")

    def _plan(self) -> list[Placed]:
        return plan(self._describe())

    def _assign(self, part: int, arrays: Sequence[Data], name: str) -> None:
        flat = self._get_flat()
        assign(split(flat, self._plan())[part], arrays, name)
        self._set_flat(flat)

    @property
    def optimizer_state(self) -> dict[str, Array]:
        """Read-only copies, each like `parameters`: SGD's `"velocity"`, Adam's `"first_moment"`
        and `"second_moment"`, or an extension's `"slot_0"` and so on."""
        return {name: read_only(flat) for name, flat in self._get_slots().items()}

    @property
    def learning_rate(self) -> float:
        """The rate, as last assigned or as a schedule last made it. Halving it halves the steps.

        Assigning `None` restores SGD's default, and makes plain SGD adaptive.
        """
        return float(self._describe()["last_rate"])

    @learning_rate.setter
    def learning_rate(self, rate: float | None) -> None:
        self._set_learning_rate(optional(number)("learning_rate", rate))

    @property
    def weight_decay(self) -> float:
        """Settable between any two steps."""
        return self._get_weight_decay()

    @weight_decay.setter
    def weight_decay(self, decay: float) -> None:
        self._set_weight_decay(number("weight_decay", decay))

    @property
    def frozen_layers(self) -> int:
        """How many layers, from the first, get no update at all. Settable between any two steps."""
        return int(self._describe()["frozen_layers"])

    @frozen_layers.setter
    def frozen_layers(self, count: int) -> None:
        self._set_frozen_layers(integer("frozen_layers", count, 0, len(self.sizes) - 1))

    @property
    def threads(self) -> int | None:
        """The most threads to use, or `None` for as many as pay. Results do not depend on it."""
        threads: int | None = self._describe()["threads"]
        return threads

    @threads.setter
    def threads(self, count: int | None) -> None:
        self._set_threads(config.check_threads("threads", count) or 0)

    @property
    def scaler(self) -> Scaler | None:
        """A snapshot of the inputs' scaler, if one was named. Automatic scaling is invisible."""
        return self._named_scaler(targets=False)

    @property
    def target_scaler(self) -> Scaler | None:
        """A snapshot of the targets' scaler, with `scale_targets=True`."""
        return self._named_scaler(targets=True)

    def _named_scaler(self, targets: bool) -> Scaler | None:
        described = self._describe_scaler(targets)
        if described is None or described["kind"] == "auto":
            return None
        return Scaler(*(described[name] for name in Scaler._fields))

    @property
    def sizes(self) -> tuple[Any, ...]:
        """The inputs or their shape, then each layer: a dense one as its number of units."""
        return sizes_of(self._describe())

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The inputs' names, by which data frames are matched: those of the first one trained on.

        Assign names to set them, or `None` to forget them. After `grow`, the new inputs have none:
        they take a frame's other columns, in order.
        """
        return self._get_names() or None

    @feature_names.setter
    def feature_names(self, given: Iterable[str] | None) -> None:
        if isinstance(given, str) or not isinstance(given, Iterable | None):
            raise TypeError(f"expected feature_names to be a list of names; got {given!r}")
        names = () if given is None else tuple(map(str, given))
        inputs = self._describe()["inputs"]
        if given is not None and len(names) != inputs:
            raise ValueError(f"expected one feature name per input ({inputs}); got {len(names)}")
        refuse_repeats(names, "feature names")
        self._set_names(names)

    @property
    def activations(self) -> tuple[str, ...]:
        """The name of each layer's activation, the output's last. A pool's is linear."""
        return tuple(layer["activation"] for layer in self._describe()["layers"])

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments for a new, untrained network like this one."""
        return config.unflatten(self._describe())

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the parameters and of all results."""
        return np.dtype(str(self._describe()["dtype"]))

    @property
    def seed(self) -> int:
        """The seed that was given, or else the one that was drawn."""
        return int(self._describe()["seed"])

    @property
    def samples(self) -> int:
        """How many rows have been trained on, counting repeats."""
        return int(self._describe()["samples"])

    @property
    def epochs(self) -> int:
        """How many epochs `fit` has completed, over all calls."""
        return int(self._describe()["epochs"])
