"""The reference's derivatives against finite differences, and its steps against PyTorch's."""

from itertools import chain, pairwise

import numpy as np
import pytest
from reference import dropout_mask, random_at
from support import HIDDEN, OPTIMIZERS, OUTPUTS_AND_LOSSES, make_data, twins

import cmlp


def central_differences(function, array, h=1e-6):
    slopes = np.empty_like(array)
    for index, value in np.ndenumerate(array):
        array[index] = value + h
        above = function()
        array[index] = value - h
        slopes[index] = (above - function()) / (2 * h)
        array[index] = value
    return slopes


def check_derivatives(net, reference):
    x, y = make_data(net, 5)
    x = x.astype(float)
    reference.scaler.observe(x)
    reference.target_scaler.observe(reference.targets(y))
    arguments = x, y, np.linspace(-1, 2, 5), reference.draw_masks(5)
    for layer, gradient in zip(reference.layers, reference.evaluate(*arguments)[1], strict=True):
        expected = central_differences(lambda: reference.evaluate(*arguments)[0], layer)
        np.testing.assert_allclose(gradient, expected, atol=1e-8)
    expected = central_differences(lambda: reference.predict(x)[:, 1].sum(), x)
    np.testing.assert_allclose(reference.input_gradient(x, 1), expected, atol=1e-8)


@pytest.mark.parametrize("hidden", HIDDEN)
def test_derivatives_through_hidden_layers_dropout_and_scalers(hidden):
    settings = {"dropout": 0.3, "scale": "standard", "scale_targets": True}
    check_derivatives(*twins([3, 5, 4, 2], hidden=hidden, **settings))


@pytest.mark.parametrize(("output", "loss"), OUTPUTS_AND_LOSSES)
def test_derivatives_of_losses(output, loss):
    check_derivatives(*twins([2, 3, 3], hidden="tanh", output=output, loss=loss))


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        # With x = 0 and y = -1 the bias's gradient is b + 1, and b starts at 0.
        (cmlp.SGD(0.1, momentum=0), -0.1 - 0.1 * 0.9),
        (cmlp.SGD(0.1, momentum=0.5), -0.1 - 0.1 * (0.5 + 0.9)),
        (cmlp.SGD(0.1, momentum=0.5, nesterov=True), -0.15 - 0.1 * (0.85 + 0.5 * (0.5 + 0.85))),
        (cmlp.Adam(0.1, 0.5, 0.5, 1e-18), -0.1 - 0.1 * (0.7 / 0.75) / (0.655 / 0.75) ** 0.5),
    ],
)
def test_two_steps_by_hand(optimizer, expected):
    _, reference = twins([1, 1], optimizer=optimizer, init="he")
    reference.partial_fit(np.zeros((2, 1)), np.full(2, -1))
    assert reference.parameters[1] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_run_matches_pytorch(name):
    torch = pytest.importorskip("torch")
    by, nn = OPTIMIZERS[name], torch.nn
    hidden = ["leaky_relu", "silu", "softplus"]
    net, reference = twins(
        [3, 4, 4, 4, 2], hidden=hidden, loss="huber", optimizer=by, weight_decay=0.1, clip_norm=0.9
    )
    units = [nn.LeakyReLU(), nn.SiLU(), nn.Softplus(), nn.Identity()]
    layers = [nn.Linear(*pair) for pair in pairwise(net.sizes)]
    model = nn.Sequential(*chain(*zip(layers, units, strict=True))).double()
    parameters = list(model.parameters())
    nn.utils.vector_to_parameters(torch.tensor(reference.parameters), parameters)
    if name == "adam":
        kind, settings = torch.optim.Adam, {"betas": (by.beta1, by.beta2), "eps": by.epsilon}
    else:
        kind, settings = torch.optim.SGD, {"momentum": by.momentum, "nesterov": by.nesterov}
    optimizer = kind(parameters, by.learning_rate, weight_decay=0.1, **settings)

    for seed in range(20):
        x, y = make_data(net, 3, seed=seed)
        optimizer.zero_grad()
        outputs = model(torch.tensor(x).double())
        loss = nn.functional.huber_loss(outputs, torch.tensor(y).double(), reduction="sum") / 3
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 0.9)
        optimizer.step()
        assert reference.step(x, y) == pytest.approx(loss.item(), rel=1e-12)


def test_the_generator_is_splitmix64():
    assert [random_at(0, i) for i in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_masks_are_fair_and_independent(p):
    masks = np.array([dropout_mask(0, 0, sample, 64, p) for sample in range(4000)])
    assert set(masks.flat) == {0, 1 / (1 - p)}
    np.testing.assert_allclose(np.mean(masks == 0, axis=0), p, atol=0.035)
    successive = np.c_[masks[:-1], masks[1:]]
    np.testing.assert_allclose(np.corrcoef(successive.T), np.eye(128), atol=0.08)
