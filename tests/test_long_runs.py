"""Online runs through a large first layer, whose updates may be held back for up to 16 steps, with
everything that can happen between two steps."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from support import (
    OPTIMIZERS,
    assert_same_function,
    assert_trains_alike,
    make_data,
    refused,
    state,
    twins,
)

import cmlp

pytestmark = pytest.mark.usefixtures("isa")

SIZES = [150, 130, 3]


def assign(name, value):
    def event(net, reference):
        setattr(net, name, value)
        setattr(reference, name, value)

    return event


def call(name, *arguments):
    def event(net, reference):
        getattr(net, name)(*arguments)
        getattr(reference, name)(*arguments)

    return event


def train(rows, batch_size=1, density=0.9, form=np.asarray):
    def event(net, reference):
        x, y = make_data(net, rows, density, seed=net.samples)
        assert_trains_alike(net, reference, x / 4, y, batch_size, form=form)

    return event


def read(net, reference):
    before = state(net)
    for rows, form in (
        (1, np.asarray),
        (1, csr_array),
        (2, np.asarray),
        (9, np.asarray),
        (9, csr_array),
    ):
        assert_same_function(net, reference, *make_data(net, rows, 0.5), form=form)
    assert state(net) == before


def halve_parameters(net, reference):
    net.parameters = net.parameters / 2
    reference.layers = [layer / 2 for layer in reference.layers]


def refuse(rows):
    def event(net, reference):
        x, y = make_data(net, rows)
        with refused(net, cmlp.DivergenceError, "diverged"):
            net.step(x, y, sample_weight=np.full(rows, np.finfo(net.dtype).max / 4))

    return event


def freeze_for_a_while(net, reference):
    for event in assign("frozen_layers", 1), train(3), read, assign("frozen_layers", 0):
        event(net, reference)


EVENTS = {
    "read": read,
    "rate": assign("learning_rate", 0.002),
    "decay": assign("weight_decay", 0.1),
    "freeze": freeze_for_a_while,
    "assign": halve_parameters,
    "reset": call("reset_optimizer"),
    "more inputs": call("grow", 19, 0),
    "more outputs": call("grow", 0, 15),
    "sparse samples": train(3, density=0.1, form=csr_array),
    "nearly empty samples": train(3, density=0.02),
    "batch": train(4, 4),
    "sparse batch": train(4, 4, 0.1, csr_array),
    "refused sample": refuse(1),
    "refused batch": refuse(4),
}


@pytest.mark.parametrize("name", ["plain", "momentum", "nesterov"])
@pytest.mark.parametrize(
    "features", [{}, {"weight_decay": 0.05, "dropout": 0.2, "clip_norm": 2}], ids=["bare", "all"]
)
@pytest.mark.parametrize("sizes", [[97, 64, 2], [201, 97], [513, 13]], ids=str)
def test_an_unbroken_run(sizes, features, name, dtype):
    pair = twins(sizes, hidden="tanh", optimizer=OPTIMIZERS[name], dtype=dtype, **features)
    for rows in 1, 14, 1, 1, 40:
        train(rows)(*pair)


@pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)
@pytest.mark.parametrize("sizes", [SIZES, SIZES[:2]], ids=str)
def test_an_event_between_two_steps(sizes, event, dtype):
    pair = twins(sizes, hidden="tanh", weight_decay=0.02, dtype=dtype)
    for each in train(21), event, train(18):
        each(*pair)


@pytest.mark.parametrize("optimizer", [None, OPTIMIZERS["nesterov"]], ids=["automatic", "nesterov"])
def test_resuming_from_any_step_is_exact(optimizer, dtype):
    whole, resumed = (
        cmlp.Network(SIZES, optimizer=optimizer, weight_decay=0.01, dtype=dtype, seed=0)
        for _ in range(2)
    )
    x, y = make_data(whole, 40, density=0.8)
    x /= 8
    whole.partial_fit(x, y)
    out = np.empty(3, dtype)
    for sample, target in zip(x, y, strict=True):
        expected, resumed = resumed.predict(sample), copy.deepcopy(resumed)
        resumed.step(sample, target, out=out)
        np.testing.assert_array_equal(out, expected)
    assert state(resumed) == state(whole)


def test_updates_are_held_back_again_long_after_a_sparse_sample(dtype):
    pair = twins([100, 64], optimizer=cmlp.SGD(0.001), weight_decay=0.02, dtype=dtype)
    for event in EVENTS["sparse samples"], train(275, density=0.5), read:
        event(*pair)


@settings(max_examples=25)
@given(
    hidden=st.sampled_from([[], [64], [70, 80]]),
    optimizer=st.sampled_from(list(OPTIMIZERS.values())),
    story=st.lists(st.tuples(st.integers(1, 18), st.sampled_from(list(EVENTS))), max_size=6),
)
def test_any_sequence_of_events(hidden, optimizer, story):
    pair = twins([130, *hidden, 65], optimizer=optimizer, dtype="float64")
    for steps, name in story:
        train(steps)(*pair)
        EVENTS[name](*pair)
    read(*pair)
