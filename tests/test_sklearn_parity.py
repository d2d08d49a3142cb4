"""With the same parameters, cmlp's estimators learn what scikit-learn's do."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.utils.validation import has_fit_parameter

import cmlp.sklearn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
needs_1_7 = pytest.mark.skipif(
    not has_fit_parameter(neural_network.MLPRegressor(), "sample_weight"),
    reason="sample_weight and the Poisson loss came with scikit-learn 1.7",
)

rng = np.random.default_rng(0)
X = rng.normal(size=(130, 5))
SIGNAL = X @ rng.normal(size=(5, 3)) / 2
TASKS = {
    "binary": ("MLPClassifier", np.where(SIGNAL[:, 0] > 0.4, 1, -1)),
    "multiclass": ("MLPClassifier", SIGNAL.argmax(1) * 10 - 3),
    "multilabel": ("MLPClassifier", (SIGNAL > 0).astype(int)),
    "regression": ("MLPRegressor", SIGNAL[:, 0]),
    "multioutput": ("MLPRegressor", SIGNAL),
}
every_task = pytest.mark.parametrize("task", TASKS)


def pair(task, **changes):
    """Our estimator, scikit-learn's, and the targets."""
    name, y = TASKS[task]
    settings = {
        "hidden_layer_sizes": (7, 6),
        "solver": "sgd",
        "learning_rate_init": 0.02,
        "alpha": 0.05,
        "batch_size": 32,
        "max_iter": 12,
        "random_state": 3,
        **changes,
    }
    return *(getattr(module, name)(**settings) for module in (cmlp.sklearn, neural_network)), y


def assert_alike(actual, expected, **tolerances):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert_allclose(actual, expected, **tolerances)


def assert_same_model(ours, theirs, atol=1e-10):
    for name in ("coefs_", "intercepts_"):
        for mine, expected in zip(getattr(ours, name), getattr(theirs, name), strict=True):
            assert_alike(mine, expected, rtol=0, atol=atol)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name), name
    if hasattr(theirs, "classes_"):
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=atol)
    else:
        assert_allclose(ours.predict(X), theirs.predict(X), atol=10 * atol)


def fit_both(ours, theirs, *data, atol=1e-10):
    assert_same_model(ours.fit(*data), theirs.fit(*data), atol)


@needs_1_7
@pytest.mark.parametrize(
    ("name", "added"),
    [("MLPClassifier", ["dropout", "class_weight"]), ("MLPRegressor", ["dropout"])],
)
def test_parameters_have_the_same_order_and_defaults(name, added):
    def describe(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    ours, theirs = getattr(cmlp.sklearn, name), getattr(neural_network, name)
    assert [each for each in describe(ours) if each[0] not in added] == describe(theirs)
    for method in ("fit", "partial_fit", "predict"):
        assert describe(getattr(ours, method)) == describe(getattr(theirs, method))


@every_task
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"activation": "tanh", "nesterovs_momentum": False},
        {"activation": "logistic", "momentum": 0},
        {"activation": "identity", "shuffle": False, "batch_size": 43},  # leaves one row over
        {"hidden_layer_sizes": (), "batch_size": "auto"},
        {"hidden_layer_sizes": 4, "batch_size": 1, "learning_rate_init": 0.002, "max_iter": 2},
        {"learning_rate": "invscaling", "power_t": 0.2, "momentum": 0},
    ],
    ids=str,
)
def test_sgd_takes_the_same_steps(task, changes):
    ours, theirs, y = pair(task, **changes)
    fit_both(ours, theirs, X, y)


@every_task
def test_adam_differs_only_in_where_epsilon_goes(task):
    ours, theirs, y = pair(task, solver="adam", epsilon=1e-16, beta_1=0.8, beta_2=0.99)
    fit_both(ours, theirs, X, y, atol=1e-9)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_lbfgs_takes_the_same_steps(task):
    ours, theirs, y = pair(task, solver="lbfgs", activation="tanh")
    fit_both(ours, theirs, X, y, atol=1e-7)
    assert ours.loss_ == pytest.approx(theirs.loss_)


