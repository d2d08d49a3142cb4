"""What `fit` does between epochs, and pre-training."""

import copy
import io
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import assert_close, make_data, refused, state

import cmlp
from cmlp import SGD, Network
from cmlp._training import progress as _progress


@pytest.fixture
def net():
    return Network([4, 30, 2], optimizer=SGD(0.02), seed=0)


@pytest.fixture
def data(net):
    """Noise, so that the loss on other noise soon rises."""
    return make_data(net, 40)


def test_without_shuffling_an_epoch_is_a_pass(net, data):
    passes, weights = copy.deepcopy(net), np.linspace(0, 1, 40)
    how = {"batch_size": 7, "sample_weight": weights}
    history = net.fit(*data, epochs=3, shuffle=False, **how)
    assert history == cmlp.History(
        [passes.partial_fit(*data, **how) for _ in range(3)], [], [0.02] * 3, stopped_by="epochs"
    )
    np.testing.assert_array_equal(net.parameters, passes.parameters)
    assert (net.epochs, net.samples) == (3, 120)


def test_sample_weights_follow_their_rows_through_shuffling_and_splitting(net, data):
    x, y = data
    spoiled, weights = copy.deepcopy(net), np.arange(40) % 2
    how = {"epochs": 3, "batch_size": 4, "sample_weight": weights, "validation": 0.25}
    assert net.fit(x, y, **how) == spoiled.fit(x, np.where(weights[:, None], y, 99), **how)


def test_no_epochs(net, data):
    before = state(net)
    assert net.fit(*data, epochs=0, patience=1) == cmlp.History(stopped_by="epochs")
    assert state(net) == before


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"epochs": -1}, ValueError, "epochs of at least 0; got -1"),
        ({"epochs": 2.0}, TypeError, "epochs to be an integer"),
        ({"batch_size": 0}, ValueError, "batch_size of at least 1"),
        ({"batch_size": "auto"}, ValueError, "integer or 'full'; got 'auto'"),
        ({"shuffle": "no"}, TypeError, "True or False"),
        *(({"validation": v}, ValueError, "both sides") for v in (0.0, 1.0, 0.999, np.nan)),
        *(({"validation": v}, TypeError, "a fraction, .X, y.") for v in (10, True, ([1],))),
        ({"patience": 0}, ValueError, "patience of at least 1"),
        ({"schedule": "cosine"}, TypeError, "function of the epoch"),
        ({"schedule": cmlp.PlateauDecay}, TypeError, r"PlateauDecay\(...\); got <class"),
        ({"schedule": lambda epoch: -1}, ValueError, "got -1.0 from schedule"),
        ({"schedule": lambda epoch: None}, TypeError, "schedule's value to be a number"),
        ({"callback": 3}, TypeError, "callback to be a function"),
        ({"progress": "yes"}, TypeError, "True or False"),
    ],
)
def test_bad_arguments(data, arguments, kind, message):
    net = Network([4, 2], scale="standard")
    with refused(net, kind, message):
        net.fit(*data, **arguments)


# ---- Validation and stopping


def test_history_says_why_a_run_stopped(net, data):
    never_better = *data, np.zeros(40)
    assert net.fit(*data, epochs=2, patience=5).stopped_by == "epochs"
    assert net.fit(*data, validation=never_better, patience=2).stopped_by == "patience"
    assert net.fit(*data, callback=lambda *_: True).stopped_by == "callback"


def test_patience_lasts_while_the_loss_falls():
    x = np.random.default_rng(0).normal(size=(20_000, 1))
    slow = Network([1, 1], optimizer=SGD(2e-4, momentum=0), seed=0)
    history = slow.fit(x, 3 * x + np.roll(x, 1), patience=15)
    assert history.stopped_by == "patience"
    assert len(history.loss) > 20
    assert history.loss[history.best_epoch] == min(history.loss) < 0.51


def test_a_loss_that_only_creeps_ends_the_run():
    net = Network([1, 1], optimizer=SGD(1e-6, momentum=0), dtype="float64", seed=0)
    history = net.fit([[1.0]], [5.0], patience=3)
    assert (history.stopped_by, len(history.loss), history.best_epoch) == ("patience", 401, 400)


def test_validation_data_is_scored_after_each_epoch_and_not_trained_on(net, data):
    plain, losses = copy.deepcopy(net), []
    x, y = make_data(net, 9, seed=1)
    history = net.fit(
        *data,
        epochs=4,
        validation=(x, y, range(9)),
        callback=lambda net, _: losses.append(net.loss(x, y, sample_weight=range(9))),
    )
    assert history.validation_loss == losses
    assert history.loss == plain.fit(*data, epochs=4).loss


