"""Each model with its defaults, on one thread, behind the least preprocessing that it needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from sklearn import ensemble, neural_network
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

NUMBERS = make_column_selector(dtype_include="number")
TEXT = make_column_selector(dtype_exclude="number")


def tabular(X: pd.DataFrame, classes: bool, seed: int, **settings: Any) -> Any:
    from cmlp.sklearn import TabularClassifier, TabularRegressor

    return (TabularClassifier if classes else TabularRegressor)(random_state=seed, **settings)


def lightgbm(X: pd.DataFrame, classes: bool, seed: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMClassifier if classes else LGBMRegressor)(random_state=seed, n_jobs=1, verbose=-1)
    return make_pipeline(_as_categories(X), model)


def catboost(X: pd.DataFrame, classes: bool, seed: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = (CatBoostClassifier if classes else CatBoostRegressor)(
        cat_features=TEXT(X), random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
    )
    return make_pipeline(_filled(dict.fromkeys(TEXT(X), "missing")), model)


def hist_gradient_boosting(X: pd.DataFrame, classes: bool, seed: int) -> Any:
    kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
    return make_pipeline(_as_categories(X, most=255), kinds[classes](random_state=seed))


def sklearn_mlp(X: pd.DataFrame, classes: bool, seed: int) -> Any:
    """With early stopping, without which it overfits most of these tables."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", max_categories=255, sparse_output=False)
    kind = neural_network.MLPClassifier if classes else neural_network.MLPRegressor
    model = kind(early_stopping=True, random_state=seed)
    return make_pipeline(
        ColumnTransformer([("numbers", numbers, NUMBERS), ("text", text, TEXT)]),
        model if classes else TransformedTargetRegressor(model, transformer=StandardScaler()),
    )


def realmlp(X: pd.DataFrame, classes: bool, seed: int) -> Any:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    kind = RealMLP_TD_Classifier if classes else RealMLP_TD_Regressor
    model = kind(device="cpu", n_threads=1, random_state=seed)
    return make_pipeline(_filled(X[NUMBERS(X)].median().to_dict()), _as_categories(X), model)


def _as_categories(X: pd.DataFrame, most: int | None = None) -> FunctionTransformer:
    levels = {name: X[name].value_counts().index[:most].sort_values() for name in TEXT(X)}

    def convert(X: pd.DataFrame) -> pd.DataFrame:
        known = {name: X[name].where(X[name].isin(levels[name])) for name in levels}
        return X.assign(**{name: pd.Categorical(known[name], levels[name]) for name in levels})

    return FunctionTransformer(convert)


def _filled(values: dict[str, Any]) -> FunctionTransformer:
    return FunctionTransformer(lambda X: X.fillna(values))


MODELS: dict[str, Callable[[pd.DataFrame, bool, int], Any]] = {
    "cmlp": tabular,
    "cmlp, 1 network": partial(tabular, n_networks=1),
    "cmlp, 10 networks": partial(tabular, n_networks=10),
    "LightGBM": lightgbm,
    "CatBoost": catboost,
    "HistGradientBoosting": hist_gradient_boosting,
    "scikit-learn's MLP": sklearn_mlp,
    "RealMLP": realmlp,
}
