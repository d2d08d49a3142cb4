"""Every form of data gives the result of a clean array, or is refused and changes nothing."""

from collections import Counter
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from support import assert_close, refused, state

import cmlp

X = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 0], [1, 1, 0], [0, 1, 0]], np.float32)
LABELS = np.array([1, 0, 0, 1, 1])


def network(sizes=(3, 4, 2), output="softmax", **settings):
    """With dropout, a running scaler and rows that lag: all that a refusal might disturb."""
    net = cmlp.Network(
        sizes, output=output, **{"dropout": 0.1, "scale": "maxabs", "seed": 0, **settings}
    )
    net.step({0: 1.0}, 0 if output == "softmax" else np.zeros(sizes[-1]))
    return net


def pandas():
    return pytest.importorskip("pandas")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def with_value(array, index, value, dtype=float):
    changed = np.array(array, dtype)
    changed[index] = value
    return changed


DENSE_FORMS = {
    **{np.dtype(code).name: lambda a, code=code: a.astype(code) for code in "?bBhHiIqQefdgO"},
    "list": np.ndarray.tolist,
    "tuple of rows": tuple,
    "pandas": lambda a: (pandas().Series if a.ndim == 1 else pandas().DataFrame)(a),
    "nullable pandas": lambda a: pandas().DataFrame(a).astype("Int64").squeeze(axis=1),
    "Fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "read-only": read_only,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "nothing masked": np.ma.array,
    "memoryview": memoryview,
}


@pytest.mark.parametrize("form", DENSE_FORMS.values(), ids=DENSE_FORMS)
@pytest.mark.parametrize("y", [LABELS, X[:, :2]], ids=["classes", "values"])
def test_dense_forms(y, form, dtype):
    def results(form):
        net = network(output="softmax" if y is LABELS else "linear", dtype=dtype)
        return [
            net.step(form(X[0]), form(y[:1].ravel())),
            net.partial_fit(form(X), form(y), sample_weight=form(LABELS)),
            net.fit(form(X), form(y), epochs=2, batch_size=2).loss,
            net.predict(form(X)),
            net.predict(form(X[0])),
            net.gradients(form(X), form(y), flat=True),
            state(net),
        ]

    np.testing.assert_equal(results(form), results(np.ascontiguousarray))


@pytest.mark.parametrize("code", "bBhHiIqQ")
def test_integers_are_read_over_their_whole_range(code, dtype):
    net = cmlp.Network([21, 21], dtype=dtype)
    net.weights = [np.eye(21)]
    values = np.resize(np.array([np.iinfo(code).min, np.iinfo(code).max, 3], code), 21)
    np.testing.assert_array_equal(net.predict(values), values.astype(dtype))


def test_other_kinds_of_number():
    net = network()
    expected = net.predict([0.5, 0.25, 1])
    mixed = pandas().DataFrame({"a": [0.5], "b": [Decimal("0.25")], "c": [True]})
    np.testing.assert_array_equal(net.predict(mixed), [expected])
    assert_close(
        net.predict({0: Fraction(1, 2), np.int8(1): np.array(0.25), 2: np.True_}), expected
    )
    losses = {net.loss(X[0], label) for label in (1, 1.0, True, np.uint8(1), np.True_, [1], [0, 1])}
    assert len(losses) == 1


def scrambled(x):
    """Each value in two parts, the columns backwards, and with 64-bit indices."""
    tidy = sparse.csr_array(x[:, ::-1])
    parts = np.c_[3 * tidy.data, -2 * tidy.data].ravel()
    indices = np.repeat(x.shape[1] - 1 - tidy.indices, 2).astype(np.int64)
    return sparse.csr_array((parts, indices, 2 * tidy.indptr.astype(np.int64)), x.shape)


SPARSE_FORMS = {
    **{
        name: getattr(sparse, name)
        for layout in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
        for name in (f"{layout}_array", f"{layout}_matrix")
    },
    "scrambled": scrambled,
    "scrambled coo": lambda x: scrambled(x).tocoo(),
    "boolean": lambda x: sparse.csr_array(x > 0),
    "stored zeros": lambda x: sparse.csr_array((x.ravel(), [0, 1, 2] * 5, range(0, 16, 3))),
}


