"""A contextual bandit: show each visitor one of five offers, and learn from that one alone."""

import numpy as np

import cmlp

rng = np.random.default_rng(0)
visitors = rng.uniform([18, 0], [80, 24], size=(30_000, 2))  # age, and hour of the day
tastes = rng.uniform([18, 0], [80, 24], size=(5, 2))  # whom each offer suits, and when
chances = 0.6 * np.exp(-(((visitors[:, None] - tastes) / [20, 8]) ** 2).sum(axis=2))

net = cmlp.Network([2, 64, 5], output="sigmoid", seed=0)
only, clicks = np.eye(5), []
for t, (visitor, chance) in enumerate(zip(visitors, chances, strict=True)):
    explores = rng.random() < max(0.05, 1 - t / 2000)
    offer = rng.integers(5) if explores else net.predict(visitor).argmax()
    clicks.append(rng.random() < chance[offer])
    net.step(visitor, clicks[-1] * only[offer], sample_weight=only[offer])

print(f"always the best single offer: {chances.mean(axis=0).max():.1%} click")
print(f"the network, exploring included: {np.mean(clicks):.1%}")
print(f"knowing every chance: {chances.max(axis=1).mean():.1%}")
