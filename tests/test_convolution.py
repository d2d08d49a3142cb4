"""Networks of images, against the reference and PyTorch."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from images import ARCHITECTURES
from support import (
    OPTIMIZERS,
    assert_close,
    assert_same_function,
    assert_trains_alike,
    make_data,
    refused,
    state,
    twins,
)

import cmlp
from cmlp import AveragePool, Conv, MaxPool

LENET = ARCHITECTURES["lenet"]
WIDE = [(9, 8, 17), Conv(33, 3, padding="same"), MaxPool(2), Conv(70, (2, 3)), 19, 3]
SIZES = {**ARCHITECTURES, "wide": WIDE, "dense on an image": [(3, 4, 2), 5, 3]}
every_architecture = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)


@every_architecture
@pytest.mark.parametrize("rows", [1, 7])
def test_what_is_read_matches_the_reference(sizes, rows, isa, dtype):
    net, reference = twins(sizes, hidden="silu", dtype=dtype)
    assert_same_function(net, reference, *make_data(net, rows))


@every_architecture
@pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_training_matches_the_reference(sizes, optimizer, isa, dtype):
    net, reference = twins(sizes, hidden="tanh", output="softmax", optimizer=optimizer, dtype=dtype)
    x, y = make_data(net, 11)
    for batch_size in 1, 4, 1:
        assert_trains_alike(net, reference, x, y, batch_size)


@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": [0.2, 0.3, 0.1]},
        {"weight_decay": 0.1, "decay_biases": False},
        {"clip_norm": 0.05},
        {"scale": "standard"},
        {"hidden": ["relu", "leaky_relu", "softplus"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("frozen", [0, 2])
@pytest.mark.parametrize("batch_size", [1, 6])
def test_each_setting_matches_the_reference(settings, frozen, batch_size):
    net, reference = twins(LENET, dtype="float64", **settings)
    net.frozen_layers = reference.frozen_layers = frozen
    assert_trains_alike(net, reference, *make_data(net, 12), batch_size)


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("name", ["momentum", "nesterov", "adam"])
def test_training_matches_pytorch(name, batch_size, dtype):
    torch = pytest.importorskip("torch")
    nn, by = torch.nn, OPTIMIZERS[name]
    sizes = [(10, 12, 3), Conv(5, 3, padding="same"), MaxPool(2), Conv(4, 2, stride=(1, 2))]
    net, _ = twins([*sizes, AveragePool(2), 3], output="softmax", optimizer=by, dtype=dtype)
    model = nn.Sequential(
        *(nn.Conv2d(3, 5, 3, padding="same"), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(5, 4, 2, stride=(1, 2)), nn.ReLU(), nn.AvgPool2d(2)),
        nn.Conv2d(4, 3, (2, 1)),  # a dense layer over the whole image
        nn.Flatten(),
    ).double()
    layers = [layer for layer in model if isinstance(layer, nn.Conv2d)]
    for layer, weights, biases in zip(layers, net.weights, net.biases, strict=True):
        kernels = weights.reshape(len(biases), *layer.kernel_size, -1).transpose(0, 3, 1, 2)
        layer.load_state_dict({"weight": torch.tensor(kernels), "bias": torch.tensor(biases)})
    if name == "adam":
        rule = torch.optim.Adam(
            model.parameters(), by.learning_rate, (by.beta1, by.beta2), by.epsilon
        )
    else:
        rule = torch.optim.SGD(model.parameters(), by.learning_rate, 0.9, nesterov=by.nesterov)

    x, y = make_data(net, 16)
    images = torch.tensor(x).permute(0, 3, 1, 2)
    for some, labels in zip(
        images.split(batch_size), torch.tensor(y).split(batch_size), strict=True
    ):
        rule.zero_grad()
        nn.functional.cross_entropy(model(some.double()), labels).backward()
        rule.step()
    net.partial_fit(x, y, batch_size=batch_size)
    theirs = [part for each in layers for part in (each.weight.permute(0, 2, 3, 1), each.bias)]
    assert_close(net.parameters, torch.cat([part.flatten() for part in theirs]).detach().numpy())


@pytest.mark.parametrize("optimizer", [None, *OPTIMIZERS.values()], ids=str)
def test_threads_and_saving_change_no_bit(optimizer, tmp_path):
    sizes = [(20, 20, 3), Conv(24, 3, padding="same"), MaxPool(2), Conv(40, 3), 32, 3]
    one = cmlp.Network(sizes, optimizer=optimizer, dropout=0.1, seed=0, threads=1)
    many = copy.copy(one)
    x, y = make_data(one, 70)
    for threads, batch_size in (3, 64), (2, 1), (4, 20):
        many.save(tmp_path / "model")
        many = cmlp.load(tmp_path / "model")
        many.threads = threads
        for net in one, many:
            net.partial_fit(x, y, batch_size=batch_size)
        assert np.array_equal(one.predict(x), many.predict(x))
    many.threads = 1
    assert state(one) == state(many)


@every_architecture
def test_the_settings_come_back(sizes):
    net = pickle.loads(pickle.dumps(cmlp.Network(sizes, hidden="tanh", dropout=0.25)))
    assert list(net.sizes) == sizes
    assert state(eval(repr(net), vars(cmlp))) == state(net)


def test_hidden_and_dropout_pass_over_the_pools():
    net = cmlp.Network(LENET, hidden=["relu", "tanh", "silu"], dropout=[0.1, 0, 0.5])
    assert net.activations == ("relu", "linear", "tanh", "linear", "silu", "linear")
    assert net.settings["dropout"] == [0.1, 0, 0.5]
    assert [each.shape for each in net.weights] == [(3, 3, 3, 1), (4, 2, 2, 3), (5, 16), (3, 5)]
    with pytest.raises(ValueError, match=r"one entry per hidden layer \(3\); got 5"):
        cmlp.Network(LENET, hidden=["relu"] * 5)


@pytest.mark.parametrize(
    "shape", [(5, 6), (5, 6, 1), (6, 6, 6), (7, 1, 2), (7, 1), (1, 7)], ids=str
)
@pytest.mark.parametrize("rows", [1, 6])
def test_images_come_in_any_form(shape, rows):
    net = cmlp.Network([shape, Conv(2, 1), 3], seed=0)
    images = np.random.default_rng(0).integers(256, size=(rows, *shape), dtype=np.uint8)
    flat = images.reshape(rows, -1)
    expected, slopes = net.predict(flat), net.input_gradient(flat)
    for form in np.asarray, np.asfortranarray, np.ndarray.tolist:
        assert np.array_equal(net.predict(form(images)), expected)
    assert np.array_equal(net.input_gradient(images), slopes.reshape(images.shape))
    assert net.backward(images, expected, update=False).shape == images.shape
    assert net.transform(images).shape == (rows, *shape[:2], 2)
    if shape[0] > 1:  # or else one image is also a batch of one flat row
        assert_close(net.predict(images[0]), expected[0])
        assert net.input_gradient(images[0]).shape == shape
        assert net.transform(images[0]).shape == (*shape[:2], 2)
        net.step(images[0], [1, 2, 3])
        assert net.samples == 1


def test_images_are_not_copied():
    net, images = cmlp.Network([(32, 32, 3), MaxPool(8), 2]), np.zeros((400, 32, 32, 3), np.uint8)
    tracemalloc.start()
    net.fit(images, np.zeros((400, 2)), epochs=1)
    net.predict(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.predict(np.ones((2, 6, 5, 2))), r"shape \(5, 6, 2\), or flat rows of 60"),
        (lambda net: net.step(np.ones((1, 2, 5, 6)), [[1, 2, 3]]), "Channels come last"),
        (lambda net: net.predict(np.ones((5, 6))), r"got \(5, 6\)"),
        (lambda net: net.step({0: 1}, [1, 2, 3]), "sparse input needs a dense first layer"),
        (lambda net: net.predict(scipy.sparse.eye_array(60)), "sparse input needs"),
        (lambda net: net.grow(inputs=1), "grow needs a flat input"),
        (lambda net: net.pretrain(np.ones((9, 60))), r"only dense layers.*Conv.*sizes\[1\]"),
    ],
)
def test_what_cannot_apply_is_refused(call, message):
    net = cmlp.Network(ARCHITECTURES["same"])
    with refused(net, ValueError, message):
        call(net)


def test_a_dense_first_layer_takes_a_sparse_image():
    net, image = cmlp.Network([(2, 3), 4, 1], hidden="tanh"), np.float32([[0, 0, 0], [0, 2, 0]])
    assert_close(net.input_gradient({4: 2}), net.input_gradient(image).ravel())


def test_outputs_can_grow():
    net, reference = twins(LENET)
    for each in net, reference:
        each.grow(outputs=2)
    assert_trains_alike(net, reference, *make_data(net, 6))


def test_dense_layers_are_pretrained_above_frozen_convolutions():
    net = cmlp.Network(LENET, seed=0)
    before, net.frozen_layers = net.weights, 4
    [losses] = net.pretrain(make_data(net, 200)[0], epochs=20)
    assert losses[-1] < losses[0] / 2
    changed = [not np.array_equal(*pair) for pair in zip(before, net.weights, strict=True)]
    assert changed == [False, False, True, False]


@pytest.mark.parametrize("batch_size", [1, 32])
def test_the_defaults_learn_raw_pixels(batch_size):
    """A bright bar, across or down, anywhere in the noise."""
    random = np.random.default_rng(0)
    images, is_down = random.integers(100, size=(1500, 10, 10), dtype=np.uint8), np.arange(1500) % 2
    for image, down, (i, j) in zip(
        images, is_down, random.integers(7, size=(1500, 2)), strict=True
    ):
        (image.T if down else image)[i, j : j + 4] = 255
    net = cmlp.Network([(10, 10), Conv(8, 3), MaxPool(4), 2], output="softmax", seed=0)
    net.fit(images[:1000], is_down[:1000], epochs=10, batch_size=batch_size)
    assert np.mean(net.predict(images[1000:]).argmax(axis=1) == is_down[1000:]) > 0.98
