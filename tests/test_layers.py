"""The layers' settings and shapes, and the reference's convolutions against PyTorch's."""

import pickle

import numpy as np
import pytest
from images import ARCHITECTURES, by_hand
from numpy.testing import assert_allclose
from reference import flatten

from cmlp import AveragePool, Conv, MaxPool, Network
from cmlp._state.flat import split


def in_pytorch(torch, snapshot, images):
    """The outputs, the images as a tensor, and the parameters in cmlp's order and layout."""
    functional, parameters = torch.nn.functional, []
    x = torch.tensor(images, requires_grad=True)
    z = x.permute(0, 3, 1, 2)
    for stage in snapshot.stages:
        layer = stage.layer
        if stage.weights is None:
            pool = functional.max_pool2d if isinstance(layer, MaxPool) else functional.avg_pool2d
            z = pool(z, layer.size)
            continue
        w, b = (torch.tensor(each, requires_grad=True) for each in (stage.weights, stage.biases))
        parameters += w, b
        if isinstance(layer, Conv):
            z = functional.conv2d(z, w.permute(0, 3, 1, 2), b, layer.stride, layer.padding)
        else:
            z = functional.linear(z.permute(0, 2, 3, 1).flatten(1) if z.ndim == 4 else z, w, b)
        z = z.tanh()
    return z, x, parameters


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_reference_matches_pytorch(name):
    torch = pytest.importorskip("torch")
    snapshot, reference, images = by_hand(ARCHITECTURES[name])
    if name == "remainders":
        images = images.round()  # so that the maxima tie
    y = np.random.default_rng(1).normal(size=(len(images), 3))
    outputs, x, parameters = in_pytorch(torch, snapshot, images)
    assert_allclose(reference.predict(images), outputs.detach(), atol=1e-13)

    [by_x] = torch.autograd.grad(outputs[:, 1].sum(), x, retain_graph=True)
    assert_allclose(reference.input_gradient(images, 1), by_x.flatten(1), atol=1e-13)

    (((outputs - torch.tensor(y)) ** 2).sum() / 2 / len(y)).backward()
    gradient = torch.cat([each.grad.flatten() for each in parameters]).numpy()
    assert_allclose(flatten(reference.evaluate(images, y)[1]), gradient, atol=1e-13)


@pytest.mark.parametrize("sizes", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_shapes_and_the_flat_order_match_the_reference(sizes):
    snapshot, reference, _ = by_hand(sizes)
    layers = Network(sizes)._plan()
    assert [placed.outputs for placed in layers] == [kind.shape for kind in reference.kinds]
    stages = [stage for stage in snapshot.stages if stage.weights is not None]
    for stage, weights, biases in zip(stages, *split(reference.parameters, layers), strict=True):
        assert np.array_equal(weights, stage.weights)
        assert np.array_equal(biases, stage.biases)


def test_layers_are_values():
    layers = [Conv(4, 3), Conv(4, 3, stride=2), MaxPool(2), AveragePool(2)]
    assert len({*layers, Conv(4, [3, 3]), MaxPool((2, 2))}) == 4
    assert pickle.loads(pickle.dumps(layers)) == layers == eval(repr(layers))


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: Conv(0, 3), ValueError, "channels of at least 1; got 0"),
        (lambda: Conv(1, 2.5), TypeError, "kernel to be an integer"),
        (lambda: Conv(1, (3, 3, 3)), ValueError, r"kernel to be a number or \(height, width\)"),
        (lambda: Conv(1, 3, padding=1), TypeError, "'valid', 'same'; got 1"),
        (lambda: Conv(1, 3, stride=2, padding="same"), ValueError, "stride of 1"),
        (lambda: Network([(1, 28, 28), Conv(4, 3), 2]), ValueError, r"write \(28, 28, 1\) and"),
        (lambda: Network([(3, 24, 32), Conv(4, 3), MaxPool(2), 2]), ValueError, r"\(24, 32, 3\)"),
        (lambda: MaxPool((2, 0)), ValueError, "size of at least 1"),
        (lambda: Network([784, Conv(1, 3), 2]), ValueError, r"sizes\[1\], Conv.*784 flat"),
        (
            lambda: Network([(4, 9), Conv(1, 3), MaxPool(3), 2]),
            ValueError,
            r"\[2\], Max.*\(2, 7, 1\)",
        ),
        (lambda: Network([(4, 4), Conv(1, (1, 5)), 2]), ValueError, r"\[1\], Conv.*\(4, 4, 1\)"),
        (lambda: Network([(4, 4), 9, MaxPool(1), 2]), ValueError, r"\[2\], MaxPool.*9 flat"),
        (lambda: Network([(4, 4), Conv(1, 3)]), ValueError, "end in the number of outputs"),
        (lambda: Network([Conv(1, 3), 2]), TypeError, "start with the inputs"),
        (lambda: Network([(4,), 2]), ValueError, r"signal is \(length, 1, channels\)"),
        (lambda: Network([(4, 0), 2]), ValueError, "each size of at least 1"),
        (lambda: Network([(2**20, 2**20), MaxPool(2), 2]), ValueError, "at most"),
        (lambda: Network([(4, 4), Conv(1, 2**62, padding="same"), 2]), ValueError, "Conv|at most"),
    ],
)
def test_impossible_layers(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


def test_what_a_padded_stride_is_told_to_write_works():
    with pytest.raises(ValueError, match="write") as refusal:
        Conv(4, (3, 2), stride=2, padding="same")
    pooled, strided = map(eval, str(refusal.value).partition("write ")[2].split(" or "))
    for layers, shape in (pooled, (4, 4, 4)), ([strided], (3, 4, 4)):
        assert Network([(8, 8), *layers, 1])._plan()[-1].inputs == shape


@pytest.mark.parametrize(("shape", "meant"), [((3, 32, 32), "32, 32, 3"), ((1, 8, 9), "8, 9, 1")])
def test_channels_first_sizes_that_happen_to_fit_are_pointed_out(shape, meant):
    with pytest.warns(UserWarning, match=rf"write \({meant}\)") as caught:
        Network([shape, Conv(4, 3, padding="same"), 2])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((32, 32, 3), 3), ((3, 3, 64), 3), ((3, 32, 3), 3), ((8, 32, 32), 3), ((1, 128, 9), (1, 5))],
)
def test_channels_last_sizes_pass_in_silence(shape, kernel):
    assert Network([shape, Conv(4, kernel), 2]).sizes[0] == shape
