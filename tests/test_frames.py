"""Data frames are matched by the names of their columns."""

import copy
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import refused

import cmlp

pd = pytest.importorskip("pandas")
NAMES = ("age", "height", "income")
X = np.random.default_rng(0).normal(size=(20, 3))
Y = X @ [1, 2, 3]
COLUMNS = dict(zip(NAMES, X.T, strict=True))
SHUFFLED = {name: COLUMNS[name] for name in ("income", "age", "height")}
TRAINING = {
    "fit": lambda net, x: net.fit(x, Y, epochs=2),
    "partial_fit": lambda net, x: net.partial_fit(x, Y),
    "step": lambda net, x: net.step(x, Y),
    "pretrain": lambda net, x: net.pretrain(x, epochs=1),
}


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame(request):
    package = pytest.importorskip(request.param)
    return package.table if request.param == "pyarrow" else package.DataFrame


def network(names=None, inputs=3, **settings):
    net = cmlp.Network([inputs, 4, 1], seed=0, **{"optimizer": cmlp.SGD(0.01), **settings})
    net.feature_names = names
    return net


@pytest.mark.parametrize("train", TRAINING.values(), ids=TRAINING)
def test_the_first_frame_names_the_inputs(frame, train):
    net, twin = network(), network()
    net.predict(frame(SHUFFLED))
    net.loss(frame(SHUFFLED), Y)
    assert net.feature_names is None
    for columns in COLUMNS, SHUFFLED:
        train(net, frame(columns))
        train(twin, X)
    assert (net.feature_names, twin.feature_names) == (NAMES, None)
    assert_array_equal(net.parameters, twin.parameters)
    assert copy.copy(net).feature_names == pickle.loads(pickle.dumps(net)).feature_names == NAMES


def test_every_call_matches_by_name(frame):
    net, shuffled = network(NAMES), frame(SHUFFLED)
    assert_array_equal(net.predict(shuffled), net.predict(X))
    assert_array_equal(net.transform(shuffled), net.transform(X))
    assert_array_equal(net.gradients(shuffled, Y, flat=True), net.gradients(X, Y, flat=True))
    assert_array_equal(net.input_gradient(shuffled), net.input_gradient(X)[:, [2, 0, 1]])


def test_validation_data_is_matched_with_the_first_frame(frame):
    by_name = network().fit(frame(COLUMNS), Y, epochs=2, validation=(frame(SHUFFLED), Y))
    assert by_name == network().fit(X, Y, epochs=2, validation=(X, Y))
    net, other = network(), frame({"a": Y, "age": Y, "height": Y})
    with refused(net, ValueError, r"validation data.*lacks \['income'\]"):
        net.fit(frame(COLUMNS), Y, validation=(other, Y))


@pytest.mark.parametrize(
    ("columns", "kind", "message"),
    [
        ({"age": Y, "height": Y}, ValueError, r"lacks \['income'\]\."),
        ({**SHUFFLED, "id": Y}, ValueError, r"it also has \['id'\]"),
        ({"age": Y, "height": Y, "pay": Y}, ValueError, r"lacks \['income'\] and also has \['pay"),
        ({**SHUFFLED, "age": [*Y[1:], None]}, ValueError, "nan in row 19, column 'age'"),
        ({**SHUFFLED, "age": [None, *[True] * 19]}, ValueError, "nan in row 0, column 'age'"),
        ({**SHUFFLED, "age": ["1"] * 20}, TypeError, "column 'age' of x to hold real numbers"),
        ({**SHUFFLED, "age": np.zeros(20, "M8[ms]")}, TypeError, "column 'age' of x"),
    ],
)
def test_errors_name_the_column(frame, columns, kind, message):
    net = network(NAMES)
    with refused(net, kind, message):
        net.partial_fit(frame(columns), Y)


