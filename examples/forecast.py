"""Forecast a load a day ahead, with a 90% band, from late answers. Writes forecast.png."""

import matplotlib.pyplot as plt
import numpy as np

import cmlp

rng, hours, DAY = np.random.default_rng(0), np.arange(6000), 24
weather = np.convolve(rng.normal(size=len(hours)), 0.98 ** np.arange(300))[: len(hours)]
is_weekend = hours // DAY % 7 > 4
load = 500 + 90 * np.sin(2 * np.pi * hours / DAY) - 60 * is_weekend + 3 * weather
X, y = np.c_[load, hours % DAY, is_weekend, np.roll(is_weekend, -DAY)][:-DAY], load[DAY:]

net = cmlp.Network([4, 32, 1], optimizer=cmlp.Kalman(delay=DAY - 1), seed=0)
low, high = np.empty((2, len(y)))
for t in range(len(y)):
    if t >= DAY:
        net.step(X[t - DAY], y[t - DAY])  # yesterday's forecast is answered only now
    (low[t],), (high[t],) = net.predict_interval(X[t])
print(f"the band held {np.mean(((low <= y) & (y <= high))[500:]):.0%} of the loads")

figure, panel = plt.subplots(figsize=(9, 2.8), layout="constrained")
panel.fill_between(hours[-336:], low[-336:], high[-336:], alpha=0.3, label="90% band, a day ahead")
panel.plot(hours[-336:], y[-336:], "k", linewidth=1, label="load")
panel.set(xlabel="hour")
figure.legend(loc="outside upper center", ncols=2)
figure.savefig("forecast.png", dpi=80)
