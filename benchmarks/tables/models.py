"""Each model with its defaults, on one thread, behind the least preprocessing that it needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from sklearn import dummy, ensemble, neural_network
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupShuffleSplit,
    ShuffleSplit,
    StratifiedShuffleSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from benchmarks.tables.data import Table

NUMBERS = make_column_selector(dtype_include="number")
TEXT = make_column_selector(dtype_exclude="number")


def tabular(X: pd.DataFrame, table: Table, seed: int, **settings: Any) -> Any:
    from cmlp.sklearn import TabularClassifier, TabularRegressor

    return (TabularClassifier if table.classes else TabularRegressor)(random_state=seed, **settings)


def lightgbm(X: pd.DataFrame, table: Table, seed: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMClassifier if table.classes else LGBMRegressor)(
        random_state=seed, n_jobs=1, verbose=-1
    )
    return make_pipeline(_as_categories(X), model)


class StoppedLightGBM:
    """As people run it: up to 5,000 trees at a rate of 0.05, stopped on a tenth of the rows.

    That tenth is whole groups, if there are any. It then learns all the rows, with that many trees.
    Dates become the instant and its calendar.
    """

    def __init__(self, X: pd.DataFrame, table: Table, seed: int) -> None:
        from lightgbm import LGBMClassifier, LGBMRegressor

        kind = LGBMClassifier if table.classes else LGBMRegressor
        self.model = kind(
            n_estimators=5000, learning_rate=0.05, random_state=seed, n_jobs=1, verbose=-1
        )
        self.prepare = make_pipeline(_with_calendar(X), _as_categories(_with_calendar(X).func(X)))
        self.classes, self.seed = table.classes, seed

    def fit(self, X: pd.DataFrame, y: Any, groups: pd.Series | None = None) -> None:
        from lightgbm import early_stopping

        X, by_rows = self.prepare.fit_transform(X), ShuffleSplit
        if self.classes:
            by_rows = StratifiedShuffleSplit
        kind = by_rows if groups is None else GroupShuffleSplit
        rows, held = next(kind(test_size=0.1, random_state=self.seed).split(X, y, groups))
        stop = {"eval_X": X.iloc[held], "eval_y": y[held]}
        self.model.fit(X.iloc[rows], y[rows], callbacks=[early_stopping(50, verbose=False)], **stop)
        self.model.set_params(n_estimators=self.model.best_iteration_).fit(X, y)

    def predict(self, X: pd.DataFrame) -> Any:
        return self.model.predict(self.prepare.transform(X))

    def predict_proba(self, X: pd.DataFrame) -> Any:
        return self.model.predict_proba(self.prepare.transform(X))


def tf_idf(X: pd.DataFrame, table: Table, seed: int) -> Any:
    """A linear model of the words and the other columns, with a cross-validated penalty."""
    texts = table.text.split()
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    levels = [name for name in TEXT(X) if name not in texts]
    parts = [(TfidfVectorizer(sublinear_tf=True), name) for name in texts]
    parts += [(numbers, NUMBERS), (OneHotEncoder(handle_unknown="ignore"), levels)]
    if table.classes:
        model, grid = LogisticRegression(max_iter=1000), {"C": [0.3, 1, 3, 10, 30]}
    else:
        model, grid = Ridge(), {"alpha": [0.1, 0.3, 1, 3, 10]}
    search = GridSearchCV(model, grid, cv=3, scoring="neg_log_loss" if table.classes else None)
    return make_pipeline(_filled(dict.fromkeys(texts, "")), make_column_transformer(*parts), search)


def constant(X: pd.DataFrame, table: Table, seed: int) -> Any:
    return dummy.DummyClassifier() if table.classes else dummy.DummyRegressor()


def catboost(X: pd.DataFrame, table: Table, seed: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = (CatBoostClassifier if table.classes else CatBoostRegressor)(
        cat_features=TEXT(X), random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
    )
    return make_pipeline(_filled(dict.fromkeys(TEXT(X), "missing")), model)


def hist_gradient_boosting(X: pd.DataFrame, table: Table, seed: int) -> Any:
    kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
    return make_pipeline(_as_categories(X, most=255), kinds[table.classes](random_state=seed))


def sklearn_mlp(X: pd.DataFrame, table: Table, seed: int) -> Any:
    """With early stopping, without which it overfits most of these tables."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", max_categories=255, sparse_output=False)
    kind = neural_network.MLPClassifier if table.classes else neural_network.MLPRegressor
    model = kind(early_stopping=True, random_state=seed)
    return make_pipeline(
        ColumnTransformer([("numbers", numbers, NUMBERS), ("text", text, TEXT)]),
        model if table.classes else TransformedTargetRegressor(model, transformer=StandardScaler()),
    )


def realmlp(X: pd.DataFrame, table: Table, seed: int) -> Any:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    kind = RealMLP_TD_Classifier if table.classes else RealMLP_TD_Regressor
    model = kind(device="cpu", n_threads=1, random_state=seed)
    return make_pipeline(_filled(X[NUMBERS(X)].median().to_dict()), _as_categories(X), model)


def _as_categories(X: pd.DataFrame, most: int | None = None) -> FunctionTransformer:
    levels = {name: X[name].value_counts().index[:most].sort_values() for name in TEXT(X)}

    def convert(X: pd.DataFrame) -> pd.DataFrame:
        known = {name: X[name].where(X[name].isin(levels[name])) for name in levels}
        return X.assign(**{name: pd.Categorical(known[name], levels[name]) for name in levels})

    return FunctionTransformer(convert)


def _with_calendar(X: pd.DataFrame) -> FunctionTransformer:
    dates = [name for name in TEXT(X) if X[name].astype(str).str.match(r"\d{4}-\d\d-\d\d").all()]

    def convert(X: pd.DataFrame) -> pd.DataFrame:
        for name in dates:
            when = pd.to_datetime(X[name], utc=True).dt
            parts = "day_of_year", "day", "day_of_week", "hour"
            X = X.assign(**{f"{name}_{part}": getattr(when, part) for part in parts})
            X[name] = when.as_unit("s").astype("int64")
        return X

    return FunctionTransformer(convert)


def _filled(values: dict[str, Any]) -> FunctionTransformer:
    return FunctionTransformer(lambda X: X.fillna(values))


MODELS: dict[str, Callable[[pd.DataFrame, Table, int], Any]] = {
    "cmlp": tabular,
    "cmlp, 1 network": partial(tabular, n_networks=1),
    "cmlp, 10 networks": partial(tabular, n_networks=10),
    "LightGBM": lightgbm,
    "LightGBM, stopped early": StoppedLightGBM,
    "CatBoost": catboost,
    "HistGradientBoosting": hist_gradient_boosting,
    "scikit-learn's MLP": sklearn_mlp,
    "RealMLP": realmlp,
    "TF-IDF, linear": tf_idf,
    "A constant": constant,
}
