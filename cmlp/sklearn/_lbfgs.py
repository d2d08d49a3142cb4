"""The solver "lbfgs": SciPy's, on a network's flat parameters and gradient."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from cmlp import _flat
from cmlp._checks import DivergenceError

if TYPE_CHECKING:
    from cmlp._network import Network
    from cmlp._typing import Array
    from cmlp.sklearn._base import BaseMLP
    from cmlp.sklearn._problem import Problem


class _Objective:
    """The mean loss plus the L2 penalty, and its gradient, as functions of the parameters."""

    def __init__(self, network: Network, problem: Problem) -> None:
        self._network = network
        self._data = problem.checked_by(network)
        self.start = network.parameters.astype(np.float64)
        self._decay, self._free = np.zeros_like(self.start), np.ones_like(self.start)
        for weights in _flat.split(self._decay, network.sizes)[0]:
            weights[:] = problem.alpha / self._data.rows
        for arrays in _flat.split(self._free, network.sizes):
            for frozen in arrays[: network.frozen_layers]:
                frozen[:] = 0
        first = self.loss() + self.penalty(self.start)
        self._worse_than_start = first + abs(first) + 1

    def loss(self) -> float:
        return self._network._evaluate(self._data, False)[0]

    def penalty(self, parameters: Array) -> float:
        return float(parameters @ (self._decay * parameters)) / 2

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        self._network.parameters = parameters
        try:
            loss, gradient = self._network._evaluate(self._data, True)
        except DivergenceError:  # the line search backs off from a bad value, but not from inf
            return self._worse_than_start, np.zeros_like(parameters)
        return loss + self.penalty(parameters), (gradient + self._decay * parameters) * self._free


def run_lbfgs(mlp: BaseMLP, problem: Problem) -> None:
    objective = _Objective(mlp.network_, problem)
    options = {"maxfun": mlp.max_fun, "maxiter": mlp.max_iter, "gtol": mlp.tol}
    result = minimize(objective, objective.start, method="L-BFGS-B", jac=True, options=options)
    mlp.network_.parameters = result.x
    mlp.n_iter_ = min(result.nit, mlp.max_iter)
    mlp.loss_ = mlp._reported_loss(objective.loss(), problem) + objective.penalty(result.x)
    if mlp.verbose:
        print(f"Iteration {mlp.n_iter_}, loss = {mlp.loss_:.8f}. {result.message}")
    if not result.success:
        warnings.warn(
            f"lbfgs failed to converge after {mlp.n_iter_} iteration(s) (status={result.status}): "
            f"{result.message}. Increase max_iter or max_fun, or scale the data.",
            ConvergenceWarning,
            stacklevel=2,
        )