def test_a_refused_frame_names_nothing(frame):
    net = network()
    with refused(net, ValueError, "column 'age'"):
        net.partial_fit(frame({**SHUFFLED, "age": Y * np.inf}), Y)
    with refused(net, ValueError, "column 'price'"):
        net.partial_fit(frame(COLUMNS), frame({"price": Y * np.inf}))
    with refused(net, ValueError, r"got \(20, 2\)"):
        net.step(frame({"a": Y, "b": Y}), Y)
    with refused(net, ValueError, "got 'a' 2 times"):
        net.step(pd.DataFrame(X, columns=["a", "b", "a"]), Y)


def test_a_frame_that_was_partly_learned_names_the_inputs(frame):
    net = network(optimizer=cmlp.SGD(1e6), hidden="linear")
    with pytest.raises(cmlp.DivergenceError):
        net.partial_fit(frame(COLUMNS), Y)
    assert net.feature_names == NAMES


def test_a_series_is_one_sample():
    net = network()
    net.step(pd.DataFrame(COLUMNS).iloc[0], 1)
    row = pd.Series({"income": 3.5, "age": True, "height": 2})
    assert_array_equal(net.predict(row), net.predict([1, 2, 3.5]))
    with pytest.raises(TypeError, match="column 'age' of x"):
        net.predict(pd.Series({"income": 3.5, "age": "old", "height": 2}))


def test_windows_on_a_column_and_default_labels_go_by_position():
    net, twin, column = network(), network(), pd.Series(Y)
    for start in range(5):
        net.step(column[start : start + 3], 1)
        twin.step(Y[start : start + 3], 1)
    net.step(pd.DataFrame(X), Y)
    twin.step(X, Y)
    assert pickle.dumps(net) == pickle.dumps(twin)
    assert_array_equal(network(NAMES).predict(pd.DataFrame(X)), network().predict(X))


def test_other_integer_labels_are_names():
    net, years = network(), pd.DataFrame(X, columns=[2020, 2021, 2022])
    net.step(years, Y)
    assert_array_equal(net.predict(years.iloc[:, ::-1]), net.predict(X))
    assert_array_equal(net.predict(years.iloc[0, ::-1]), net.predict(X[0]))


def test_grown_inputs_take_the_other_columns(frame):
    net = network(NAMES)
    net.grow(inputs=1)
    with refused(net, ValueError, "and 1 more; it has no others"):
        net.step(frame(COLUMNS), Y)
    net.step(frame({"new": Y, **SHUFFLED}), Y)
    assert net.feature_names == (*NAMES, "new")


@pytest.mark.parametrize(
    ("names", "kind"), [("abc", TypeError), (["a"], ValueError), (["a", "b", "a"], ValueError)]
)
def test_bad_names(names, kind):
    net = network(NAMES)
    with refused(net, kind, "feature.name"):
        net.feature_names = names


def test_an_attribute_of_an_old_pickle_becomes_the_names():
    net = network()
    vars(net)["feature_names"] = list(NAMES)
    assert pickle.loads(pickle.dumps(net)).feature_names == NAMES


def test_mixed_types_keep_their_digits(frame):
    columns = {"time": [1_700_000_001], "share": np.float32([0.5]), "flag": [True]}
    frames = [frame({**columns, "price": [Decimal("0.25")]})]
    frames.append(pd.DataFrame({**columns, "price": [0.25]}).convert_dtypes())
    net = cmlp.Network([4, 4], dtype="float64")
    net.weights = [np.eye(4)]
    for each in frames:
        assert net.predict(each).tolist() == [[1_700_000_001, 0.5, 1, 0.25]]


@pytest.mark.parametrize("nullable", [False, True])
def test_a_mixed_frame_is_never_python_objects(nullable):
    values = np.random.default_rng(0).random((20_000, 10))
    table = pd.DataFrame(values).assign(flag=True, count=7)
    table, net = table.convert_dtypes() if nullable else table, network(inputs=12)
    tracemalloc.start()
    net.predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.2 * table.size * 8  # objects take five times the numbers' own size
