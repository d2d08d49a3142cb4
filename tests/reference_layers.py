"""The reference's kinds of layer, each with its forward and its backward pass.

A kind is made from its entry in `sizes` and the shape of its inputs, and sets its own `shape`.
Rows are flat between layers, in the order height, width, channels. `w` is the matrix [W b].

    forward(w, z)      -> a
    backward(w, z, d)  -> dLoss/dw, dLoss/dz, given d = dLoss/da
"""

import numpy as np


def with_ones(z):
    return np.c_[z, np.ones(len(z))]


class Dense:
    has_parameters = is_activated = True

    def __init__(self, units, inputs):
        self.shape = (units,)

    def forward(self, w, z):
        return with_ones(z) @ w.T

    def backward(self, w, z, d):
        return d.T @ with_ones(z), d @ w[:, :-1]


class Windows:
    """`index[row, column, i, j, channel]` is the input that a window sees there; -1 is padding."""

    def __init__(self, image, size, stride, margins=((0, 0), (0, 0))):
        inputs = np.arange(np.prod(image)).reshape(image)
        padded = np.pad(inputs, [*margins, (0, 0)], constant_values=-1)
        everywhere = np.lib.stride_tricks.sliding_window_view(padded, size, axis=(0, 1))
        self.index = everywhere[:: stride[0], :: stride[1]].transpose(0, 1, 3, 4, 2)

    def gather(self, z):
        """(rows, positions, cells, channels)"""
        height, width, *_, channels = self.index.shape
        seen = np.c_[z, np.zeros(len(z))][:, self.index]
        return seen.reshape(len(z), height * width, -1, channels)

    def scatter(self, z, by_seen):
        """The transpose of `gather`: each input's sum over the windows that saw it."""
        by_z = np.zeros((len(z), z.shape[1] + 1))
        np.add.at(by_z, (slice(None), self.index.ravel()), by_seen.reshape(len(z), -1))
        return by_z[:, :-1]


class Conv(Dense):
    """A dense layer whose samples are the windows."""

    def __init__(self, conv, image):
        zeros = [k - 1 if conv.padding == "same" else 0 for k in conv.kernel]
        margins = [(n // 2, n - n // 2) for n in zeros]
        self.windows = Windows(image, conv.kernel, conv.stride, margins)
        self.shape = (*self.windows.index.shape[:2], conv.channels)

    def samples(self, w, z):
        return self.windows.gather(z).reshape(-1, w.shape[1] - 1)

    def forward(self, w, z):
        return super().forward(w, self.samples(w, z)).reshape(len(z), -1)

    def backward(self, w, z, d):
        by_w, by_seen = super().backward(w, self.samples(w, z), d.reshape(-1, len(w)))
        return by_w, self.windows.scatter(z, by_seen)


class Pool:
    """A weighted sum of each window's cells. `shares` gives the weights."""

    has_parameters = is_activated = False

    def __init__(self, pool, image):
        self.windows = Windows(image, pool.size, pool.size)
        self.shape = (*self.windows.index.shape[:2], image[2])

    def forward(self, w, z):
        seen = self.windows.gather(z)
        return np.sum(self.shares(seen) * seen, axis=2).reshape(len(z), -1)

    def backward(self, w, z, d):
        by_seen = self.shares(self.windows.gather(z)) * d.reshape(len(z), -1, 1, self.shape[2])
        return np.zeros_like(w), self.windows.scatter(z, by_seen)


class MaxPool(Pool):
    def shares(self, seen):
        """All goes to the first maximum."""
        return np.arange(seen.shape[2])[:, None] == seen.argmax(axis=2, keepdims=True)


class AveragePool(Pool):
    def shares(self, seen):
        return np.full(seen.shape, 1 / seen.shape[2])


class LayerNorm:
    """`w` has a gain and a bias for each input."""

    has_parameters, is_activated = True, False

    def __init__(self, layer, inputs):
        self.shape = (np.prod(inputs),)

    def standardised(self, z):
        spread = np.sqrt(z.var(axis=1, keepdims=True) + 1e-5)
        return (z - z.mean(axis=1, keepdims=True)) / spread, spread

    def forward(self, w, z):
        return self.standardised(z)[0] * w[:, 0] + w[:, 1]

    def backward(self, w, z, d):
        (u, spread), g = self.standardised(z), d * w[:, 0]
        by_z = g - g.mean(axis=1, keepdims=True) - u * (g * u).mean(axis=1, keepdims=True)
        return np.c_[(d * u).sum(axis=0), d.sum(axis=0)], by_z / spread


KINDS = {"dense": Dense, "conv": Conv, "max_pool": MaxPool, "average_pool": AveragePool}
KINDS |= {"layer_norm": LayerNorm}


def kinds_for(sizes):
    shape, kinds = (*sizes[0], 1)[:3] if np.ndim(sizes[0]) else sizes[:1], []
    for size in sizes[1:]:
        kinds.append(KINDS[getattr(size, "kind", "dense")](size, shape))
        shape = kinds[-1].shape
    return kinds
