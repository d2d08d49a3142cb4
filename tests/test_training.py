"""Whole training runs against the reference."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import shuffled
from scipy.sparse import csr_array
from support import (
    HIDDEN,
    OPTIMIZERS,
    OUTPUTS_AND_LOSSES,
    assert_close,
    assert_same_function,
    assert_same_state,
    assert_trains_alike,
    make_data,
    twins,
)

import cmlp

pytestmark = pytest.mark.usefixtures("isa")

SIZES = [12, 50, 49, 3]  # wide enough that every instruction set skips the rows of zeros
FEATURES = {
    "none": {},
    "decay": {"weight_decay": 0.05},
    "decay of weights": {"weight_decay": 0.05, "decay_biases": False},
    "dropout": {"dropout": [0.5, 0.2]},
    "clipping": {"clip_norm": 0.8},
    "scalers": {"scale": "maxabs", "scale_targets": True},
    "all": {"weight_decay": 0.05, "dropout": 0.2, "clip_norm": 0.8, "scale": "maxabs"},
}
each_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
each_sgd = pytest.mark.parametrize("name", ["plain", "momentum", "nesterov"])
FORMS = np.asarray, csr_array


@each_optimizer
@pytest.mark.parametrize("features", FEATURES.values(), ids=FEATURES)
def test_online_then_batches_then_online(features, optimizer, dtype):
    for form in FORMS:
        net, reference = twins(SIZES, optimizer=optimizer, dtype=dtype, **features)
        for seed, (rows, batch_size) in enumerate([(8, 1), (11, 5), (3, 1), (260, 260), (3, 1)]):
            x, y = make_data(net, rows, density=0.4, seed=seed)
            assert_trains_alike(net, reference, x, y, batch_size, form=form)
        assert_same_function(net, reference, x, y, form=form)


@pytest.mark.parametrize(
    ("output", "columns"), [("softmax", ()), ("linear", ()), ("linear", (3,)), ("sigmoid", (3,))]
)
def test_sample_weights(output, columns, dtype):
    net, reference = twins([4, 6, 3], output=output, dtype=dtype)
    for rows, batch_size in (9, 1), (9, 4), (300, 300):
        x, y = make_data(net, rows)
        weights = np.random.default_rng(0).integers(-1, 4, (rows, *columns)) / 2
        assert_same_function(net, reference, x, y, weights)
        assert_trains_alike(net, reference, x, y, batch_size, weights)


@each_optimizer
def test_freezing_and_thawing(optimizer, dtype):
    for form, batch_size, clip_norm in product(FORMS, [1, 3], [None, 0.8]):
        net, reference = twins(
            SIZES, optimizer=optimizer, weight_decay=0.05, clip_norm=clip_norm, dtype=dtype
        )
        for frozen in 0, 1, 3, 2, 0:
            net.frozen_layers = reference.frozen_layers = frozen
            before = net.weights[:frozen] + net.biases[:frozen]
            x, y = make_data(net, 4, density=0.4, seed=frozen)
            assert_trains_alike(net, reference, x, y, batch_size, form=form)
            np.testing.assert_equal(net.weights[:frozen] + net.biases[:frozen], before)


@each_sgd
@pytest.mark.parametrize("decay", [0, 0.01, 2], ids=["no decay", "decay", "oscillating decay"])
def test_rows_that_are_idle_for_long(name, decay, dtype):
    """Lags of under 256 steps come from a table, and longer ones from a power of the step."""
    net, reference = twins(
        [12, 3, 2], hidden="tanh", optimizer=OPTIMIZERS[name], weight_decay=decay, dtype=dtype
    )
    x, y = make_data(net, 330)
    for column, gap in enumerate([2, 100, 253, 254, 255, 256, 257, 258, 259, 320, 999]):
        x[np.arange(len(x)) % gap > 0, column] = 0
    assert_trains_alike(net, reference, x[:300], y[:300], form=csr_array)
    assert_same_function(net, reference, *make_data(net, 5, seed=1), form=csr_array)
    assert_trains_alike(net, reference, x[300:], y[300:], 6, form=csr_array)


@pytest.mark.parametrize("momentum", [0.1, 0.99, 0.9999])
def test_extreme_momentum(momentum, dtype):
    optimizer = cmlp.SGD(0.02 * (1 - momentum), momentum)
    net, reference = twins([30, 2], optimizer=optimizer, weight_decay=0.01, dtype=dtype)
    assert_trains_alike(net, reference, *make_data(net, 300, density=0.03), form=csr_array)


@each_optimizer
def test_settings_changed_between_steps(optimizer, dtype):
    net, reference = twins(SIZES, optimizer=optimizer, dtype=dtype)
    changes = [("learning_rate", 0.01), ("weight_decay", 0.1), ("learning_rate", 0)]
    changes += [("learning_rate", 0.002), ("weight_decay", 0), ("weight_decay", 0.01)]
    for seed, (name, value) in enumerate(changes):
        setattr(net, name, value)
        setattr(reference, name, value)
        x, y = make_data(net, 5, density=0.3, seed=seed)
        assert_trains_alike(net, reference, x, y, form=FORMS[seed % 2])
    net.reset_optimizer()
    reference.reset_optimizer()
    assert_trains_alike(net, reference, x, y)


@each_optimizer
@pytest.mark.parametrize("hidden", [[], [50]], ids=["shallow", "deep"])
def test_growing_in_a_stream(hidden, optimizer, dtype):
    net, reference = twins(
        [1, *hidden, 2], output="softmax", optimizer=optimizer, weight_decay=0.02, dtype=dtype
    )
    for seed, more in enumerate([(1, 0), (0, 1), (3, 2), (0, 0), (12, 12), (1, 50), (100, 1)]):
        net.grow(*more)
        reference.grow(*more)
        x, y = make_data(net, 4, density=0.4, seed=seed)
        assert_trains_alike(net, reference, x, y, 3, form=FORMS[seed % 2])
        assert_same_function(net, reference, x, y)


@pytest.mark.parametrize("scale", ["minmax", "maxabs", "standard"])
@pytest.mark.parametrize("batch_size", [1, 7, "full"])
def test_fit_freezes_the_scalers_and_reshuffles_each_epoch(batch_size, scale, dtype):
    net, reference = twins([5, 8, 2], scale=scale, scale_targets=True, dropout=0.2, dtype=dtype)
    x, y = make_data(net, 20)
    x, y = 30 * x + 50, 1000 * y
    history = net.fit(x, y, epochs=3, batch_size=batch_size, schedule=lambda epoch: 0.5**epoch)
    for scaler, values in (reference.scaler, x), (reference.target_scaler, y):
        scaler.observe(values.astype(float))
        scaler.frozen = True
    for epoch, loss in enumerate(history.loss):
        order = shuffled(net.seed, epoch, 20)
        expected = reference.partial_fit(
            x[order], y[order], {"full": 20}.get(batch_size, batch_size)
        )
        assert_close(loss, expected, dtype)
        reference.learning_rate /= 2
    assert_same_state(net, reference)
    assert_same_function(net, reference, x, y)


@pytest.mark.parametrize("scale", ["minmax", "standard"])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_running_scalers(batch_size, scale, dtype):
    net, reference = twins([19, 8, 2], scale=scale, scale_targets=True, dtype=dtype)
    x, y = make_data(net, 30)
    assert_trains_alike(net, reference, 30 * x + 5, 1000 * y, batch_size)
    assert_same_function(net, reference, 30 * x, 1000 * y)


SOME_SETTINGS = st.fixed_dictionaries(
    {"seed": st.integers(0, 2**64 - 1), "optimizer": st.sampled_from(list(OPTIMIZERS.values()))},
    optional={
        "hidden": st.sampled_from(HIDDEN),
        "weight_decay": st.floats(0, 0.5),
        "decay_biases": st.booleans(),
        "dropout": st.floats(0, 0.5),
        "clip_norm": st.floats(0.01, 10),
        "scale": st.just("maxabs"),
    },
)
SOME_CALLS = st.tuples(
    st.sampled_from([1, 1, 2, 7, 13]),  # batch size
    st.sampled_from([0, 0.1, 0.5, 1]),  # density
    st.sampled_from(FORMS),
    st.sampled_from([0.001, 0.001, 0.0003]),  # rate
    st.sampled_from([0, 0, 1]),  # frozen layers
)


@settings(max_examples=60)
@given(
    sizes=st.lists(st.integers(2, 70), min_size=2, max_size=5),
    head=st.sampled_from([pair for pair in OUTPUTS_AND_LOSSES if pair[0] != "exp"]),
    chosen=SOME_SETTINGS,
    calls=st.lists(SOME_CALLS, min_size=1, max_size=5),
)
def test_any_network_and_any_run(sizes, head, chosen, calls):
    net, reference = twins(sizes, output=head[0], loss=head[1], dtype="float64", **chosen)
    for seed, (batch_size, density, form, rate, frozen) in enumerate(calls):
        net.learning_rate = reference.learning_rate = rate
        net.frozen_layers = reference.frozen_layers = frozen
        x, y = make_data(net, 2 * batch_size + 1, density, seed)
        assert_trains_alike(net, reference, x, y, batch_size, form=form)
    assert_same_function(net, reference, x, y, form=form)
