"""docs/format.md is enough to read a model, and models made up from it cannot do harm."""

import re
from contextlib import suppress
from operator import attrgetter

import numpy as np
import pytest
from support import assert_close, make_data

import cmlp
from trust.helpers import is_finite, trained
from trust.model_file import PAGE, ModelFile

CLOCK_LIMIT = 2**31
SETTINGS = {
    "defaults": {},
    "adaptive with momentum": {"optimizer": cmlp.SGD(momentum=0.9), "weight_decay": 0.01},
    "images": {"sizes": [(7, 6, 2), cmlp.Conv(3, (2, 3), padding="same"), cmlp.MaxPool(2), 4, 2]},
    "strides": {"sizes": [(9, 8), cmlp.Conv(3, 2, stride=(1, 2)), cmlp.AveragePool(3), 2]},
    "lagging": {"optimizer": cmlp.SGD(0.002), "scale": "maxabs"},
    "nesterov": {"optimizer": cmlp.SGD(0.002, 0.8, nesterov=True), "weight_decay": 0.1},
    "no momentum": {"optimizer": cmlp.SGD(0.002, 0), "weight_decay": 0.1},
    "adam": {"optimizer": cmlp.Adam(), "scale": "minmax"},
    "kalman": {"sizes": (130, 5, 2), "optimizer": cmlp.Kalman(delay=2)},
    "deferred": {"sizes": (100, 64, 2), "optimizer": cmlp.SGD(0.001), "weight_decay": 0.1},
    "scaled": {"scale": "standard", "scale_targets": True},
}


@pytest.fixture
def parse(tmp_path):
    def parse(net):
        net.save(tmp_path / "saved")
        return ModelFile((tmp_path / "saved").read_bytes())

    return parse


@pytest.fixture
def load(tmp_path):
    def load(model):
        (tmp_path / "edited").write_bytes(model.sealed())
        return cmlp.load(tmp_path / "edited")

    return load


def test_the_envelope(parse):
    model = parse(trained())
    magic = bytes.fromhex(re.search(r"magic number is the bytes `(.*?)`", PAGE)[1])
    assert model.header.magic.tobytes() == magic
    assert model.header.version == 3
    assert model.header.size == len(model.content)
    assert bytes(model.content) == model.sealed()


def test_each_setting_is_where_the_page_says(parse):
    plain = {"weight_decay": 0.1, "decay_biases": False, "clip_norm": 2.5, "scale_window": 77}
    plain |= {"seed": 2**63 + 5, "threads": 3, "scale_targets": True, "missing": True}
    adam = {"learning_rate": 0.002, "beta1": 0.7, "beta2": 0.95, "epsilon": 1e-5}
    named = {"hidden": "silu", "loss": "huber", "init": "glorot", "scale": "standard"}
    net = cmlp.Network([5, 4, 3], optimizer=cmlp.Adam(**adam), dropout=0.25, **plain, **named)
    net.fit(*make_data(net, 10), epochs=2, batch_size=4)
    net.frozen_layers = 1
    model = parse(net)

    coded = {"loss": b"huber", "optimizer": b"adam", "init": 2, "scale": 3, "slots": 2, "dtype": 0}
    for name, value in (plain | adam | coded).items():
        assert (vars(model.settings) | vars(model.tuning))[name] == value, name
    layers = [(d.units, d.activation, d.dropout) for d in model.layers]
    assert layers == [(4, b"silu", 0.25), (3, b"linear", 0)]
    progress = attrgetter("samples", "epochs", "frozen_layers", "shown_rate", "multiplier")
    assert progress(model.progress) == (20, 2, 1, 0.002, 1)
    assert model.layers[1].updates == 6
    assert list(model.layers[1].beta_powers) == pytest.approx([0.7**6, 0.95**6])
    assert model.scaler.state == 1
    assert [listed.count for listed in model.scaler.list] == [30] * 5


@pytest.mark.parametrize("name", SETTINGS)
def test_predicting_from_the_page_alone(name, dtype, parse):
    """Without the state, however far the stored rows lag."""
    net = cmlp.Network(**{"sizes": (8, 100, 100, 3), **SETTINGS[name]}, dtype=dtype, seed=0)
    random = np.random.default_rng(0)
    x = random.normal(size=(81, parse(net).settings.inputs.item()))
    x[:, 1:] *= random.random(x[:, 1:].shape) < 0.5
    y = random.normal(size=(81, 2 if "sizes" in SETTINGS[name] else 3))
    automatic = name in ("defaults", "adaptive with momentum", "images", "strides", "kalman")
    if automatic:
        x, y = x * 1e3, y * 50 + 400
        x[:, 0] += 1e4
    net.partial_fit(x[5:], y[5:])
    model = parse(net)
    assert automatic == (model.scaler.kind == model.target_scaler.kind == 4)
    lags = name in ("adaptive with momentum", "lagging", "nesterov", "no momentum", "deferred")
    assert any(layer.clock for layer in model.layers) == lags
    assert bool(model.layers[0].backlog) == (name == "deferred")
    assert_close(net.predict(x[:5]), model.predict(x[:5]))


@pytest.mark.parametrize("name", ["nesterov", "no momentum", "deferred"])
def test_the_stored_rows_lead_to_the_weights(name, parse):
    model = parse(trained(dtype="float64", **SETTINGS[name]))
    settings, rate = model.settings, model.progress.rate_in_use
    for layer in filter(attrgetter("clock"), model.layers):
        w = layer.stored[1:].copy()
        v = layer.values[0, 1:].copy() if settings.slots else np.zeros_like(w)
        for step in range(layer.clock):
            g = model.tuning.weight_decay * w
            if layer.backlog:
                g += np.outer(layer.x[step], layer.delta[step])
            behind = layer.stamps <= step
            v[behind] = (settings.momentum * v + g)[behind]
            w[behind] -= rate * (g + settings.momentum * v if settings.nesterov else v)[behind]
        assert_close(layer.weights, w)


