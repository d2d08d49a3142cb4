"""Networks that train side by side, each without some of the rows, and stop together.

Their answers for the rows that they never saw choose the moment to stop, and later calibrate the
probabilities and the intervals.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from cmlp import SGD, Adam, Network
from cmlp._training.progress import Progress
from cmlp._training.stopping import Patience, run_rounds
from cmlp.sklearn.tabular._encoding import BLOCK_VALUES, Encoded, Rows
from cmlp.sklearn.tabular._folds import Split, Supervision
from cmlp.sklearn.tabular._linear import lasting_slopes
from cmlp.sklearn.tabular._table import Array

MOST_WATCHED = 5000  # Of each network's held-out rows, to choose the moment to stop.
LEARNING_RATE = 0.005
UPDATES = 24  # In a spell, which ends with the penalty. One or more spells make a round.
ROUND_ROWS, ROUND_GROWTH = 2304, 2 / 3  # Beyond GROWS_FROM rows, as this power of the rows.
GROWS_FROM = 4000
SMALL_TABLE, LARGEST_SIZE = 8000, 4  # Rows, and the most times that for which networks widen.
MOST_PASSES = 3  # Over the rows, in a round.
LARGEST_BATCH = 256
AVERAGING = 0.2  # The newest weights' share in their running average.
PENALTY, PENALTY_FADING = 1.5, 0.35  # In round r it is PENALTY / r**PENALTY_FADING.
LEAST_GAIN, PLATEAU_SHARE = 1e-3, 0.5
FIRST_LAYER_START = 0.5  # Relative to the usual initial weights.
MOST_REGRESSED, MOST_ALLOWED_FOR = 10_000, 200  # Rows, and other inputs, in finding slopes.
MUTED_SHARE = 0.3  # Of the training rows, whose dates are shown as later ones will be.
SMALLEST_GAIN = 0.01


class Head(NamedTuple):
    """Scores are `gains * the networks' + lines @ slopes + biases`: logits, or scaled targets."""

    gains: Array  # (outputs,)
    slopes: Array  # (lines, outputs)
    biases: Array  # (outputs,)

    def __call__(self, opinion: Array | float, lines: Array) -> Array:
        scores: Array = self.gains * opinion + lines @ self.slopes + self.biases
        return scores


@dataclass(frozen=True)
class Ensemble:
    networks: list[Network]  # In float64, so that a row's answer does not depend on other rows.
    heads: list[Head]

    @cached_property
    def head(self) -> Head:
        """Their mean. They have the same gains."""
        return Head(*(np.mean(each, 0) for each in zip(*self.heads, strict=True)))

    def towards(self, base: Array, share: float, slopes: Any = 0, biases: Any = 0) -> Ensemble:
        """With scores this share of the way from `base` to the present ones, plus a line."""
        offset = (1 - share) * base + biases
        heads = [Head(share * g, share * s + slopes, share * b + offset) for g, s, b in self.heads]
        return Ensemble(self.networks, heads)

    def opinions(self, rows: Encoded) -> Array:
        """Each network's scores: (networks, rows, outputs)."""
        each = zip(self.networks, self.heads, strict=True)
        return np.array([head(network.predict(rows.inputs), rows.lines) for network, head in each])

    def scores(self, rows: Encoded) -> Array:
        total = reduce(add, [network.predict(rows.inputs) for network in self.networks])
        return self.head(total / len(self.networks), rows.lines)


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...]
    settings: dict[str, Any]  # Of a `Network`: its output and loss.
    loss: Callable[[Array, Array, Array], float]  # Of scores, targets and weights.
    start: Callable[[Array, Array], Array]  # The best constant scores, of targets and weights.
    dropout: float = 0
    has_slopes: bool = False
    most_rounds: int = 80
    patience: int = 15

    def grown(self, rows: int) -> Recipe:
        """A larger table can train wider networks for longer, and needs less dropout."""
        growth = max(1, rows / SMALL_TABLE)
        size = min(growth, LARGEST_SIZE)
        hidden = tuple(16 * round(units * size**0.5 / 16) for units in self.hidden)
        rounds = round(self.most_rounds * growth)
        return replace(self, hidden=hidden, dropout=self.dropout / size, most_rounds=rounds)


