"""The maths in plain float64 NumPy, to which every fast path is held.

    forward    z_0 = x;   a_l = W_l z_(l-1) + b_l;   z_l = f_l(a_l)
    deltas     d_L = dLoss/da_L;   d_(l-1) = f'_(l-1)(a_(l-1)) * (W_l^T d_l)
    gradient   g = (1/B) sum_i weight_i * d_l,i z_(l-1),i^T  +  weight_decay * w
    momentum   v = momentum * v + g;   w = w - learning_rate * v

`Reference(net)` is the twin of an untrained `cmlp.Network`. Its data is always dense rows.
The formulas above are a dense layer's: reference_layers.py has each kind.
"""

import numpy as np
from reference_layers import kinds_for

import cmlp


def sigmoid(a):
    return np.exp(-np.logaddexp(0, -a))


def log_softmax(a):
    return a - np.logaddexp.reduce(a, axis=1, keepdims=True)


# a -> f(a), f'(a). Softmax has a Jacobian in place of a slope: see `through`.
ACTIVATIONS = {
    "linear": lambda a: (a, np.ones_like(a)),
    "relu": lambda a: (np.maximum(a, 0), np.where(a > 0, 1.0, 0.0)),
    "leaky_relu": lambda a: (np.maximum(a, 0.01 * a), np.where(a > 0, 1.0, 0.01)),
    "tanh": lambda a: (np.tanh(a), 1 - np.tanh(a) ** 2),
    "sigmoid": lambda a: (sigmoid(a), sigmoid(a) * sigmoid(-a)),
    "softplus": lambda a: (np.logaddexp(0, a), sigmoid(a)),
    "silu": lambda a: (a * sigmoid(a), sigmoid(a) * (1 + a * sigmoid(-a))),
    "exp": lambda a: (np.exp(a), np.exp(a)),
    "softmax": lambda a: (np.exp(log_softmax(a)), None),
}

# z - y -> each output's loss, dLoss/dz.
ERROR_LOSSES = {
    "squared_error": lambda e: (e**2 / 2, e),
    "absolute_error": lambda e: (abs(e), np.sign(e)),
    "huber": lambda e: (np.where(abs(e) < 1, e**2 / 2, abs(e) - 0.5), np.clip(e, -1, 1)),
}

# Cross-entropy and Poisson, by output: a, y -> each output's loss. For all, dLoss/da = z - y.
LIKELIHOODS = {
    "softmax": lambda a, y: -y * log_softmax(a),
    "sigmoid": lambda a, y: np.logaddexp(0, a) - y * a,
    "exp": lambda a, y: np.exp(a) - y * a,
}


def through(activation, a, by_z):
    """d/da, from d/dz."""
    z, slope = ACTIVATIONS[activation](a)
    if activation == "softmax":
        return z * (by_z - np.sum(z * by_z, axis=1, keepdims=True))
    return slope * by_z