@every_task
@pytest.mark.parametrize("changes", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_the_same_fitted_attributes_exist(task, changes):
    ours, theirs, y = pair(task, **changes)

    def fitted(mlp):
        names = [name for name in dir(mlp) if name.endswith("_") and name[0] != "_"]
        return {name: getattr(mlp, name) is None for name in names}

    assert fitted(ours.fit(X, y)) == {**fitted(theirs.fit(X, y)), "network_": False}


@every_task
def test_the_loss_curve_and_the_stop_agree(task):
    ours, theirs, y = pair(task, batch_size="auto", max_iter=500, tol=3e-3, n_iter_no_change=3)
    fit_both(ours, theirs, X, y)
    assert ours.n_iter_ < 500
    assert_allclose(ours.loss_curve_, theirs.loss_curve_)
    assert (ours.loss_, ours.best_loss_) == pytest.approx((theirs.loss_, theirs.best_loss_))


def test_mini_batches_each_pay_the_penalty():
    ours, theirs, y = pair("multiclass", alpha=1, learning_rate_init=1e-9)
    assert_allclose(ours.fit(X, y).loss_curve_, theirs.fit(X, y).loss_curve_)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_the_adaptive_rate_falls_and_is_reported_alike(early_stopping, capsys):
    settings = {"momentum": 0, "batch_size": "auto", "tol": 0.01, "max_iter": 300, "verbose": True}
    *both, y = pair("binary", learning_rate="adaptive", early_stopping=early_stopping, **settings)
    ours, theirs = [(mlp.fit(X, y), capsys.readouterr().out)[1] for mlp in both]
    assert_same_model(*both)
    assert ours == theirs
    assert "Learning rate too small" in ours


@every_task
def test_early_stopping_holds_out_the_same_rows_and_restores_the_best_epoch(task):
    ours, theirs, y = pair(task, early_stopping=True, validation_fraction=0.3, max_iter=300)
    fit_both(ours, theirs, X, y, atol=1e-9)
    assert_allclose(ours.validation_scores_, theirs.validation_scores_)
    assert ours.best_validation_score_ == pytest.approx(theirs.best_validation_score_)


@every_task
def test_a_warm_start_keeps_the_weights_and_takes_new_settings(task):
    ours, theirs, y = pair(task, warm_start=True, max_iter=3)
    for changes in ({}, {}, {"learning_rate_init": 0.001, "alpha": 1, "momentum": 0.5}):
        fit_both(ours.set_params(**changes), theirs.set_params(**changes), X, y)
    assert len(ours.loss_curve_) == 9


@every_task
@pytest.mark.parametrize("rows", [1, 10, 65])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csr_array])
def test_partial_fit_takes_the_same_steps(task, rows, form):
    ours, theirs, y = pair(task, batch_size=min(rows, 20), learning_rate_init=0.002)
    classes = np.arange(3) if task == "multilabel" else np.unique(y)
    extra = {"classes": classes} if TASKS[task][0] == "MLPClassifier" else {}
    for start in range(0, min(len(X), 15 * rows), rows):
        for mlp in (ours, theirs):
            mlp.partial_fit(form(X[start : start + rows]), y[start : start + rows], **extra)
    assert_same_model(ours, theirs)
    assert len(ours.loss_curve_) == len(theirs.loss_curve_)


def test_partial_fit_goes_on_from_fit_with_its_velocity():
    ours, theirs, y = pair("multiclass")
    for mlp in (ours, theirs):
        mlp.fit(X, y).set_params(alpha=2).partial_fit(X[:40], y[:40])
    assert_same_model(ours, theirs)


@every_task
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input(task, form):
    ours, theirs, y = pair(task)
    thinned = form(X * (X > 0))
    fit_both(ours, theirs, thinned, y)
    assert_array_equal(ours.predict(thinned).shape, y.shape)
    assert ours.score(thinned, y) == pytest.approx(theirs.score(thinned, y))


def test_sparse_labels_come_back_sparse():
    ours, theirs, y = pair("multilabel")
    mine, expected = (mlp.fit(X, sparse.csr_matrix(y)).predict(X) for mlp in (ours, theirs))
    assert_array_equal(mine.toarray(), expected.toarray())


@every_task
def test_float32_data_makes_a_float32_network(task):
    ours, theirs, y = pair(task, activation="tanh")
    fit_both(ours, theirs, X.astype(np.float32), y, atol=1e-4)
    assert ours.network_.dtype == np.float32


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("dtype", [str, object, float])
def test_labels_of_other_types(task, dtype):
    ours, theirs, y = pair(task, batch_size="auto")
    labels = y.astype(str).astype(dtype)
    fit_both(ours, theirs, X, labels)
    assert_same_model(*(mlp.partial_fit(X[:9], labels[:9]) for mlp in (ours, theirs)))


