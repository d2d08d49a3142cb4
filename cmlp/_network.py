"""`Network`, the interface. `step`, `partial_fit` and `predict` are inherited straight from the
compiled `Core`, so that no Python stands between a sample and the C library."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from cmlp import _fit, _flat, _pretrain, _settings
from cmlp._checks import flag, integer, number, optional_number
from cmlp._core import Core
from cmlp._extensions import Activation, Extension, Loss, Optimizer
from cmlp._history import History
from cmlp._optimizers import SGD, Adam
from cmlp._scaler import Scaler

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cmlp._typing import Array, Data

    Arrays = tuple[Array, ...]
    Path = str | os.PathLike[str]


class Network(Core):
    """A multi-layer perceptron.

    Args:
        sizes: The inputs, then the units of each layer. Two sizes make a linear or logistic model.
        hidden: `"relu"`, `"tanh"`, `"sigmoid"`, `"linear"`, `"leaky_relu"`, `"softplus"`,
            `"silu"` or an `Activation`; or a list, one per hidden layer.
        output: `"linear"`, `"softmax"`, `"exp"`, or anything that `hidden` takes.
        loss: `"squared_error"`, `"cross_entropy"`, `"absolute_error"`, `"huber"`, `"poisson"` or
            a `Loss`. By default cross-entropy for softmax and sigmoid, Poisson for exp, and
            otherwise squared error.
        optimizer: `SGD(...)`, `Adam(...)` or an `Optimizer`. By default `SGD()`.
        weight_decay: Adds this times each parameter to its gradient.
        decay_biases: Whether the decay covers the biases too.
        dropout: The chance that a hidden unit is removed for a training sample; or a list, one per
            hidden layer.
        clip_norm: Scales a batch's gradient down to this length, before the decay is added.
        init: `"fan_in"`, `"glorot"` or `"he"`. By default He for rectifiers, and else Glorot.
        scale: Rescales the inputs inside the model: `"minmax"`, `"maxabs"` or `"standard"`.
        scale_targets: Standardises the targets of a linear output. Predictions keep your units.
        scale_window: Makes the scalers forget over about this many samples, and never freeze.
        dtype: `"float32"` or `"float64"`.
        seed: Fixes the initial weights, the shuffling and the dropout.
        threads: The most threads to use. By default, as the work, the CPU affinity and
            `OMP_NUM_THREADS` allow. Results do not depend on it.
    """

    __module__ = "cmlp"

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        hidden: str | Activation | Sequence[str | Activation] = "relu",
        output: str | Activation = "linear",
        loss: str | Loss | None = None,
        optimizer: SGD | Adam | Optimizer | None = None,
        weight_decay: float = 0.0,
        decay_biases: bool = True,
        dropout: float | Sequence[float] = 0.0,
        clip_norm: float | None = None,
        init: str | None = None,
        scale: str | None = None,
        scale_targets: bool = False,
        scale_window: int | None = None,
        dtype: DTypeLike = "float32",
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._create(_settings.flatten(sizes, locals()))

    def __repr__(self) -> str:
        shown = [f", {k}={v!r}" for k, v in self.settings.items() if v != _DEFAULTS[k]]
        return f"{type(self).__name__}({list(self.sizes)}{''.join(shown)})"

    def __setattr__(self, name: str, value: object) -> None:
        """`net.dropout = 0.5` would otherwise be accepted, and do nothing."""
        if name in _FIXED_SETTINGS:
            raise AttributeError(
                f"{name} is fixed when a network is made: make a new one, and assign it this "
                "one's parameters. Only learning_rate, weight_decay and frozen_layers can change"
            )
        super().__setattr__(name, value)

    # ---- Training

    def fit(
        self,
        X: Data,
        y: Data,
        *,
        epochs: int | None = None,
        batch_size: int | Literal["full"] = 32,
        shuffle: bool = True,
        sample_weight: Data | None = None,
        validation: float | tuple[Data, ...] | None = None,
        patience: int | None = None,
        schedule: _fit.Schedule | None = None,
        callback: Callable[[Network, History], object] | None = None,
        progress: bool | None = None,
    ) -> History:
        """Train for some epochs, going on from the present state.

        Args:
            X: The inputs, one row per sample. They are read in place, never copied.
            y: The targets: one value per output or, for softmax, a class index.
            epochs: By default enough for 5,000 updates and 160,000 samples, but from 10 to 2,000.
            batch_size: 1 is online, and `"full"` is batch descent.
            shuffle: Whether each epoch takes the rows in a new order.
            sample_weight: One per row or, except with softmax, one per output.
            validation: `(X, y)`, `(X, y, sample_weight)`, or the fraction of rows to hold out.
            patience: Stop after this many epochs without a lower loss (on the validation data, if
                any). A run that does not raise ends back at the best epoch, optimizer included.
            schedule: Multiplies the rate: a `StepDecay`, `CosineDecay` or `PlateauDecay`, or any
                function of the epoch, which counts from 0 over the network's whole life. It is
                asked before each epoch, so if it fails the earlier epochs stand.
            callback: Called as `callback(network, history)` after each epoch. A true result stops.
            progress: Whether to show a bar (needs tqdm). By default, only once a run in a terminal
                or notebook has taken a second.
        """
        return _fit.fit(
            self,
            self._dataset(X, y, sample_weight, True),
            epochs=epochs,
            batch_size=batch_size,
            shuffle=shuffle,
            validation=validation,
            patience=patience,
            schedule=schedule,
            callback=callback,
            progress=progress,
        )

    def pretrain(
        self,
        X: Data,
        *,
        epochs: int = 10,
        batch_size: int | Literal["full"] = 32,
        noise: float = 0.2,
        learning_rate: float = 0.001,
    ) -> list[list[float]]:
        """Train each unfrozen hidden layer in turn as a denoising autoencoder, without labels.

        Fills an empty input scaler, and clears the optimizer's state.

        Args:
            X: The inputs, one row per sample.
            epochs: For each layer.
            batch_size: As in `fit`.
            noise: The fraction of its inputs that an autoencoder is not shown.
            learning_rate: Of the Adam that trains the autoencoders.

        Returns:
            For each layer, the reconstruction loss of each epoch.
        """
        return _pretrain.pretrain(self, X, epochs, batch_size, noise, learning_rate)

    def grow(self, inputs: int = 0, outputs: int = 0) -> None:
        """Append inputs and outputs with zero weights, keeping all that was learned.

        A frozen scaler that gains columns goes back to running, so that it learns those too.
        """
        self._grow(integer("inputs", inputs, 0), integer("outputs", outputs, 0))

    # ---- Looking inside

    def transform(self, X: Data, layer: int = -1) -> Array:
        """A hidden layer's activations, the learned features. 0 is the first and -1 the last."""
        hidden = len(self.sizes) - 2
        if hidden == 0:
            raise ValueError(f"expected a hidden layer to look at; got sizes {list(self.sizes)}")
        return self._transform(X, 1 + integer("layer", layer, -hidden, hidden - 1) % hidden)

    def loss(self, X: Data, y: Data, *, sample_weight: Data | None = None) -> float:
        """The mean loss over the rows, without dropout or decay, in scaled units."""
        return self._evaluate(self._dataset(X, y, sample_weight, False), False)[0]

    @overload
    def gradients(
        self, X: Data, y: Data, *, sample_weight: Data | None = None, flat: Literal[False] = False
    ) -> tuple[Arrays, Arrays]: ...
    @overload
    def gradients(
        self, X: Data, y: Data, *, sample_weight: Data | None = None, flat: Literal[True]
    ) -> Array: ...
    def gradients(
        self, X: Data, y: Data, *, sample_weight: Data | None = None, flat: bool = False
    ) -> tuple[Arrays, Arrays] | Array:
        """The gradient of `loss`: `(weight_grads, bias_grads)`, or if `flat` like `parameters`."""
        gradient = self._evaluate(self._dataset(X, y, sample_weight, False), True)[1]
        return gradient if flag("flat", flat) else _flat.split(gradient, self.sizes)

    def input_gradient(self, X: Data, output: int = 0) -> Array:
        """How one output changes with each input, in your units. Shaped like a dense `X`."""
        outputs = self.sizes[-1]
        return self._input_gradient(X, integer("output", output, -outputs, outputs - 1) % outputs)

    # ---- State

    @property
    def parameters(self) -> Array:
        """A read-only copy of all parameters: layer by layer, W by rows, then b.

        Assigning to this, `weights` or `biases` checks and writes, and keeps the optimizer's state.
        """
        return _flat.read_only(self._get_flat())

    @parameters.setter
    def parameters(self, flat: Data) -> None:
        self._set_flat(flat)

    @property
    def weights(self) -> Arrays:
        """Read-only copies of each layer's `(out, in)` matrix."""
        return _flat.split(self.parameters, self.sizes)[0]

    @weights.setter
    def weights(self, arrays: Sequence[Data]) -> None:
        self._assign(0, arrays, "weights")

    @property
    def biases(self) -> Arrays:
        """Read-only copies of each layer's `(out,)` vector."""
        return _flat.split(self.parameters, self.sizes)[1]

    @biases.setter
    def biases(self, arrays: Sequence[Data]) -> None:
        self._assign(1, arrays, "biases")

    def _assign(self, part: int, arrays: Sequence[Data], name: str) -> None:
        flat = self._get_flat()
        _flat.assign(_flat.split(flat, self.sizes)[part], arrays, name)
        self._set_flat(flat)

    @property
    def optimizer_state(self) -> dict[str, Array]:
        """Read-only copies, each like `parameters`: SGD's `"velocity"`, Adam's `"first_moment"`
        and `"second_moment"`, or an extension's `"slot_0"` and so on."""
        described = self._describe()
        builtin = {"sgd": ["velocity"], "adam": ["first_moment", "second_moment"]}
        slots = range(described["slots"])
        names = builtin.get(described["optimizer"], [f"slot_{slot}" for slot in slots])
        return {names[slot]: _flat.read_only(self._get_flat(slot)) for slot in slots}

    @property
    def learning_rate(self) -> float | None:
        """The last rate used or assigned; `None` until an automatic rate is first chosen.

        Assigning a number fixes it, and assigning `None` makes SGD's automatic again.
        """
        return self._describe()["last_rate"]

    @learning_rate.setter
    def learning_rate(self, rate: float | None) -> None:
        self._set_learning_rate(optional_number("learning_rate", rate))

    @property
    def weight_decay(self) -> float:
        """Settable between any two steps."""
        return self._describe()["weight_decay"]

    @weight_decay.setter
    def weight_decay(self, decay: float) -> None:
        self._set_weight_decay(number("weight_decay", decay))

    @property
    def frozen_layers(self) -> int:
        """How many layers, from the first, get no update at all. Settable between any two steps."""
        return self._describe()["frozen_layers"]

    @frozen_layers.setter
    def frozen_layers(self, count: int) -> None:
        self._set_frozen_layers(integer("frozen_layers", count, 0, len(self.sizes) - 1))

    @property
    def scaler(self) -> Scaler | None:
        """A snapshot of the inputs' scaler, if there is one."""
        described = self._describe_scaler(False)
        return None if described is None else Scaler(**described)

    @property
    def target_scaler(self) -> Scaler | None:
        """A snapshot of the targets' scaler, if there is one."""
        described = self._describe_scaler(True)
        return None if described is None else Scaler(**described)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The inputs, then the units of each layer."""
        return self._describe()["sizes"]

    @property
    def activations(self) -> tuple[str, ...]:
        """The name of each layer's activation, the output's last."""
        return self._describe()["activations"]

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments for a new, untrained network like this one."""
        return _settings.unflatten(self._describe(), self._extensions)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the parameters and of all results."""
        return np.dtype(self._describe()["dtype"])

    @property
    def seed(self) -> int:
        """The seed that was given, or else the one that was drawn."""
        return self._describe()["seed"]

    @property
    def samples(self) -> int:
        """How many rows have been trained on, counting repeats."""
        return self._describe()["samples"]

    @property
    def epochs(self) -> int:
        """How many epochs `fit` has completed, over all calls."""
        return self._describe()["epochs"]

    # ---- Saving and exporting

    def save(self, path: Path) -> None:
        """Write everything to a file, atomically. `cmlp.load` resumes training exactly."""
        self._save(os.fsdecode(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._to_bytes(), self._extensions), vars(self) or None

    def export_c(self, path: Path, name: str) -> None:
        """Write one C99 file that defines `void NAME_predict(const float *x, float *y)`.

        It holds the weights and scalers, and needs only `<math.h>`. For float64, it takes `double`.
        """
        from cmlp._export_c import export_c

        export_c(self, path, name)

    def export_onnx(self, path: Path) -> None:
        """Write an ONNX graph of `predict`, scalers included. Needs the onnx package."""
        from cmlp._export_onnx import export_onnx

        export_onnx(self, path)


_DEFAULTS = {**(Network.__init__.__kwdefaults__ or {}), "optimizer": SGD()}
_FIXED_SETTINGS = {*_DEFAULTS, *vars(SGD()), *vars(Adam())} - {"learning_rate", "weight_decay"}


def _rebuild(
    kind: type[Network], source: bytes | str, extensions: tuple[Extension, ...]
) -> Network:
    """Pickles name this function, so it cannot move."""
    network = kind.__new__(kind)
    network._load(source, extensions)
    return network


def load(path: Path, *, extensions: Iterable[Activation | Loss | Optimizer] = ()) -> Network:
    """Read a network that `Network.save`, or C's `cmlp_save`, wrote. This runs no code from it.

    Args:
        path: The file.
        extensions: Each `Activation`, `Loss` and `Optimizer` that the network was made with.
    """
    given = tuple(extensions)
    for extension in given:
        if not isinstance(extension, Extension):
            raise TypeError(f"expected an Activation, Loss or Optimizer; got {extension!r}")
    return _rebuild(Network, os.fsdecode(path), given)
