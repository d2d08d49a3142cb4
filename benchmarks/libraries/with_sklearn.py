"""scikit-learn's `MLPClassifier` and `MLPRegressor`."""

from __future__ import annotations

from typing import Any

import numpy as np
import sklearn
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.data import Array
from benchmarks.libraries import Model
from benchmarks.task import MOMENTUM, Task

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)


class SklearnModel(Model):
    """Trains on many batches with each `partial_fit`, so that its input checks count for little."""

    version = sklearn.__version__

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.estimator = (MLPClassifier if task.classifies else MLPRegressor)(
            hidden_layer_sizes=task.shape[1:-1],
            activation=task.hidden,
            solver=task.optimizer.lower(),
            learning_rate_init=task.rate,
            momentum=MOMENTUM,
            nesterovs_momentum=False,
            alpha=0,
            batch_size=task.batch_size,
            shuffle=False,
        )
        self._set_initial_layers()

    def _set_initial_layers(self) -> None:
        """The arrays exist only after a first call."""
        first_batch = self.convert(*next(self.task.chunks(self.task.batch_size)))
        classes = {"classes": np.arange(self.task.shape[-1])} if self.task.classifies else {}
        self.estimator.partial_fit(*first_batch, **classes)
        for i, (w, b) in enumerate(self.task.initial_layers()):
            width = len(self.estimator.intercepts_[i])  # Two classes share one logistic output.
            self.estimator.coefs_[i][:] = w[:width].T
            self.estimator.intercepts_[i][:] = b[:width]
        del self.estimator._optimizer  # Forget the first call's momentum.

    @property
    def training_rows(self) -> int:
        return min(self.task.rows, 200 * self.task.batch_size)

    def convert(self, x: Array, y: Array) -> tuple[Any, Any]:
        return x, y.ravel()

    def train(self, x: Array, y: Array) -> None:
        self.estimator.partial_fit(x, y)

    def predict(self, x: Array) -> Array:
        predict = self.estimator.predict_proba if self.task.classifies else self.estimator.predict
        return np.reshape(predict(x), (len(x), -1))


MODEL = SklearnModel
