"""`Network`, the interface. `step`, `predict` and their like are inherited straight from the
compiled `Core`, so that no Python stands between a sample and the C library."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal, overload

from cmlp._base.checks import flag, integer
from cmlp._settings import config
from cmlp._settings.extensions import Activation, Extension, Layer, Loss, Optimizer
from cmlp._settings.losses import Quantile
from cmlp._settings.optimizers import OPTIMIZERS, SGD, BuiltInOptimizer
from cmlp._settings.sizes import Size, check_own_layers
from cmlp._state.flat import split
from cmlp._state.readable import ReadableNetwork
from cmlp._training.fit import fit
from cmlp._training.history import History
from cmlp._training.pretrain import pretrain
from cmlp._training.run import Schedule

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cmlp._base.types import Array, Data

    Arrays = tuple[Array, ...]
    Path = str | os.PathLike[str]


class Network(ReadableNetwork):
    """A multi-layer perceptron.

    Args:
        sizes: The inputs, then the units of each layer. Two sizes make a linear or logistic model.
            It may start with an image's `(height, width)` or `(height, width, channels)`, and hold
            `Conv`, `MaxPool`, `AveragePool`, `LayerNorm` and `Layer`.
        hidden: `"relu"`, `"tanh"`, `"sigmoid"`, `"linear"`, `"leaky_relu"`, `"softplus"`,
            `"silu"` or an `Activation`; or a list, one per hidden `Conv` or dense layer.
        output: `"linear"`, `"softmax"`, `"exp"`, or anything that `hidden` takes.
        loss: `"squared_error"`, `"cross_entropy"`, `"absolute_error"`, `"huber"`, `"poisson"`,
            `"gamma"`, a `Quantile` or a `Loss`. By default cross-entropy for softmax and sigmoid,
            Poisson for exp, and otherwise squared error.
        optimizer: `SGD(...)`, `Adam(...)`, `AdamW(...)`, `Kalman(...)` or an `Optimizer`. By
            default `SGD()`.
        weight_decay: Adds this times each parameter to its gradient, except under `AdamW`.
        decay_biases: Whether the decay covers the biases too.
        dropout: The chance that a hidden unit is removed for a training sample; or a list, as
            for `hidden`.
        clip_norm: Scales a batch's gradient down to this length, before the decay is added.
        init: `"fan_in"`, `"glorot"` or `"he"`. By default the weights suit each layer, and the
            first biases spread the units' bends over the data.
        scale: Rescales the inputs inside the model: `"minmax"`, `"maxabs"`, `"standard"` or `None`.
            `"auto"` is invisible, and does nothing under plain SGD or an `Optimizer`.
        scale_targets: Standardises the targets of a linear output: `True`, `False` or `"auto"`,
            which is as above. Predictions keep your units.
        scale_window: Makes the scalers forget over about this many samples, and never freeze.
        missing: NaN in an input means unknown, and is not refused.
        replay: After an update from one sample, up to this many recent ones are learned again.
            Adaptive SGD does fewer while the stream drifts or the network overfits. `fit`,
            `backward` and mini-batches take no part.
        replay_window: How many samples are kept for that, and saved: by default 1,000.
        dtype: `"float32"` or `"float64"`.
        precision: `"bfloat16"` rounds the inputs of float32's large mini-batch products, on CPUs
            where that is faster.
        steady: No online step does the work of others: slower on the whole, but evenly so.
        seed: Fixes the initial weights, the shuffling and the dropout.
        threads: The most threads to use. By default, as the work, the CPU affinity and quota,
            and `OMP_NUM_THREADS` allow. Results do not depend on it.
    """

    __module__ = "cmlp"

    def __init__(
        self,
        sizes: Sequence[Size],
        *,
        hidden: str | Activation | Sequence[str | Activation] = "relu",
        output: str | Activation = "linear",
        loss: str | Quantile | Loss | None = None,
        optimizer: BuiltInOptimizer | Optimizer | None = None,
        weight_decay: float = 0.0,
        decay_biases: bool = True,
        dropout: float | Sequence[float] = 0.0,
        clip_norm: float | None = None,
        init: str | None = None,
        scale: str | None = "auto",
        scale_targets: bool | Literal["auto"] = "auto",
        scale_window: int | None = None,
        missing: bool = False,
        replay: int = 0,
        replay_window: int | None = None,
        dtype: DTypeLike = "float32",
        precision: str | None = None,
        steady: bool = False,
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._create(config.flatten(sizes, locals()))

    def __repr__(self) -> str:
        shown = [f", {k}={v!r}" for k, v in self.settings.items() if v != _DEFAULTS[k]]
        return f"{type(self).__name__}({list(self.sizes)}{''.join(shown)})"

    def __setattr__(self, name: str, value: object) -> None:
        """`net.dropout = 0.5` would otherwise be accepted, and do nothing."""
        if name in _FIXED_SETTINGS:
            raise AttributeError(
                f"{name} is fixed when a network is made: make a new one, and assign it this "
                "one's parameters. Only learning_rate, weight_decay, frozen_layers and threads "
                "can change"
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
        schedule: Schedule | None = None,
        callback: Callable[[Network, History], object] | None = None,
        progress: bool | None = None,
    ) -> History:
        """Train, going on from the present state.

        Without `epochs` and `patience` it decides when to stop. It holds out some rows until their
        loss stalls, and goes back to the best epoch. Unless those were `validation`, it closes on
        all the rows, for longer if their errors are not yet noise. On fewer rows than it has
        already learned from, it takes small steps, and only for a clear gain.

        Args:
            X: The inputs, one row per sample. An array is read in place, never copied.
            y: The targets: one value per output or, for softmax, a class index.
            epochs: How many or, with `patience`, the most. With `patience` alone, a run also ends
                once its last third has gained under 0.2%.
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
        return fit(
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

    def check(self, X: Data, y: Data, *, sample_weight: Data | None = None) -> None:
        """Raise the error that training on this data would be refused with, if any."""
        self._dataset(X, y, sample_weight, True)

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

        Fits the inputs' scaler as `fit` does, and clears the optimizer's state.

        Args:
            X: The inputs, one row per sample.
            epochs: For each layer.
            batch_size: As in `fit`.
            noise: The fraction of its inputs that an autoencoder is not shown.
            learning_rate: Of the Adam that trains the autoencoders.

        Returns:
            For each layer, the reconstruction loss of each epoch.
        """
        return pretrain(self, Network, X, epochs, batch_size, noise, learning_rate)

    def grow(self, inputs: int = 0, outputs: int = 0) -> None:
        """Append inputs and outputs with zero weights, keeping all that was learned.

        A frozen scaler that gains columns goes back to running, so that it learns those too.
        New inputs have no names until a data frame brings them.
        """
        self._grow(integer("inputs", inputs, 0), integer("outputs", outputs, 0))

    # ---- Looking inside

    def transform(self, X: Data, layer: int = -1) -> Array:
        """A hidden layer's activations, the learned features. 0 is the first and -1 the last."""
        hidden = self._plan()[:-1]
        if not hidden:
            raise ValueError(f"expected a hidden layer to look at; got sizes {list(self.sizes)}")
        index = integer("layer", layer, -len(hidden), len(hidden) - 1) % len(hidden)
        flat = self._transform(X, 1 + index)
        return flat.reshape(*flat.shape[:-1], *hidden[index].outputs)

    @overload
    def loss(
        self,
        X: Data,
        y: Data,
        *,
        sample_weight: Data | None = None,
        per_row: Literal[False] = False,
    ) -> float: ...
    @overload
    def loss(
        self, X: Data, y: Data, *, sample_weight: Data | None = None, per_row: Literal[True]
    ) -> Array: ...
    def loss(
        self, X: Data, y: Data, *, sample_weight: Data | None = None, per_row: bool = False
    ) -> float | Array:
        """The mean loss over the rows, or if `per_row` each row's, without dropout or decay.

        It is in your units, or with `scale_targets=True` in scaled ones.
        """
        data = self._dataset(X, y, sample_weight, False)
        if flag("per_row", per_row):
            return self._row_losses(data)
        return self._evaluate(data, False)[0]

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
        gradient = self.loss_and_gradient(X, y, sample_weight=sample_weight)[1]
        return gradient if flag("flat", flat) else split(gradient, self._plan())

    def loss_and_gradient(
        self, X: Data, y: Data, *, sample_weight: Data | None = None
    ) -> tuple[float, Array]:
        """`loss` and its flat gradient from one pass, as `scipy.optimize.minimize` takes them."""
        return self._evaluate(self._dataset(X, y, sample_weight, False), True)

    def input_gradient(self, X: Data, output: int = 0) -> Array:
        """How one output changes with each input, in your units. Shaped like a dense `X`."""
        outputs = self.sizes[-1]
        return self._input_gradient(X, integer("output", output, -outputs, outputs - 1) % outputs)

    # ---- Saving and exporting

    def save(self, path: Path) -> None:
        """Write everything to a file, atomically. `cmlp.load` resumes training exactly."""
        self._save(os.fsdecode(path))

    def __reduce__(self) -> tuple[Any, ...]:
        saved = type(self), self._to_bytes(), self._extensions
        return _rebuild, saved, self.__getstate__()

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes or {})
        for name, value in slots.items():
            setattr(self, name, value)
        # In 0.1.0 this name was free for an attribute of the user's, which the property now hides.
        if "feature_names" in vars(self):
            with suppress(TypeError, ValueError):
                self.feature_names = vars(self)["feature_names"]
                del vars(self)["feature_names"]

    def export_c(self, path: Path, name: str, *, quantize: Data | None = None) -> None:
        """Write a C99 file that defines `void NAME_predict(const float *x, float *y)`.

        It holds the weights and scalers, and needs only `<math.h>`. A header is written beside it.
        For float64 it takes `double`, and so does `x` if a column needs that, as timestamps do.

        Args:
            path: The file to write.
            name: The prefix of every name in it.
            quantize: Rows that span your data, for chips without floating point. The weights
                then have 8 bits, and `NAME_predict_int` takes and gives integers.
        """
        from cmlp._export.c import export_c
        from cmlp._export.snapshot import take_snapshot

        if quantize is not None:
            try:
                self.predict(quantize)
            except (TypeError, ValueError) as error:
                raise type(error)(f"expected quantize to be rows of inputs: {error}") from None
        export_c(take_snapshot(self), os.fsdecode(path), name, quantize)

    def export_onnx(self, path: Path) -> None:
        """Write an ONNX graph of `predict`, scalers included. Needs the onnx package."""
        from cmlp._export.onnx import export_onnx
        from cmlp._export.snapshot import take_snapshot

        export_onnx(take_snapshot(self), os.fsdecode(path))


