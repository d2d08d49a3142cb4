"""The tabular estimators on columns as people have them."""

from datetime import datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pytest

pytest.importorskip("sklearn")
pytest.importorskip("pandas")
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from cmlp.sklearn import TabularClassifier, TabularRegressor

ROWS = 120


def fit(X, y):
    return TabularRegressor(n_networks=1, random_state=0).fit(X, y)


def held_out_score(X, y):
    cut = 3 * len(y) // 4
    return fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


@pytest.fixture(scope="module")
def columns():
    """Plain lists, each with a gap."""
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 50, ROWS).tolist()
    full = {
        "size": rng.lognormal(size=ROWS).round(3).tolist(),
        "count": counts,
        "flag": [count % 2 == 0 for count in counts],
        "city": rng.choice(["Oslo", "Lima", "Pune"], ROWS).tolist(),
        "when": [datetime(2020, 1, 1) + timedelta(hours=77 * count) for count in counts],
        "wait": [timedelta(minutes=count) for count in counts],
    }
    return {name: [*full[name][:i], None, *full[name][i + 1 :]] for i, name in enumerate(full)}


@pytest.fixture(scope="module")
def frame(columns):
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def y(frame):
    return frame["count"].fillna(0) + 20 * (frame.city == "Oslo")


@pytest.fixture(scope="module")
def model(frame, y):
    return fit(frame, y)


def as_text(values, gap):
    return [gap if value is None else str(value) for value in values]


def polars(columns):
    return pytest.importorskip("polars").DataFrame(columns)


