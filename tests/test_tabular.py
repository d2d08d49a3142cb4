"""The tabular estimators: what they learn, and their manners as scikit-learn estimators."""

import pickle

import numpy as np
import pytest

pytest.importorskip("sklearn")
pytest.importorskip("pandas")
import pandas as pd
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from cmlp.sklearn import TabularClassifier, TabularRegressor
from cmlp.sklearn.tabular import _encoding, _ensemble


def classifier(**settings):
    return TabularClassifier(**{"n_networks": 1, "random_state": 0, **settings})


def regressor(**settings):
    return TabularRegressor(**{"n_networks": 1, "random_state": 0, **settings})


def problem(rows, seed=0):
    """A frame, and a function of its columns "step", "wave" and "group"."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=["step", "wave", "noise", "spread"])
    X["group"] = rng.choice(["a", "b", "c"], rows)
    signal = 2.0 * (X.step > 0.3) + np.sin(5 * X.wave) * np.where(X.group == "a", 1, -1) - 0.7
    return X, signal.to_numpy()


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@parametrize_with_checks(
    [classifier(), regressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other folds"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_probabilities_are_close_to_the_true_ones():
    (X, logits), (X_new, logits_new) = problem(4000), problem(4000, seed=1)
    rng = np.random.default_rng(2)
    y, y_new = (rng.logistic(size=4000) < 2 * z for z in (logits, logits_new))
    truth = 1 / (1 + np.exp(-2 * logits_new))
    found = classifier(n_networks=5).fit(X, y).predict_proba(X_new)[:, 1]
    assert log_loss(y_new, found) < log_loss(y_new, truth) + 0.025
    for rows in np.array_split(found.argsort(), 5):
        assert found[rows].mean() == pytest.approx(truth[rows].mean(), abs=0.03)


def test_noise_gives_the_prior():
    X, _ = problem(1000)
    y = np.random.default_rng(1).random(1000) < 0.2
    found = classifier(n_networks=5).fit(X, y).predict_proba(problem(500, seed=2)[0])[:, 1]
    assert rmse(found, 0.2) < 0.04


def test_intervals_cover_and_follow_the_noise():
    def noisy(rows, seed):
        X, signal = problem(rows, seed)
        noise = np.random.default_rng(seed + 10).exponential(size=rows) - 1
        return X, signal + noise * np.where(X.spread > 0, 1.0, 0.2)

    model, (X, y) = regressor(n_networks=5).fit(*noisy(3000, 0)), noisy(6000, 1)
    for coverage in 0.5, 0.9:
        low, high = model.predict_interval(X, coverage)
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.04)
    assert (high - low)[X.spread > 0].mean() > 2.5 * (high - low)[X.spread < 0].mean()
    with pytest.raises(ValueError, match="coverage == 90"):
        model.predict_interval(X, 90)


def test_several_targets_keep_their_own_units():
    def targets(X, signal):
        return pd.DataFrame({"a": 1e-6 * signal, "b": 1e9 + 1e3 * X.spread, "c": 7.0})

    (X, signal), (X_new, signal_new) = problem(2000), problem(500, seed=1)
    model, expected = regressor().fit(X, targets(X, signal)), targets(X_new, signal_new).to_numpy()
    errors = np.sqrt(((model.predict(X_new) - expected) ** 2).mean(0))
    assert (errors <= 0.25 * expected.std(0)).all()
    low, high = model.predict_interval(X_new)
    assert np.mean((low <= expected) & (expected <= high), 0).min() > 0.8


@pytest.mark.parametrize(
    "labels",
    [
        ["no", "yes"],
        [False, True],
        [-7, 10**12],
        pd.array([3, 5], "Int64"),
        pd.Categorical(["low", "high"]),
        pd.cut([1, 9], [0, 5, 10]),
        np.array([1, "other"], object),
    ],
    ids=str,
)
def test_any_labels(labels):
    X, _ = problem(200)
    X["step"] = X.step.round()
    y = pd.Series(labels).iloc[(X.step > 0).astype(int)]
    assert classifier().fit(X, y).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("n_networks", [1, 7])
@pytest.mark.parametrize("rows", [2, 6])
def test_a_handful_of_rows(rows, n_networks):
    X, y = np.arange(rows)[:, None], np.arange(rows) >= rows / 2
    assert classifier(n_networks=n_networks).fit(X, y).predict_proba(X).max() < 0.999
    low, high = regressor(n_networks=n_networks).fit(X, y).predict_interval(X)
    assert (low <= high).all()


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_targets_whose_squares_are_out_of_range(factor):
    X, y = problem(100)
    found = regressor().fit(X, factor * y).predict(X) / factor
    assert rmse(found, regressor().fit(X, y).predict(X)) < 1e-3


@pytest.mark.parametrize("y", [["a", "b"], np.array([1, 2], "M8[ns]")])
def test_targets_that_are_not_numbers(y):
    with pytest.raises(ValueError, match="expected numbers in y"):
        regressor().fit(np.eye(2), y)


def test_a_class_with_one_row():
    X, signal = problem(300)
    y = np.where(signal > 0, "high", "low").astype(object)
    y[0] = "rare"
    probabilities = classifier(n_networks=5).fit(X, y).predict_proba(X)
    assert 0 < probabilities[:, 2].mean() < 0.02


def test_weights_move_the_answers():
    X, y = np.zeros((1000, 1)), np.arange(1000) % 5 == 0
    weights = np.where(y, 4e-6, 1e-6)
    for model in (
        classifier().fit(X, y, weights),
        classifier(class_weight="balanced").fit(X, y),
        classifier(class_weight="balanced").fit(X, y, 1 + 8 * y),
        classifier(class_weight={True: 4}).fit(X, y),
    ):
        assert model.predict_proba(X[:1])[0, 1] == pytest.approx(0.5, abs=0.03)
    assert regressor().fit(X, y, weights).predict(X[:1]) == pytest.approx(0.5, abs=0.03)


def test_a_median_ignores_wild_targets():
    X, y = problem(1500)
    wild = np.where(np.arange(1500) % 30, y, 1e9)
    assert regressor(loss="absolute_error").fit(X, wild).score(*problem(500, seed=1)) > 0.9


def test_very_uneven_weights_do_little_harm():
    (X, signal), (X_new, signal_new) = problem(1000), problem(500, seed=1)
    rng = np.random.default_rng(0)
    y = signal + rng.normal(0, 0.5, 1000)
    even, uneven = (regressor(n_networks=3).fit(X, y, w) for w in (None, rng.lognormal(0, 3, 1000)))
    assert rmse(uneven.predict(X_new), signal_new) < 1.2 * rmse(even.predict(X_new), signal_new)


def test_very_uneven_weights_still_count():
    X, _ = problem(1000)
    trusted = np.arange(1000) % 10 == 0
    model = regressor(n_networks=3).fit(X, np.where(trusted, X.step, -X.step), 0.001 + trusted)
    assert model.score(X, X.step) > 0.9


@pytest.mark.parametrize(
    ("settings", "factor"),
    [
        ({"loss": "absolute_error"}, np.log(2)),
        ({"loss": "quantile", "quantile": 0.9}, np.log(10)),
        ({"loss": "poisson"}, 1),
        ({"loss": "gamma"}, 1),
    ],
    ids=str,
)
def test_each_loss_finds_its_own_statistic(settings, factor):
    """Of an exponential distribution, whose mean depends on a column."""
    X, _ = problem(4000)
    mean = 50 * np.exp(X.step)
    y = np.random.default_rng(0).exponential(mean)
    model = regressor(n_networks=5, **settings).fit(X[:3000], y[:3000])
    assert rmse(model.predict(X[3000:]) / (factor * mean[3000:]), 1) < 0.15
    low, high = model.predict_interval(X[3000:])
    assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("settings", "y", "error", "message"),
    [
        ({"loss": "huber"}, [1, 2], ValueError, "loss to be one of"),
        ({"loss": "quantile"}, [1, 2], TypeError, "quantile must be"),
        ({"loss": "poisson"}, [-1, 2], ValueError, "y of at least 0"),
        ({"loss": "gamma"}, [0, 2], ValueError, "y above 0"),
    ],
)
def test_targets_and_settings_that_a_loss_cannot_take(settings, y, error, message):
    with pytest.raises(error, match=message):
        regressor(**settings).fit(np.eye(2), y)


def test_rows_of_weight_zero_are_as_if_absent():
    X, y = problem(200)
    kept = np.arange(200) % 4 > 0
    weighted = regressor().fit(X, np.where(kept, y, 1e9), kept)
    assert np.array_equal(weighted.predict(X), regressor().fit(X[kept], y[kept]).predict(X))


def test_only_the_seed_decides_the_result():
    X, y = problem(200)
    first, *others = (
        np.array(regressor(n_networks=3, **settings).fit(X, y).predict_interval(X))
        for settings in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert [np.array_equal(first, other) for other in others] == [True, False]


def test_a_large_table_expands_in_blocks_to_the_same_result(monkeypatch):
    X, y = problem(300)
    whole = regressor().fit(X, y).predict(X)
    monkeypatch.setattr(_encoding, "MOST_KEPT_VALUES", 0)
    monkeypatch.setattr(_ensemble, "BLOCK_VALUES", 1)
    model = regressor().fit(X, y)
    monkeypatch.setattr(_encoding, "BLOCK_VALUES", 1)
    np.testing.assert_allclose(model.predict(X), whole, atol=1e-12)


def test_a_search_pickles_and_names_the_columns_that_matter():
    X, signal = problem(900)
    search = GridSearchCV(classifier(), {"n_networks": [1, 2]}, cv=2).fit(X, signal > 0)
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert np.array_equal(copy.predict_proba(X), search.predict_proba(X))
    drops = permutation_importance(copy, X, signal > 0, random_state=0).importances_mean
    assert set(X.columns[drops > 0.03]) == {"step", "wave", "group"}


@pytest.mark.parametrize("progress", [True, False, None])
def test_progress(progress, capsys):
    pytest.importorskip("tqdm")
    regressor(progress=progress).fit(*problem(20))
    assert ("round" in capsys.readouterr().err) == bool(progress)


@pytest.mark.parametrize(
    ("settings", "y", "weights", "message"),
    [
        ({"n_networks": 0}, [0, 1, 0, 1], None, "n_networks == 0"),
        ({"class_weight": {"x": 2}}, [0, 1, 0, 1], None, r"keys from \[0, 1\]"),
        ({"class_weight": {0: -1}}, [0, 1, 0, 1], None, "class weights of at least 0"),
        ({"class_weight": "even"}, [0, 1, 0, 1], None, "'balanced' or a dict"),
        ({}, ["a", "b", None, "a"], None, "gap or NaN in row 2"),
        ({}, ["a"] * 4, None, "one class, a"),
        ({}, [0, 1, 0], None, "4 rows"),
        ({}, [0, 1, 0, 1], [1, -1, 1, 1], "sample_weight of at least 0"),
    ],
)
def test_a_refused_fit_keeps_the_model(settings, y, weights, message):
    X, signal = problem(20)
    model = classifier().fit(X, signal > 0)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(np.eye(4), y, weights)
    assert np.array_equal(model.predict_proba(X), before)
