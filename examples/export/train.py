"""Learns the dew point from temperature and humidity, and writes it as C, in two forms."""

import numpy as np

import cmlp

X = np.random.default_rng(0).uniform([0, 20], [40, 100], (5000, 2))  # degrees Celsius, percent
gamma = np.log(X[:, 1] / 100) + 17.62 * X[:, 0] / (243.12 + X[:, 0])  # the Magnus formula
y = 243.12 * gamma / (17.62 - gamma)

net = cmlp.Network([2, 8, 1], hidden="tanh", scale="standard", scale_targets=True, seed=0)
net.fit(X, y, epochs=100)
net.export_c("dew_point.c", "dew_point")
net.export_c("small.c", "small", quantize=X.round())  # for sensors that give whole numbers
print(f"{net.predict([25, 60])[0]:.2f}")
