"""The solvers "sgd" and "adam": scikit-learn's epochs, rate schedules and records."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from cmlp._base.checks import DivergenceError
from cmlp._training.stopping import Patience, run_rounds
from cmlp.sklearn._mapping import AUTOMATIC_BATCH

if TYPE_CHECKING:
    from cmlp._base.types import Array
    from cmlp._network import Network
    from cmlp.sklearn._problem import Problem

RandomState = int | np.random.RandomState | None
BatchSize = int | Literal["auto"]

SMALLEST_RATE, RATE_DIVISOR = 1e-6, 5  # of the "adaptive" schedule


class Descent(BaseEstimator, ABC):  # type: ignore[misc]
    """The part of an estimator that runs epochs on `network_`, and records them."""

    batch_size: BatchSize
    network_: Network
    t_: int
    best_loss_: float | None
    validation_scores_: list[float] | None
    best_validation_score_: float | None

    @abstractmethod
    def _validation_score(self, outputs: Array, held_out: Problem) -> float:
        """What `score` would give."""

    def _reported_loss(self, loss: float, problem: Problem) -> float:
        """The network's mean loss, as scikit-learn would state it."""
        return loss

    def _begin_records(self) -> None:
        """A warm start goes on from those that it has."""
        self.loss_curve_: list[float] = list(getattr(self, "loss_curve_", ()))
        scores = list(getattr(self, "validation_scores_", None) or ())
        if self.early_stopping:
            self.validation_scores_, self.best_loss_ = scores, None
            self.best_validation_score_ = max(scores, default=-np.inf)
        else:
            self.validation_scores_ = self.best_validation_score_ = None
            self.best_loss_ = min(self.loss_curve_, default=np.inf)

    def _descend(self, problem: Problem, random: np.random.RandomState) -> None:
        """Run epochs until the loss, or with early stopping the validation score, stalls."""
        network, patience, held_out = self.network_, self._patience(), None
        if self.early_stopping:
            problem, held_out = self._split(problem, random)
        self.n_iter_, best = 0, network.parameters

        def keep() -> None:
            nonlocal best
            best = network.parameters if held_out else best

        try:
            losses = self._epochs(problem, held_out, random if self.shuffle else None)
            if not run_rounds(losses, patience, keep, lambda _: self._adapt_or_stop(patience)):
                _warn(
                    f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) reached and the "
                    "optimization hasn't converged yet."
                )
        except KeyboardInterrupt:
            _warn("Training interrupted by user.", UserWarning)
        except DivergenceError:
            if not self.validation_scores_:
                raise
            self.validation_scores_.append(np.nan)
            network.reset_optimizer()
            _warn("Training diverged. The best epoch is kept.")
        if held_out:
            network.parameters = best

    def _epochs(
        self, problem: Problem, held_out: Problem | None, random: np.random.RandomState | None
    ) -> Iterator[float]:
        """Each one's loss or, with held-out rows, minus their score."""
        epochs = _Epochs(self.network_, problem, self._batch_rows(len(problem.y)))
        for _ in range(self.max_iter):
            penalty = epochs.penalty()
            self._record(epochs.run(random), problem, penalty)
            if held_out is None or self.validation_scores_ is None:
                yield self.loss_
                continue
            score = self._validation_score(self.network_.predict(held_out.X), held_out)
            self.validation_scores_.append(score)
            if self.verbose:
                print(f"Validation score: {score:f}")
            yield -score

    def _descend_once(self, problem: Problem, random_state: RandomState) -> None:
        """Its loss leaves out the penalty, which takes as long to sum as a row to learn."""
        rows, patience = len(problem.y), self._patience()
        if (batch := self._batch_rows(rows)) == rows:
            loss = _step(self.network_, problem)
        else:
            random = check_random_state(random_state) if self.shuffle else None
            loss = _Epochs(self.network_, problem, batch).run(random)
        self.n_iter_ = 0
        self._record(loss, problem)
        patience.note(self.loss_)
        self._adapt_or_stop(patience)

    def _batch_rows(self, rows: int) -> int:
        if self.batch_size == "auto":
            return rows if rows < AUTOMATIC_BATCH else AUTOMATIC_BATCH
        if self.batch_size > rows:
            too_large = "Got `batch_size` less than 1 or larger than sample size."
            _warn(f"{too_large} It is going to be clipped", UserWarning)
        return min(int(self.batch_size), rows)

    def _split(self, problem: Problem, random: np.random.RandomState) -> tuple[Problem, Problem]:
        """By scikit-learn's own function, so that a `random_state` holds out the same rows."""
        binary = self.out_activation_ == "logistic" and self.n_outputs_ == 1
        training, held_out = train_test_split(
            np.arange(len(problem.y)),
            test_size=self.validation_fraction,
            random_state=random,
            stratify=problem.y if binary else None,
        )
        if len(held_out) < 2:
            raise ValueError(
                "The validation set is too small. Increase 'validation_fraction' or the size of "
                "your dataset."
            )
        return problem.take(training), problem.take(held_out)

    def _record(self, loss: float, problem: Problem, penalty: float = 0) -> None:
        self.loss_ = self._reported_loss(loss, problem) + penalty
        self.n_iter_ += 1
        self.t_ += len(problem.y)
        self.loss_curve_.append(self.loss_)
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}")

    def _patience(self) -> Patience:
        """scikit-learn's rule, which goes on from call to call."""
        patience = Patience(self.n_iter_no_change + 1, tolerance=self.tol)
        patience.waited = self._stalled_epochs
        if self.best_loss_ is not None:
            patience.lowest = self.best_loss_
        elif self.best_validation_score_ is not None:
            patience.lowest = -self.best_validation_score_
        return patience

    def _adapt_or_stop(self, patience: Patience) -> bool:
        """Record the patience, set the next epoch's rate, and say whether training is over."""
        network, self._stalled_epochs = self.network_, patience.waited
        if self.early_stopping:
            self.best_validation_score_ = -patience.lowest
        else:
            self.best_loss_ = patience.lowest
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        if schedule == "invscaling":
            network.learning_rate = self.learning_rate_init / (self.t_ + 1) ** self.power_t
        if not patience.has_run_out():
            return False
        stop, action = True, "Stopping."
        if schedule == "adaptive" and network.learning_rate <= SMALLEST_RATE:
            action = "Learning rate too small. Stopping."
        elif schedule == "adaptive":
            network.learning_rate = rate = network.learning_rate / RATE_DIVISOR
            stop, action = False, f"Setting learning rate to {rate:f}"
            self._stalled_epochs = patience.waited = 0
        if self.verbose:
            watched = "Validation score" if self.early_stopping else "Training loss"
            print(
                f"{watched} did not improve more than tol={self.tol:f} for "
                f"{self.n_iter_no_change} consecutive epochs. {action}"
            )
        return stop


