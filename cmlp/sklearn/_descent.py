"""The solvers "sgd" and "adam": scikit-learn's epochs, rate schedules and rules for stopping."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from cmlp._base.checks import DivergenceError
from cmlp.sklearn._mapping import AUTOMATIC_BATCH

if TYPE_CHECKING:
    from cmlp._base.types import Array
    from cmlp._network import Network
    from cmlp.sklearn._base import BaseMLP, RandomState
    from cmlp.sklearn._problem import Problem

SMALLEST_RATE, RATE_DIVISOR = 1e-6, 5  # of the "adaptive" schedule


def begin_records(mlp: BaseMLP) -> None:
    """Set up the attributes that the epochs fill in. A warm start goes on from those it has."""
    mlp.loss_curve_ = list(getattr(mlp, "loss_curve_", ()))
    scores = getattr(mlp, "validation_scores_", None)
    if not mlp.early_stopping:
        mlp.validation_scores_ = mlp.best_validation_score_ = None
        mlp.best_loss_ = min(mlp.loss_curve_, default=np.inf)
    else:
        mlp.validation_scores_, mlp.best_loss_ = list(scores or ()), None
        mlp.best_validation_score_ = max([-np.inf, *mlp.validation_scores_])


def descend(mlp: BaseMLP, problem: Problem, random: np.random.RandomState) -> None:
    """Run epochs until the loss, or with early stopping the validation score, stalls."""
    network, held_out = mlp.network_, None
    if mlp.early_stopping:
        problem, held_out = _split(mlp, problem, random)
    epochs = _Epochs(network, problem, _batch_rows(mlp, len(problem.y)))
    best = None if held_out is None else network.parameters
    mlp.n_iter_ = 0
    try:
        while mlp.n_iter_ < mlp.max_iter:
            penalty = epochs.penalty()
            loss = epochs.run(random if mlp.shuffle else None)
            _record(mlp, mlp._reported_loss(loss, problem) + penalty, len(problem.y))
            if held_out is None:
                _watch_loss(mlp)
            elif _watch_score(mlp, held_out):
                best = network.parameters
            if _adapt_or_stop(mlp):
                break
        else:
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({mlp.max_iter}) reached and the "
                "optimization hasn't converged yet.",
                ConvergenceWarning,
                stacklevel=2,
            )
    except KeyboardInterrupt:
        warnings.warn("Training interrupted by user.", stacklevel=2)
    except DivergenceError:
        if not mlp.validation_scores_:
            raise
        mlp.validation_scores_.append(np.nan)
        network.reset_optimizer()
        warnings.warn(
            "Training diverged. The best epoch is kept.", ConvergenceWarning, stacklevel=2
        )
    if best is not None:
        network.parameters = best


def descend_once(mlp: BaseMLP, problem: Problem, random_state: RandomState) -> None:
    """One epoch. Its loss leaves out the penalty, which takes as long to sum as a row to learn."""
    network, rows = mlp.network_, len(problem.y)
    batch = _batch_rows(mlp, rows)
    if batch == rows:
        loss = _step(network, problem)
    else:
        random = check_random_state(random_state) if mlp.shuffle else None
        loss = _Epochs(network, problem, batch).run(random)
    mlp.n_iter_ = 0
    _record(mlp, mlp._reported_loss(loss, problem), rows)
    _watch_loss(mlp)
    _adapt_or_stop(mlp)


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


def _batch_rows(mlp: BaseMLP, rows: int) -> int:
    if mlp.batch_size == "auto":
        return rows if rows < AUTOMATIC_BATCH else AUTOMATIC_BATCH
    if mlp.batch_size > rows:
        warnings.warn(
            "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped",
            stacklevel=2,
        )
    return min(int(mlp.batch_size), rows)


def _split(
    mlp: BaseMLP, problem: Problem, random: np.random.RandomState
) -> tuple[Problem, Problem]:
    binary = mlp.out_activation_ == "logistic" and mlp.n_outputs_ == 1
    training, held_out = train_test_split(
        np.arange(len(problem.y)),
        test_size=mlp.validation_fraction,
        random_state=random,
        stratify=problem.y if binary else None,
    )
    if len(held_out) < 2:
        raise ValueError(
            "The validation set is too small. Increase 'validation_fraction' or the size of your "
            "dataset."
        )
    return problem.take(training), problem.take(held_out)


def _record(mlp: BaseMLP, loss: float, rows: int) -> None:
    mlp.n_iter_ += 1
    mlp.t_ += rows
    mlp.loss_ = loss
    mlp.loss_curve_.append(loss)
    if mlp.verbose:
        print(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")


def _watch_loss(mlp: BaseMLP) -> None:
    loss, best = mlp.loss_, mlp.best_loss_
    assert best is not None
    mlp._stalled_epochs = mlp._stalled_epochs + 1 if loss > best - mlp.tol else 0
    if loss < best:
        mlp.best_loss_ = loss


def _watch_score(mlp: BaseMLP, held_out: Problem) -> bool:
    """Score the held-out rows, and say whether this is the best epoch so far."""
    scores, best = mlp.validation_scores_, mlp.best_validation_score_
    assert scores is not None
    assert best is not None
    score = mlp._validation_score(mlp.network_.predict(held_out.X), held_out)
    scores.append(score)
    if mlp.verbose:
        print(f"Validation score: {score:f}")
    mlp._stalled_epochs = mlp._stalled_epochs + 1 if score < best + mlp.tol else 0
    mlp.best_validation_score_ = max(best, score)
    return score > best


def _adapt_or_stop(mlp: BaseMLP) -> bool:
    """Set the next epoch's rate, and say whether training is over."""
    network = mlp.network_
    schedule = mlp.learning_rate if mlp.solver == "sgd" else "constant"
    if schedule == "invscaling":
        network.learning_rate = mlp.learning_rate_init / (mlp.t_ + 1) ** mlp.power_t
    if mlp._stalled_epochs <= mlp.n_iter_no_change:
        return False
    stop, action = True, "Stopping."
    if schedule == "adaptive":
        rate = network.learning_rate
        if rate <= SMALLEST_RATE:
            action = "Learning rate too small. Stopping."
        else:
            network.learning_rate = rate = rate / RATE_DIVISOR
            stop, action, mlp._stalled_epochs = False, f"Setting learning rate to {rate:f}", 0
    if mlp.verbose:
        watched = "Validation score" if mlp.early_stopping else "Training loss"
        print(
            f"{watched} did not improve more than tol={mlp.tol:f} for "
            f"{mlp.n_iter_no_change} consecutive epochs. {action}"
        )
    return stop