@dataclass(frozen=True)
class Effort:
    networks: int
    threads: int
    progress: bool | None
    rng: np.random.Generator


class Start(NamedTuple):
    """What a network starts from, and the share of the usual rate at which it learns."""

    head: Head
    network: Network | None = None
    pace: float = 1


def train(
    rows: Rows,
    known: Supervision,
    recipe: Recipe,
    effort: Effort,
    starts: list[Start] | None = None,
) -> tuple[Ensemble, Array]:
    """The ensemble, and each row's scores by the networks that did not see it, or NaN."""
    members = _members(rows, known, recipe, effort, starts)
    with ThreadPoolExecutor(effort.threads) as pool:
        best, rounds = _until_stalled(members, known, recipe, effort, pool.map)
        held_out = _held_out_scores(members, best, known)
        if not starts and _leaves_out_too_much(known):
            everything = np.arange(len(known.weights))
            known = replace(known, splits=[Split(everything, everything[:1])] * len(members))
            members = _members(rows, known, recipe, effort)
            for _ in range(rounds):
                list(pool.map(Member.train_round, members))
            best = [member.average for member in members]
    sizes, shift = members[0].sizes, -rows.encoder.mean
    networks = [_scorer(sizes, _shifted(each, sizes, shift), "float64") for each in best]
    return Ensemble(networks, [member.head for member in members]), held_out


