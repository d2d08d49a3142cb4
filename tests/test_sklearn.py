"""The estimators keep scikit-learn's contract, work with its tools, and add to its MLPs."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")
pytest.importorskip("pandas")
import pandas as pd
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import cmlp.sklearn._base
from cmlp.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)
X = StandardScaler().fit_transform(X)
both = pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])


def small(kind=MLPClassifier, **changes):
    return kind(**{"hidden_layer_sizes": (8,), "max_iter": 20, "random_state": 0, **changes})


def state(mlp):
    return pickle.dumps(mlp)


@estimator_checks.parametrize_with_checks(
    [
        MLPClassifier(),
        MLPRegressor(),
        MLPClassifier(solver="sgd", learning_rate_init=0.03, hidden_layer_sizes=(20,)),
        MLPRegressor(solver="lbfgs", hidden_layer_sizes=(10,), max_iter=20),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@both
def test_feature_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, small(kind))


@both
def test_every_parameter_is_validated(kind):
    estimator_checks.check_param_validation(kind.__name__, kind())


def test_importing_cmlp_does_not_import_the_ecosystem():
    code = "import sys, cmlp; print({'sklearn', 'scipy', 'onnx', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


# ---- scikit-learn's tools


def test_the_defaults_learn_digits():
    images, labels = load_digits(return_X_y=True)
    train, test, y_train, y_test = train_test_split(images / 16, labels, random_state=0)
    assert MLPClassifier(random_state=0).fit(train, y_train).score(test, y_test) > 0.96


def test_a_grid_search_over_a_pipeline_of_frames_and_strings():
    iris = load_iris(as_frame=True)
    names = pd.Series(iris.target_names[iris.target], dtype="category")
    scaler = StandardScaler().set_output(transform="pandas")
    pipeline = make_pipeline(scaler, small(learning_rate_init=0.03, max_iter=60))
    grid = {"mlpclassifier__alpha": [1e4, 1e-3], "mlpclassifier__dropout": [0.0, 0.1]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(iris.data, names)
    assert search.best_params_["mlpclassifier__alpha"] == 1e-3
    assert search.best_score_ > 0.93
    assert list(search.best_estimator_[-1].feature_names_in_) == iris.feature_names
    assert search.predict(iris.data[:1]).tolist() == ["setosa"]


@pytest.mark.parametrize("labels", [y, y == 2])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration(labels, method):
    calibrated = CalibratedClassifierCV(small(solver="lbfgs"), method=method, cv=3).fit(X, labels)
    assert_allclose(calibrated.predict_proba(X).sum(1), 1)
    assert calibrated.score(X, labels) > 0.95


def test_sample_weight_is_routed():
    weights = 1.0 + y
    with config_context(enable_metadata_routing=True):
        routed = small().set_fit_request(sample_weight=True)
        routed.set_partial_fit_request(classes=True, sample_weight=True)
        make_pipeline(routed).fit(X, y, sample_weight=weights)
    assert_array_equal(routed.predict_proba(X), small().fit(X, y, weights).predict_proba(X))


def test_a_pickle_resumes_exactly():
    mlp = small(dropout=0.3).fit(X, y)
    twin = pickle.loads(pickle.dumps(mlp))
    assert_array_equal(*(each.partial_fit(X, y).network_.parameters for each in (mlp, twin)))


# ---- What cmlp adds


def test_activations_and_dropout_per_layer():
    layers = {"activation": ["logistic", "silu"], "dropout": (0.2, 0)}
    network = small(hidden_layer_sizes=(8, 6), **layers).fit(X, y).network_
    assert network.activations == ("sigmoid", "silu", "softmax")
    assert network.settings["dropout"] == [0.2, 0]


def test_dropout_follows_the_random_state():
    first, again, without = (small(dropout=p).fit(X, y).loss_curve_ for p in (0.5, 0.5, 0))
    assert first == again
    assert first != without


def test_class_weights_match_sample_weights():
    rows, weights = slice(40, None), np.linspace(1, 3, 110)
    totals = np.bincount(y[rows], weights)
    by_class = small(class_weight="balanced").fit(X[rows], y[rows], weights)
    by_row = small().fit(X[rows], y[rows], weights * (totals.mean() / totals)[y[rows]])
    assert_allclose(by_class.network_.parameters, by_row.network_.parameters, atol=1e-9)


def test_a_class_weight_counts_for_a_single_row():
    settings = {"solver": "sgd", "alpha": 0}
    weighted = small(class_weight={"b": 4}, learning_rate_init=0.01, **settings)
    faster = small(learning_rate_init=0.04, **settings)
    for mlp in (weighted, faster):
        mlp.partial_fit(X[:1], ["b"], classes=["a", "b"]).partial_fit(X[1:2], ["b"])
    assert_allclose(weighted.network_.parameters, faster.network_.parameters)


def test_sample_weights_count_in_batches_of_one():
    weights = (y != 2) * 5.0
    mlp = small(batch_size=1, learning_rate_init=0.01).fit(X, y, weights)
    assert set(mlp.predict(X)) == {0, 1}


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_warm_start_leaves_frozen_layers_alone(solver):
    mlp = small(solver=solver, warm_start=True, max_iter=3).fit(X, y)
    mlp.network_.frozen_layers, before = 1, mlp.coefs_
    after = mlp.fit(X, y).coefs_
    assert_array_equal(after[0], before[0])
    assert not np.allclose(after[1], before[1])


def test_solvers_and_early_stopping_can_change_between_calls():
    mlp = small(solver="lbfgs", warm_start=True).fit(X, y)
    assert not hasattr(mlp, "partial_fit")
    assert mlp.set_params(solver="sgd").partial_fit(X, y).score(X, y) > 0.95
    assert mlp.set_params(early_stopping=True).fit(X, y).best_validation_score_ > 0.9
    assert mlp.set_params(early_stopping=False).partial_fit(X, y).best_loss_ < 0.2
    assert not hasattr(mlp.set_params(solver="lbfgs", warm_start=False).fit(X, y), "loss_curve_")


def test_weights_are_assigned_whole_and_never_edited_in_vain():
    mlp = small(MLPRegressor, hidden_layer_sizes=()).fit(X, y)
    mlp.coefs_, mlp.intercepts_ = [[[1], [2], [3], [4]]], [[5]]
    assert_allclose(mlp.predict(X), X @ [1, 2, 3, 4] + 5)
    with pytest.raises(ValueError, match="read-only"):
        mlp.coefs_[0][0] = 0
    with pytest.raises(TypeError):
        mlp.coefs_[0] = np.zeros((4, 1))
    assert not hasattr(small(), "coefs_")


def test_lbfgs_backs_off_from_an_overflow():
    rows = np.linspace(0, 2000, 50)[:, None]
    mlp = small(MLPRegressor, loss="poisson", solver="lbfgs", hidden_layer_sizes=(), max_iter=200)
    counts = np.exp(rows[:, 0] / 1000)
    mlp.set_params(warm_start=True).fit(rows / 1e6, counts)
    mlp.coefs_, mlp.intercepts_ = [[[0]]], [[0]]
    assert mlp.fit(rows, counts).score(rows, counts) > 0.99


# ---- The short way for plain arrays


@both
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_plain_rows_skip_scikit_learns_validation(kind, form, monkeypatch):
    mlp = small(kind).fit(X, y)
    monkeypatch.delattr(cmlp.sklearn._base, "validate_data")
    assert mlp.partial_fit(form(X[:1]), form(y[:1]), sample_weight=[2]).t_ == 20 * 150 + 1
    assert mlp.predict(form(X[:1])).shape == (1,)


BAD_ROWS = [
    ([[np.nan, 0, 0, 0]], "contains NaN"),
    ([[0, 0, np.inf, 0]], "contains infinity"),
    ([[0.0, 0, 0]], "has 3 features, but .* is expecting 4"),
    ([0.0, 0, 0, 0], "Expected 2D array"),
    (np.zeros((0, 4)), "0 sample"),
    (np.zeros((1, 4), complex), "Complex data"),
    ([["a", "b", "c", "d"]], "string"),
    ([[0.0, 0, 0, 0], [0.0]], "inhomogeneous"),
]


@both
@pytest.mark.parametrize(("rows", "message"), BAD_ROWS)
def test_bad_rows_get_scikit_learns_errors_and_change_nothing(kind, rows, message):
    mlp = small(kind).fit(X, y)
    before = state(mlp)
    with pytest.raises(ValueError, match=message):
        mlp.predict(rows)
    with pytest.raises(ValueError, match=message):
        mlp.partial_fit(rows, [0])
    assert state(mlp) == before


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (MLPClassifier, {"y": [7]}, "`y` has classes not in `self.classes_`"),
        (MLPClassifier, {"y": [0.5]}, "Unknown label type"),
        (MLPClassifier, {"y": [0, 1]}, "inconsistent numbers of samples"),
        (MLPClassifier, {"y": [[0, 1, 0]]}, r"expected y of shape \(rows,\)"),
        (MLPClassifier, {"y": [0], "classes": [0, 1]}, "is not the same as on last call"),
        (MLPClassifier, {"y": [0], "sample_weight": [0]}, "finite mean above zero; got 0"),
        (MLPRegressor, {"y": [0], "sample_weight": [1, 1]}, r"shape \(1,\); got \(2,\)"),
        (MLPRegressor, {"y": [0], "sample_weight": [np.nan]}, "finite mean above zero; got nan"),
        (MLPRegressor, {"y": [np.nan]}, "contains NaN"),
        (MLPRegressor, {"y": [[1.0, 2.0]]}, r"got y of shape \(1, 2\)"),
    ],
)
def test_bad_targets_and_weights_change_nothing(kind, arguments, message):
    mlp = small(kind).fit(X, y)
    before = state(mlp)
    with pytest.raises(ValueError, match=message):
        mlp.partial_fit(X[:1], **arguments)
    assert state(mlp) == before


@both
def test_the_short_way_keeps_scikit_learns_warnings(kind):
    with pytest.warns(DataConversionWarning):
        small(kind).fit(X, y).partial_fit(X, y[:, None])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        small(kind).fit(pd.DataFrame(X, columns=list("abcd")), y).predict(X)


# ---- Refusals and warnings


@pytest.mark.parametrize(
    ("changes", "labels", "message"),
    [
        ({"hidden_layer_sizes": (4, 0)}, y, "hidden_layer_sizes must be > 0"),
        ({"activation": ["relu", "relu"]}, y, "one entry per hidden layer"),
        ({"activation": "softmax"}, y, "'activation' parameter of MLPClassifier"),
        ({"solver": "lbfgs", "dropout": 0.5}, y, "no dropout with solver='lbfgs'"),
        ({"solver": "sgd", "momentum": 1}, y, "momentum"),
        ({"class_weight": {"zero": 2}}, y, r"keys from \[0, 1, 2\]; got \['zero'\]"),
        ({"class_weight": {0: -1}}, y, "class weights of at least 0"),
        ({"class_weight": "balanced"}, np.eye(3)[y], "no class_weight with multilabel"),
        ({"early_stopping": True, "validation_fraction": 0.001}, y, "validation set is too small"),
        ({"warm_start": True}, y % 2, "warm_start can only be used"),
        ({"warm_start": True, "hidden_layer_sizes": 9}, y, r"fitted sizes \[4, 8, 3\]"),
    ],
)
def test_a_refused_fit_keeps_the_earlier_model(changes, labels, message):
    mlp = small().fit(X, y).set_params(**changes)
    before = state(mlp)
    with pytest.raises(ValueError, match=message):
        mlp.fit(X, labels)
    assert state(mlp) == before


def test_divergence_in_a_stream_keeps_the_weights():
    mlp = small(MLPRegressor).fit(X, y)
    before = mlp.network_.parameters
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        mlp.partial_fit(X[:1], [1e300])
    assert_array_equal(mlp.network_.parameters, before)


def test_early_stopping_survives_a_divergence():
    mlp = small(MLPRegressor, solver="sgd", activation="identity", learning_rate_init=1)
    with pytest.warns(ConvergenceWarning, match="diverged"), np.errstate(over="ignore"):
        mlp.set_params(early_stopping=True).fit(X, y)
    assert np.isnan(mlp.validation_scores_[-1])
    assert mlp.best_validation_score_ == np.nanmax(mlp.validation_scores_)
    assert np.abs(mlp.predict(X)).max() < 1e3


def test_divergence_is_a_value_error_and_leaves_no_model():
    mlp = small(MLPRegressor, solver="sgd", activation="identity", learning_rate_init=10)
    with pytest.raises(ValueError, match="non-finite parameter weights"):
        mlp.fit(X * 1e6, y)
    with pytest.raises(NotFittedError):
        mlp.predict(X)


@pytest.mark.parametrize(
    ("changes", "classes", "message"),
    [
        ({}, None, "classes must be passed on the first call"),
        ({"early_stopping": True}, [0, 1, 2], "does not support early_stopping"),
        ({"class_weight": "balanced"}, [0, 1, 2], "a dict for partial_fit"),
    ],
)
def test_partial_fit_refusals(changes, classes, message):
    with pytest.raises(ValueError, match=message):
        small(**changes).partial_fit(X, y, classes=classes)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_running_out_of_iterations_warns(solver):
    with pytest.warns(ConvergenceWarning):
        small(solver=solver, max_iter=2).fit(X, y)


def test_a_batch_larger_than_the_data_warns():
    with pytest.warns(UserWarning, match="clipped"):
        small(batch_size=151).fit(X, y)


def test_an_interrupt_keeps_what_was_learned():
    class Interrupted(MLPClassifier):
        def _reported_loss(self, loss, problem):
            if self.n_iter_ == 3:
                raise KeyboardInterrupt
            return loss

    with pytest.warns(UserWarning, match="interrupted"):
        mlp = Interrupted().fit(X, y)
    assert len(mlp.loss_curve_) == 3
    assert mlp.predict(X).shape == y.shape