def test_a_fraction_holds_out_rows_that_are_never_trained_on():
    net = Network([40, 1], scale=None, scale_targets=False, seed=0)
    before, x, y = net.weights[0][0], np.eye(40), np.ones(40)
    history = net.fit(x, y, epochs=3, validation=0.25)
    held_out = net.weights[0][0] == before
    assert held_out.sum() == 10
    assert history.validation_loss[-1] == net.loss(x[held_out], y[held_out])


def test_patience_restores_the_best_epoch_whole(net, data):
    stopped, how = copy.deepcopy(net), {"validation": 0.5, "batch_size": 4}
    history = net.fit(*data, epochs=500, patience=5, **how)
    assert history.best_epoch == np.argmin(history.validation_loss) == len(history.loss) - 6
    stopped.fit(*data, epochs=history.best_epoch + 1, **how)
    assert state(net) == state(stopped)


def test_the_best_epoch_is_restored_when_the_epochs_run_out_first(net, data):
    history = net.fit(*data, epochs=60, patience=100, validation=make_data(net, 30, seed=1))
    assert history.best_epoch < 59
    assert net.loss(*make_data(net, 30, seed=1)) == min(history.validation_loss)


def test_without_validation_patience_watches_the_training_loss(net, data):
    net.learning_rate = 0
    history = net.fit(*data, epochs=50, patience=3, shuffle=False)
    assert (len(history.loss), history.best_epoch, net.epochs) == (4, 0, 1)


def test_a_callback_can_steer_and_stop(net, data):
    def halve_then_stop(network, history):
        network.learning_rate /= 2
        return len(history.loss) == 3

    assert net.fit(*data, callback=halve_then_stop).learning_rate == [0.02, 0.01, 0.005]


def test_a_callback_that_outgrows_the_data(net, data):
    with pytest.raises(ValueError, match=r"x of shape \(5,\)"):
        net.fit(*data, callback=lambda network, _: network.grow(1))


# ---- Schedules


@pytest.mark.parametrize(
    ("schedule", "multipliers"),
    [
        (lambda epoch: 1 / (1 + epoch), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
        (cmlp.StepDecay(2), [1, 1, 0.1, 0.1, 0.01]),
        (cmlp.CosineDecay(3, floor=0.2), [1, 0.8, 0.4, 0.2, 0.2]),
    ],
)
@pytest.mark.parametrize("rate", [0.02, None])
def test_schedules_multiply_the_rate(net, data, rate, schedule, multipliers):
    net.learning_rate = rate
    rates = net.fit(*data, epochs=5, batch_size="full", schedule=schedule).learning_rate
    assert rates == pytest.approx(np.multiply(multipliers, rate or rates[0]))
    assert net.learning_rate == rates[-1]
    net.step(*data)
    assert net.learning_rate == pytest.approx(rates[0])


def test_a_schedule_that_turns_negative_keeps_the_earlier_epochs(net, data):
    with pytest.raises(ValueError, match=r"got -0\.5 from schedule"):
        net.fit(*data, epochs=9, schedule=lambda epoch: 1 - epoch / 2)
    assert net.epochs == 3


def test_a_plateau_lowers_the_rate_and_is_forgotten_after_the_call(net, data):
    x, y = data
    for _ in range(2):
        never_better = x, y, np.zeros(40)
        history = net.fit(x, y, epochs=7, validation=never_better, schedule=cmlp.PlateauDecay(2))
        assert history.learning_rate == [0.02, 0.02, 0.02, 0.01, 0.01, 0.01, 0.005]


def test_a_plateau_is_judged_since_the_last_cut():
    losses = []
    multipliers = cmlp.PlateauDecay(2).follow(losses)
    for loss in 0.1, *range(20, 5, -1):  # a setback, and a steady recovery
        next(multipliers)
        losses.append(loss)
    assert next(multipliers) == 0.5


def test_a_plateau_ends_only_with_a_clear_gain():
    losses, seen = [], []
    multipliers = cmlp.PlateauDecay(2, factor=0.5, threshold=0.1).follow(losses)
    for loss in -10, -10.5, -12, -12.5, -13, 0:
        seen.append(next(multipliers))
        losses.append(loss)
    assert seen == [1, 1, 1, 1, 1, 0.5]


@pytest.mark.parametrize(
    ("schedule", "arguments"),
    [
        (cmlp.StepDecay, [0]),
        (cmlp.StepDecay, [1, 2]),
        (cmlp.CosineDecay, [0]),
        (cmlp.CosineDecay, [1, -1]),
        (cmlp.PlateauDecay, [0]),
        (cmlp.PlateauDecay, [1, np.nan]),
    ],
)
def test_impossible_schedules(schedule, arguments):
    with pytest.raises(ValueError, match=f"got {arguments[-1]}"):
        schedule(*arguments)


# ---- Showing a run


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty = lambda: terminal


@pytest.mark.parametrize(
    ("progress", "terminal", "long", "shown"),
    [
        (None, True, True, True),
        (None, True, False, False),
        (None, False, True, False),
        (False, True, True, False),
        (True, False, False, True),
    ],
)
def test_progress(net, data, monkeypatch, capsys, progress, terminal, long, shown):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", -1 if long else 1e9)
    monkeypatch.setattr(sys, "stderr", Stream(terminal))
    net.fit(*data, epochs=3, validation=0.2, progress=progress)
    written = sys.stderr.getvalue()
    assert ("3/3" in written and "validation_loss=" in written) if shown else written == ""
    assert capsys.readouterr().out == ""


def test_without_the_optional_packages(net, data, monkeypatch):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "stderr", Stream(terminal=True))
    for module in "tqdm", "tqdm.auto", "matplotlib.pyplot":
        monkeypatch.setitem(sys.modules, module, None)
    history = net.fit(*data, epochs=2)
    assert sys.stderr.getvalue() == ""
    with refused(net, ImportError, r"needs tqdm.*\[progress\]"):
        net.fit(*data, progress=True)
    with pytest.raises(ImportError, match=r"needs matplotlib.*\[plot\]"):
        history.plot()


