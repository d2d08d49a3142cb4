"""Adaptive SGD in plain float64 NumPy, from the equations of docs/maths.md, and with its letters.

`AdaptiveReference(net)` is the twin of an untrained network without scalers. A layer is one matrix
[W b] with a row for each unit, so s runs along its columns, and the biases' sum comes last.
"""

from dataclasses import replace

import numpy as np
from reference import ACTIVATIONS, ERROR_LOSSES, Reference, through

DEFAULT_RATE = 0.5
RECTIFIERS = "relu", "leaky_relu", "softplus", "silu"


def ratio(above, below):
    """0 where `below` is."""
    return above / np.where(below > 0, below, np.inf)


class Errors:
    """What the output deltas of the updates so far have shown."""

    def __init__(self):
        self.usual = self.surprise = self.agreement = self.last_sum = 0.0

    def drift(self, b):
        return b * max(0, self.surprise)

    def take_in(self, d, b, ticks_before):
        e, D, before = np.sum(d**2, axis=1), d.sum(axis=0), self.last_sum
        lengths = np.sum(D**2) + np.sum(before**2) + len(d) * self.usual
        self.agreement += 0.003 * (ratio(2 * np.sum(D * before), lengths) - self.agreement)
        if self.usual > 0:
            self.surprise += (
                0.02 * b * (np.mean((e - self.usual) / (e + self.usual)) - self.surprise)
            )
        memory = 1000 if ticks_before >= 1000 else ticks_before + b
        self.usual += b / memory * (e.mean() - self.usual)
        self.last_sum = D


class AdaptiveReference(Reference):
    def __init__(self, net):
        super().__init__(net)
        usual = 0.9 if self.optimizer.nesterov else 0
        self.optimizer = replace(self.optimizer, momentum=self.optimizer.momentum or usual)

    def reset_optimizer(self):
        super().reset_optimizer()
        self.s = [np.zeros(w.shape[1]) for w in self.layers]
        self.t = [np.zeros(len(w)) for w in self.layers]
        self.errors, self.ticks, self.drift, self.age = Errors(), 0, 0.0, 0.0
        self.had_gradient = [False] * len(self.layers)  # since the last upkeep
        self.shrinkings = self.revivals = 0  # so that a test can tell that it reached them

    def deltas(self, a, z, y, sample_weight):
        error = z - self.targets(y)
        if self.loss_name == "gamma":
            error /= z
        if self.loss_name in ERROR_LOSSES:
            error = through(self.activations[-1], a, ERROR_LOSSES[self.loss_name](error)[1])
        return error * (1 if sample_weight is None else np.reshape(sample_weight, (len(y), -1)))

    def step(self, x, y, sample_weight=None):
        B, b, masks = len(x), min(len(x), 16), self.draw_masks(len(x))
        a, z = self.forward(x, masks)
        loss, gradients = self.evaluate(x, y, sample_weight, masks)
        norm = np.sqrt(sum(np.sum(g**2) for g in gradients[self.frozen_layers :]))
        clip = min(1, self.clip_norm / (norm + 1e-6)) if self.clip_norm else 1

        drifting = 0.03 * self.errors.drift(b)
        forget = 0.04 * b**0.25 * np.sqrt(B / (B + self.age)) + drifting
        self.age = (1 - drifting) * self.age + B
        rate, shares = self.learning_rate, [0.7] * (len(a) - 1) + [0.42]
        agreement = 1 + 16 * max(0, self.errors.agreement)
        if self.activations[-1] in ("softmax", "sigmoid"):
            shares[-1] *= agreement
        else:
            rate /= agreement
        self.errors.take_in(self.deltas(a[-1], z[-1], y, sample_weight), b, self.ticks)
        self.drift += self.errors.drift(b)
        self.ticks += b

        is_upkeep = self.ticks % 64 < b
        decayed_rows = B if B > 1 else 16 * (self.ticks % 16 == 0)
        for i in range(self.frozen_layers, len(self.layers)):
            if not self.layers[i].size:
                continue
            G = clip * B * gradients[i]
            z_squares = np.mean(z[i] ** 2) * (G.shape[1] - 1)
            sizes = rate * shares[i] / np.sqrt(1 + z_squares) * self.scales(i, G, forget)
            self.layers[i] -= (1 - self.optimizer.momentum) * self.direction(i, sizes * G)
            decay = self.weight_decay * decayed_rows * sizes
            decay[:, -1] *= self.decay_biases
            self.layers[i] /= 1 + decay
            if is_upkeep:
                self.keep_up(i, sizes > 0, a[i][-1], z[i + 1][-1])
        if is_upkeep:
            self.drift = 0.0
        return loss

    def scales(self, i, G, forget):
        """1 / sqrt(s_i (t_j / mean(t) + 1/2)), or 0 for an input without a gradient."""
        added = np.mean(G**2, axis=0)
        s = (1 - forget) * np.where(self.s[i] > 0, self.s[i], 16 * added[-1]) + added
        self.s[i] = np.where(added > 0, s, self.s[i])
        t = self.t[i] = (1 - forget) * self.t[i] + np.sum(G**2, axis=1)
        self.had_gradient[i] |= added[-1] > 0
        in_use = np.r_[added[:-1] > 0, True]
        return ratio(in_use, np.sqrt(np.outer(ratio(t, t.mean()) + 0.5, self.s[i])))

    def keep_up(self, i, in_use, a, z):
        """`a` and `z` are the layer's for the batch's last row."""
        m, t, activation = self.learning_rate / DEFAULT_RATE, self.t[i], self.activations[i]
        self.layers[i] /= 1 + 0.0012 * m * self.drift * in_use
        self.shrinkings += self.drift > 0
        if activation in RECTIFIERS and i < len(self.layers) - 1:
            is_silent = not self.had_gradient[i] and not z[: len(t)].any()
            is_off = ACTIVATIONS[activation](a[: len(t)])[1] < 0.5
            is_dead = is_off & (is_silent | (t <= 0.003 * t.mean()))
            self.layers[i][:, -1] += 0.1 * m * is_dead
            self.revivals += is_dead.sum()
        self.had_gradient[i] = False