def test_the_names(parse):
    net = cmlp.Network([2, 1])
    assert parse(net).names == b""
    net.feature_names = ["âge", "x"]
    assert parse(net).names == "âge\0x\0".encode()


def test_assigning_the_parameters_stops_every_clock(parse):
    net = trained(**SETTINGS["deferred"])
    net.parameters = net.parameters
    assert not any(layer.clock for layer in parse(net).layers)


def test_a_clock_at_its_limit_starts_again(isa, parse, load):
    net = trained(dtype="float64", weight_decay=0.01, optimizer=cmlp.SGD(0.001))
    model = parse(net)
    for layer in filter(attrgetter("clock"), model.layers):
        ahead = CLOCK_LIMIT - 3 - int(layer.clock)
        layer.clock[...] = CLOCK_LIMIT - 3
        layer.stamps += ahead
    old = load(model)
    X, y = make_data(net, 10, density=0.5, seed=1)
    assert old.partial_fit(X, y) == pytest.approx(net.partial_fit(X, y), rel=1e-12)
    assert_close(old.parameters, net.parameters)
    assert all(layer.clock < 10 for layer in parse(old).layers)


def test_a_row_that_missed_two_billion_steps(isa, parse, load):
    """Its velocity has all been spent: a geometric series."""
    model = parse(trained(dtype="float64", optimizer=cmlp.SGD(0.001, momentum=0.9)))
    first = model.layers[0]
    assert first.clock
    first.clock[...], first.stamps[...] = CLOCK_LIMIT - 1, 0
    w, v = first.stored[1:], first.values[0, 1:]
    assert_close(load(model).weights[0], (w - 0.001 * 0.9 / (1 - 0.9) * v).T)


@pytest.mark.parametrize("count", [2**24, 2**31, 2**32, 2**53, 2**63])
def test_counters_pass_the_limits_of_narrower_types(count, parse, load):
    model = parse(trained(optimizer=cmlp.Adam(), scale="standard", dropout=0.1))
    model.progress.samples[...] = model.progress.epochs[...] = count - 1
    model.layers[0].updates[...] = model.scaler.list[0].count[...] = count - 1
    net = load(model)
    net.fit(*make_data(net, 4), epochs=2, batch_size=1)
    assert (net.samples, net.epochs) == (count + 7, count + 1)
    assert int(parse(net).layers[0].updates) == count + 7
    assert is_finite(load(parse(net)))


IMPOSSIBLE = {
    "clock": ("lagging", lambda m: m.layers[0].clock, CLOCK_LIMIT),
    "stamp ahead of the clock": ("lagging", lambda m: m.layers[0].stamps, 1000),
    "lagging under Adam": ("adam", lambda m: m.layers[1].clock, 1),
    "negative second moment": ("adam", lambda m: m.layers[0].values[1], -1),
    "weight": ("lagging", lambda m: m.layers[2].weights, np.nan),
    "velocity": ("lagging", lambda m: m.layers[0].values[0], 3e38),
    "rate": ("lagging", lambda m: m.progress.rate_in_use, 1e300),
    "decay that explodes": ("nesterov", lambda m: m.tuning.weight_decay, 1e6),
    "mean beyond float32": ("scaled", lambda m: m.scaler.list[0].mean, 1e300),
    "negative variance": ("scaled", lambda m: m.target_scaler.list[0].variance, -1),
    "deferred gradient": ("deferred", lambda m: m.layers[0].delta, 3e38),
    "backlog without its clock": ("deferred", lambda m: m.layers[0].clock, 0),
    "stored weight": ("lagging", lambda m: m.layers[0].stored, np.inf),
    "factor of 0": ("scaled", lambda m: m.target_scaler.list[0].factor, 0),
    "channel twice": ("scaled", lambda m: m.scaler.list[1].channel, 0),
    "channel past the last": ("scaled", lambda m: m.scaler.list[-1].channel, 8),
    "another scaler": ("scaled", lambda m: m.scaler.kind, 1),
    "negative sum": ("defaults", lambda m: m.layers[0].by_input, -1),
    "surprise": ("defaults", lambda m: m.layers[2].signs, 100),
    "last errors": ("defaults", lambda m: m.layers[2].last_errors, 3e38),
    "automatic rate for Adam": ("adam", lambda m: m.tuning.learning_rate, -1),
    "image that does not divide": ("defaults", lambda m: m.settings.height, 3),
    "output layer that pools": ("defaults", lambda m: m.layers[2].kind, b"max_pool"),
    "frozen layers": ("lagging", lambda m: m.progress.frozen_layers, 4),
    "more inputs than bytes": ("lagging", lambda m: m.settings.inputs, 2**24),
    "layers": ("lagging", lambda m: m.settings.layers, 2**64 - 1),
}


@pytest.mark.parametrize("flaw", IMPOSSIBLE)
def test_a_state_that_training_cannot_reach_is_refused(flaw, parse, load):
    name, field, value = IMPOSSIBLE[flaw]
    model = parse(trained(**SETTINGS[name]))
    field(model)[...] = value
    with pytest.raises(ValueError, match="corrupt"):
        load(model)


def test_a_file_cannot_hold_a_weight_whose_decay_overflows(parse, load):
    model = parse(trained(optimizer=cmlp.SGD(1e-7), weight_decay=1e6))
    model.layers[2].weights[...] = 1e35
    with suppress(ValueError):
        assert is_finite(load(model))
