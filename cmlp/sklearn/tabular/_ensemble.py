"""Networks that train side by side, each without one fold of the rows, and stop together.

Their answers for the rows that they never saw choose the moment to stop, and later calibrate the
probabilities and the intervals.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from cmlp import SGD, Adam, Network
from cmlp.sklearn.tabular._encoding import BLOCK_VALUES, Condensed, Supervision
from cmlp.sklearn.tabular._table import Array

FEWEST_FOLDS = 5
MOST_HELD_OUT = 5000  # Rows for each network. It trains on the rest of a larger fold.
LEARNING_RATE = 0.005
UPDATES = 24  # In a spell, which ends with the penalty. One or more spells make a round.
ROUND_ROWS, ROUND_GROWTH = 2304, 2 / 3  # Beyond ROUND_GROWS_FROM, as this power of the rows.
ROUND_GROWS_FROM = 4000
MOST_PASSES = 3  # Over the rows, in a round.
LARGEST_BATCH = 256
AVERAGING = 0.2  # The newest weights' share in their running average.
PENALTY, PENALTY_FADING = 1.5, 0.35  # In round r it is PENALTY / r**PENALTY_FADING.
PROGRESS = 0.999  # A loss has fallen if it is below this share of an earlier one.
FIRST_LAYER_START = 0.5  # Relative to the usual initial weights.


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...]
    output: str
    dropout: float
    loss: Callable[[Array, Array, Array], float]  # Of scores, targets and weights.
    most_rounds: int = 80
    patience: int = 12


@dataclass(frozen=True)
class Task:
    inputs: Array | Condensed
    known: Supervision
    ramps: int  # How many of the inputs, at the end, are ramps.
    start: Array  # The best constant scores: one for each output.


@dataclass(frozen=True)
class Effort:
    networks: int
    threads: int
    progress: bool | None
    rng: np.random.Generator


@dataclass(frozen=True)
class Ensemble:
    networks: list[Network]  # They give scores: logits, or standardised targets.

    def scores(self, inputs: Array) -> Array:
        mean: Array = self.opinions(inputs).mean(0)
        return mean

    def opinions(self, inputs: Array) -> Array:
        """Each network's scores: (networks, rows, outputs)."""
        inputs = inputs.astype(np.float64)
        return np.array([network.predict(inputs) for network in self.networks])


def assign_folds(targets: Array, effort: Effort) -> Array:
    """Rows are dealt out in the order of their targets, so that all folds are alike."""
    order = np.lexsort((effort.rng.random(len(targets)), targets.reshape(len(targets), -1)[:, 0]))
    return order.argsort() % max(effort.networks, FEWEST_FOLDS)


def train(task: Task, recipe: Recipe, effort: Effort) -> tuple[Ensemble, Array, Array]:
    """The ensemble; the held-out rows; and their scores by the networks that did not see them."""
    folds = int(task.known.folds.max()) + 1
    seeds = effort.rng.integers(2**63, size=effort.networks).tolist()
    members = [Member(task, recipe, index % folds, seed) for index, seed in enumerate(seeds)]
    rows = np.concatenate([member.held_out for member in members])
    targets, weights = task.known.targets[rows], task.known.weights[rows]

    losses: list[float] = []
    with ThreadPoolExecutor(effort.threads) as pool:
        for _ in _with_bar(range(recipe.most_rounds), effort.progress):
            scores = np.vstack(list(pool.map(Member.train_round, members)))
            losses.append(recipe.loss(scores, targets, weights))
            if losses[-1] == min(losses):
                best, best_scores = [member.average for member in members], scores
            if _has_stalled(losses, recipe.patience):
                break
    # In float64, a row's answer does not depend on the rows that come with it.
    networks = [_scorer(members[0].network.sizes, average, "float64") for average in best]
    return Ensemble(networks), rows, best_scores.astype(np.float64)


