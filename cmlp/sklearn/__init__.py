"""Estimators for raw tables, and scikit-learn's own MLPs trained and run by cmlp."""

from cmlp._base.checks import require

require("sklearn", "sklearn")

from cmlp.sklearn._classifier import MLPClassifier  # noqa: E402
from cmlp.sklearn._mapping import to_network  # noqa: E402
from cmlp.sklearn._regressor import MLPRegressor  # noqa: E402
from cmlp.sklearn.tabular import TabularClassifier, TabularRegressor  # noqa: E402

__all__ = ["MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor", "to_network"]
