"""What is done with a fitted table model: dicts, explanations, ONNX, new rows and old pickles."""

import copy
import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("sklearn")
pytest.importorskip("pandas")
import pandas as pd
from fixtures import write_table_pickles as old
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from cmlp.sklearn import TabularClassifier, TabularRegressor

SMALL = {"n_networks": 2, "random_state": 0}


def sales(rows, seed):
    """Every kind of column but free text. Two have names that an ONNX graph might use itself."""
    rng = np.random.default_rng(seed)
    shops = rng.integers(90, size=rows)
    X = pd.DataFrame(
        {
            "price": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "noise": rng.normal(size=rows),
            "label": rng.choice(["Red", "Blue", None], rows),
            "add_3": [f"shop {shop}" for shop in shops],
            "when": pd.Timestamp("1968-06-01") + pd.to_timedelta(rng.random(rows) * 1200, "D"),
            "wait": pd.to_timedelta(rng.integers(60, size=rows), "min"),
        }
    )
    X.loc[3, ["when", "wait"]] = None
    return X, 10 + 2 * X.price.fillna(0) + 3 * (X.label == "Red") + np.sin(shops) / 2


X, Y = sales(600, 0)
X_NEW, Y_NEW = sales(200, 1)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [10, 12])]
MODELS = {
    "regressor": lambda: TabularRegressor(**SMALL).fit(X, Y),
    "two targets": lambda: TabularRegressor(**SMALL).fit(X, np.c_[Y, -Y]),
    "counts": lambda: TabularRegressor(loss="poisson", **SMALL).fit(X, Y.round()),
    "classifier": lambda: TabularClassifier(**SMALL).fit(X, LABELS),
    "an absent class": lambda: TabularClassifier(**SMALL).fit(X, LABELS, LABELS != "low"),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(random_state=0).fit(X, Y)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def test_dicts_are_rows(model):
    rows, expected = X_NEW[:20].to_dict("records"), answers(model, X_NEW[:20])
    assert_allclose(answers(model, rows), expected)
    assert_allclose(answers(model, X_NEW[:20].to_dict("list")), expected)
    assert_allclose(
        answers(model, [{k: v for k, v in r.items() if v == v} for r in rows]), expected
    )
    alone = [answers(model, dict(reversed(row.items())))[0] for row in rows]
    assert_allclose(alone, expected)
    with pytest.raises(ValueError, match=r"missing: \['price'\], unknown: \['prize'\]"):
        model.predict(X_NEW.rename(columns={"price": "prize"}).iloc[0].to_dict())


def test_explanations_add_up(model):
    parts, expected = model.explain(X_NEW), answers(model, X_NEW)
    assert parts.shape == (*X_NEW.shape, *expected.shape[1:])
    if hasattr(model, "classes_"):
        others = expected @ (1 - np.eye(3))
        with np.errstate(divide="ignore"):
            expected = np.log(expected / others)
    assert_allclose(model.baseline_ + parts.sum(1), expected, atol=1e-8)
    sizes = pd.Series(abs(parts).reshape(*X_NEW.shape, -1).mean((0, 2)), X.columns)
    assert set(sizes.nlargest(2).index) == {"price", "label"}


def test_explanations_are_the_true_parts(regressor):
    parts = pd.DataFrame(regressor.explain(X_NEW), columns=X.columns)
    assert (parts.price - 2 * X_NEW.price.fillna(0)).std() < 0.15
    assert (parts.label - 3 * (X_NEW.label == "Red")).std() < 0.15
    assert parts.noise.std() < 0.1


# ---- ONNX


def run_onnx(model, X, path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model.export_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    feed = {}
    for name, values in X.items():
        if model.column_kinds_[name] == "category":
            feed[name] = values.astype(object).fillna("").map(str).to_numpy(object)
        elif values.dtype.kind in "mM":
            start = pd.Timestamp(0) if values.dtype.kind == "M" else pd.Timedelta(0)
            feed[name] = (values - start).dt.total_seconds().to_numpy()
        else:
            feed[name if isinstance(name, str) else f"x{name}"] = values.to_numpy(float)
    return runtime.InferenceSession(path).run(None, feed)


def test_onnx_predicts_the_same(model, tmp_path):
    later = X_NEW.copy()
    later.loc[:2, "label"], later.loc[:2, "price"] = ["RED", "blue", "new"], [np.inf, -50, 1e30]
    later.loc[5, "when"] = pd.Timestamp("2031-02-28")
    found, *labels = run_onnx(model, later, tmp_path / "model.onnx")
    assert_allclose(found, answers(model, later), rtol=1e-7, atol=1e-9)
    for each in labels:
        assert_array_equal(each, model.predict(later))


@pytest.mark.parametrize(
    "table", [X[["label"]], pd.DataFrame(X[["noise"]].to_numpy()), X[["noise"]] * 0]
)
def test_onnx_with_one_kind_of_column(table, tmp_path):
    model = TabularClassifier(**SMALL).fit(table, Y > 11)
    probabilities, labels = run_onnx(model, table, tmp_path / "model.onnx")
    assert_allclose(probabilities, model.predict_proba(table), rtol=1e-7)
    assert_array_equal(labels, model.predict(table))


def test_onnx_refuses_free_text_by_name(tmp_path):
    notes = pd.DataFrame({"note": [f"order {row} came late" for row in range(100)]})
    with pytest.raises(ValueError, match=r"free text.*\['note'\]"):
        TabularRegressor(**SMALL).fit(notes, Y[:100]).export_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


# ---- Going on


def test_batches_add_to_what_was_learned():
    X = np.random.default_rng(0).normal(size=(2400, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2]
    for model, target in (TabularRegressor(**SMALL), y), (TabularClassifier(**SMALL), y > 0):
        first = model.partial_fit(X[:100], target[:100]).score(X[1600:], target[1600:])
        for rows in np.split(np.arange(100, 1600), 5):
            model.partial_fit(X[rows], target[rows])
        assert 1 - model.score(X[1600:], target[1600:]) < 0.5 * (1 - first)


@pytest.mark.parametrize("rows", [1, 10, 60])
def test_a_few_noisy_rows_of_one_region_do_little_harm(regressor, rows):
    more, y = sales(300, 2)
    some = more.price.nlargest(rows).index
    noisy = y[some] + np.random.default_rng(0).normal(size=rows)
    model = copy.deepcopy(regressor).partial_fit(more.loc[some], noisy)
    assert model.score(X_NEW, Y_NEW) > regressor.score(X_NEW, Y_NEW) - 0.02


def test_it_follows_a_change(regressor):
    def changed(X, y):
        return X, y - 6 * (X.label == "Red")

    model, (later, y) = copy.deepcopy(regressor), changed(X_NEW, Y_NEW)
    assert model.partial_fit(*changed(*sales(400, 2))).score(later, y) > 0.9
    assert y.between(*model.predict_interval(later)).mean() > 0.8


def test_classes_that_come_later():
    early = LABELS != "low"
    model = TabularClassifier(**SMALL).partial_fit(X[early], LABELS[early])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="got 'low'"):
        model.partial_fit(X, LABELS)
    assert_array_equal(model.predict_proba(X), before)
    model = clone(model).partial_fit(X[early], LABELS[early], np.unique(LABELS))
    assert model.partial_fit(X, LABELS).score(X[~early], LABELS[~early]) > 0.7


# ---- Pickles


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_a_pickle_of_an_earlier_release_predicts_as_it_did(name, tmp_path):
    pytest.importorskip("numpy", "2", "the arrays in these pickles are NumPy 2's")
    folder = Path(__file__).with_name("fixtures") / "tables_0.2.0"
    opened = pickle.loads(gzip.decompress((folder / f"{name}.pickle.gz").read_bytes()))
    known = json.loads((folder / f"{name}.json").read_text())
    for model in opened, pickle.loads(pickle.dumps(opened)):
        assert_allclose(old.predictions(model), known, rtol=1e-5, atol=1e-6)
    assert clone(opened).get_params()["cv"] is None
    assert opened.explain(old.LATER).shape[:2] == old.LATER.shape
    opened.partial_fit(old.X, opened.predict(old.X))
    found = run_onnx(opened, old.LATER, tmp_path / "model.onnx")[0]
    assert_allclose(found, answers(opened, old.LATER), rtol=1e-7, atol=1e-9)
