"""Follow a stream whose rule changes, first at once and then slowly. Writes drift.png."""

import copy

import matplotlib.pyplot as plt
import numpy as np

import cmlp

# The class is the sign of a saddle, which turns by this angle.
angle = np.interp(np.arange(30_000), [10_000, 10_001, 20_000, 30_000], [0, 0.8, 0.8, 1.6])
X = np.random.default_rng(0).normal(size=(len(angle), 2))
y = np.sin(2 * (np.arctan2(X[:, 1], X[:, 0]) - angle)) > 0

net = cmlp.Network([2, 32, 1], output="sigmoid", seed=0)
online = np.empty((len(X), 1), net.dtype)
for t in range(len(X)):
    net.step(X[t], y[t], out=online[t])  # `out` gets the prediction from before the update
    if t == 5000:
        stopped = copy.deepcopy(net)
once = np.r_[online[:5001], stopped.predict(X[5001:])]

figure, panel = plt.subplots(figsize=(9, 2.8), layout="constrained")
for name, predictions in {"stops at sample 5,000": once, "keeps learning": online}.items():
    right = (predictions[:, 0] > 0.5) == y
    print(f"{name}: {right.mean():.1%} right")
    panel.plot(np.arange(200, len(X) + 1, 200), right.reshape(-1, 200).mean(axis=1), label=name)
panel.set(xlabel="sample", ylabel="accuracy of the last 200")
panel.legend()
figure.savefig("drift.png", dpi=80)
