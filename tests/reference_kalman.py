"""`cmlp.Kalman` as docs/maths.md gives it, in plain float64 NumPy, without scalers."""

from copy import deepcopy

import numpy as np
from reference import ACTIVATIONS, ERROR_LOSSES, Reference, through

PRIOR, FIRST_PRIOR, CEILING, WIDEST_FULL = 10, 60, 30, 128
HIDDEN_SHARE, HIDDEN_DRIFT, RECENT = 0.6, 0.03, 100
LONGEST_STEP = {"sigmoid": 14, "softmax": 14, "exp": 2}


class Errors:
    """One output's."""

    def __init__(self):
        self.count = self.spread = self.tolerance = 0

    def limit(self, doubt):
        if not self.spread:
            return np.inf
        usual = self.spread * np.sqrt(1 + min(doubt, PRIOR))
        return max(self.tolerance, 6 * (1 + 8 / self.count) * usual)

    def note(self, size, doubt, delay):
        limit = self.limit(doubt)
        self.tolerance = 2 * np.sqrt(size * limit) if size > limit else self.tolerance * 0.9995
        self.count += 1
        ratio = min(size, limit) / np.sqrt(1 + doubt)
        self.spread += (ratio - self.spread) / min(self.count, 50 * (1 + delay / 40))


