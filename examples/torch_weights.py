"""Move weights between a `Network` and a `torch.nn.Sequential`. Both store them as (out, in)."""

from functools import partial

import torch
from torch import nn

import cmlp

ACTIVATIONS = {
    "linear": nn.Identity,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "silu": nn.SiLU,
    "softmax": partial(nn.Softmax, dim=-1),
}


def to_torch(net: cmlp.Network) -> nn.Sequential:
    """A module that computes `net.predict`."""
    if net.scaler or net.target_scaler or not set(net.activations) <= set(ACTIVATIONS):
        raise ValueError(f"expected no scaler, and activations from {list(ACTIVATIONS)}; got {net}")
    model = nn.Sequential()
    for weights, biases, name in zip(net.weights, net.biases, net.activations, strict=True):
        linear = nn.Linear(*weights.T.shape)
        linear.weight = nn.Parameter(torch.tensor(weights))
        linear.bias = nn.Parameter(torch.tensor(biases))
        model.extend([linear, ACTIVATIONS[name]()])
    return model


def load_from_torch(net: cmlp.Network, model: nn.Sequential) -> None:
    """Copy the weights into a network made with the same sizes and activations."""
    layers = [module for module in model if isinstance(module, nn.Linear)]
    net.weights = [layer.weight.numpy(force=True) for layer in layers]
    net.biases = [
        [0] * layer.out_features if layer.bias is None else layer.bias.numpy(force=True)
        for layer in layers
    ]


if __name__ == "__main__":
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))
    net = cmlp.Network([4, 16, 3], hidden="tanh")
    load_from_torch(net, model)
    x = torch.randn(5, 4)
    print("The same outputs:", torch.allclose(to_torch(net)(x), model(x)))