@pytest.mark.parametrize("form", SPARSE_FORMS.values(), ids=SPARSE_FORMS)
@pytest.mark.parametrize("optimizer", [None, cmlp.Adam()], ids=["sgd", "adam"])
def test_sparse_forms(optimizer, form):
    nets = [network(optimizer=optimizer, clip_norm=0.5, dtype="float64") for _ in range(2)]
    given = form(X)
    for net, x in zip(nets, [given, X], strict=True):
        net.partial_fit(x, LABELS)
        net.fit(x, LABELS, epochs=2, batch_size=2, validation=0.2)
    assert_close(nets[0].parameters, nets[1].parameters)
    assert_close(nets[0].predict(given), nets[1].predict(X))
    assert given.nnz == form(X).nnz


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_duplicates_add_beyond_their_own_type(layout):
    matrix = sparse.csr_array((np.int8([100, 100]), [1, 1], [0, 2]), (1, 3)).asformat(layout)
    net = network(output="linear")
    assert_close(net.predict(matrix), net.predict([[0, 200, 0]]))


@pytest.mark.parametrize(
    "form",
    [
        lambda x: {i: value for i, value in enumerate(x) if value},
        lambda x: dict(reversed(list(enumerate(x.tolist())))),
        lambda x: Counter(np.flatnonzero(x)),
        sparse.coo_array,
    ],
    ids=["dict", "dict with zeros", "Counter", "1-D matrix"],
)
def test_sparse_samples(form):
    net, dense = network(), network()
    for x, label in zip(X, LABELS, strict=True):
        assert_close(net.predict(form(x)), dense.predict(x))
        assert_close(net.input_gradient(form(x)), dense.input_gradient(x))
        assert net.step(form(x), label) == pytest.approx(dense.step(x, label), rel=1e-5)
    assert_close(net.parameters, dense.parameters)


def test_sparse_input_is_never_made_dense():
    size = 2**20  # four terabytes, if it were
    x, net = sparse.eye_array(size, format="csr"), cmlp.Network([size, 1], seed=0)
    np.testing.assert_array_equal(net.predict(x), net.weights[0].T)
    net.learning_rate = 0.01
    before = net.weights[0]
    net.partial_fit(x, np.ones(size) * 10 * (-1) ** np.arange(size))
    assert (net.weights[0] != before).all()


def test_the_shapes_of_results(dtype):
    net = network(dtype=dtype)
    for x, rows in (X[0], ()), (X[:1], (1,)), (X, (5,)), (X[:0], (0,)):
        results = net.predict(x), net.transform(x), net.input_gradient(x)
        assert [result.shape for result in results] == [(*rows, 2), (*rows, 4), (*rows, 3)]
        assert all(result.dtype == dtype for result in results)
    assert type(net.step(X, LABELS)) is type(net.loss(X, LABELS)) is float


@pytest.mark.parametrize(("outputs", "output"), [(1, "linear"), (2, "softmax")])
def test_a_column_of_targets_means_a_vector(outputs, output):
    flat, column = (network([3, 4, outputs], output) for _ in range(2))
    flat.step(X, LABELS, sample_weight=LABELS)
    column.step(X, LABELS[:, None], sample_weight=LABELS[:, None])
    assert state(flat) == state(column)


# ---- Refusals


def malformed(indices, starts, layout=sparse.csr_array):
    matrix = layout(np.eye(5, 3))
    matrix.indices, matrix.indptr = np.array(indices), np.array(starts)
    return matrix