def _has_stalled(losses: list[float], patience: int) -> bool:
    """A loss may be far above its best and yet be falling, as the penalty clears out noise."""
    wait = patience + len(losses) // 5
    if len(losses) <= wait:
        return False
    improved = min(losses[-wait:]) < PROGRESS * min(losses[:-wait])
    return not improved and losses[-1] >= PROGRESS * losses[-wait // 2]


def _plan_round(rows: int) -> tuple[int, int]:
    """The spells of a round, and the rows of a batch. A larger table needs fewer passes."""
    seen = min(ROUND_ROWS * max(1, rows / ROUND_GROWS_FROM) ** ROUND_GROWTH, MOST_PASSES * rows)
    spells = math.ceil(seen / (UPDATES * LARGEST_BATCH))
    return spells, math.ceil(seen / (UPDATES * spells))


class Member:
    """One network in training, and the running average of its weights."""

    def __init__(self, task: Task, recipe: Recipe, fold: int, seed: int) -> None:
        self._task, self._rng, self._rounds = task, np.random.default_rng(seed), 0
        in_fold = np.flatnonzero(task.known.folds == fold)
        self.held_out = self._rng.permutation(in_fold)[:MOST_HELD_OUT]
        self._held_out_inputs = task.inputs[self.held_out]
        others = np.delete(np.arange(len(task.inputs)), self.held_out)
        self._rows: Array = others if len(others) else self.held_out  # A lone row is both.
        self._queue = self._rows[:0]
        self._spells, self._batch = _plan_round(len(self._rows))

        self.network = Network(
            [self._held_out_inputs.shape[1], *recipe.hidden, len(task.start)],
            output=recipe.output,
            optimizer=Adam(LEARNING_RATE, beta2=0.99),
            dropout=recipe.dropout,
            seed=seed,
            **_AS_GIVEN,
        )
        self.average = self._initial_parameters()
        self.network.parameters = self.average
        self._scorer = _scorer(self.network.sizes, self.average, "float32")

    def train_round(self) -> Array:
        """Returns the averaged network's scores for the held-out rows."""
        self._rounds += 1
        for _ in range(self._spells):
            self._descend(self._next_rows(UPDATES * self._batch))
            parameters = self.network.parameters.copy()
            # Before the penalty, whose jolt the next updates undo wherever the data object.
            share = max(AVERAGING, 1 / self._rounds) / self._spells
            self.average = self.average + share * (parameters - self.average)
            self._penalise(self._first_layer(parameters))
            self.network.parameters = parameters
        self._scorer.parameters = self.average
        return self._scorer.predict(self._held_out_inputs)

    def _descend(self, rows: Array) -> None:
        inputs, known = self._task.inputs, self._task.known
        step = self._batch * max(1, BLOCK_VALUES // (self._batch * self.network.sizes[0]))
        for block in np.split(rows, range(step, len(rows), step)):
            self.network.partial_fit(
                inputs[block],
                known.targets[block],
                batch_size=self._batch,
                sample_weight=known.weights[block],
            )

    def _penalise(self, weights: Array) -> None:
        """A lasso step, which lets each unit ignore most inputs, as a tree does.

        Adam moves a weight by the rate times its gradient's ratio of signal to noise. Chance alone
        makes that ratio about sqrt(batch / rows), so the penalty counts in standard errors.
        """
        chance = UPDATES * LEARNING_RATE * (self._batch / len(self._rows)) ** 0.5
        threshold = chance * PENALTY / self._rounds**PENALTY_FADING
        weights -= weights.clip(-threshold, threshold)

    def _next_rows(self, count: int) -> Array:
        while len(self._queue) < count:
            self._queue = np.concatenate([self._queue, self._rng.permutation(self._rows)])
        rows, self._queue = np.split(self._queue, [count])
        return rows

    def _initial_parameters(self) -> Array:
        """Smooth in every number, and close to the best constant."""
        parameters = self.network.parameters.copy()
        weights = self._first_layer(parameters)
        weights *= FIRST_LAYER_START
        weights[:, weights.shape[1] - self._task.ramps :] = 0
        parameters[-len(self._task.start) :] = self._task.start
        return parameters

    def _first_layer(self, parameters: Array) -> Array:
        inputs, units = self.network.sizes[:2]
        return parameters[: units * inputs].reshape(units, inputs)


_AS_GIVEN: dict[str, Any] = {"init": "fan_in", "scale": None, "scale_targets": False, "threads": 1}


def _scorer(sizes: tuple[int, ...], parameters: Array, dtype: str) -> Network:
    """A network that only predicts: it has no softmax, and no optimizer's state to save."""
    network = Network(sizes, optimizer=SGD(1.0, momentum=0.0), dtype=dtype, seed=0, **_AS_GIVEN)
    network.parameters = parameters
    return network


def _with_bar(rounds: range, wanted: bool | None) -> Iterable[int]:
    """By default, only once a fit in a terminal or notebook has taken a second."""
    if not (find_spec("tqdm") if wanted is None else wanted):
        return rounds
    from tqdm.auto import tqdm

    options = {} if wanted else {"disable": None, "delay": 1, "leave": False}
    bar: Iterable[int] = tqdm(rounds, unit="round", **options)
    return bar
