"""Separate two spirals, which no straight line can. Writes decision_boundary.png."""

import matplotlib.pyplot as plt
import numpy as np

import cmlp

rng = np.random.default_rng(0)
y = rng.integers(2, size=600)
radius = rng.uniform(0.15, 1, 600)
angle = 3 * np.pi * radius + np.pi * y
X = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.025, (600, 2))

axis = np.linspace(-1.1, 1.1, 200)
grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

figure, panels = plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained")
for panel, sizes in zip(panels, [[2, 1], [2, 5, 1], [2, 32, 32, 1]], strict=True):
    net = cmlp.Network(sizes, output="sigmoid", seed=0)
    net.fit(X, y, epochs=1000)
    title = f"{sizes}: {np.mean((net.predict(X)[:, 0] > 0.5) == y):.0%} of the points"
    print(title)

    colours = {"cmap": "coolwarm", "vmin": 0, "vmax": 1}
    panel.pcolormesh(axis, axis, net.predict(grid).reshape(200, 200), alpha=0.4, **colours)
    panel.scatter(*X.T, c=y, s=6, **colours)
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("decision_boundary.png", dpi=80)
