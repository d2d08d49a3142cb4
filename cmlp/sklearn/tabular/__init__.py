"""Estimators for raw tables.

A table becomes cells (`_table`), the cells numbers or levels (`_values`), and those the inputs
(`_encoding`) of some networks that train side by side (`_ensemble`).
"""

from cmlp.sklearn.tabular._classifier import TabularClassifier
from cmlp.sklearn.tabular._regressor import TabularRegressor

__all__ = ["TabularClassifier", "TabularRegressor"]