MASKED = np.ma.masked_equal(with_value(X, (4, 1), 9), 9)
BAD_INPUTS = [
    (X[:, :2], ValueError, r"expected x of shape \(3,\) or \(rows, 3\); got \(5, 2\)"),
    (X.T, ValueError, r"got \(3, 5\)"),
    (X[:, 0], ValueError, r"got \(5,\)"),
    (X[:, :, None], ValueError, r"got \(5, 3, 1\).*reshape"),
    (1.0, ValueError, r"got \(\)"),
    ([], ValueError, r"got \(0,\)"),
    ([[1, 2, 3], [1, 2]], ValueError, "rows of equal length"),
    (with_value(X, (4, 1), np.nan), ValueError, "x to be finite.*got nan in row 4, column 1"),
    (with_value(X, (3, 2), -np.inf, "f4"), ValueError, "got -inf in row 3, column 2"),
    (with_value(X, (4, 0), 1e39), ValueError, r"network's dtype.*got 1e\+39 in row 4"),
    (with_value(X, (4, 0), 10**400, object), ValueError, "beyond float64"),
    (with_value(X, (2, 0), None, object), ValueError, "missing values; got None in row 2"),
    (MASKED, ValueError, "masked"),
    (list(MASKED), ValueError, "masked"),
    (X.astype(str), TypeError, "real numbers.*cmlp.sklearn"),
    (with_value(X, (1, 1), "2", object), TypeError, "got '2' in row 1.*cmlp.sklearn"),
    (X.astype(complex), TypeError, "real and imaginary"),
    (with_value(X, (1, 1), np.complex64(1j), object), TypeError, "real and imaginary"),
    (X.astype(int).astype("datetime64[s]"), TypeError, "got datetime64"),
    (None, TypeError, "got None"),
    (iter(X.tolist()), TypeError, "got a list_iterator"),
    ([{0: 1.0}] * 5, TypeError, "SciPy sparse matrix"),
    (sparse.csr_array(X[:, :2]), ValueError, r"got \(5, 2\)"),
    (sparse.csr_array(with_value(X, (4, 1), np.nan)), ValueError, "nan in row 4, column 1"),
    (sparse.csr_array(X.astype(complex)), TypeError, "real and imaginary"),
    (malformed([0, 1, 3], [0, 1, 2, 3, 3, 3]), ValueError, "malformed.*got 3 in row 2"),
    (malformed([0, -1, 2], [0, 1, 2, 3, 3, 3]), ValueError, "malformed.*got -1 in row 1"),
    (malformed([0, 1, 2], [0, 2, 1, 3, 3, 3]), ValueError, "malformed"),
    (malformed([0, 1, 2], [0, 1, 2, 3, 3, 4]), ValueError, "malformed"),
    (malformed([0, 1, 2], [0, 3]), ValueError, "malformed"),
    (malformed([0, 1, 9], [0, 1, 2, 3], sparse.csc_array), ValueError, "malformed"),
]
TRAINERS = "step", "partial_fit", "fit"


@pytest.mark.parametrize(("x", "kind", "message"), BAD_INPUTS)
def test_bad_inputs(x, kind, message):
    net = network()
    for name in *TRAINERS, "loss", "gradients":
        with refused(net, kind, message):
            getattr(net, name)(x, LABELS)
    for name in "predict", "transform", "input_gradient", "pretrain":
        with refused(net, kind, message):
            getattr(net, name)(x)


def test_chosen_rows_are_as_a_copy_of_them():
    net, twin, rows, y = network(), network(), [3, 0, 3], np.arange(len(X)) % 2
    out, expected = np.empty((2, 3, 2), net.dtype)
    loss = net.partial_fit(X, y, batch_size=2, rows=rows, out=out)
    assert loss == twin.partial_fit(X[rows], y[rows], batch_size=2, out=expected)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(net.parameters, twin.parameters)
    for bad, kind in (
        ([-1], ValueError),
        ([len(X)], ValueError),
        ([True], TypeError),
        (1, TypeError),
    ):
        with refused(net, kind, "expected rows"):
            net.partial_fit(X, y, rows=bad)
    with refused(net, ValueError, "got none"):
        net.partial_fit(X, y, rows=[])


def test_checking_and_evaluating_without_training():
    net, y = network(), np.arange(len(X)) % 2
    net.check(X, y)
    with refused(net, ValueError, "for 2 classes"):
        net.check(X, y + 1)
    loss, gradient = net.loss_and_gradient(X, y)
    assert loss == net.loss(X, y)
    np.testing.assert_array_equal(gradient, net.gradients(X, y, flat=True))