SPELLINGS = {
    "nullable types": lambda c: pd.DataFrame(c).convert_dtypes(),
    "objects": lambda c: pd.DataFrame(c, dtype=object),
    "categorical": lambda c: pd.DataFrame(c).astype({"city": "category"}),
    "numbers as text": lambda c: pd.DataFrame(c | {"size": as_text(c["size"], " ")}),
    "marked gaps": lambda c: pd.DataFrame(c | {"count": as_text(c["count"], "N/A")}),
    "decimals": lambda c: pd.DataFrame(c | {"size": list(map(Decimal, as_text(c["size"], "nan")))}),
    "dates as text": lambda c: pd.DataFrame(c | {"when": as_text(c["when"], "")}),
    "another zone": lambda c: pd.DataFrame(c).assign(
        when=lambda X: X.when.dt.tz_localize("UTC").dt.tz_convert("+09:00")
    ),
    "times of day": lambda c: pd.DataFrame(
        c | {"wait": [w and time(0, w.seconds // 60) for w in c["wait"]]}
    ),
    "periods": lambda c: pd.DataFrame(c).assign(when=lambda X: X.when.dt.to_period("h")),
    "times as text": lambda c: pd.DataFrame(
        c | {"wait": [wait and f"0{wait}" for wait in c["wait"]]}
    ),
    "polars": polars,
    "arrow": lambda c: pytest.importorskip("pyarrow").table(c),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_same_values_give_the_same_model(spelling, columns, frame, y, model):
    X = SPELLINGS[spelling](columns)
    expected = model.predict(frame)
    assert np.array_equal(fit(X, y).predict(X), expected)
    assert np.array_equal(model.predict(X), expected)
    np.testing.assert_allclose(model.predict(X[:8]), expected[:8], rtol=1e-12)  # read another way


def test_lists_and_arrays(columns, frame, y, model):
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    assert np.array_equal(fit(rows, y).predict(frame.to_numpy()), model.predict(frame))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(rows)
    for name in "when", "wait":
        array = frame[[name]].to_numpy()
        assert np.array_equal(
            fit(array, y).predict(array), fit(frame[[name]], y).predict(frame[[name]])
        )


def test_masked_values_are_gaps(frame, y):
    sizes = frame[["size"]].to_numpy()
    masked = np.ma.masked_equal(np.nan_to_num(sizes, nan=-999), -999)
    assert np.array_equal(fit(masked, y).predict(sizes), fit(sizes, y).predict(sizes))


def test_the_kinds_of_columns(frame, y):
    codes = frame["count"].fillna(0).astype(int)
    X = frame.assign(postcode=codes.map("{:05}".format), shop=codes.astype("category"))
    assert fit(X, y).column_kinds_ == {
        **dict.fromkeys(["size", "count", "flag", "wait"], "number"),
        **dict.fromkeys(["city", "postcode", "shop"], "category"),
        "when": "date",
    }


def test_each_row_alone_and_columns_in_any_order(frame, model):
    """One row's columns have other dtypes: a lone gap has none at all."""
    alone = [model.predict(pd.DataFrame([row]))[0] for row in frame[:8].to_dict("records")]
    np.testing.assert_allclose(alone, model.predict(frame[frame.columns[::-1]])[:8], rtol=1e-12)


@pytest.mark.parametrize(("factor", "shift"), [(1e-30, 0), (1e30, 0), (1, 1.7e9)])
def test_units_do_not_matter(factor, shift):
    X = np.random.default_rng(0).normal(size=(800, 2))
    assert held_out_score(factor * X + shift, X[:, 0] * X[:, 1]) > 0.85


def test_skew_and_outliers():
    x = np.random.default_rng(0).normal(size=1000)
    X = np.exp(8 * x)[:, None]
    X[:5, 0] = np.inf, -np.inf, 1e300, 1.7e308, -1.7e308
    assert held_out_score(X, np.sin(2 * x)) > 0.9


def test_a_gap_can_be_the_signal():
    x = np.random.default_rng(0).normal(size=400)
    assert held_out_score(np.where(x > 0, np.nan, x)[:, None], x > 0) > 0.95


def test_the_calendar():
    hours = np.random.default_rng(0).integers(0, 10**5, 2000)
    when = pd.Series(pd.Timestamp("2010-01-01") + pd.to_timedelta(hours, "h"))
    y = 1.0 * (when.dt.day_of_week > 4) + (when.dt.hour > 17) + (when.dt.month > 6)
    assert held_out_score(when.to_frame(), y) > 0.85


def test_thousands_of_levels():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(0, 2000, 20_000), rng.normal(size=2000)
    X = pd.DataFrame({"shop": [f"shop {shop}" for shop in shops]})
    assert held_out_score(X, effects[shops]) > 0.8


def test_a_few_telling_columns_among_many():
    X = np.random.default_rng(0).normal(size=(1200, 500))
    assert held_out_score(X, np.sin(3 * X[:, 7]) + (X[:, 300] > 1)) > 0.85


def test_many_columns_that_each_tell_little():
    X = np.random.default_rng(0).normal(size=(1600, 200))
    assert held_out_score(X, X.sum(1)) > 0.7


def test_useless_columns_do_no_harm():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 2000))
    X = pd.DataFrame({"x": x, "one": 1, "same": "a", "empty": None, "row": range(2000)})
    X["key"] = [f"key {row}" for row in range(2000)]
    X["pair"] = [f"pair {row % 700}" for row in range(2000)]
    assert held_out_score(X, x + noise) > held_out_score(X[["x"]], x + noise) - 0.02


def test_what_fit_never_saw(frame, y, model):
    X = frame[10:13].assign(city=["Bern", "Kyiv", None], size=[1e308, -np.inf, 0])
    assert (abs(model.predict(X) - y.mean()) < 4 * y.std()).all()
    assert np.array_equal(model.predict(X.assign(city="Rome")), model.predict(X))


def test_codes_that_a_reader_took_for_numbers():
    X = pd.DataFrame({"code": ["07", "12", "X1"] * 20})
    model = fit(X, [1, 2, 3] * 20)
    assert np.array_equal(model.predict(pd.DataFrame({"code": [7, 12]})), model.predict(X[:2]))


@pytest.mark.parametrize(("form", "other"), [("3/4/2{:03}", "4/3/2{:03}"), ("${},000", "£{},000")])
def test_figures_that_leave_doubt_are_reported(form, other, frame, y):
    cells = [(other if row % 2 else form).format(row + 1) for row in range(ROWS)]
    with pytest.warns(UserWarning, match="'size' looks like numbers.*in doubt"):
        assert fit(frame.assign(size=cells), y).column_kinds_["size"] == "category"


def test_free_text_is_level_with_tf_idf_and_logistic_regression():
    rng = np.random.default_rng(0)
    words, effects = rng.zipf(1.2, (3000, 12)) % 500, rng.normal(size=500)
    X = pd.DataFrame({"note": [" ".join(f"w{word}" for word in row) for row in words]})
    y = effects[words].sum(1) + rng.logistic(size=3000) > np.median(effects[words].sum(1))
    X.loc[0, "note"] = None
    model = TabularClassifier(random_state=0).fit(X[:1500], y[:1500])
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression(C=5))
    peer.fit(X.note[1:1500], y[1:1500])
    assert model.column_kinds_ == {"note": "text"}
    found = model.predict_proba(X[1500:])
    assert log_loss(y[1500:], found) < 1.01 * log_loss(y[1500:], peer.predict_proba(X.note[1500:]))
    np.testing.assert_allclose(model.predict_proba({"note": X.note[1500].upper()})[0], found[0])


def test_embeddings_are_level_with_logistic_regression():
    rng, y = np.random.default_rng(0), np.arange(2300) % 10
    X = rng.normal(size=(10, 200))[y] + 4 * rng.normal(size=(2300, 200))
    models = TabularClassifier(random_state=0), LogisticRegression(C=0.01)
    ours, theirs = (model.fit(X[:300], y[:300]).score(X[300:], y[300:]) for model in models)
    assert ours > theirs - 0.02


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda X: X.assign(city=[[1]] * ROWS), TypeError, "column 'city'; got a list"),
        (lambda X: X.assign(size=1j), ValueError, "column 'size'"),
        (lambda X: X.rename(columns={"size": "city"}), ValueError, "'city' 2 times"),
        (lambda X: X["size"], ValueError, r"shape \(rows, columns\)"),
    ],
)
def test_what_cannot_be_used_is_named(change, error, message, frame, y, model):
    with pytest.raises(error, match=message):
        fit(change(frame), y)
    with pytest.raises(error, match=message):
        model.predict(change(frame))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(size="big"), "numbers in column 'size'; got 'big'"),
        (lambda X: X.assign(size=X.when), "numbers in column 'size'"),
        (lambda X: X.assign(when=3), "dates in column 'when'; got 3"),
        (lambda X: X.drop(columns="city"), r"missing: \['city'\]"),
        (lambda X: X.assign(extra=1), r"unknown: \['extra'\]"),
    ],
)
def test_what_differs_from_fit_is_named(change, message, frame, model):
    with pytest.raises(ValueError, match=message):
        model.predict(change(frame))