_DEFAULTS = {**(Network.__init__.__kwdefaults__ or {}), "optimizer": SGD()}
_ASSIGNABLE = {"learning_rate", "weight_decay", "threads"}
_OF_OPTIMIZERS = {field.name for kind in OPTIMIZERS.values() for field in fields(kind)}
_FIXED_SETTINGS = {*_DEFAULTS, *_OF_OPTIMIZERS} - _ASSIGNABLE


def _rebuild(
    kind: type[Network], source: bytes | str, extensions: tuple[Extension, ...]
) -> Network:
    """Pickles name this function, so it cannot move."""
    network = kind.__new__(kind)
    network._load(source, extensions)
    if extensions:
        check_own_layers(network._describe())
    return network


def load(
    path: Path, *, extensions: Iterable[Activation | Layer | Loss | Optimizer] = ()
) -> Network:
    """Read a network that `Network.save`, or C's `cmlp_save`, wrote. This runs no code from it.

    Args:
        path: The file.
        extensions: Each `Activation`, `Layer`, `Loss` and `Optimizer` that it was made with.
    """
    given = tuple(extensions)
    for extension in given:
        if not isinstance(extension, Extension):
            raise TypeError(f"expected an Activation, Layer, Loss or Optimizer; got {extension!r}")
    return _rebuild(Network, os.fsdecode(path), given)
