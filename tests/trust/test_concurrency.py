"""Threads share a network safely, and processes can be made from one that used threads."""

import copy
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from support import make_data, state

import cmlp
from trust.helpers import output_of, trained

THREADED = (700, 256, 10)  # in batches of 250, enough work for the library to start threads
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, affinity and /proc")


@pytest.fixture(autouse=True)
def switch_threads_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def together(*jobs):
    barrier = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: (barrier.wait(), job())[1], jobs))


def test_many_threads_read_at_once():
    net = trained(scale="standard")
    X, y = make_data(net, 500)

    def read():
        gradient = net.gradients(X, y, flat=True)
        parts = net.predict(X), net.predict(X[0]), net.transform(X), net.input_gradient(X), gradient
        return b"".join(part.tobytes() for part in parts) + state(net)

    alone = read()
    assert together(*[lambda: {read() for _ in range(10)}] * 6) == [{alone}] * 6


@pytest.mark.parametrize(("rows", "batch_size"), [(1, 1), (200, 1), (200, 32)])
def test_training_from_several_threads_is_serialised(rows, batch_size):
    """Every call brings the same data, so any order of whole calls ends in the same state."""
    net, twin = trained(dropout=0.1), trained(dropout=0.1)
    X, y = make_data(net, rows)

    def train(network):
        return [network.partial_fit(X, y, batch_size=batch_size) for _ in range(20)]

    losses = together(*[lambda: train(net)] * 3)
    assert sorted(np.ravel(losses)) == sorted(np.ravel([train(twin) for _ in range(3)]))
    assert state(net) == state(twin)


def test_many_short_calls_lose_no_turn():
    """Without a GIL, these meet inside the lock itself."""
    net, twin = trained(), trained()
    [x], [y] = make_data(net, 1)

    def train(network):
        for _ in range(2000):
            network.step(x, y)

    together(*[lambda: train(net), lambda: [net.predict(x) for _ in range(2000)]] * 2)
    for _ in range(2):
        train(twin)
    assert state(net) == state(twin)


def test_readers_see_the_network_only_between_updates():
    net, twin = trained(), trained()
    X, y = make_data(net, 300)
    done = threading.Event()

    def train():
        try:
            for _ in range(30):
                net.partial_fit(X, y)
        finally:
            done.set()

    def watch(look):
        seen = {look(net)}
        while not done.is_set():
            seen.add(look(net))
        return seen

    looks = state, lambda network: network.predict(X).tobytes()
    _, *seen = together(train, lambda: watch(looks[0]), lambda: watch(looks[1]))
    whole = {look(twin) for look in looks}
    for _ in range(30):
        twin.partial_fit(X, y)
        whole |= {look(twin) for look in looks}
    assert set.union(*seen) <= whole


def test_growing_under_a_reader():
    net = trained()
    X, _ = make_data(net, 300)
    expected = net.predict(X)
    _, seen = together(
        lambda: [net.grow(outputs=5) for _ in range(30)],
        lambda: [net.predict(X) for _ in range(30)],
    )
    for prediction in seen:
        np.testing.assert_allclose(prediction[:, :3], expected, atol=1e-5)
        assert not prediction[:, 3:].any()


def test_a_schedule_does_not_leak_into_another_threads_copy():
    net = trained(optimizer=cmlp.SGD(0.001))
    X, y = make_data(net, 300)
    _, copies = together(
        lambda: net.fit(X, y, epochs=30, schedule=lambda _: 0.5, progress=False),
        lambda: [copy.copy(net) for _ in range(60)],
    )
    for clone in copies:
        clone.step(X[0], y[0])
        assert clone.learning_rate == 0.001


def train_with_threads(net):
    net.partial_fit(*make_data(net, 1000), batch_size=250)
    return net


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing_after_threaded_training(method):
    net = train_with_threads(trained(THREADED, threads=2))
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        theirs = pool.submit(train_with_threads, net).result(timeout=120)
    # A new interpreter may choose another instruction set, as when this one runs in an emulator.
    np.testing.assert_allclose(theirs.parameters, train_with_threads(net).parameters, atol=1e-4)


def in_a_fork(job):
    """What the job returns, or the error that it raises."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def run():
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(job)
            theirs.send(outcome.exception() or outcome.result())

    child = context.Process(target=run, daemon=True)
    child.start()
    assert ours.poll(120), "the child hangs"
    outcome = ours.recv()
    child.join()
    return outcome


@linux
def test_a_fork_goes_on_with_the_inherited_network():
    net = train_with_threads(trained(THREADED, threads=2))
    assert in_a_fork(lambda: state(train_with_threads(net))) == state(train_with_threads(net))


class Stalling:
    """Array-like data that hold a call open, with the network in its hands, until released."""

    def __init__(self, values):
        self.values, self.entered, self.released = values, threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.entered.set()
        self.released.wait()
        return self.values


@linux
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("training", [False, True])
def test_a_fork_in_the_middle_of_another_threads_call(training):
    net, twin = trained(), trained()
    X, y = make_data(net, 5)
    stalling = Stalling(X)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: net.step(stalling, y) if training else net.predict(stalling))
        stalling.entered.wait()
        try:
            outcome = in_a_fork(lambda: net.step(X, y))
        finally:
            stalling.released.set()
    if training:
        assert isinstance(outcome, RuntimeError)
        assert "forked while a thread trained" in str(outcome)
    else:
        assert outcome == twin.step(X, y)


COUNT_HELPERS = """
    import os, sys, time
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy as np
    import cmlp

    X, y = np.full((1000, 256), 0.1), np.zeros((1000, 10))
    cpus, os.environ["OMP_NUM_THREADS"], threads = sys.argv[1].split(",")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cpus)])
    net = cmlp.Network([256, 1024, 1024, 10], threads=int(threads) or None)
    # Read in this order, the process gains more time than its thread only if another has run.
    own, whole = time.thread_time_ns(), time.process_time_ns()
    net.partial_fit(X, y, batch_size=250)
    print(time.process_time_ns() - whole > time.thread_time_ns() - own)
"""


@linux
def test_threads_follow_the_affinity_the_variable_and_the_setting():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    # CPUs allowed, OMP_NUM_THREADS and `threads`; and whether a second thread should start.
    cases = {"1,,0": False, "2,1,0": False, "2,,1": False, "2,,0": True, "2,1,2": True}
    # A process for each, as one in which helpers did not pay goes without them for a while.
    assert {case: output_of(COUNT_HELPERS, case).strip() == "True" for case in cases} == cases