def random_at(stream, *indices):
    """SplitMix64: each output seeds the stream from which the next index draws."""
    for index in indices:
        x = (stream + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        stream = x ^ x >> 31
    return stream


def dropout_mask(seed, layer, sample, units, p):
    """0 or 1 / (1 - p) for each unit, for the network's `sample`-th training sample."""
    high, low = np.uint32(divmod(random_at(seed, 3, layer, sample), 2**32))
    x = np.arange(units, dtype=np.uint32) * np.uint32(0x9E3779B9) + low
    x = (x ^ x >> 16 ^ high) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return (x >= int(p * 2**32)) / (1 - p)


def shuffled(seed, epoch, rows):
    """The order in which an epoch takes the rows: Fisher and Yates, inside out."""
    order = np.arange(rows)
    for i in range(rows):
        j = int((random_at(seed, 2, epoch, i) >> 11) / 2**53 * (i + 1))
        order[i], order[j] = order[j], i
    return order


class Scaler:
    """(x - shift) * factor, from the values observed until it is frozen.

    Wild ones are left out. The C believes them once they recur, which this does not cover.
    """

    def __init__(self, kind):
        self.kind, self.seen, self.frozen = kind, [], kind is None
        self.shift, self.factor = 0.0, 1.0

    def is_wild(self, row):
        x = np.ma.masked_invalid(self.seen)
        low, high = x.min(0), x.max(0)
        if self.kind == "maxabs":  # for which zeros do not count
            x, low, high = np.ma.masked_equal(x, 0), np.minimum(low, 0), np.maximum(high, 0)
        is_far = np.maximum(row - high, low - row) > 8 * (high - low)
        return (x.count(0) >= 8) & (high > low) & is_far

    def observe(self, rows):
        if self.frozen:
            return
        for row in rows:
            self.seen.append(np.where(self.is_wild(row), np.nan, row) if self.seen else row)
        x = np.array(self.seen)
        low, high, mean = np.nanmin(x, 0), np.nanmax(x, 0), np.nanmean(x, 0)
        self.shift, spread = {
            "minmax": (low, high - low),
            "maxabs": (0.0, np.maximum(high, -low)),
            "standard": (mean, np.maximum(np.nanstd(x, 0), np.nanmax(abs(x - mean), 0) / 16)),
        }[self.kind]
        self.factor = 1 / np.where(spread > 1e-12, spread, 1)

    def share_within_limit(self, rows):
        """For each row: 1, unless its largest scaled value is beyond 16."""
        largest = abs(self(rows)).max(axis=1, keepdims=True)
        return 16 / np.maximum(largest, 16) if self.kind else 1

    def __call__(self, x):
        return (x - self.shift) * self.factor


class Reference:
    def __init__(self, net):
        vars(self).update({name: net.settings[name] for name in SETTINGS})
        self.loss_name, self.activations = net.settings["loss"], net.activations
        self.kinds = kinds_for(net.sizes)
        trainable = np.array([kind.has_parameters for kind in self.kinds])
        self.dropout = np.zeros(len(self.kinds) - 1)
        self.dropout[np.array([kind.is_activated for kind in self.kinds[:-1]], bool)] = (
            net.settings["dropout"]
        )
        self.learning_rate, self.frozen_layers, self.samples = net.learning_rate, 0, 0
        self.scaler = Scaler(None if net.settings["scale"] == "auto" else net.settings["scale"])
        self.target_scaler = Scaler("standard" if net.settings["scale_targets"] is True else None)
        # Each layer is one matrix [W b], which acts on [z 1]. A pool's has no rows.
        pairs = zip(net.weights, net.biases, strict=True)
        matrices = (joined(W, b).astype(float) for W, b in pairs)
        self.layers = [next(matrices) if has else np.zeros((0, 1)) for has in trainable]
        self.reset_optimizer()

    def reset_optimizer(self):
        self.first = [np.zeros_like(w) for w in self.layers]  # SGD's velocity, or Adam's mean
        self.second = [np.zeros_like(w) for w in self.layers]
        self.updates = [0] * len(self.layers)

    @property
    def parameters(self):
        return flatten(self.layers)

    def forward(self, x, masks=None):
        """Each layer's a, and each z from the inputs on."""
        a, z = [], [self.scaler(flat(x))]
        for i, (w, name) in enumerate(zip(self.layers, self.activations, strict=True)):
            a.append(self.kinds[i].forward(w, z[-1]))
            z.append(ACTIVATIONS[name](a[-1])[0] * (masks or {}).get(i, 1))
        return a, z

    def backward(self, a, z, delta, masks=None):
        """From the last delta: each layer's gradient, and that of the scaled inputs."""
        gradients = [None] * len(a)
        for i in reversed(range(len(a))):
            gradients[i], by_z = self.kinds[i].backward(self.layers[i], z[i], delta)
            if i:
                delta = through(
                    self.activations[i - 1], a[i - 1], by_z * (masks or {}).get(i - 1, 1)
                )
        return gradients, by_z

    def predict(self, x):
        return self.forward(x)[1][-1] / self.target_scaler.factor + self.target_scaler.shift

    def input_gradient(self, x, output):
        a, z = self.forward(x)
        by_z = (np.arange(z[-1].shape[1]) == output) / self.target_scaler.factor
        delta = through(self.activations[-1], a[-1], by_z)
        return self.backward(a, z, delta)[1] * self.scaler.factor

    def targets(self, y):
        y, outputs = np.asarray(y, float).reshape(len(y), -1), len(self.layers[-1])
        is_class_index = y.shape[1] < outputs
        return 1.0 * (y == np.arange(outputs)) if is_class_index else y

    def evaluate(self, x, y, sample_weight=None, masks=None, damping=1):
        """The mean loss, and its gradient for each layer."""
        a, z = self.forward(x, masks)
        y, output = self.target_scaler(self.targets(y)), self.activations[-1]
        if self.loss_name == "gamma":
            losses, delta = a[-1] + y / z[-1], 1 - y / z[-1]
        elif self.loss_name in ERROR_LOSSES:
            losses, by_z = ERROR_LOSSES[self.loss_name](z[-1] - y)
            delta = through(output, a[-1], by_z)
        else:
            losses, delta = LIKELIHOODS[output](a[-1], y), z[-1] - y
        share = (1 if sample_weight is None else np.reshape(sample_weight, (len(y), -1))) / len(y)
        return np.sum(share * losses), self.backward(a, z, share * damping * delta, masks)[0]

    def step(self, x, y, sample_weight=None):
        self.scaler.observe(flat(x))
        self.target_scaler.observe(self.targets(y))
        damping = self.scaler.share_within_limit(flat(x)) ** 2
        damping = damping * self.target_scaler.share_within_limit(self.targets(y)) ** 2
        loss, gradients = self.evaluate(x, y, sample_weight, self.draw_masks(len(x)), damping)
        norm = np.sqrt(sum(np.sum(g**2) for g in gradients[self.frozen_layers :]))
        clip = min(1, self.clip_norm / (norm + 1e-6)) if self.clip_norm else 1
        for i in range(self.frozen_layers, len(self.layers)):
            decay = self.weight_decay * self.layers[i]
            decay[:, -1] *= self.decay_biases
            if isinstance(self.optimizer, cmlp.AdamW):
                self.layers[i], decay = self.layers[i] - self.learning_rate * decay, 0
            self.layers[i] -= self.learning_rate * self.direction(i, clip * gradients[i] + decay)
        return loss

    def draw_masks(self, rows):
        samples = range(self.samples, self.samples + rows)
        self.samples += rows
        units = [np.prod(kind.shape) for kind in self.kinds]
        return {
            i: np.array([dropout_mask(self.seed, i, n, units[i], p) for n in samples])
            for i, p in enumerate(self.dropout)
            if p
        }

    def direction(self, i, g):
        by = self.optimizer
        if isinstance(by, cmlp.SGD):
            v = self.first[i] = by.momentum * self.first[i] + g
            return g + by.momentum * v if by.nesterov else v
        t = self.updates[i] = self.updates[i] + 1
        m = self.first[i] = by.beta1 * self.first[i] + (1 - by.beta1) * g
        s = self.second[i] = by.beta2 * self.second[i] + (1 - by.beta2) * g**2
        return m / (1 - by.beta1**t) / (np.sqrt(s / (1 - by.beta2**t)) + by.epsilon)

    def partial_fit(self, x, y, batch_size=1, sample_weight=None):
        total = 0.0
        for start in range(0, len(x), batch_size):
            rows = slice(start, start + batch_size)
            weights = None if sample_weight is None else sample_weight[rows]
            total += len(x[rows]) * self.step(x[rows], y[rows], weights)
        return total / len(x)

    def grow(self, inputs=0, outputs=0):
        for arrays in self.layers, self.first, self.second:
            arrays[0] = np.insert(arrays[0], [arrays[0].shape[1] - 1] * inputs, 0, axis=1)
            arrays[-1] = np.pad(arrays[-1], [(0, outputs), (0, 0)])


SETTINGS = "optimizer", "weight_decay", "decay_biases", "clip_norm", "seed"


def joined(W, b):
    """Parameters that multiply no input are a column of biases."""
    return np.c_[W.reshape(len(b), -1), b] if len(b) else W[:, None]


def flat(x):
    return np.asarray(x, float).reshape(len(x), -1)


def flatten(layers):
    """From one [W b] per layer to the order of `Network.parameters`."""
    return np.concatenate([np.r_[w[:, :-1].ravel(), w[:, -1]] for w in layers])