def _warn(message: str, kind: type[Warning] = ConvergenceWarning) -> None:
    warnings.warn(message, kind, stacklevel=3)


def _step(network: Network, batch: Problem) -> float:
    if (decay := batch.alpha / len(batch.y)) != network.weight_decay:
        batch.check_with(network)  # so that a refused batch changes nothing
        network.weight_decay = decay
    return network.step(batch.X, batch.y, sample_weight=batch.weights)


class _Epochs:
    """Passes over the rows. A short last batch is a step of its own, as its decay is larger."""

    def __init__(self, network: Network, problem: Problem, batch: int) -> None:
        self._network, self._problem, self._batch = network, problem, batch
        problem.check_with(network)
        self._order: Array = np.arange(len(problem.y))

    def run(self, random: np.random.RandomState | None) -> float:
        """The mean loss of one pass, in a new order if `random` is given."""
        network, problem, order = self._network, self._problem, self._order
        if random is not None:
            random.shuffle(order)
        whole = len(order) - len(order) % self._batch
        decay = network.weight_decay = problem.alpha / self._batch
        total = whole * network.partial_fit(
            problem.X,
            problem.y,
            batch_size=self._batch,
            sample_weight=problem.weights,
            rows=order[:whole],
        )
        if len(rest := order[whole:]):
            total += len(rest) * _step(network, problem.take(rest))
            network.weight_decay = decay
        return total / len(order)

    def penalty(self) -> float:
        """The L2 term at the present weights, per row: each batch pays it once."""
        rows = len(self._order)
        squares = sum(float(np.vdot(weights, weights)) for weights in self._network.weights)
        return self._problem.alpha / 2 * squares * -(-rows // self._batch) / rows