def test_a_data_frame_with_a_gap():
    frame = pandas().DataFrame(MASKED).astype("Int64")
    test_bad_inputs(frame, ValueError, "finite.*got nan in row 4")


@pytest.mark.parametrize(
    ("event", "kind", "message"),
    [
        ({3: 1.0}, ValueError, "indices from 0 to 2; got 3.*grow"),
        ({-1: 1.0}, ValueError, "indices from 0 to 2; got -1"),
        ({2**70: 1.0}, ValueError, "indices from 0 to 2"),
        ({1: np.nan}, ValueError, "finite.*got nan in row 0, column 1"),
        ({1: 10**400}, ValueError, "finite"),
        ({"age": 1.0}, TypeError, "got 'age': 1.0.*cmlp.river"),
        ({1.0: 1.0}, TypeError, "input index: number"),
        *(({1: value}, TypeError, "input index: number") for value in ("2", None, 1j, [1.0])),
    ],
)
def test_bad_sparse_samples(event, kind, message):
    net = network()
    with refused(net, kind, message):
        net.step(event, 0)
    with refused(net, kind, message):
        net.predict(event)


Y = X[:, :2]
BAD_TARGETS = [
    ("softmax", LABELS[:4], ValueError, r"y of shape \(4,\), for x of shape \(5, 3\)"),
    ("softmax", 1, ValueError, r"y of shape \(\)"),
    ("softmax", X, ValueError, r"y of shape \(5, 3\).*2 outputs"),
    ("linear", LABELS, ValueError, r"y of shape \(5,\)"),
    ("linear", Y[:1], ValueError, r"y of shape \(1, 2\)"),
    ("linear", Y[0], ValueError, r"y of shape \(2,\)"),
    ("linear", Y[:, :, None], ValueError, r"y of shape \(5, 2, 1\)"),
    ("softmax", [0, 1, 0, 1, 2], ValueError, "class index.*got 2 in row 4, for 2 classes"),
    ("softmax", [0, 1, 0, -1, 1], ValueError, "class index.*got -1 in row 3"),
    ("softmax", [0, 1, 0.5, 1, 1], ValueError, "whole number.*got 0.5 in row 2"),
    ("softmax", [0, 1, 1, 1, np.nan], ValueError, "got nan in row 4"),
    ("softmax", [0, 1, 1, 1, 2**32], ValueError, "class index.*row 4"),
    ("softmax", list("abaab"), TypeError, "text labels, see cmlp.sklearn"),
    ("softmax", np.ma.masked_equal(LABELS, 0), ValueError, "y without masked"),
    ("softmax", np.ones((5, 2)), ValueError, "sum to 1.*sigmoid.*a sum of 2 in row 0"),
    ("softmax", [[2, -1]] * 5, ValueError, r"in \[0, 1\]"),
    ("sigmoid", 2 * Y - 1, ValueError, r"in \[0, 1\]: turn -1/\+1 labels into 0/1; got -1"),
    ("sigmoid", with_value(Y, (4, 1), 1.5), ValueError, "got 1.5 in row 4, column 1"),
    ("exp", with_value(Y, (4, 0), -1), ValueError, "Poisson.*at least 0; got -1 in row 4"),
    ("linear", with_value(Y, (4, 1), np.inf), ValueError, "y to be finite.*inf in row 4"),
    ("linear", Y.astype(complex), TypeError, "y to hold real numbers"),
    ("linear", sparse.csr_array(Y), TypeError, "toarray"),
    ("linear", None, TypeError, "y to hold real numbers; got None"),
]


@pytest.mark.parametrize(("output", "y", "kind", "message"), BAD_TARGETS)
def test_bad_targets(output, y, kind, message):
    net = network(output=output)
    for name in *TRAINERS, "loss", "gradients":
        with refused(net, kind, message):
            getattr(net, name)(X, y)
    with refused(net, kind, f"in the validation data: .*{message}"):
        net.fit(X, LABELS if output == "softmax" else Y, validation=(X, y))


