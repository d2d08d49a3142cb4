"""The tabular estimators on frames and rows that differ from those of `fit`."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

pytest.importorskip("sklearn")
pytest.importorskip("pandas")
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

from cmlp.sklearn import TabularClassifier, TabularRegressor
from cmlp.sklearn.tabular import _ensemble

LONG_IDS = [2**60, 2**60 + 1, 2**60 + 2]
DAYS = pd.Series(pd.date_range("2023-12-20 09:30", periods=40, freq="25h"))
AMOUNTS = pd.Series(np.arange(-5, 35) * 310.5)


def fit(X, y, n_networks=1, groups=None, **settings):
    model = TabularRegressor(n_networks=n_networks, random_state=0, **settings)
    return model.fit(X, y, groups=groups)


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


# ---- Spellings


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["North", "South Pole", "Malmö"], ["north", " SOUTH  pole\xa0", "Malmo\u0308"]),
        (["07", "12", "A1"], ["7.0", 12.0, "a1"]),
        ([7, 12, 0.1], ["07", "12.0", "0.10"]),
        (["TRUE", "FALSE", "unknown"], [True, 0, "unknown"]),
        ([True, False, None], ["true", "No", ""]),
        (["a", "", "b"], [b"a", pd.NA, "b"]),
        (LONG_IDS, list(map(str, LONG_IDS))),
        ([date(2024, 1, day) for day in (1, 2)], ["2024-01-01", pd.Timestamp("2024-01-02")]),
    ],
    ids=str,
)
def test_a_category_spelt_another_way(first, later):
    model = fit(column(first * 10, object).astype("category"), list(range(len(first))) * 10)
    expected = model.predict(column(first, object))
    assert_allclose(expected, range(len(first)), atol=0.2)
    assert_array_equal(model.predict(column(later, object)), expected)
    assert_allclose([model.predict({"c": cell})[0] for cell in later], expected, atol=1e-12)


def test_levels_that_fit_saw_as_distinct_stay_so():
    levels = ["a", "A", "7", "07", "NA", None]
    model = fit(column([*levels * 10, "a ", "a"], object), [*list(range(6)) * 10, 2, 0])
    assert_allclose(model.predict(column(levels, object)), range(6), atol=0.3)
    rare, unknown, commonest, new = model.predict(column(["a ", "z", "a", " a"]))
    assert rare == unknown != commonest == new


@pytest.mark.parametrize("kind", ["Int64", "category", "polars", "pyarrow"])
def test_long_ids_beside_a_gap(kind):
    ids = [*LONG_IDS, None] * 50
    model = fit(column(ids, object).astype("category"), [0, 1, 2, 3] * 50)
    if kind in ("Int64", "category"):
        X = column(pd.array(ids, "Int64"), kind)
    else:
        package = pytest.importorskip(kind)
        X = (package.DataFrame if kind == "polars" else package.table)({"c": ids})
    for rows in 1, 4, 200:
        assert_allclose(model.predict(X[:rows]), np.arange(rows) % 4, atol=0.2)
    with pytest.raises(ValueError, match="column 'c'; got floats"):
        model.predict(column(ids, float))


def european(amount):
    return f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("clean", "written"),
    [
        (AMOUNTS, AMOUNTS.map("${:,.2f}".format)),
        (AMOUNTS, AMOUNTS.map(lambda a: f"(£{-a:,})" if a < 0 else f"£{a:,}")),
        (AMOUNTS, AMOUNTS.map(european)),
        (AMOUNTS, AMOUNTS.map("{}%".format)),
        (2 * AMOUNTS, (2 * AMOUNTS).map("{:,.0f}".format)),
        (DAYS, DAYS.dt.strftime("%d/%m/%Y %H:%M")),
        (DAYS, DAYS.dt.strftime("%m/%d/%y %I:%M:%S %p")),
        (DAYS.dt.floor("D"), DAYS.dt.strftime("%d.%m.%Y")),
        (DAYS.dt.floor("D"), DAYS.dt.strftime("%B %d, %Y")),
        (DAYS.dt.floor("D"), DAYS.dt.strftime("%Y/%m/%d")),
        (DAYS - DAYS[0], (DAYS - DAYS[0]).map(str)),
    ],
    ids=lambda values: str(values.iloc[-1]),
)
def test_figures_as_people_write_them(clean, written):
    y = np.sin(np.arange(40) / 3)
    expected, model = fit(column(clean), y).predict(column(clean)), fit(column(written), y)
    assert_array_equal(model.predict(column(written)), expected)
    assert_array_equal(model.predict(column(clean)), expected)
    # Alone, a date early in its month could be read either way round.
    assert_allclose([model.predict({"c": cell})[0] for cell in written], expected, atol=1e-12)


@pytest.mark.parametrize("clean", [AMOUNTS, DAYS], ids=["numbers", "dates"])
def test_a_few_words_are_gaps(clean):
    y, gappy = np.arange(40), column(clean.mask(clean.index == 3))
    wordy = column(clean.map(str).mask(clean.index == 3, "pending"))
    model, twin = fit(wordy, y), fit(gappy, y)
    assert_array_equal(model.predict(wordy), twin.predict(gappy))
    assert_array_equal(twin.predict(wordy), twin.predict(gappy))
    assert model.predict({"c": "see note"}) == model.predict({"c": None})


def test_booleans_and_empty_columns_that_become_words():
    X = pd.DataFrame({"flag": [True, False] * 10, "remark": np.nan})
    model = fit(X, X.flag)
    later = pd.DataFrame({"flag": ["TRUE", "no"], "remark": "urgent"})
    assert_array_equal(model.predict(later), model.predict(X[:2]))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (DAYS.dt.tz_localize("+09:00"), DAYS),
        (DAYS.dt.tz_localize("+09:00").map(str), DAYS.map(str)),
        (DAYS.dt.strftime("%d/%m/%Y"), DAYS.dt.strftime("%m/%d/%Y")),
        (DAYS - DAYS[0], (DAYS - DAYS[0]).dt.total_seconds() / 60),
        (AMOUNTS, DAYS - DAYS[0]),
        (AMOUNTS, AMOUNTS.map("{}%".format)),
    ],
    ids=lambda values: str(values.iloc[-1]),
)
def test_what_cannot_be_told_is_refused_by_name(first, later):
    model = fit(column(first), np.arange(40))
    for X in column(later), column(later[:1]):
        with pytest.raises(ValueError, match="in column 'c'"):
            model.predict(X)


@pytest.mark.parametrize("first", [DAYS, DAYS - DAYS[0]], ids=["dates", "durations"])
def test_the_resolution_of_times_does_not_matter(first):
    model = fit(column(first), np.arange(40))
    for unit in "s", "ms", "ns":
        later = column(first.dt.as_unit(unit))
        assert_array_equal(model.predict(later), model.predict(column(first)))
        assert_allclose(model.predict({"c": later.c.to_numpy()[7]}), model.predict(later)[7])


# ---- Beyond the training range


def test_sums_carry_on_and_what_levels_off_does_not():
    def target(X):
        return X[:, 0] + 2 * X[:, 1] + np.tanh(3 * X[:, 2])

    rng = np.random.default_rng(0)
    X, far = rng.normal(size=(1000, 3)), rng.normal(0, 8, (200, 3))
    errors = fit(X, target(X) + rng.normal(0, 0.1, 1000)).predict(far) - target(far)
    assert errors.std() < 0.05 * target(far).std()


@pytest.mark.parametrize("known_days", [200, 365, 800])
def test_later_dates_keep_the_trend_and_forget_the_accidents(known_days):
    rng = np.random.default_rng(0)
    day = rng.integers(known_days + 90, size=3000)
    X = pd.DataFrame({"day": pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")})
    signal, past = day / 60 + 2 * (day % 7 > 4), day < known_days
    y = signal + rng.normal(0, 0.7, day.max() + 1)[day] + rng.normal(0, 0.3, 3000)
    errors = fit(X[past], y[past], 5).predict(X[~past]) - signal[~past]
    assert np.sqrt(np.mean(errors**2)) < 0.5 * signal[~past].std()


def test_intervals_cover_when_each_network_has_its_own_slopes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1)) + 0.3 * rng.normal(size=(4000, 6))
    y = X.sum(1) + X[:, 0] * X[:, 1] + rng.normal(0, 0.05, 4000)
    low, high = fit(X[:1000], y[:1000], 5).predict_interval(X[1000:])
    assert np.mean((low < y[1000:]) & (y[1000:] < high)) == pytest.approx(0.9, abs=0.04)


def test_what_was_never_negative_never_is():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = fit(X, np.column_stack([np.exp(2 * X[:, 0]), X[:, 1]]))
    for answers in model.predict(3 * X), model.predict_interval(3 * X)[0]:
        assert answers[:, 0].min() >= 0 > answers[:, 1].min()


# ---- Groups and splits


def patients(count, seed):
    """Each has ten visits, and an effect of their own that their traits give away."""
    rng = np.random.default_rng(seed)
    who = np.arange(count).repeat(10)
    X = pd.DataFrame(rng.normal(size=(count, 3))[who]).add_prefix("trait")
    X = X.assign(dose=rng.normal(size=len(who)), who=[f"p{seed}-{each}" for each in who])
    return X, X.dose + rng.normal(size=count)[who] + rng.normal(0, 0.2, len(who))


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)], ids=str)
def test_intervals_and_scores_hold_for_new_groups(cv):
    (X, y), (X_new, y_new) = patients(150, 0), patients(600, 1)
    model = fit(X, y, 5, X.who, cv=cv)
    assert y_new.between(*model.predict_interval(X_new)).mean() == pytest.approx(0.9, abs=0.05)
    assert model.held_out_score_ == pytest.approx(model.score(X_new, y_new), abs=0.1)


def test_a_network_learns_nothing_of_its_held_out_targets_through_the_means(monkeypatch):
    """With one round, there is no moment to stop that they could choose either."""
    monkeypatch.setattr(_ensemble.Recipe, "grown", lambda self, _: replace(self, most_rounds=1))
    rng = np.random.default_rng(0)
    X, y = column(np.arange(600) % 65, "category"), rng.normal(size=600)
    splits = list(KFold(5).split(X))
    first, second = (
        fit(X, np.r_[targets, y[120:]], cv=splits).held_out_predictions_
        for targets in (y[:120], rng.permutation(y[:120]))
    )
    assert_allclose(first[:120], second[:120], atol=0.02 * first.std())  # Inputs share a centre.
    assert abs(first[120:] - second[120:]).mean() > 0.1 * first.std()


def test_held_out_predictions_stand_in_their_rows():
    X = np.random.default_rng(0).normal(size=(300, 2))
    weights, labels = np.arange(300) % 10 > 0, np.where(X[:, 0] > 0, "up", "down")
    model = TabularClassifier(cv=KFold(5), random_state=0).fit(X, labels, weights)
    assert_array_equal(np.isnan(model.held_out_predictions_).all(1), ~weights)
    right = model.classes_[model.held_out_predictions_.argmax(1)] == labels
    assert model.held_out_score_ == pytest.approx(right[weights].mean())
    assert model.held_out_score_ > 0.9


def test_splits_by_time_still_learn_the_latest_rows():
    x = np.random.default_rng(0).normal(size=600)
    X = pd.DataFrame({"x": x, "shop": ["old"] * 520 + ["new"] * 80})
    y = np.sin(2 * x) + 3 * (X.shop == "new")
    model = fit(X, y, cv=TimeSeriesSplit(3))
    assert_array_equal(np.isnan(model.held_out_predictions_), np.arange(600) < 150)
    assert (model.predict(X) - y)[520:].abs().mean() < 0.5


@pytest.mark.parametrize(
    ("groups", "cv", "message"),
    [
        ([1] * 20, None, "2 or more groups"),
        ([1, 2], None, "groups to have 20 rows"),
        ([1, None] * 10, None, "groups has a gap"),
        ([1, 2] * 10, KFold(2), "no group on both sides"),
        (None, [(np.arange(20), np.arange(5))], "no row on both sides"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_groups_and_splits(groups, cv, message):
    with pytest.raises(ValueError, match=message):
        fit(np.eye(20), np.arange(20), 1, groups, cv=cv)
