"""Ctrl-C stops each long call part of the way, and leaves a usable network."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest
from support import make_data, state

from trust.helpers import is_finite, trained
from trust.long_calls import LONG_CALLS, ROWS, SIZES, repeated

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")


def is_in_a_call(net):
    try:
        net.frozen_layers = 0
    except RuntimeError:
        return True
    return False


@contextmanager
def ctrl_c(when):
    """Raises KeyboardInterrupt from a signal handler, the first time that `when()` holds in it."""

    def handle(*_):
        if when():
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGPROF, handle)
    signal.setitimer(signal.ITIMER_PROF, 0.1, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_long_call_stops_early(name):
    net = trained(SIZES, threads=2 if name in ("predict", "partial_fit, batches") else 1)
    before, samples = state(net), net.samples
    # pretrain works on a copy, and the untouched network shows that it did not finish.
    with ctrl_c(lambda: name == "pretrain" or is_in_a_call(net)):
        LONG_CALLS[name](net, repeated(SIZES[0]), repeated(1))

    assert net.samples - samples < ROWS
    assert net.epochs == 0
    if net.samples == samples:
        assert state(net) == before
    assert np.isfinite(net.partial_fit(*make_data(net, 3), batch_size=2))
    assert is_finite(net)


@pytest.mark.parametrize("batch_size", [1, 7])
def test_the_batches_before_an_interrupt_stand_whole(batch_size):
    net, twin = (trained(scale="standard", dropout=0.1) for _ in range(2))
    X, y = repeated(8, 3_000_000), repeated(3, 3_000_000)
    polls = iter([False, False, False, True])
    with ctrl_c(lambda: is_in_a_call(net) and next(polls)):
        net.partial_fit(X, y, batch_size=batch_size)

    if done := net.samples - twin.samples:
        twin.partial_fit(X[:done], y[:done], batch_size=batch_size)
    assert done < len(X)
    assert state(net) == state(twin)
