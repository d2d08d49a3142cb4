"""What the classifier and the regressor share: the ways into training and prediction."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn import neural_network
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from cmlp._base.arrays import is_sparse
from cmlp._base.checks import DivergenceError
from cmlp._settings.config import ACTIVATIONS
from cmlp._settings.extensions import Activation
from cmlp.sklearn._descent import Descent
from cmlp.sklearn._lbfgs import run_lbfgs
from cmlp.sklearn._mapping import OUR_NAMES, build_network, draw_parameters
from cmlp.sklearn._problem import Problem, plain_array

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data

Activations = str | Activation | Sequence[str | Activation]

HIDDEN_ACTIVATIONS = {*OUR_NAMES, *ACTIVATIONS} - {"softmax", "exp"}
RECORDS = ("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_")


class BaseMLP(Descent):
    """A `Network` behind scikit-learn's interface.

    scikit-learn's validation takes far longer than one row's arithmetic. So once an estimator is
    fitted, plain arrays go straight to the network, which checks them too. Whatever it refuses
    then takes the long way, to get scikit-learn's own error.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **neural_network.MLPClassifier._parameter_constraints,
        "activation": [StrOptions(HIDDEN_ACTIVATIONS), Activation, list, tuple],
        "dropout": [Interval(Real, 0, 1, closed="left"), list, tuple],
    }

    _takes_plain_arrays = False  # fitted, and with no feature names to check
    _can_resume = False  # the network has the optimizer, and the records, that partial_fit needs

    def _store(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return "network_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # ---- The weights

    @property
    def coefs_(self) -> tuple[Array, ...]:
        """Read-only copies of each layer's `(in, out)` weights. Assign to this to change them."""
        return tuple(weights.T for weights in self.network_.weights)

    @coefs_.setter
    def coefs_(self, arrays: Sequence[Data]) -> None:
        self.network_.weights = [np.transpose(coefs) for coefs in arrays]

    @property
    def intercepts_(self) -> tuple[Array, ...]:
        """Read-only copies of each layer's biases. Assign to this to change them."""
        return self.network_.biases

    @intercepts_.setter
    def intercepts_(self, arrays: Sequence[Data]) -> None:
        self.network_.biases = arrays

    # ---- Training

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Train from new weights or, with `warm_start`, from the present ones.

        If this fails, the estimator is left as it was.
        """
        self._validate_params()
        fresh = not (self.warm_start and self.__sklearn_is_fitted__())
        with self._undone_on_error():
            X, y = self._validate(X, y, fresh)
            problem = self._pose(X, self._targets_for_fit(y, fresh), sample_weight)
            random = check_random_state(self.random_state)
            self._prepare_network(X, random, fresh)
            if self.solver == "lbfgs":
                self._minimise(problem)
            else:
                self._descend(problem, random)
        return self

    def _minimise(self, problem: Problem) -> None:
        limits = {"maxfun": self.max_fun, "maxiter": self.max_iter, "gtol": self.tol}
        result, loss, penalty = run_lbfgs(self.network_, problem, **limits)
        self.n_iter_ = min(result.nit, self.max_iter)
        self.loss_ = self._reported_loss(loss, problem) + penalty
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}. {result.message}")

    def _partial_fit(self, X: Data, y: Data, sample_weight: Data | None, classes: Data) -> Self:
        if not self._can_resume:
            self._validate_params()
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        if self._can_resume and (rows := self._plain_rows(X)) is not None:
            targets = self._plain_targets(y, classes)
            if targets is not None and len(targets) == len(rows):
                try:
                    self._descend_once(self._pose(rows, targets, sample_weight), self.random_state)
                    return self
                except ValueError:
                    pass
                except DivergenceError as error:
                    raise _diverged() from error
        fresh = not self.__sklearn_is_fitted__()
        with self._undone_on_error():
            X, y = self._validate(X, y, fresh)
            problem = self._pose(X, self._targets_for_partial_fit(y, classes, fresh), sample_weight)
            random = self.random_state
            if not self._can_resume:
                random = check_random_state(random)
                self._prepare_network(X, random, fresh)
            self._descend_once(problem, random)
        return self

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError(
                "partial_fit is only available for stochastic optimizers. lbfgs is not stochastic."
            )
        return True

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException as error:
            self.__dict__ = before
            if isinstance(error, DivergenceError):
                raise _diverged() from error
            raise

    def _validate(self, X: Data, y: Data, fresh: bool) -> tuple[Data, Data]:
        X, y = validate_data(
            self,
            X,
            y,
            reset=fresh,
            accept_sparse="csr",
            dtype=(np.float64, np.float32),
            order="C",
            multi_output=True,
        )
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y.toarray() if is_sparse(y) else y, warn=True)
        return X, y

    def _pose(self, X: Data, targets: Array, sample_weight: Data | None) -> Problem:
        problem = Problem(X, targets, None, self.alpha)
        if sample_weight is not None:
            problem.normalise(sample_weight)
        return problem

    def _prepare_network(self, X: Data, random: np.random.RandomState, fresh: bool) -> None:
        """Make a network with a new optimizer. Unless `fresh`, it keeps the present weights."""
        sizes = [X.shape[1], *self._hidden_sizes(), self.n_outputs_]
        previous = None if fresh else self.network_
        if previous and list(previous.sizes) != sizes:
            raise ValueError(f"expected the fitted sizes {list(previous.sizes)}; got {sizes}")
        drops = np.any(self.dropout)
        if drops and self.solver == "lbfgs":
            raise ValueError(f"expected no dropout with solver='lbfgs'; got {self.dropout}")
        # Drawn only for dropout, so that otherwise the draws stay in step with scikit-learn's.
        seed = int(random.randint(2**31 - 1)) if drops else 0
        dtype = previous.dtype if previous else X.dtype
        network = self.network_ = build_network(self, sizes, dtype, dropout=self.dropout, seed=seed)
        if previous:
            network.parameters, network.frozen_layers = previous.parameters, previous.frozen_layers
        else:
            draw_parameters(network, self.activation, random)
            self.n_layers_, self.t_, self._stalled_epochs = len(sizes), 0, 0
            for name in RECORDS:
                self.__dict__.pop(name, None)
        if self.solver != "lbfgs":
            self._begin_records()
        self._can_resume = self.solver != "lbfgs" and not self.early_stopping
        self._takes_plain_arrays = not hasattr(self, "feature_names_in_")

    def _hidden_sizes(self) -> list[int]:
        given = self.hidden_layer_sizes
        sizes = list(given) if np.iterable(given) else [given]
        if any(size <= 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be > 0, got {sizes}.")
        return sizes

    # ---- Prediction

    def _plain_rows(self, X: Data) -> Array | None:
        rows = plain_array(X) if self._takes_plain_arrays else None
        return rows if rows is not None and rows.ndim == 2 and len(rows) else None

    def _outputs(self, X: Data) -> Array:
        """The network's outputs, `(rows, n_outputs_)`."""
        if (rows := self._plain_rows(X)) is not None:
            try:
                return self.network_.predict(rows)
            except ValueError:
                pass
        rows = self._validated(X)
        return self.network_.predict(rows)

    def _validated(self, X: Data) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", reset=False)

    # ---- What differs between the two

    @abstractmethod
    def _targets_for_fit(self, y: Data, fresh: bool) -> Array:
        """The network's targets for a validated y. Sets `n_outputs_` and `out_activation_`."""

    @abstractmethod
    def _targets_for_partial_fit(self, y: Data, classes: Data, fresh: bool) -> Array:
        """The same, for a y that need not hold every class."""

    @abstractmethod
    def _plain_targets(self, y: Data, classes: Data) -> Array | None:
        """The targets, or None if y or `classes` needs scikit-learn's validation."""


def _diverged() -> ValueError:
    """scikit-learn's callers expect a ValueError."""
    return ValueError(
        "Solver produced non-finite parameter weights. The input data may contain large values "
        "and need to be preprocessed, or learning_rate_init may be too high."
    )
