"""The bandit of bandit.py, exploring where it is unsure. Writes curious_bandit.png."""

import matplotlib.pyplot as plt
import numpy as np
from bandit import chances, clicks, rng, visitors

import cmlp

# The offer is an input, as the doubts of several outputs could not be told apart.
net = cmlp.Network([7, 64, 1], output="sigmoid", optimizer=cmlp.Kalman(), seed=0)
choices, won = np.c_[np.zeros((5, 2)), np.eye(5)], []
for visitor, chance in zip(visitors, chances, strict=True):
    choices[:, :2] = visitor
    offer = (net.predict_log_proba(choices) + net.predict_std(choices)).argmax()
    won.append(rng.random() < chance[offer])
    net.step(choices[offer], won[-1])
print(f"exploring by doubt: {np.mean(won):.1%}")

figure, panel = plt.subplots(figsize=(9, 2.8), layout="constrained")
for name, outcomes in {"explores at random": clicks, "explores by doubt": won}.items():
    panel.plot(np.cumsum(chances.max(axis=1) - outcomes), label=name)
panel.set(xlabel="visitor", ylabel="clicks lost by not knowing")
panel.legend()
figure.savefig("curious_bandit.png", dpi=80)
