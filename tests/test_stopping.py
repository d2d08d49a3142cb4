"""`fit(X, y)` decides when to stop."""

import copy
import itertools

import numpy as np
import pytest
from scipy.sparse import csr_array

from cmlp import SGD, Adam, CosineDecay, Network
from cmlp._training.automatic import LEAST_AGREEMENT
from cmlp._training.examination import Examination

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 10))
NOISY = X[:, 0] + RANDOM.normal(size=3000)  # the best error is 1, and a constant's 2


def error(net, rows=slice(1000, None)):
    return np.mean((net.predict(X[rows])[:, 0] - NOISY[rows]) ** 2)


def regressor(seed=0, **settings):
    return Network([10, 64, 1], seed=seed, **settings)


@pytest.mark.parametrize("optimizer", [None, Adam(), SGD(0.01)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_small_noisy_table_is_not_overfitted(seed, optimizer):
    stopped, unstopped = (regressor(seed, optimizer=optimizer) for _ in range(2))
    assert stopped.fit(X[:200], NOISY[:200]).stopped_by == "plateau"
    unstopped.fit(X[:200], NOISY[:200], epochs=700)
    assert error(stopped) < 1.35 < error(unstopped)


@pytest.mark.parametrize("output", ["linear", "sigmoid", "softmax"])
@pytest.mark.parametrize(("bits", "repeats"), [(2, 1), (2, 50), (4, 1), (4, 20), (6, 1)])
def test_truth_tables_are_learned_whole(bits, repeats, output):
    x = np.array(list(itertools.product([0, 1], repeat=bits)) * repeats)
    parity = x.sum(axis=1) % 2
    for seed in range(3):
        net = Network([bits, 8 * bits, 1 + (output == "softmax")], output=output, seed=seed)
        assert net.fit(x, parity).validation_loss == []
        assert abs(net.predict(x)[:, -1] - parity).max() < 0.4


def test_history_tells_the_search_from_the_closing_epochs():
    net = regressor()
    history = net.fit(X, NOISY)
    searched, closing = (
        len(history.validation_loss),
        len(history.loss) - len(history.validation_loss),
    )
    assert 1.5 * (history.best_epoch + 1) <= searched
    assert net.epochs == history.best_epoch + 1 + closing
    assert 0 < history.learning_rate[-1] < history.learning_rate[0]
    assert net.learning_rate == regressor().learning_rate
    assert net.settings["optimizer"] == SGD()


@pytest.mark.parametrize("optimizer", [SGD(0.01), SGD(0.2, adaptive=True), Adam()], ids=str)
def test_a_rate_of_your_own_is_kept(optimizer):
    net = Network([10, 8, 1], output="sigmoid", optimizer=optimizer, seed=0)
    assert set(net.fit(X, NOISY > 0).learning_rate) == {optimizer.learning_rate}


def test_a_schedule_is_followed():
    net, schedule = Network([10, 8, 1], output="sigmoid", seed=0), CosineDecay(30)
    usual = net.learning_rate
    rates = net.fit(X, NOISY > 0, schedule=schedule).learning_rate
    assert rates == pytest.approx([usual * schedule(epoch) for epoch in range(len(rates))])


def test_a_callback_leaves_the_network_as_it_saw_it():
    net = regressor()
    history = net.fit(X, NOISY, callback=lambda network, _: network.epochs == 7)
    assert (history.stopped_by, history.best_epoch, net.epochs) == ("callback", None, 7)


def test_every_row_is_learned_from_and_scaled():
    net = Network([200, 1], scale="maxabs", seed=0)
    before = net.weights[0]
    assert net.fit(csr_array(3 * np.eye(200)), np.arange(200)).validation_loss
    assert (net.weights[0] != before).all()
    assert (net.scaler.maximum == 3).all()


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
@pytest.mark.parametrize("seed", range(5))
def test_rare_classes_in_sorted_rows_are_not_lost(seed, output):
    labels = np.repeat(range(5), [600, 400, 4, 2, 1])
    x = X[: len(labels)] + 6 * np.eye(10)[labels]
    net = Network([10, 32, 5], output=output, seed=seed)
    net.fit(x, np.eye(5)[labels])
    assert (net.predict(x[1000:]).argmax(axis=1) == labels[1000:]).all()


def test_one_example_of_each_class():
    x, net = np.eye(60), Network([60, 16, 60], output="softmax", seed=0)
    assert net.fit(x, np.arange(60)).validation_loss == []
    assert (net.predict(x).argmax(axis=1) == np.arange(60)).all()


@pytest.mark.parametrize("where", ["input", "target"])
def test_an_outlier_among_the_held_out_rows_does_not_decide(where):
    for row in range(12):
        x, y, net = X[:300, :2].copy(), X[:300, 0] * X[:300, 1], Network([2, 32, 1], seed=0)
        (x[:, 0] if where == "input" else y)[row] = 1e6
        net.fit(x, y)
        assert net.loss(X[300:, :2], X[300:, 0] * X[300:, 1]) < 0.1, row  # a constant's is 0.5


@pytest.mark.parametrize("noise", [0, 1])
def test_fitting_again_does_not_make_it_worse(noise):
    y = X[:, 0] + noise * (NOISY - X[:, 0])
    net = regressor()
    net.fit(X[:300], y[:300])
    first = copy.copy(net)
    for _ in range(3):
        net.fit(X[:300], y[:300])
    assert net.loss(X[:300], y[:300]) <= first.loss(X[:300], y[:300])
    assert net.loss(X[300:], y[300:]) <= 1.05 * first.loss(X[300:], y[300:])


def test_fitting_again_learns_new_data():
    net = regressor()
    net.fit(X, X[:, 1])
    net.fit(X[:1000], NOISY[:1000])
    assert error(net) < 1.15


@pytest.mark.parametrize("x", [[1.0, 2.0], [[1.0, 2.0]], {1: 2.0}], ids=str)
def test_a_single_sample(x):
    net = Network([2, 4, 1], seed=0)
    net.fit(x, 5.0 if np.ndim(x) < 2 else [5.0], sample_weight=2.0 if np.ndim(x) < 2 else [2.0])
    assert net.predict(x) == pytest.approx(5, abs=0.01)


def test_rows_without_weight():
    net, weights = regressor(), np.arange(3000) < 300
    net.fit(X, np.where(weights, NOISY, 1e9), sample_weight=weights)
    assert error(net) < 1.35
    assert regressor().fit(X, NOISY, sample_weight=np.zeros(3000)).stopped_by == "plateau"


def test_validation_data_alone_ends_at_its_best_epoch():
    net, held_out = regressor(), (X[200:1000], NOISY[200:1000])
    history = net.fit(X[:200], NOISY[:200], validation=held_out)
    assert history.stopped_by == "plateau"
    assert net.loss(*held_out) == history.validation_loss[history.best_epoch]
    assert net.loss(*held_out) < 1.01 * min(history.validation_loss)
    assert net.samples == 200 * (history.best_epoch + 1)


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_the_units_of_the_targets_do_not_decide(unit):
    y = X[:, 0] * X[:, 1]
    net = regressor()
    assert net.fit(X[:1000], unit * y[:1000]).stopped_by == "plateau"
    assert explained(net.predict(X[1000:]) / unit, y[1000:]) > 0.95


# ---- Detail, and data without noise


def explained(outputs, y):
    return 1 - np.mean((outputs[:, 0] - y) ** 2) / y.var()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("periods", "inputs", "slope", "noise"),
    [(8, 1, 0, 0), (6, 1, 0.3, 0), (7, 1, 0, 0.3), (3, 2, 0, 0)],
)
def test_ripples_are_learned_after_their_plateau(periods, inputs, slope, noise, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 2 * np.pi * periods, (1500, inputs))
    ripples, trend = np.sin(x).prod(axis=1), slope * x[:, :1]
    y = ripples + trend[:, 0] + noise * random.normal(size=1500)
    net = Network([inputs, 64, 48, 1], seed=seed)
    net.fit(x[:800], y[:800])
    assert explained((net.predict(x) - trend)[800:], ripples[800:]) > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_a_chessboard(seed):
    x = np.random.default_rng(seed).uniform(0, 6, (2000, 2))
    is_black = x.astype(int).sum(axis=1) % 2
    net = Network([2, 64, 48, 2], output="softmax", seed=seed)
    net.fit(x[:1000], is_black[:1000])
    assert accuracy(net.predict(x[1000:]), is_black[1000:]) > 0.88


@pytest.mark.parametrize(("rows", "frequency"), [(12, 1), (20, 1), (30, 1.5), (50, 2)])
def test_exact_points_are_all_fitted(rows, frequency):
    x, scores = np.linspace(0, 10, rows)[:, None], []
    y = np.sin(frequency * x[:, 0]) + x[:, 0] / 5
    for seed in range(3):
        net = Network([1, 64, 64, 1], seed=seed)
        net.fit(x, y)
        scores.append(explained(net.predict(x), y))
    assert np.median(scores) > 0.99
    assert min(scores) > 0.97


@pytest.mark.parametrize("copies", [1, 3])
def test_noise_is_not_taken_for_detail(copies):
    for seed in range(4):
        rows = np.tile(np.arange(200) + 200 * seed, copies)
        exam = Examination(net := regressor(seed), net._dataset(X[rows], NOISY[rows], None, True))
        net.partial_fit(X[1000:], NOISY[1000:])
        assert abs(exam.agreement()) < LEAST_AGREEMENT


# ---- Few rows of many columns


def accuracy(outputs, labels):
    return np.mean(outputs.argmax(axis=1) == labels)


def embeddings(seed, rows, classes, columns, noise):
    """Training rows, test rows, and the accuracy of the nearest class mean on those."""
    random, labels = np.random.default_rng(seed), np.arange(rows + 1000) % classes
    x = random.normal(size=(classes, columns))[labels]
    x += noise * random.normal(size=x.shape)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    means = x[:rows].reshape(-1, classes, columns).mean(axis=0)
    level = accuracy(x[rows:] @ means.T, labels[rows:])
    return (x[:rows], labels[:rows]), (x[rows:], labels[rows:]), level


@pytest.mark.parametrize(
    ("each", "classes", "columns", "noise"), [(3, 10, 256, 3), (8, 12, 200, 3.3), (20, 5, 400, 6)]
)
def test_embeddings_are_classified_as_well_as_by_their_means(each, classes, columns, noise):
    shares = []
    for seed in range(3):
        training, (x, labels), level = embeddings(seed, each * classes, classes, columns, noise)
        net = Network([columns, 64, classes], output="softmax", seed=seed)
        net.fit(*training)
        shares.append(accuracy(net.predict(x), labels) / level)
        assert net.weight_decay == 0
    assert np.mean(shares) > 0.95


@pytest.mark.parametrize("seed", range(2))
def test_a_wide_regression_is_near_the_best_ridge(seed):
    random = np.random.default_rng(seed)
    causes = random.normal(size=(1100, 5))
    x, y = causes @ random.normal(size=(5, 300)) + random.normal(0, 6, (1100, 300)), causes[:, 0]
    net = Network([300, 64, 1], seed=seed)
    net.fit(x[:100], y[:100])
    gram = x @ x[:100].T
    ridges = (np.linalg.solve(gram[:100] + 10**k * np.eye(100), y[:100, None]) for k in range(6))
    best = max(explained(gram[100:] @ ridge, y[100:]) for ridge in ridges)
    assert explained(net.predict(x[100:]), y[100:]) > 0.9 * best


def test_the_decay_does_not_smother_small_inputs():
    training, (x, labels), level = embeddings(0, 50, 10, 128, 2)
    net = Network([128, 32, 10], output="softmax", scale=None, seed=0)
    net.fit(*training)
    assert accuracy(net.predict(x), labels) > 0.9 * level


@pytest.mark.parametrize("settings", [{"weight_decay": 1e-5}, {"optimizer": Adam(0.01)}], ids=str)
def test_no_decay_is_added_to_settings_of_your_own(settings):
    training = embeddings(0, 30, 10, 64, 1)[0]
    stopped, told = (Network([64, 10], output="softmax", seed=0, **settings) for _ in range(2))
    history = stopped.fit(*training, shuffle=False)
    searched = history.loss[: history.best_epoch + 1]
    assert searched[-1] < searched[0] / 20
    assert searched == told.fit(*training, shuffle=False, epochs=len(searched)).loss


# ---- Fine-tuning


@pytest.fixture(scope="module", params=range(3))
def reader(request):
    """A network that has learned 1,200 digits, and the others."""
    x, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    order = np.random.default_rng(request.param).permutation(len(x))
    net = Network([64, 64, 10], output="softmax", seed=request.param)
    net.fit(x[order[:1200]], labels[order[:1200]])
    return net, x[order[1200:]], labels[order[1200:]]


@pytest.mark.parametrize("rows", [1, 5, 15, 60])
def test_a_few_more_rows_cost_a_classifier_little(reader, rows):
    net, x, labels = reader
    tuned = copy.copy(net)
    tuned.fit(x[:rows], labels[:rows])
    before, after = (accuracy(each.predict(x[rows:]), labels[rows:]) for each in (net, tuned))
    assert after > before - 0.03


def test_corrections_are_learned_and_most_else_is_kept(reader):
    net, x, labels = reader
    wrong, tuned = np.flatnonzero(net.predict(x).argmax(axis=1) != labels)[:3], copy.copy(net)
    tuned.fit(x[wrong], labels[wrong])
    assert accuracy(tuned.predict(x[wrong]), labels[wrong]) == 1
    assert accuracy(tuned.predict(x), labels) > 0.85


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("rows", [8, 15, 30])
def test_a_few_noisy_rows_teach_a_regression_their_shift_and_not_their_noise(rows, shift):
    truth, scores = (X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3]) / 1.6, []
    y = truth + 0.3 * X[:, 9]
    for seed in range(4):
        net, new = Network([4, 64, 1], seed=seed), slice(2000 + 50 * seed, 2000 + 50 * seed + rows)
        net.fit(X[:2000, :4], y[:2000])
        net.fit(X[new, :4], y[new] + shift)
        scores.append(explained(net.predict(X[:, :4]), truth + shift))
    assert np.mean(scores) > (0.75 if shift else 0.95)