@pytest.mark.parametrize(
    ("y", "kind", "message"),
    [
        (2, ValueError, "class index"),
        (10**400, ValueError, "class index"),
        ([0, 1, 0], ValueError, r"y of shape \(3,\), for x of shape \(3,\) \(1 sample\)"),
        ("1", TypeError, "cmlp.sklearn"),
        (np.timedelta64(1, "s"), TypeError, "real numbers"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_targets_of_one_sample(y, kind, message):
    net = network()
    for x in X[0], {1: 1.0}:
        with refused(net, kind, message):
            net.step(x, y)


@pytest.mark.parametrize(
    ("weights", "kind", "message"),
    [
        (2.0, ValueError, r"sample_weight of shape \(\)"),
        ([1, 1], ValueError, r"sample_weight of shape \(2,\)"),
        (Y, ValueError, "except for softmax"),
        ([1, 1, 1, 1, np.inf], ValueError, "sample_weight to be finite.*row 4"),
        (list("11111"), TypeError, "sample_weight to hold real numbers"),
    ],
)
def test_bad_sample_weights(weights, kind, message):
    net = network()
    for name in *TRAINERS, "loss", "gradients":
        with refused(net, kind, message):
            getattr(net, name)(X, LABELS, sample_weight=weights)


def test_a_flaw_far_into_the_data_is_found_before_training(isa):
    net, x = network(), np.ones((1000, 3), np.float32)
    for row in 255, 256, 999:
        for name in TRAINERS:
            with refused(net, ValueError, f"row {row}, column 2"):
                getattr(net, name)(with_value(x, (row, 2), np.nan, "f4"), np.zeros(1000))


def test_no_rows_to_learn_from():
    net = network()
    for name in *TRAINERS, "loss":
        with refused(net, ValueError, "at least one sample"):
            getattr(net, name)(X[:0], LABELS[:0])


def test_a_vector_is_always_one_sample():
    net = network([1, 4, 1], "linear")
    with refused(net, ValueError, r"1-D x is one sample.*reshape\(-1, 1\)"):
        net.fit(np.arange(5), np.arange(5))


@pytest.mark.parametrize("scale", ["minmax", "standard"])
def test_sparse_input_with_a_scaler_that_shifts(scale):
    net = cmlp.Network([3, 1], scale=scale)
    with refused(net, ValueError, f"use maxabs; got scale='{scale}'"):
        net.fit(sparse.csr_array(X), LABELS)
    with refused(net, ValueError, "use maxabs"):
        net.predict({0: 1})


ROOM = np.zeros((5, 2), np.float32)


@pytest.mark.parametrize(
    ("out", "kind", "message"),
    [
        (ROOM.tolist(), TypeError, "NumPy array; got list"),
        (ROOM.astype(float), ValueError, r"float32 array of shape \(5, 2\); got a float64"),
        (ROOM[:4], ValueError, r"got a float32 array of shape \(4, 2\)"),
        (ROOM.ravel(), ValueError, r"shape \(10,\)"),
        (read_only(ROOM), ValueError, "got a read-only"),
        (np.asfortranarray(ROOM), ValueError, "got a non-contiguous"),
        (ROOM.astype(ROOM.dtype.newbyteorder()), ValueError, "got a [<>]f4"),
        (X.ravel()[5:].reshape(5, 2), ValueError, "overlaps"),
    ],
)
def test_an_out_that_cannot_be_written_as_it_is(out, kind, message):
    net = network()
    with refused(net, kind, message):
        net.predict(X, out=out)
    with refused(net, kind, message):
        net.partial_fit(X, LABELS, out=out)


def test_out_may_not_overlap_the_targets_or_a_sparse_matrix():
    net, y, x = network(output="linear"), Y.copy(), sparse.csr_array(X[:1])
    with refused(net, ValueError, "overlaps"):
        net.step(X, y, out=y)
    with refused(net, ValueError, "overlaps"):
        net.predict(x, out=x.data[None])
