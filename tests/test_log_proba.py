"""predict_log_proba is the logarithm of predict, also where that underflows."""

import numpy as np
import pytest

import cmlp


@pytest.mark.parametrize("rows", [1, 3, 200])
@pytest.mark.parametrize("outputs", [2, 3, 7, 37])
@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
def test_against_the_sums(output, outputs, rows, dtype, isa):
    net = cmlp.Network([4, 6, outputs], output=output, dtype=dtype, scale=None, seed=0)
    X = np.random.default_rng(0).normal(size=(rows, 4))
    np.testing.assert_allclose(np.exp(net.predict_log_proba(X)), net.predict(X), rtol=1e-5)

    X *= 1e4
    sums = net.transform(X).astype(float) @ net.weights[-1].T + net.biases[-1]
    if output == "softmax":
        wanted = sums - np.logaddexp.reduce(sums, axis=1, keepdims=True)
    else:
        wanted = -np.logaddexp(0, -sums)
    assert rows < 200 or net.predict(X).min() == 0
    tolerance = 16 * np.finfo(dtype).eps * abs(sums).max()
    np.testing.assert_allclose(net.predict_log_proba(X), wanted, rtol=0, atol=tolerance)
    np.testing.assert_allclose(net.predict_log_proba(X[0]), wanted[0], rtol=0, atol=tolerance)


def test_it_needs_probabilities_and_finite_inputs():
    with pytest.raises(ValueError, match="softmax or sigmoid output"):
        cmlp.Network([2, 3]).predict_log_proba([0, 1])
    for output in "softmax", "sigmoid":
        with pytest.raises(ValueError, match="x to be finite"):
            cmlp.Network([2, 3], output=output).predict_log_proba([[0, 1], [np.nan, 1]])


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("classes", [2, 3])
def test_the_scikit_learn_classifier(classes):
    pytest.importorskip("sklearn")
    from cmlp.sklearn import MLPClassifier

    X = np.random.default_rng(0).normal(size=(90, 3))
    model = MLPClassifier(8, max_iter=20, random_state=0).fit(X, X[:, :classes].argmax(1))
    np.testing.assert_allclose(model.predict_log_proba(X), np.log(model.predict_proba(X)), 1e-4)
    far = model.predict_log_proba(X * 1e5)
    assert np.isfinite(far).all()
    assert (far.min(axis=0) < -1000).all()
    np.testing.assert_allclose(np.logaddexp.reduce(far, axis=1), 0, atol=1e-6)