class KalmanReference(Reference):
    def reset_optimizer(self):
        super().reset_optimizer()  # `first` holds the trace
        self.covariances = [np.zeros((w.shape[1],) * 2) for w in self.layers]
        self.errors = [Errors() for _ in self.layers[-1]]
        self.seen, self.drift, self.history = 0, 3e-4, [None]
        self.means = dict.fromkeys(["weight", "squares", "curvature", "evidence"], 0)
        self.output = self.activations[-1]
        self.is_probability = self.output in ("sigmoid", "softmax")

    def grow(self, inputs=0, outputs=0):
        places = [len(self.covariances[0]) - 1] * inputs
        P = np.insert(np.insert(self.covariances[0], places, 0, axis=0), places, 0, axis=1)
        self.covariances[0] = np.diag(np.diag(P)) if len(P) > WIDEST_FULL + 1 else P
        self.errors += [Errors() for _ in range(outputs)]
        super().grow(inputs, outputs)

    def covariance(self, i, x):
        """For the inputs and a 1: the covariance, in which new inputs have the prior, and that."""
        P, is_wide = self.covariances[i], len(x) > WIDEST_FULL + 1
        prior = FIRST_PRIOR if i == 0 and len(self.layers) > 1 else PRIOR
        prior /= np.count_nonzero(x) if is_wide else len(x)
        return P + np.diag(prior * (np.diag(P) == 0) * (x != 0)), prior

    def delta(self, a, y):
        """dLoss/da, for one row."""
        z = ACTIVATIONS[self.output](a)[0]
        if isinstance(self.loss_name, str) and self.loss_name not in ERROR_LOSSES:
            return (1 - y / z if self.loss_name == "gamma" else z - y)[0]
        if isinstance(self.loss_name, str):
            return through(self.output, a, ERROR_LOSSES[self.loss_name](z - y)[1])[0]
        return through(self.output, a, (z > y) - np.array(self.loss_name.q))[0]

    def pass_back(self, a, delta, masks=None):
        deltas = [delta]
        for i in range(len(self.layers) - 1, 0, -1):
            by_z = deltas[0] @ self.layers[i][:, :-1] * (masks or {}).get(i - 1, 1)
            deltas.insert(0, through(self.activations[i - 1], a[i - 1], by_z)[0])
        return deltas

    def mean(self, name, value):
        self.means[name] += (value - self.means[name]) / min(self.seen, RECENT)
        return self.means[name]

    def noise(self):
        squares, curvature = self.means["squares"], self.means["curvature"]
        return squares / curvature if squares and not self.is_probability else 1

    def stiffness(self, a, y):
        """The fall of dLoss/da as the target rises, over a usual error; and dz/da."""
        z, slope = ACTIVATIONS[self.output](a)
        if self.output == "softmax":
            return np.ones(z.size), (z * (1 - z))[0]
        reach = np.array([e.spread or abs(z - y)[0, j] for j, e in enumerate(self.errors)])
        return (self.delta(a, z - reach) - self.delta(a, z + reach)) / (2 * reach), slope[0]

    def step(self, x, y, sample_weight=None):
        masks, outputs = self.draw_masks(1), len(self.errors)
        loss = self.evaluate_row(x, y, sample_weight, masks)
        weight = np.ravel(1.0 if sample_weight is None else sample_weight) * np.ones(outputs)
        if not weight.any():
            return loss
        (a, z), y = self.forward(x, masks), self.targets(y)
        d = weight * self.delta(a[-1], y)
        deltas, inputs = self.pass_back(a, d, masks), [np.append(row, 1) for row in z[:-1]]
        learning = range(self.frozen_layers, len(self.layers))
        known = {i: self.covariance(i, inputs[i]) for i in learning}
        doubts = {i: inputs[i] @ known[i][0] @ inputs[i] for i in learning}
        last = learning[-1]

        k, slope = self.stiffness(a[-1], y)
        trust = 1
        for j in np.flatnonzero(weight * k * d * (not self.is_probability)):
            felt = abs(d[j] / (weight[j] * k[j]))
            trust = min(trust, (self.errors[j].limit(doubts[last]) / felt) ** 2)
        unit = k.mean() if self.output == "linear" else 1
        on = trust / (unit * (self.means["weight"] or weight.mean()))
        h, squares = on * abs(weight * k * slope), d @ d
        self.seen += 1
        self.mean("weight", weight.mean())
        self.mean("squares", on**2 * squares)
        self.mean("curvature", h.sum())

        noise = self.noise()
        reach = {i: deltas[i] @ deltas[i] / (noise * squares or np.inf) for i in learning}
        reach[last] = 1
        doubt = sum(reach[i] * doubts[i] for i in learning)
        bend = on * np.sqrt(squares) / LONGEST_STEP.get(self.output, np.inf)
        directions = outputs - (self.output == "softmax")
        along = h @ d**2 / squares if squares and directions == outputs else h.sum() / directions
        step = self.learning_rate * on / (1 + (along + bend) * doubt)
        told = (h.sum() + bend) / directions
        learned = told / (1 + told * doubt * (1 + 2e-8))

        drift, delay = self.present_drift(), self.optimizer.delay
        if not delay:
            self.judge(x, y, weight, on, doubts[last], masks)
        for i in learning:
            (P, prior), is_last = known[i], i == last
            gain = P @ inputs[i]
            change = -step * np.outer(deltas[i], gain) / (1 if is_last else noise)
            self.layers[i] = self.layers[i] + change
            if is_last:
                self.first[i] = (1 - 1 / RECENT) * self.first[i] + change
            taken = learned * reach[i] * (1 if is_last else HIDDEN_SHARE) * np.outer(gain, gain)
            own = drift if is_last else HIDDEN_DRIFT * drift
            after = (1 - own / CEILING) * (P - taken) + own * prior * np.diag(np.diag(P) != 0)
            if len(P) > WIDEST_FULL + 1:
                after = np.diag(np.where(inputs[i] != 0, np.diag(after), np.diag(P)))
            self.covariances[i] = after
        if delay:
            self.judge_late(x, y, weight, on, doubts[last], masks)
        return loss

    def evaluate_row(self, x, y, sample_weight, masks):
        if isinstance(self.loss_name, str):
            return self.evaluate(x, y, sample_weight, masks)[0]
        error = self.forward(x, masks)[1][-1] - y
        return np.sum(error * ((error > 0) - np.array(self.loss_name.q)))

    def present_drift(self):
        memory, inputs = self.optimizer.memory, self.layers[-1].shape[1] - 1
        if memory is None:
            return self.drift
        return min((1 + min(inputs, WIDEST_FULL)) / (PRIOR * memory**2), 1)

    def judge(self, x, y, weight, on, doubt, masks):
        a, z = self.forward(x, masks)
        delay = self.optimizer.delay
        evidence = -on * weight * self.delta(a[-1], y) @ self.first[-1] @ np.append(z[-2], 1)
        size = np.sqrt(self.mean("evidence", evidence**2))
        half = 0.05 / (1 + delay / 4) * evidence / size if evidence else 0
        self.drift = np.clip(self.drift * (1 + half) / (1 - half), 1e-6, 1)
        for j in np.flatnonzero(weight * (self.output != "softmax")):
            self.errors[j].note(abs(z[-1] - y)[0, j], doubt, delay)

    def judge_late(self, *sample):
        """By the newest weights, of those after each `delay` samples, that are over half so old."""
        delay, now = self.optimizer.delay, (self.layers, self.first)
        learned = (self.seen - 2 - delay // 2) // delay * delay
        if learned > 0:
            self.layers, self.first = self.history[learned]
            self.judge(*sample)
            self.layers, self.first = now
        self.history.append(deepcopy(now))

    def partial_fit(self, x, y, batch_size=1, sample_weight=None):
        return super().partial_fit(x, y, 1, sample_weight)

    def predict_std(self, x):
        a, z = self.forward(x[None])
        inputs = [np.append(row, 1) for row in z[:-1]]
        doubts = [row @ self.covariance(i, row)[0] @ row for i, row in enumerate(inputs)]
        squares = np.array([e.spread**2 for e in self.errors])
        noise = self.noise() * (squares / squares.mean() if self.output == "linear" else 1)
        variances = doubts[-1] * noise * np.ones(len(squares))
        for j, one_hot in enumerate(np.eye(len(squares))):
            deltas = self.pass_back(a, one_hot)
            for i in range(self.frozen_layers, len(self.layers) - 1):
                variances[j] += doubts[i] * deltas[i] @ deltas[i]
        return np.sqrt(variances)
