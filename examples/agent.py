"""An actor and a critic learn to balance a pole, from each step once. Writes agent.png."""

import random

import cartpole
import matplotlib.pyplot as plt
import numpy as np

import cmlp

figure, panel = plt.subplots(figsize=(9, 2.8), layout="constrained")
for seed in range(3):
    actor = cmlp.Network([4, 64, 2], output="softmax", seed=seed)
    critic = cmlp.Network([4, 64, 1], seed=seed)
    rng, lengths = random.Random(seed), []
    while sum(lengths) < 100_000:
        state, steps, fell = cartpole.start(rng), 0, False
        while not fell and steps < cartpole.LONGEST:
            action = int(rng.random() < actor.predict(state)[1])
            after, reward, fell = cartpole.act(state, action)
            target = reward if fell else reward + 0.99 * critic.predict(after)[0]
            actor.step(state, action, sample_weight=target - critic.predict(state)[0])
            critic.step(state, target)
            state, steps = after, steps + 1
        lengths.append(steps)
    print(f"the last 20 episodes lasted {np.mean(lengths[-20:]):.0f} steps")
    panel.plot(np.cumsum(lengths), lengths, linewidth=0.8, label=f"seed {seed}")
panel.set(xlabel="steps so far", ylabel="length of the episode")
panel.legend()
figure.savefig("agent.png", dpi=80)
