"""`MLPClassifier`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from cmlp.sklearn._base import Activations, BaseMLP
from cmlp.sklearn._descent import BatchSize, RandomState
from cmlp.sklearn._labels import Labels

if TYPE_CHECKING:
    from cmlp._base.types import Array, Data
    from cmlp.sklearn._problem import Problem


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A replacement for `sklearn.neural_network.MLPClassifier`, which documents the rest.

    Args:
        activation: Also any hidden activation of a `Network`, or a list, one per hidden layer.
        dropout: The chance that a hidden unit is removed for a training sample; or a list, one per
            hidden layer.
        class_weight: `{label: weight}`, or `"balanced"` to give the classes equal totals.

    Attributes:
        network_: The `cmlp.Network` that is trained.
    """

    loss = "log_loss"
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }

    def __init__(
        self,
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
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(BaseMLP._is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data | None = None, classes: Data | None = None
    ) -> Self:
        """Make one pass over the rows. The first call needs `classes`: all that will ever come."""
        if self.class_weight == "balanced":
            raise ValueError(
                "expected class_weight to be a dict for partial_fit, which sees only some of the "
                "labels; got 'balanced'. sklearn.utils.compute_class_weight gives the weights"
            )
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Data) -> Data:
        """Each row's class or, for multilabel data, a 0 or 1 for each label."""
        outputs = self._outputs(X)
        return self._labels.decode(self._labels.decide(outputs))

    def predict_proba(self, X: Data) -> Array:
        """The probabilities, `(rows, classes)`, in the order of `classes_`."""
        outputs = self._outputs(X)
        return np.concatenate((1 - outputs, outputs), 1) if self.n_outputs_ == 1 else outputs

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`, also where that rounds to 0."""
        rows = self._validated(X)
        logs = self.network_.predict_log_proba(rows)
        if self.n_outputs_ > 1:
            return logs
        # The cross-entropy of a target of 0 is -log(1 - p).
        losses = self.network_.loss(rows, np.zeros_like(logs), per_row=True)
        return np.column_stack((-losses, logs))

    def _adopt(self, labels: Labels) -> None:
        self._labels, self.classes_ = labels, labels.classes
        self.n_outputs_, self.out_activation_ = labels.outputs, labels.activation

    def _targets_for_fit(self, y: Data, fresh: bool) -> Array:
        if fresh:
            self._adopt(Labels(y))
        elif not self._labels.are(found := unique_labels(y)):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {found}"
            )
        return self._labels.encode(y)

    def _targets_for_partial_fit(self, y: Data, classes: Data, fresh: bool) -> Array:
        if fresh and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if fresh:
            self._adopt(Labels(y if type_of_target(y).startswith("multilabel") else classes))
        elif classes is not None and not self._labels.are(unique_labels(classes)):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {self.classes_!r}"
            )
        return self._labels.encode(y)

    def _plain_targets(self, y: Data, classes: Data) -> Array | None:
        labels = self._labels
        return labels.encode_plain(y) if classes is None or labels.are(classes) else None

    def _pose(self, X: Data, targets: Array, sample_weight: Data | None) -> Problem:
        """Class weights come after the normalising, which would cancel them for a single row."""
        problem = BaseMLP._pose(self, X, targets, sample_weight)
        if self.class_weight is not None:
            by_class = self._labels.weigh(self.class_weight, targets, problem.weights)
            problem.weights = by_class if problem.weights is None else by_class * problem.weights
        return problem

    def _validation_score(self, outputs: Array, held_out: Problem) -> float:
        right = self._labels.decide(outputs) == held_out.y
        return float(np.average(right.reshape(len(right), -1).all(1), weights=held_out.weights))
