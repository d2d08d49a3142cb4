"""Defaults that learn: no test here gives a learning rate."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from support import falls_short

from cmlp import Adam, Conv, MaxPool, Network, PlateauDecay

ROOT = Path(__file__).parents[1]


def accuracy(net, x, labels):
    return np.mean(net.predict(x).argmax(axis=1) == labels)


def explained(net, x, y):
    return 1 - np.mean((net.predict(x)[:, 0] - y) ** 2) / np.var(y)


@pytest.mark.parametrize("output", ["linear", "sigmoid"])
@pytest.mark.parametrize("hidden", ["relu", "tanh"])
@pytest.mark.parametrize("batch_size", [1, 32])
def test_xor_is_learned_from_nine_seeds_in_ten(batch_size, hidden, output):
    x, y, learned = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0]), 0
    for seed in range(30):
        net = Network([2, 8, 1], hidden=hidden, output=output, seed=seed)
        net.fit(x, y, epochs=2000, batch_size=batch_size)
        learned += abs(net.predict(x)[:, 0] - y).max() < 0.4
    assert learned >= 27


@pytest.mark.parametrize("batch_size", [1, 32, "full"])
def test_digits(digits, batch_size):
    split, scores = pytest.importorskip("sklearn.model_selection").train_test_split, []
    for seed in range(6):
        x, x_test, y, y_test = split(*digits, random_state=seed)
        net = classifier([64], seed)
        net.fit(x, y, batch_size=batch_size)
        fitted = accuracy(net, x_test, y_test)
        net.partial_fit(x, y)
        scores.append([fitted, accuracy(net, x_test, y_test)])
    assert np.mean(scores, axis=0).min() >= 0.965


def test_a_fitted_network_keeps_its_accuracy_on_new_samples():
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    changes = []
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(digits.data))
        x, y = digits.data[order] / 16, digits.target[order]
        net = Network([64, 64, 10], output="softmax", seed=seed)
        net.fit(x[:1000], y[:1000])
        fitted = accuracy(net, x[1500:], y[1500:])
        net.partial_fit(x[1000:1500], y[1000:1500])
        changes.append(accuracy(net, x[1500:], y[1500:]) - fitted)
    assert np.mean(changes) > -0.005


@pytest.fixture(scope="module")
def fashion():
    try:
        return runpy.run_path(ROOT / "examples" / "fashion_data.py")["load"]()
    except FileNotFoundError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def scaled_fashion(fashion):
    x, y, x_test, y_test = fashion
    return x / np.float32(255), y, x_test / np.float32(255), y_test


def clothes_classifier():
    return Network([784, 128, 10], output="softmax", seed=0, threads=1)


def test_fashion_after_one_online_pass(scaled_fashion):
    x, y, *test = scaled_fashion
    net = clothes_classifier()
    net.partial_fit(x, y)
    assert accuracy(net, *test) >= 0.82


def test_fashion_after_ten_epochs_and_then_online_steps(scaled_fashion):
    x, y, *test = scaled_fashion
    net = clothes_classifier()
    net.fit(x, y, epochs=10, batch_size=100)
    fitted = accuracy(net, *test)
    assert fitted >= 0.865
    for start in range(0, 5000, 1000):
        for row in range(start, start + 1000):
            net.step(x[row], y[row])
        assert accuracy(net, *test) >= fitted - 0.03


@pytest.mark.parametrize("batch_size", [1, 32])
def test_raw_pixels_score_as_scaled_ones(fashion, scaled_fashion, batch_size):
    scores = []
    for x, y, *test in fashion, scaled_fashion:
        net = clothes_classifier()
        net.partial_fit(x, y, batch_size=batch_size)
        scores.append(accuracy(net, *test))
    assert scores[0] >= max(0.82, scores[1] - 0.01)


def test_a_convolutional_network_keeps_up_with_adam(fashion):
    x, y, *_ = fashion
    losses = []
    for optimizer in None, Adam():
        sizes = [(28, 28), Conv(6, 5), MaxPool(2), Conv(16, 5), MaxPool(2), 120, 84, 10]
        net = Network(sizes, output="softmax", optimizer=optimizer, seed=0, threads=1)
        net.partial_fit(x[:20_000], y[:20_000], batch_size=32)
        losses.append(net.partial_fit(x[20_000:30_000], y[20_000:30_000], batch_size=32))
    assert losses[0] < min(0.6, 1.1 * losses[1])


@pytest.mark.parametrize("trainer", ["fit", "partial_fit"])
def test_large_prices(trainer):
    random = np.random.default_rng(0)
    area, rooms, year = (houses := random.uniform([40, 1, 1900], [300, 8, 2020], (3000, 3))).T
    prices = 2000 * area + 15000 * rooms + 20 * (year - 1960) ** 2 + random.normal(0, 2e4, 3000)
    net = Network([3, 32, 1], seed=0)
    getattr(net, trainer)(houses[:2000], prices[:2000])
    assert explained(net, houses[2000:], prices[2000:]) >= 0.9


@pytest.mark.parametrize("size", [12, 100])
def test_large_targets_do_not_saturate_bounded_units(size):
    x = np.linspace(-2, 2, 200)[:, None]
    net = Network([1, 32, 1], hidden="tanh", seed=0)
    net.fit(x, size * x**2)
    assert explained(net, x, size * x[:, 0] ** 2) >= 0.99


def test_targets_in_the_hundreds():
    x, y = pytest.importorskip("sklearn.datasets").load_diabetes(return_X_y=True)
    net = Network([10, 32, 1], seed=0)
    net.fit(x[:350], y[:350])
    assert explained(net, x[350:], y[350:]) >= 0.4


@pytest.fixture
def inputs():
    return np.random.default_rng(0).normal(size=(4000, 8))


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
@pytest.mark.parametrize("size", [1000, 6000])
def test_robust_losses_learn_large_targets(inputs, loss, size):
    x, y = inputs[:1000], size * (1 + inputs[:1000, 0] / 10)
    net = Network([8, 32, 1], loss=loss, seed=0)
    net.fit(x, y)
    assert explained(net, x, y) >= 0.9


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_an_input_added_after_fit_is_scaled(inputs, scale):
    x, y = inputs[:, :3] * [1, 1, 1000] + [0, 0, 50000], inputs[:, 0] + inputs[:, 2] > 0
    net = Network([2, 32, 2], output="softmax", scale=scale, seed=0)
    net.fit(x[:, :2], y)
    net.grow(inputs=1)
    net.fit(x, y)
    assert accuracy(net, x, y) >= 0.98


@pytest.mark.parametrize("batch_size", [1, 32, 200])
def test_an_outlier_does_not_linger_in_the_optimizer(inputs, batch_size):
    y = inputs[:, 0] * inputs[:, 1] + inputs[:, 2]
    net = Network([8, 64, 1], seed=0)
    net.partial_fit(inputs, y)
    net.step(inputs[0] * 1000, y[0])
    net.frozen_layers = 1
    net.partial_fit(inputs, y, batch_size=batch_size)
    net.frozen_layers = 0
    net.partial_fit(inputs, y, batch_size=batch_size)
    assert explained(net, inputs, y) >= 0.8


@pytest.mark.parametrize("scale_targets", [False, True, "auto"])
def test_a_target_of_weight_zero_may_be_anything(inputs, scale_targets):
    y = inputs[:, :2] + 1000 * bool(scale_targets)
    known = np.random.default_rng(1).random(y.shape) < 0.5

    def trained(placeholder):
        net = Network([8, 32, 2], scale_targets=scale_targets, seed=0)
        net.fit(inputs, np.where(known, y, placeholder), sample_weight=known)
        return net.predict(inputs)

    np.testing.assert_array_equal(trained(0), trained(-1e6))
    assert np.mean((trained(0) - y) ** 2) < 0.02


# ---- The size of the steps


@pytest.fixture(scope="module")
def digits():
    x, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    return x / 16, labels


def classifier(hidden=(32, 32), seed=0, **settings):
    return Network([64, *hidden, 10], output="softmax", seed=seed, **settings)


@pytest.mark.parametrize("scale", ["auto", None])
def test_rows_of_unit_length(digits, scale):
    x, labels = digits
    net, x = classifier(scale=scale), x / np.linalg.norm(x, axis=1, keepdims=True)
    net.fit(x, labels)
    assert accuracy(net, x, labels) >= 0.97


@pytest.mark.parametrize("rows", [1536, 1537, 1538])
def test_a_short_last_batch_changes_neither_the_result_nor_the_rate(digits, rows):
    net, (x, labels) = classifier(), digits
    net.fit(x[:rows], labels[:rows], batch_size=512, epochs=60)
    assert accuracy(net, x, labels) >= 0.96
    assert net.learning_rate == classifier().learning_rate


@pytest.mark.parametrize("batch_sizes", [(1, 512), (512, 1), ("full", 1, "full"), (2, 200, 7)])
def test_any_mix_of_batch_sizes(digits, batch_sizes):
    net = classifier()
    for batch_size in batch_sizes:
        net.fit(*digits, batch_size=batch_size, epochs=1 if batch_size == 1 else 20)
    assert accuracy(net, *digits) >= 0.93


@pytest.mark.parametrize(
    ("output", "batch_size"),
    [
        ("linear", 1),
        ("linear", 32),
        ("sigmoid", 1),
        falls_short("sigmoid", 32, reason="it leaves 0.156"),
    ],
)
def test_thousands_of_outputs(inputs, output, batch_size):
    y = inputs @ np.random.default_rng(1).normal(size=(8, 2000))
    y = (y > 1 if output == "sigmoid" else y).astype(np.float32)
    net = Network([8, 32, 2000], output=output, seed=0)
    net.fit(inputs, y, epochs=2, batch_size=batch_size)
    assert np.mean((net.predict(inputs) - y) ** 2) < 0.15 * y.var(axis=0).mean()


@pytest.mark.parametrize("seed", range(3))
def test_deep_and_narrow(digits, seed):
    net = classifier([16] * 8, seed)
    net.fit(*digits)
    assert accuracy(net, *digits) >= 0.93


@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.parametrize("weight", [2.0**-24, 2.0**20])
def test_the_scale_of_the_sample_weights_does_not_matter(digits, weight, batch_size):
    plain, weighted = classifier(), classifier()
    plain.fit(*digits, epochs=2, batch_size=batch_size)
    weighted.fit(*digits, epochs=2, batch_size=batch_size, sample_weight=np.full(1797, weight))
    assert accuracy(weighted, *digits) == pytest.approx(accuracy(plain, *digits), abs=0.01)


@pytest.mark.parametrize("batch_size", [1, 32, "full"])
def test_weight_decay_finds_the_ridge_solution(inputs, batch_size):
    x, decay = inputs[:1000], 0.5
    y = x[:, 0] * 0.8 - x[:, 1] * 0.6
    net = Network([8, 1], weight_decay=decay, seed=0)
    net.fit(x, y, epochs=200, batch_size=batch_size, schedule=lambda epoch: 1 - epoch / 200)
    ridge = np.linalg.solve(x.T @ x / len(x) + decay * np.eye(8), x.T @ y / len(x))
    np.testing.assert_allclose(net.weights[0][0], ridge, atol=0.03)


def test_a_plateau_after_a_setback(inputs):
    x, net = inputs[:600, :2], Network([2, 100, 2], output="softmax", seed=0)
    inside, start = np.hypot(*x.T) < 1.1, net.parameters

    def set_back(net, history):
        if len(history.loss) == 30:
            net.parameters = start

    net.fit(x, inside, epochs=150, schedule=PlateauDecay(), callback=set_back)
    assert accuracy(net, x, inside) >= 0.98


# ---- Where it starts


@pytest.mark.parametrize("seed", range(5))
def test_the_bends_are_spread_over_the_data(seed):
    x = np.random.default_rng(seed).uniform(0, 4 * np.pi, (1000, 1))
    net = Network([1, 64, 1], seed=seed)
    net.fit(x, np.sin(x))
    assert explained(net, x, np.sin(x[:, 0])) >= 0.98


@pytest.mark.parametrize("hidden", [[1], [2], [2, 2], [3, 3, 3]], ids=str)
def test_tiny_networks_do_not_stay_dead(inputs, hidden):
    x, learned = inputs[:, :2], 0
    for seed in range(30):
        net = Network([2, *hidden, 1], seed=seed)
        net.partial_fit(x, x[:, 0])
        learned += explained(net, x, x[:, 0]) > 0.5
    assert learned >= 28


# ---- Long lives


def renamed_classes(random, x, labels):
    return x, np.eye(10)[random.permutation(10)[labels]]


def permuted_pixels(random, x, labels):
    return x[:, random.permutation(64)], np.eye(10)[labels]


def moving_regression(random, *_):
    x = random.normal(size=(1797, 8))
    y = np.tanh(x @ random.normal(0, 0.5, (8, 4)) + random.normal(size=4)) @ random.normal(size=4)
    return x, ((y - y.mean()) / y.std())[:, None]


@pytest.mark.parametrize(
    ("concept", "batch_size"),
    [
        *((concept, size) for concept in (renamed_classes, permuted_pixels) for size in (1, 16)),
        (moving_regression, 16),
        falls_short(moving_regression, 1, reason="it ends 4 to 6% below its start"),
    ],
)
def test_it_still_learns_after_hundreds_of_changes(digits, concept, batch_size):
    random, scores = np.random.default_rng(0), []
    net = Network([8, 32, 32, 1], seed=0) if concept is moving_regression else classifier()
    for _ in range(300):
        x, y = concept(random, *digits)
        rows, out = random.permutation(len(x)), np.empty(y.shape, np.float32)
        net.partial_fit(x, y, rows=rows, out=out, batch_size=batch_size)
        is_right = out.argmax(axis=1) == y[rows].argmax(axis=1)
        scores.append(is_right.mean() if y.shape[1] > 1 else 1 - np.mean((out - y[rows]) ** 2))
    assert np.mean(scores[-50:]) >= max(0.5, 0.97 * np.mean(scores[:10]))


@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_steady_stream_converges(noise):
    random = np.random.default_rng(0)
    x = random.normal(size=(200_000, 8))
    truth = np.tanh(x @ random.normal(0, 0.5, (8, 4))).sum(axis=1, keepdims=True)
    truth /= truth.std()
    net, out = Network([8, 32, 32, 1], seed=0), np.empty(truth.shape, np.float32)
    net.partial_fit(x, truth + noise * random.normal(size=truth.shape), out=out)
    early, *_, late = ((out - truth) ** 2).reshape(10, -1).mean(axis=1)
    assert late < min(0.02, early / 3)


@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.parametrize("output", ["softmax", "sigmoid", "linear"])
def test_vanishing_gradients_blow_nothing_up(inputs, output, batch_size):
    x = inputs[abs(inputs[:, 0]) > 0.3][:200]
    y = x[:, 0] if output == "linear" else x[:, 0] > 0
    net = Network([8, 16, 16, 1 + (output == "softmax")], output=output, seed=0)
    rows = np.tile(np.arange(200), 500)
    losses = [net.partial_fit(x, y, rows=rows, batch_size=batch_size) for _ in range(15)]
    assert max(losses[1:]) < 0.01
    assert abs(net.parameters).max() < 100


# ---- Drawn problems


def test_the_defaults_come_near_tuned_optimizers(monkeypatch):
    """The quick form of `python -m benchmarks.defaults`: its first small problems."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT)])
    from benchmarks.defaults import compare, draw

    seeds = [seed for seed in range(2000, 2100) if draw(seed).x.size < 10_000][:40]
    ratios = np.array([compare(seed).ratio for seed in seeds])
    assert ratios.min() >= 0.5
    assert np.mean(ratios >= 0.9) >= 0.9
    assert np.median(ratios) >= 0.99


@pytest.mark.parametrize("scale_targets", ["auto", True])
def test_targets_made_from_predictions_seldom_run_away(scale_targets):
    """Each reward is 1 and an episode has ten steps, so no true value exceeds 10."""
    largest = np.zeros(100)
    for seed in range(100):
        net = Network([4, 64, 1], scale_targets=scale_targets, seed=seed)
        rng = np.random.default_rng(seed)
        for _ in range(5):
            states = rng.uniform(-0.05, 0.05, 4) + np.arange(10)[:, None] * [0.01, 0.2, -0.02, -0.3]
            for state, after in zip(states, [*states[1:], None], strict=True):
                net.step(state, 1 if after is None else 1 + 0.99 * net.predict(after)[0])
            largest[seed] = max(largest[seed], np.abs(net.predict(states)).max())
    assert np.percentile(largest, 80) < 50
