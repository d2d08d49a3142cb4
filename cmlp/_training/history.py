"""What a call of `Network.fit` did, epoch by epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from cmlp._base.checks import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Reason = Literal["epochs", "patience", "plateau", "callback"]


@dataclass(repr=False)
class History:
    """The record of one call of `Network.fit`. Each list has one entry per epoch.

    Attributes:
        loss: The mean loss of the training passes, with dropout and while the weights moved.
        validation_loss: The loss on the validation data after the epoch; empty without any.
            A run that holds out rows by itself has none for its closing epochs, which use them.
        learning_rate: The epoch's rate.
        best_epoch: The index of the epoch that the network was put back to, if any.
        stopped_by: What ended the run: `"epochs"`, `"patience"`, `"callback"` or, when `fit`
            decided by itself, `"plateau"`. `None` while it goes on.
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    learning_rate: list[float] = field(default_factory=list)
    best_epoch: int | None = None
    stopped_by: Reason | None = None

    def _curves(self) -> dict[str, list[float]]:
        curves = {"loss": self.loss, "validation_loss": self.validation_loss}
        return {name: values for name, values in curves.items() if values}

    def __repr__(self) -> str:
        last = "".join(f", {name} {values[-1]:.4g}" for name, values in self._curves().items())
        reason = f", stopped by {self.stopped_by}" if self.stopped_by else ""
        return f"<History of {len(self.loss)} epochs{last}{reason}>"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the losses on `ax`, or on a new figure, and return the axes. Needs matplotlib."""
        if ax is None:
            ax = require("matplotlib.pyplot", "plot").subplots()[1]
        for name, values in self._curves().items():
            label = "training" if name == "loss" else "validation"
            ax.plot(range(1, len(values) + 1), values, label=label, marker="." * (len(values) < 30))
        if self.best_epoch is not None:
            ax.axvline(self.best_epoch + 1, color="grey", linestyle=":", label="best epoch")
        ax.set(xlabel="epoch", ylabel="loss")
        ax.locator_params(axis="x", integer=True)
        if self.loss:
            ax.legend()
        return ax
