"""The solver "lbfgs": SciPy's, on a network's flat parameters and gradient."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from cmlp._base.checks import DivergenceError

if TYPE_CHECKING:
    from cmlp._base.types import Array
    from cmlp._network import Network
    from cmlp.sklearn._problem import Problem


class _Objective:
    """The mean loss plus the L2 penalty, and its gradient, as functions of the parameters."""

    def __init__(self, network: Network, problem: Problem) -> None:
        self._network, self._problem = network, problem
        problem.check_with(network)
        self.start = network.parameters.astype(np.float64)
        # The flat parameters are in runs: each layer's weights, then its biases.
        layers = zip(network.weights, network.biases, strict=True)
        lengths = [array.size for layer in layers for array in layer]
        run = np.repeat(np.arange(len(lengths)), lengths)
        self._decay = np.where(run % 2 == 0, problem.alpha / len(problem.y), 0.0)
        self._free = run // 2 >= network.frozen_layers
        first = self.loss() + self.penalty(self.start)
        self._worse_than_start = first + abs(first) + 1

    def loss(self) -> float:
        problem = self._problem
        return self._network.loss(problem.X, problem.y, sample_weight=problem.weights)

    def penalty(self, parameters: Array) -> float:
        return float(parameters @ (self._decay * parameters)) / 2

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        network, problem = self._network, self._problem
        network.parameters = parameters
        try:
            loss, gradient = network.loss_and_gradient(
                problem.X, problem.y, sample_weight=problem.weights
            )
        except DivergenceError:  # the line search backs off from a bad value, but not from inf
            return self._worse_than_start, np.zeros_like(parameters)
        return loss + self.penalty(parameters), (gradient + self._decay * parameters) * self._free


def run_lbfgs(network: Network, problem: Problem, **options: float) -> tuple[Any, float, float]:
    """Trains the network. Returns SciPy's result, the mean loss and the penalty."""
    objective = _Objective(network, problem)
    result = minimize(objective, objective.start, method="L-BFGS-B", jac=True, options=options)
    network.parameters = result.x
    network.weight_decay = problem.alpha / len(problem.y)  # for whoever trains it further
    if not result.success:
        warnings.warn(
            f"lbfgs failed to converge after {result.nit} iteration(s) (status={result.status}): "
            f"{result.message}. Increase max_iter or max_fun, or scale the data.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return result, objective.loss(), objective.penalty(result.x)
