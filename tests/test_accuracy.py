"""The elementary functions, to a few units in the last place over the whole range."""

from decimal import Decimal, localcontext
from functools import cache

import numpy as np
import pytest

import cmlp

pytestmark = pytest.mark.usefixtures("isa")

MOST_ULPS = 4


def exact_softplus(a):
    small = (-abs(a)).exp()
    return max(a, 0) + (small if small < 1e-25 else (1 + small).ln())


EXACT = {
    "exp": lambda a: a.exp(),
    "tanh": lambda a: a if abs(a) < 1e-15 else 1 - 2 / ((2 * a).exp() + 1),
    "sigmoid": lambda a: 1 / (1 + (-a).exp()),
    "softplus": exact_softplus,
}


def identity_into(output, units, dtype):
    net = cmlp.Network([units, units], output=output, dtype=dtype)
    net.weights = [np.eye(units)]
    return net


@cache
def arguments_and_values(name, dtype):
    """From the least normal number to where exp overflows, with both signs."""
    limits = np.finfo(dtype)
    top = 0.99999 * np.log(float(limits.max))
    sizes = np.r_[
        0, np.geomspace(limits.tiny, 1, 400), np.linspace(0, 4, 800), np.linspace(4, top, 800)
    ]
    arguments = np.r_[sizes, -sizes].astype(dtype)
    with localcontext(prec=50):
        return arguments, np.array([float(EXACT[name](Decimal(float(a)))) for a in arguments])


def ulps(actual, exact):
    """Results at the edge of the normal range, or below it, may be flushed to 0."""
    tiny = np.finfo(actual.dtype).tiny
    error = abs(actual - exact) / np.spacing(abs(exact).astype(actual.dtype))
    return np.where((abs(exact) <= 2 * tiny) & (actual == 0), 0, error)


@pytest.mark.parametrize("name", EXACT)
def test_activations(name, dtype):
    arguments, exact = arguments_and_values(name, dtype)
    errors = ulps(identity_into(name, 1, dtype).predict(arguments[:, None])[:, 0], exact)
    assert errors.max() <= MOST_ULPS, f"at {arguments[errors.argmax()]}"


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "softplus", "silu"])
def test_the_far_tails(name, dtype):
    far = np.array([1e3, 1e10, np.finfo(dtype).max], dtype)[:, None]
    net = identity_into(name, 1, dtype)
    np.testing.assert_array_equal(net.predict(far), 1 if name in ("tanh", "sigmoid") else far)
    np.testing.assert_array_equal(net.predict(-far), -1 if name == "tanh" else 0)


@pytest.mark.parametrize("units", [2, 7, 17])
def test_softmax(units, dtype):
    # Multiples of 1/64, so that subtracting the largest is exact.
    spreads = np.geomspace(1, 1000, 30)[:, None]
    logits = np.round(64 * spreads * np.random.default_rng(0).uniform(-1, 1, (30, units))) / 64
    logits[::3] += 2**16
    powers = np.array([[Decimal(a).exp() for a in row] for row in logits])
    exact = (powers / powers.sum(axis=1, keepdims=True)).astype(float)
    assert ulps(identity_into("softmax", units, dtype).predict(logits), exact).max() <= MOST_ULPS


@pytest.mark.parametrize("logit", [100, 1e4, 1e30])
def test_cross_entropy_never_overflows(logit, dtype):
    sigmoid, softmax = identity_into("sigmoid", 1, dtype), identity_into("softmax", 2, dtype)
    assert sigmoid.loss([logit], 0) == sigmoid.loss([-logit], 1) == pytest.approx(logit)
    assert softmax.loss([logit, 0], 1) == pytest.approx(logit)
    assert 0 <= sigmoid.loss([logit], 1) < 1e-40
    assert 0 <= softmax.loss([logit, 0], 0) < 1e-40
    assert softmax.gradients([logit, 0], 1)[1][0].tolist() == [1, -1]
