"""Approximate a curve, by training and by construction. Writes approximation.png."""

import matplotlib.pyplot as plt
import numpy as np

import cmlp

x = np.linspace(-3, 3, 400)[:, None]
y = np.sin(3 * x) * np.exp(-(x**2) / 4)


def trained(units: int) -> cmlp.Network:
    net = cmlp.Network([1, units, 1], hidden="tanh", seed=0)
    net.fit(x, y, epochs=1000, schedule=cmlp.CosineDecay(1000))
    return net


networks = {
    "5 tanh units, trained": trained(5),
    "16 tanh units, trained": trained(16),
    "20 ReLU units, built": cmlp.from_piecewise_linear(x[::21, 0], y[::21, 0]),
}

figure, panels = plt.subplots(1, 3, figsize=(9, 2.6), sharey=True, layout="constrained")
for panel, (name, net) in zip(panels, networks.items(), strict=True):
    print(f"{name}: largest error {abs(net.predict(x) - y).max():.3f}")
    panel.plot(x, y, color="lightgrey", linewidth=5, label="target")
    panel.plot(x, net.predict(x), label="network")
    panel.set_title(name)
panels[0].legend(loc="lower right")
figure.savefig("approximation.png", dpi=80)
