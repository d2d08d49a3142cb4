"""An autoencoder flags readings that do not fit together. Writes anomalies.png."""

import matplotlib.pyplot as plt
import numpy as np

import cmlp

# Twelve sensors follow two hidden causes. In a fault, three of them give another moment's values,
# so no single value is unusual.
rng = np.random.default_rng(0)
X = np.tanh(rng.normal(size=(20_000, 2)) @ rng.normal(size=(2, 12))) + rng.normal(
    0, 0.03, (20_000, 12)
)
faulty = rng.random(len(X)) < 0.005
X[faulty, :3] = rng.permutation(X)[faulty, :3]

net = cmlp.Network([12, 32, 3, 32, 12], hidden="tanh", seed=0)
losses, limits = np.empty(len(X)), np.full(len(X), np.inf)
for start in range(0, len(X), 100):
    rows = slice(start, start + 100)
    if start >= 2000:
        limits[rows] = 8 * np.median(losses[start - 1000 : start])
    losses[rows] = net.loss(X[rows], X[rows], per_row=True)
    usual = X[rows][losses[rows] <= limits[rows]]  # It must not get used to faults.
    net.partial_fit(usual, usual)

flagged, watched = losses > limits, np.isfinite(limits)
print(f"caught {flagged[faulty & watched].mean():.1%} of the faults")
print(f"flagged {flagged[~faulty & watched].mean():.2%} of the rest")

figure, panel = plt.subplots(figsize=(9, 2.8), layout="constrained")
panel.semilogy(np.flatnonzero(~faulty), losses[~faulty], ",", color="grey")
panel.semilogy(np.flatnonzero(faulty), losses[faulty], ".", color="tab:red", label="fault")
panel.semilogy(limits, label="limit")
panel.set(xlabel="reading", ylabel="loss")
panel.legend(loc="lower left")
figure.savefig("anomalies.png", dpi=80)
