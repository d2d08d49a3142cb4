"""Overfit a few noisy labels, then rein it in. Writes overfitting.png."""

import matplotlib.pyplot as plt
import numpy as np

import cmlp

rng = np.random.default_rng(0)
X = rng.normal(size=(2200, 10))
y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.5, len(X)) > 0  # seven inputs are only noise
training, validation = (X[:200], y[:200]), (X[200:], y[200:])

remedies = {
    "no remedy": {},
    "weight_decay=0.02": {"weight_decay": 0.02},
    "dropout=0.7": {"dropout": 0.7},
}

figure, panels = plt.subplots(1, 3, figsize=(9, 2.8), sharey=True, layout="constrained")
for panel, (name, remedy) in zip(panels, remedies.items(), strict=True):
    net = cmlp.Network([10, 32, 32, 1], output="sigmoid", seed=0, **remedy)
    history = net.fit(*training, epochs=150, validation=validation)
    print(f"{name}: validation loss {history.validation_loss[-1]:.2f}")
    history.plot(panel).set_title(name)
    panel.label_outer()
figure.savefig("overfitting.png", dpi=80)