def test_a_lone_class():
    ours, theirs, _ = pair("binary", max_iter=1, learning_rate_init=1e-9)
    fit_both(ours, theirs, X, ["only"] * len(X))


@needs_1_7
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_sample_weights_agree_on_a_full_batch(task, solver):
    ours, theirs, y = pair(task, solver=solver, activation="tanh", batch_size="auto")
    fit_both(ours, theirs, X, y, np.arange(len(X)) % 9, atol=1e-7)
    assert ours.loss_ == pytest.approx(theirs.loss_)


@needs_1_7
@pytest.mark.parametrize("task", ["regression", "multioutput"])
def test_the_poisson_loss(task):
    ours, theirs, y = pair(task, loss="poisson", batch_size="auto", learning_rate_init=0.005)
    fit_both(ours, theirs, X, np.floor(np.exp(y / 2)), 1 + np.arange(len(X)) % 3)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_)


@every_task
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_a_fitted_mlp_converts_to_a_network(task, activation, dtype, atol):
    _, theirs, y = pair(task, activation=activation, max_iter=2)
    rows = X.astype(dtype)
    network = cmlp.sklearn.to_network(theirs.fit(rows, y))
    expected = getattr(theirs, "predict_proba", theirs.predict)(rows).reshape(len(X), -1)
    expected = expected[:, 1:] if task == "binary" else expected
    assert_alike(network.predict(rows), expected, atol=atol)


@needs_1_7
def test_a_poisson_mlp_converts_too():
    _, theirs, y = pair("regression", loss="poisson", solver="adam")
    network = cmlp.sklearn.to_network(theirs.fit(X, np.exp(y)))
    assert_allclose(network.predict(X)[:, 0], theirs.predict(X))


def test_our_own_estimator_converts_to_a_copy():
    ours, _, y = pair("regression")
    network = cmlp.sklearn.to_network(ours.fit(X, y))
    assert network is not ours.network_
    assert_array_equal(network.predict(X)[:, 0], ours.predict(X))


@pytest.mark.parametrize("batch_size", ["auto", len(X) // 2])
def test_a_converted_network_goes_on_with_the_same_penalty(batch_size):
    settings = {"solver": "sgd", "momentum": 0, "shuffle": False, "batch_size": batch_size}
    _, theirs, y = pair("regression", alpha=5, **settings)
    network = cmlp.sklearn.to_network(theirs.partial_fit(X, y))
    network.partial_fit(X, y, batch_size=min(200, len(X)) if batch_size == "auto" else batch_size)
    assert_allclose(network.weights[0].T, theirs.partial_fit(X, y).coefs_[0], atol=1e-12)


def test_only_a_fitted_mlp_converts():
    for unfitted in pair("binary")[:2]:
        with pytest.raises(NotFittedError):
            cmlp.sklearn.to_network(unfitted)
    with pytest.raises(TypeError, match="expected an MLPClassifier or MLPRegressor; got Ridge"):
        cmlp.sklearn.to_network(Ridge().fit(X, SIGNAL))


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_a_last_batch_of_one_row_may_overshoot_with_its_penalty(momentum):
    """129 rows leave one for the last batch, whose decay times the rate is 2.5."""
    changes = {"alpha": 25, "learning_rate_init": 0.1, "batch_size": 128, "momentum": momentum}
    ours, theirs, y = pair("regression", activation="tanh", max_iter=4, **changes)
    for model in ours, theirs:
        model.fit(X[:129], y[:129])
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-8)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_adam_takes_float32_values_near_a_billion(task):
    ours, theirs, y = pair(task, solver="adam", learning_rate_init=0.001, max_iter=5)
    huge = ((X + 3) * 1e9).astype(np.float32)
    with np.errstate(over="ignore"):  # in scikit-learn's squared gradients
        for model in ours, theirs:
            model.fit(huge, y)
    assert ours.n_iter_ == theirs.n_iter_
    assert np.isfinite(ours.predict(huge)).all()
    assert ours.loss_curve_[-1] < ours.loss_curve_[0]
