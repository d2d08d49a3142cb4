"""Networks that are built, not trained."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmlp


def truth_table(inputs):
    return np.array(list(product([0, 1], repeat=inputs)))


def test_every_function_of_three_variables():
    rows = truth_table(3)
    minterms = (2 * rows - 1) * [1, 2, 3]
    for values in truth_table(8).astype(bool):
        net = cmlp.from_dnf(minterms[values], inputs=3)
        np.testing.assert_array_equal(net.predict(rows)[:, 0] > 0.5, values)


@given(st.lists(st.lists(st.integers(-6, 6).filter(bool), max_size=7), max_size=8))
def test_any_formula(terms):
    """With empty, repeated and contradictory terms and literals."""
    rows = truth_table(6)
    expected = [
        any(all(row[abs(n) - 1] == (n > 0) for n in term) for term in terms) for row in rows
    ]
    np.testing.assert_allclose(cmlp.from_dnf(terms, 6).predict(rows)[:, 0], expected, atol=4e-4)


def test_a_formula_can_be_trained_into_another():
    net, rows = cmlp.from_dnf([[1, -2], [-1, 2]], sharpness=2, seed=0), truth_table(2)
    assert net.sizes == (2, 2, 1)
    net.fit(rows, [0, 1, 1, 1], epochs=2000)
    assert net.predict(rows)[:, 0].round().tolist() == [0, 1, 1, 1]


@given(st.dictionaries(st.integers(-50, 50), st.floats(-100, 100), min_size=2, max_size=20))
def test_any_broken_line(points):
    net = cmlp.from_piecewise_linear(list(points), list(points.values()))
    knots, values = np.transpose(sorted(points.items()))
    between = np.r_[knots, np.linspace(knots[0], knots[-1], 101)]
    expected = np.interp(between, knots, values)
    np.testing.assert_allclose(net.predict(between[:, None])[:, 0], expected, atol=1e-9)


def test_the_end_segments_go_on():
    net = cmlp.from_piecewise_linear([0, 1, 3], [1, 3, 2], dtype="float32")
    assert net.predict([[-10], [13]]).tolist() == [[-19], [-3]]
    assert net.dtype == "float32"


@pytest.mark.parametrize("seed", range(5))
def test_a_broken_line_can_be_trained_closer_to_a_curve(seed):
    knots, x = np.linspace(-2, 2, 5), np.linspace(-2, 2, 100)[:, None]
    net = cmlp.from_piecewise_linear(knots, knots**2, seed=seed)
    before = net.loss(x, x**2)
    net.fit(x, x**2)
    assert net.loss(x, x**2) < before / 2


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda: cmlp.from_dnf([[0, 1]]), ValueError, "count from 1"),
        (lambda: cmlp.from_dnf([[1, -3]], inputs=2), ValueError, "inputs of at least 3; got 2"),
        (lambda: cmlp.from_dnf([1, 2]), TypeError, "each term to be a list"),
        (lambda: cmlp.from_dnf("a & b"), TypeError, "terms to be a list"),
        (lambda: cmlp.from_dnf([[1.0]]), TypeError, "each literal to be an integer"),
        (lambda: cmlp.from_dnf([[1]], sharpness=0), ValueError, "positive sharpness"),
        (lambda: cmlp.from_dnf([[1]], scale="minmax"), ValueError, "no scale"),
        (lambda: cmlp.from_piecewise_linear([0], [0]), ValueError, "two points"),
        (lambda: cmlp.from_piecewise_linear([0, 1], [0]), ValueError, r"\(2,\) and \(1,\)"),
        (lambda: cmlp.from_piecewise_linear([1, 0, 1], [0, 1, 2]), ValueError, "1.0 twice"),
        (lambda: cmlp.from_piecewise_linear([0, 1], [0, np.nan]), ValueError, "finite"),
    ],
)
def test_bad_arguments(build, kind, message):
    with pytest.raises(kind, match=message):
        build()
