"""Each kernel against the reference, in both precisions and on every instruction set."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import (
    HIDDEN,
    OPTIMIZERS,
    OUTPUTS_AND_LOSSES,
    assert_close,
    assert_same_function,
    assert_trains_alike,
    make_data,
    twins,
)

import cmlp

pytestmark = pytest.mark.usefixtures("isa")


def around(*edges):
    return sorted({size for edge in edges for size in (edge - 1, edge, edge + 1)})


# Vectors have 2 to 16 lanes. Tiles are 6 rows by 2 or 4 vectors, strips are 8 vectors, bands are
# 96 rows, inference takes 48 rows at a time and training 256, and rows of 1 KB get more padding.
WIDTHS = around(2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
ROWS = around(2, 6, 12, 16, 48, 96, 256, 512)


def check(net, reference, rows=7, density=1.0, form=np.asarray):
    """Reading, online steps, reading the rows that those left behind, and batches."""
    x, y = make_data(net, rows, density)
    assert_same_function(net, reference, x, y, form=form)
    assert_trains_alike(net, reference, x[:4], y[:4], form=form)
    assert_same_function(net, reference, x, y, form=form)
    assert_close(net.predict(form(x[:1])), reference.predict(x[:1]), at_least=1)
    assert_trains_alike(net, reference, x, y, rows, form=form)


@pytest.mark.parametrize("hidden", [*HIDDEN, ["silu", "relu"], ["relu", "tanh"]], ids=str)
def test_hidden_activations(hidden, dtype):
    check(*twins([5, 53, 49, 3], hidden=hidden, dtype=dtype))


@pytest.mark.parametrize(("output", "loss"), OUTPUTS_AND_LOSSES)
def test_outputs_and_losses(output, loss, dtype):
    check(*twins([5, 7, 19], output=output, loss=loss, dtype=dtype))


@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
@pytest.mark.parametrize("layer", [0, 1, 2], ids=["inputs", "hidden", "outputs"])
def test_widths_around_every_tile_edge(layer, optimizer, dtype):
    for width in WIDTHS:
        sizes = [9, 50, 3]
        sizes[layer] = width
        output = "softmax" if optimizer == "momentum" and sizes[2] > 1 else "linear"
        pair = twins(sizes, output=output, optimizer=OPTIMIZERS[optimizer], dtype=dtype)
        check(*pair, density=0.5 if width % 2 else 1)


def test_wide_layers_next_to_each_other(dtype):
    for sizes in [97, 129, 257, 65], [256, 256, 128, 128], [3, 513, 95, 17], [130, 70]:
        check(*twins(sizes, optimizer=cmlp.SGD(0.0005), dtype=dtype), rows=13, density=0.5)


def test_sparse_inputs_into_every_width(dtype):
    for width in WIDTHS:
        check(*twins([20, width, 2], dtype=dtype), density=0.2, form=csr_array)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_batches_around_every_tile_edge(form, dtype):
    for rows in ROWS:
        pair = twins([7, 18, 5], hidden="tanh", output="softmax", dtype=dtype)
        check(*pair, rows, density=0.5, form=form)


def test_a_deep_network(dtype):
    check(*twins([4] * 40, hidden="tanh", dtype=dtype))


@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
def test_soft_targets(loss, dtype):
    net, reference = twins([4, 6, 5], output="softmax", loss=loss, dtype=dtype)
    x, y = make_data(net, 9)[0], np.random.default_rng(0).dirichlet(np.ones(5), 9)
    assert_same_function(net, reference, x, y)
    assert_trains_alike(net, reference, x, y, 2)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_slopes_at_the_kinks(batch_size, dtype):
    for hidden in "relu", "leaky_relu":
        net, reference = twins([2, 3, 1], hidden=hidden, init="he", dtype=dtype)
        assert_trains_alike(net, reference, np.zeros((3, 2)), np.ones(3), batch_size)
    net, reference = twins([2, 1], loss="absolute_error", init="he", dtype=dtype)
    assert_trains_alike(net, reference, np.zeros((3, 2)), np.zeros(3), batch_size)


def test_nothing_is_written_beyond_out(dtype):
    for outputs in around(2, 4, 8, 16):
        net, _ = twins([3, outputs], dtype=dtype)
        x, y = make_data(net, 7)
        predicted, trained = np.full((2, 9, outputs), np.nan, dtype)
        net.predict(x, out=predicted[1:-1])
        net.partial_fit(x, y, batch_size=3, out=trained[1:-1])
        for out in predicted, trained:
            assert np.isfinite(out[1:-1]).all()
            assert np.isnan(out[[0, -1]]).all()
