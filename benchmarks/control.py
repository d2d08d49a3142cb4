"""Three agents with default networks, on two tasks; and the times of `backward` and `copy_from`."""

from __future__ import annotations

import argparse
import copy
import math
import random
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cmlp
from benchmarks import machine
from examples import cartpole

State = list[float]
STEPS = 100_000
DISCOUNT = 0.99
HIDDEN = 64


class Homing:
    """Walk to a goal, both placed at random in a square of 500 pixels. Each step costs 1."""

    INPUTS, ACTIONS, LONGEST = 4, 4, 200

    @staticmethod
    def start(rng: random.Random) -> State:
        return [rng.uniform(0, 500) for _ in range(4)]

    @staticmethod
    def act(state: State, action: int) -> tuple[State, float, bool]:
        after, axis = state.copy(), action // 2
        after[axis] = min(max(after[axis] + (25 if action % 2 else -25), 0), 500)
        return after, -1.0, math.dist(after[:2], after[2:]) < 50


class QLearner:
    def __init__(self, task: Any, seed: int, **settings: Any) -> None:
        self.values = cmlp.Network([task.INPUTS, HIDDEN, task.ACTIONS], seed=seed, **settings)
        self.only = np.eye(task.ACTIONS)

    def choose(self, state: State, t: int, rng: random.Random) -> int:
        if rng.random() < max(0.02, 1 - t / (0.1 * STEPS)):
            return rng.randrange(len(self.only))
        return int(self.values.predict(state).argmax())

    def learn(
        self, t: int, state: State, action: int, after: State, reward: float, ends: bool
    ) -> None:
        target = reward if ends else reward + DISCOUNT * max(self.values.predict(after).tolist())
        self.values.step(state, [target] * len(self.only), sample_weight=self.only[action])


class DQN(QLearner):
    """A batch of 32 past steps at every fourth, and a target network that follows slowly."""

    def __init__(self, task: Any, seed: int, **settings: Any) -> None:
        super().__init__(task, seed, **settings)
        self.slow, self.rng = copy.deepcopy(self.values), np.random.default_rng(seed)
        self.states, self.afters = np.empty((2, STEPS, task.INPUTS))
        self.actions, self.outcomes = np.empty(STEPS, int), np.empty((STEPS, 2))

    def learn(
        self, t: int, state: State, action: int, after: State, reward: float, ends: bool
    ) -> None:
        self.states[t], self.actions[t], self.afters[t] = state, action, after
        self.outcomes[t] = reward, 0 if ends else DISCOUNT
        if t < 500 or t % 4:
            return
        rows = self.rng.integers(t + 1, size=32)
        rewards, discounts = self.outcomes[rows].T
        targets = rewards + discounts * self.slow.predict(self.afters[rows]).max(axis=1)
        taken = self.only[self.actions[rows]]
        self.values.step(self.states[rows], targets[:, None] * taken, sample_weight=taken)
        self.slow.copy_from(self.values, 0.02)


class ActorCritic:
    def __init__(self, task: Any, seed: int, **settings: Any) -> None:
        self.actor = cmlp.Network([task.INPUTS, HIDDEN, task.ACTIONS], output="softmax", seed=seed)
        self.critic = cmlp.Network([task.INPUTS, HIDDEN, 1], seed=seed, **settings)

    def choose(self, state: State, t: int, rng: random.Random) -> int:
        chances = self.actor.predict(state).tolist()
        return rng.choices(range(len(chances)), chances)[0]

    def learn(
        self, t: int, state: State, action: int, after: State, reward: float, ends: bool
    ) -> None:
        target = reward if ends else reward + DISCOUNT * self.critic.predict(after).item()
        self.actor.step(state, action, sample_weight=target - self.critic.predict(state).item())
        self.critic.step(state, target)


def late_episodes(kind: type, task: Any, seed: int, **settings: Any) -> float:
    """The mean length of the episodes that end in the last fifth of the steps."""
    agent, rng = kind(task, seed, **settings), random.Random(seed)
    state, length, lengths = task.start(rng), 0, []
    for t in range(STEPS):
        action = agent.choose(state, t, rng)
        after, reward, ends = task.act(state, action)
        agent.learn(t, state, action, after, reward, ends)
        state, length = after, length + 1
        if ends or length == task.LONGEST:
            lengths += [length] * (t >= 0.8 * STEPS)
            state, length = task.start(rng), 0
    return float(np.mean(lengths))


def print_agents() -> None:
    print("| Agent | CartPole | with `scale_targets=True` | Homing | with Adam, unscaled |")
    print("|---|--:|--:|--:|--:|")
    columns = (
        (cartpole, {}),
        (cartpole, {"scale_targets": True}),
        (Homing, {}),
        (Homing, {"optimizer": cmlp.Adam(), "scale_targets": False}),
    )
    for name, kind in {"Q-learning": QLearner, "Actor-critic": ActorCritic, "DQN": DQN}.items():
        runs = [[late_episodes(kind, task, s, **how) for s in range(10)] for task, how in columns]
        cells = (f"{np.median(run):.0f} ({min(run):.0f} to {max(run):.0f})" for run in runs)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_times() -> None:
    import torch

    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(64, 17)).astype("f"), rng.normal(size=(64, 6)).astype("f")
    net, other = (cmlp.Network([17, 256, 256, 6], seed=seed, threads=1) for seed in range(2))
    net.partial_fit(X, Y)
    other.partial_fit(10 * X, Y)
    own, theirs = ([torch.tensor(p) for p in (*n.weights, *n.biases)] for n in (net, other))
    rows = rng.integers(64, size=200)
    jobs: dict[str, Callable[[Any], object]] = {
        "`step`": lambda i: net.step(X[i], Y[i]),
        "`backward`": lambda i: net.backward(X[i], Y[i]),
        "`step`, 64 rows": lambda i: net.step(X, Y),
        "`backward`, 64 rows": lambda i: net.backward(X, Y),
        "`copy_from`": lambda i: net.copy_from(other, 0.005),
        "PyTorch's `_foreach_lerp_`": lambda i: torch._foreach_lerp_(own, theirs, 0.005),
    }
    print("| 17-256-256-6 | Microseconds |\n|---|--:|")
    for name, job in jobs.items():
        timer = timeit.Timer(
            partial(lambda job: [job(i) for i in rows], job), timer=time.process_time
        )
        print(f"| {name} | {1e6 * min(timer.repeat(10, 1)) / len(rows):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["agents", "times"])
    table = parser.parse_args().table
    print(f"Hardware: {machine.describe()}.\n")
    (print_agents if table == "agents" else print_times)()


if __name__ == "__main__":
    main()
