"""Sizes past the limits and malformed sparse matrices are refused, and nothing is lost."""

import sys

import numpy as np
import pytest
from scipy import sparse
from support import make_data, refused

import cmlp
from trust.helpers import output_of, trained

LIMITS = r"at most 1024 layers, 2\^28 units in a layer and 2\^31 parameters"


@pytest.mark.parametrize(
    "sizes", [[2**28 + 1, 1], [1, 2**28 + 1], [2**16, 2**16], [1] * 1026, [2**62, 4], [2, 2**32, 2]]
)
def test_a_network_past_the_limits(sizes):
    with pytest.raises(ValueError, match=LIMITS):
        cmlp.Network(sizes)


@pytest.mark.parametrize("size", [2**63, 2**64 + 1, 10**30])
def test_a_size_that_would_wrap_in_c(size):
    with pytest.raises(ValueError, match=r"at most|expected"):
        cmlp.Network([size, 1])
    with pytest.raises(ValueError, match=r"at most|expected"):
        trained().grow(inputs=size)


def test_the_deepest_network_trains():
    net = trained([2] * 1025, hidden="tanh")
    assert net.samples == 76
    assert len(net.weights) == 1024


@pytest.mark.parametrize("growth", [{"inputs": 2**28}, {"inputs": 2**25}, {"outputs": 2**26}])
def test_growing_past_the_limits(growth):
    net = trained()
    with refused(net, ValueError, LIMITS):
        net.grow(**growth)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_running_out_of_memory():
    code = """
        import pickle, resource
        import cmlp

        net = cmlp.Network([4, 64, 2], seed=0)
        before = pickle.dumps(net)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**27, resource.RLIM_INFINITY))
        for call in lambda: cmlp.Network([2**14, 2**14]), lambda: net.grow(100, 2**22):
            try:
                call()
            except MemoryError:
                print(pickle.dumps(net) == before)
    """
    assert output_of(code).split() == ["True", "True"]


def setting(array, position, value):
    return lambda X: getattr(X, array).__setitem__(position, value)


def cutting(array):
    return lambda X: setattr(X, array, getattr(X, array)[:-1].copy())


DAMAGE = {
    "index too large": setting("indices", -1, 8),
    "index huge": setting("indices", 3, 2**31 - 1),
    "index negative": setting("indices", 0, -1),
    "start negative": setting("indptr", 0, -1),
    "starts falling": setting("indptr", 2, 1),
    "start past the end": setting("indptr", 2, 10**9),
    "end past the end": setting("indptr", -1, 10**9),
    "too few starts": cutting("indptr"),
    "too few indices": cutting("indices"),
    "too few values": cutting("data"),
}


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_malformed_sparse_matrix(damage, layout, index_type):
    net = trained(scale="maxabs")
    dense, y = make_data(net, 6)
    X = layout(abs(dense) + 1)
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    DAMAGE[damage](X)
    for train in (net.step, net.partial_fit, net.fit, net.loss, net.gradients):
        with refused(net, ValueError, "sparse"):
            train(X, y)
    for read in (net.predict, net.transform, net.input_gradient, net.pretrain):
        with refused(net, ValueError, "sparse"):
            read(X)


@pytest.mark.parametrize("index", [8, -1, 2**32, 2**63, -(2**70)])
def test_a_sparse_sample_with_an_index_out_of_range(index):
    net = trained()
    with refused(net, ValueError, "ind"):
        net.step({0: 1.0, index: 1.0}, [0, 0, 0])