def _until_stalled(
    members: list[Member], known: Supervision, recipe: Recipe, effort: Effort, for_each: Any
) -> tuple[list[Array], int]:
    """The members' parameters at the lowest loss of the watched rows, and the rounds until then."""
    watched = np.concatenate([member.watched for member in members])
    targets, weights = known.targets[watched], known.weights[watched]
    losses: list[float] = []
    best: list[Array] = []

    def rounds() -> Iterator[float]:
        for number in range(members[0].is_new, recipe.most_rounds + 1):
            if number:  # Trained networks are first judged as they are.
                list(for_each(Member.train_round, members))
            scores = np.vstack(list(for_each(Member.watch, members)))
            losses.append(recipe.loss(scores, targets, weights))
            progress.update(loss=losses[-1])
            yield losses[-1]

    def keep() -> None:
        best[:] = [member.average for member in members]

    def stops(has_stalled: bool) -> bool:
        """A loss may be far above its best and yet be falling, as the penalty clears out noise."""
        return has_stalled and losses[-1] >= (1 - LEAST_GAIN) * losses[-1 - recipe.patience // 2]

    with closing(Progress(effort.progress, recipe.most_rounds, "round")) as progress:
        run_rounds(rounds(), Patience(recipe.patience, PLATEAU_SHARE, LEAST_GAIN), keep, stops)
    return best, 1 + int(np.argmin(losses))


def _new_starts(rows: Rows, known: Supervision, recipe: Recipe) -> list[Start]:
    """Each network's head has the lasting slopes of its own training rows."""
    encoder, outputs = rows.encoder, known.outputs
    sloped = encoder.binned
    slopes = np.zeros((len(encoder.mean_lines), outputs))
    heads, deviations = [Head(np.ones(outputs), slopes, np.zeros(outputs))] * len(known.splits), []
    if not recipe.has_slopes or not len(sloped):
        return list(map(Start, heads))
    others = slice(encoder.numbers, encoder.width - encoder.ramps)
    for index, (training, _) in enumerate(known.splits):
        some = training[:: 1 + len(training) // MOST_REGRESSED]
        lines, targets, weights = rows.lines(some), known.targets[some], known.weights[some]
        allowed_for = rows.learned_from(training)[some][:, others][:, :MOST_ALLOWED_FOR]
        slopes = np.zeros_like(slopes)
        slopes[sloped] = lasting_slopes(lines[:, sloped], allowed_for, targets, weights)
        left = targets - lines @ slopes
        biases = np.average(left, 0, weights)
        deviations.append(np.sqrt(np.average((left - biases) ** 2, 0, weights)))
        heads[index] = Head(np.ones(outputs), slopes, biases)
    gains = np.mean(deviations, 0).clip(SMALLEST_GAIN)
    return [Start(head._replace(gains=gains)) for head in heads]


def _members(
    rows: Rows,
    known: Supervision,
    recipe: Recipe,
    effort: Effort,
    starts: list[Start] | None = None,
) -> list[Member]:
    starts = starts or _new_starts(rows, known, recipe)
    seeds = effort.rng.integers(2**63, size=len(starts)).tolist()
    each = zip(known.splits, starts, seeds, strict=True)
    return [Member(rows, known, recipe, *own) for own in each]


def _leaves_out_too_much(known: Supervision) -> bool:
    """As splits by time do, whose networks would never learn the latest rows."""
    return any(sum(map(len, split)) < len(known.weights) for split in known.splits)


def _held_out_scores(members: list[Member], parameters: list[Array], known: Supervision) -> Array:
    sums, counts = np.zeros((len(known.weights), known.outputs)), np.zeros((len(known.weights), 1))
    for member, own, (_, held_out) in zip(members, parameters, known.splits, strict=True):
        sums[held_out] += member.scores(own, held_out)
        counts[held_out] += 1
    means: Array = sums / np.where(counts, counts, np.nan)
    return means


def _plan_round(rows: int) -> tuple[int, int]:
    """The spells of a round, and the rows of a batch. A larger table needs fewer passes."""
    seen = min(ROUND_ROWS * max(1, rows / GROWS_FROM) ** ROUND_GROWTH, MOST_PASSES * rows)
    spells = math.ceil(seen / (UPDATES * LARGEST_BATCH))
    return spells, math.ceil(seen / (UPDATES * spells))


class Member:
    """One network in training, and the running average of its weights."""

    def __init__(
        self, rows: Rows, known: Supervision, recipe: Recipe, split: Split, start: Start, seed: int
    ) -> None:
        self._rng, self._rounds, self.head = np.random.default_rng(seed), 0, start.head
        self._rows, self._training = rows.learned_from(split.training), split.training
        self._targets, self._weights = known.targets, known.weights
        if recipe.settings["output"] == "linear":  # It learns what the head's line leaves.
            line = start.head(0, rows.lines())
            self._targets = (known.targets - line) / start.head.gains
        self.watched = self._rng.permutation(split.held_out)[:MOST_WATCHED]
        self._watched = Encoded(self._rows[self.watched], rows.lines(self.watched))
        self._queue = split.training[:0]
        self._spells, self._batch = _plan_round(len(split.training))

        fresh = rows.encoder.width, *recipe.hidden, known.outputs
        self.sizes = start.network.sizes if start.network else fresh
        self._rate = LEARNING_RATE * start.pace
        optimizer = Adam(self._rate, beta2=0.99)
        self._network = Network(
            self.sizes,
            optimizer=optimizer,
            dropout=recipe.dropout,
            seed=seed,
            **recipe.settings,
            **_AS_GIVEN,
        )
        if start.network:
            self.average = _shifted(start.network.parameters, self.sizes, rows.encoder.mean).astype(
                np.float32
            )
        else:
            self.average = self._initial_parameters(recipe)
        self.is_new = start.network is None
        self._anchor = 0 if self.is_new else self._first_layer(self.average)
        self._network.parameters = self.average
        self._scorer = _scorer(self.sizes, self.average, "float32")

    def train_round(self) -> None:
        self._rounds += 1
        for _ in range(self._spells):
            self._descend(self._next_rows(UPDATES * self._batch))
            parameters = self._network.parameters.copy()
            # Before the penalty, whose jolt the next updates undo wherever the data object.
            share = max(AVERAGING, 1 / self._rounds) / self._spells
            self.average = self.average + share * (parameters - self.average)
            self._penalise(self._first_layer(parameters))
            self._network.parameters = parameters

    def watch(self) -> Array:
        """The averaged network's scores for the watched rows."""
        self._scorer.parameters = self.average
        return self.head(self._scorer.predict(self._watched.inputs), self._watched.lines)

    def scores(self, parameters: Array, rows: Array) -> Array:
        self._scorer.parameters = parameters
        opinions = [self._scorer.predict(self._rows[block]) for block in self._blocks(rows)]
        return self.head(np.vstack(opinions), self._rows.lines(rows))

    def _blocks(self, rows: Array) -> list[Array]:
        step = self._batch * max(1, BLOCK_VALUES // (self._batch * self.sizes[0]))
        return np.split(rows, range(step, len(rows), step))

    def _descend(self, rows: Array) -> None:
        for block in self._blocks(rows):
            inputs = self._rows[block]
            for muted in self._rows.encoder.muted:  # To learn how to do without them.
                inputs[np.ix_(self._rng.random(len(block)) < MUTED_SHARE, muted)] = 0
            self._network.partial_fit(
                inputs,
                self._targets[block],
                batch_size=self._batch,
                sample_weight=self._weights[block],
            )

    def _penalise(self, weights: Array) -> None:
        """A lasso step, which lets each unit ignore most inputs, as a tree does.

        Adam moves a weight by the rate times its gradient's ratio of signal to noise. Chance alone
        makes that ratio about sqrt(batch / rows), so the penalty counts in standard errors.
        A trained network is drawn back to what it knew, and a new one to 0.
        """
        chance = UPDATES * self._rate * (self._batch / len(self._training)) ** 0.5
        threshold = chance * PENALTY / self._rounds**PENALTY_FADING
        weights -= (weights - self._anchor).clip(-threshold, threshold)

    def _next_rows(self, count: int) -> Array:
        while len(self._queue) < count:
            self._queue = np.concatenate([self._queue, self._rng.permutation(self._training)])
        rows, self._queue = np.split(self._queue, [count])
        return rows

    def _initial_parameters(self, recipe: Recipe) -> Array:
        """Smooth in every number, and close to the best constant."""
        parameters = self._network.parameters.copy()
        weights = self._first_layer(parameters)
        weights *= FIRST_LAYER_START
        weights[:, weights.shape[1] - self._rows.encoder.ramps :] = 0
        parameters[-self.sizes[-1] :] = recipe.start(
            self._targets[self._training], self._weights[self._training]
        )
        return parameters

    def _first_layer(self, parameters: Array) -> Array:
        inputs, units = self.sizes[:2]
        return parameters[: units * inputs].reshape(units, inputs)


_AS_GIVEN: dict[str, Any] = {"init": "fan_in", "scale": None, "scale_targets": False, "threads": 1}


def _shifted(parameters: Array, sizes: tuple[int, ...], shift: Array) -> Array:
    """The parameters that give the same function of inputs from which `shift` was taken."""
    (inputs, units), shifted = sizes[:2], parameters.astype(np.float64)
    shifted[units * inputs :][:units] += shifted[: units * inputs].reshape(units, inputs) @ shift
    return shifted


def _scorer(sizes: tuple[int, ...], parameters: Array, dtype: str) -> Network:
    """A network that only predicts: it has no softmax, and no optimizer's state to save."""
    network = Network(sizes, optimizer=SGD(1.0, momentum=0.0), dtype=dtype, seed=0, **_AS_GIVEN)
    network.parameters = parameters
    return network