def test_plot():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    history = cmlp.History([3, 2, 1], [4, 2.5, 3], best_epoch=1)
    assert history.plot(axes) is axes
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines["training"] == [[1, 3], [2, 2], [3, 1]]
    assert lines["validation"] == [[1, 4], [2, 2.5], [3, 3]]
    assert lines["best epoch"][0][0] == 2
    assert repr(history) == "<History of 3 epochs, loss 1, validation_loss 3>"


def test_plot_makes_its_own_figure(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    assert [line.get_label() for line in cmlp.History([2, 1]).plot().lines] == ["training"]


# ---- Pre-training

RANDOM = np.random.default_rng(0)
PLANE = RANDOM.normal(size=(300, 2)) @ RANDOM.normal(size=(2, 12))
NOISY_PLANE = PLANE + RANDOM.normal(0, 0.5, PLANE.shape)


def unexplained(features):
    """The share of the plane's variance that no linear function of the features accounts for."""
    return np.linalg.lstsq(np.c_[features, np.ones(300)], PLANE, rcond=None)[1].sum() / np.sum(
        PLANE**2
    )


def test_pretraining_finds_the_structure_of_the_inputs():
    net = Network([12, 6, 2, 1], hidden=["tanh", "linear"], scale="standard", seed=0)
    twin, last, before = (
        copy.deepcopy(net),
        net.weights[-1],
        unexplained(net.transform(NOISY_PLANE)),
    )
    losses = net.pretrain(NOISY_PLANE, epochs=30, learning_rate=0.01)
    assert np.shape(losses) == (2, 30)
    assert all(curve[-1] < curve[0] / 2 for curve in losses)
    assert unexplained(net.transform(NOISY_PLANE)) < before / 3
    assert (net.scaler.state, net.samples, net.epochs) == ("frozen", 0, 0)
    np.testing.assert_array_equal(net.weights[-1], last)
    assert twin.pretrain(NOISY_PLANE, epochs=30, learning_rate=0.01) == losses


def test_pretraining_spares_frozen_layers_and_clears_the_optimizer():
    net = Network([12, 6, 4, 1], optimizer=cmlp.SGD(momentum=0.9), seed=0)
    net.step(PLANE, PLANE[:, 0])
    net.frozen_layers, before = 1, net.weights
    assert len(net.pretrain(PLANE, epochs=1, batch_size="full", noise=0)) == 1
    assert [np.allclose(*pair) for pair in zip(net.weights, before, strict=True)] == [1, 0, 1]
    assert not net.optimizer_state["velocity"].any()


def test_pretraining_on_sparse_input():
    dense, sparse = (Network([12, 6, 4, 1], dtype="float64", seed=0) for _ in range(2))
    dense.pretrain(np.maximum(PLANE, 0), epochs=1)
    sparse.pretrain(csr_array(np.maximum(PLANE, 0)), epochs=1)
    assert_close(sparse.parameters, dense.parameters)


@pytest.mark.parametrize(
    ("sizes", "arguments", "message"),
    [
        ([12, 1], {}, "a hidden layer"),
        ([12, 3, 1], {"X": PLANE[0]}, "two samples"),
        ([12, 3, 1], {"noise": 1}, "noise of at least 0 and below 1"),
        ([12, 3, 1], {"epochs": 0}, "epochs of at least 1"),
        ([12, 3, 1], {"learning_rate": -1}, "learning rate"),
    ],
)
def test_impossible_pretraining(sizes, arguments, message):
    net = Network(sizes, scale="standard")
    with refused(net, ValueError, message):
        net.pretrain(**{"X": PLANE, **arguments})
