"""`MLPRegressor`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import xlogy
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from cmlp._base.arrays import as_real_array, is_sparse
from cmlp.sklearn._base import Activations, BaseMLP
from cmlp.sklearn._descent import BatchSize, RandomState
from cmlp.sklearn._problem import Problem, plain_array

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data

OUTPUT_FOR_LOSS = {"squared_error": "identity", "poisson": "exp"}


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A replacement for `sklearn.neural_network.MLPRegressor`, which documents the rest.

    `activation`, `dropout` and `network_` are as in `cmlp.sklearn.MLPClassifier`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,
        "loss": [StrOptions(set(OUTPUT_FOR_LOSS))],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: Activations = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: BatchSize = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomState = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int | float = 10,
        max_fun: int = 15000,
        dropout: float | Sequence[float] = 0.0,
    ) -> None:
        self._store(locals())

    @available_if(BaseMLP._is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Make one pass over the rows."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: Data) -> Array:
        """The predictions: `(rows,)` for one output, and else `(rows, outputs)`."""
        outputs = self._outputs(X)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def _targets_for_fit(self, y: Data, fresh: bool) -> Array:
        targets = as_real_array(y.toarray() if is_sparse(y) else y, "y")
        if fresh:
            self.n_outputs_ = 1 if targets.ndim == 1 else targets.shape[1]
            self.out_activation_ = OUTPUT_FOR_LOSS[self.loss]
        return targets

    def _targets_for_partial_fit(self, y: Data, classes: None, fresh: bool) -> Array:
        return self._targets_for_fit(y, fresh)

    def _plain_targets(self, y: Data, classes: None) -> Array | None:
        targets, axes = plain_array(y), 1 if self.n_outputs_ == 1 else 2
        return targets if targets is not None and targets.ndim == axes else None

    def _validation_score(self, outputs: Array, held_out: Problem) -> float:
        return float(r2_score(held_out.y, outputs, sample_weight=held_out.weights))

    def _reported_loss(self, loss: float, problem: Problem) -> float:
        """Squared error is averaged over the outputs, and the Poisson loss is half the deviance."""
        if self.out_activation_ == "identity":
            return float(loss / self.n_outputs_)
        y = problem.y.reshape(len(problem.y), -1)
        constants = (xlogy(y, y, dtype=np.float64) - y).sum(1)
        weighted = constants if problem.weights is None else constants * problem.weights
        return loss + float(weighted.sum()) / len(y)
