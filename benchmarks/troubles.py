"""Automatic scaling against the named scaler, on streams with one trouble and on sequels to a fit.

`python -m benchmarks.troubles` prints Markdown. An error is the mean squared distance from the
noise-free truth: over the sound rows of a stream's last third, each predicted before it is learned,
or on new rows after a second fit. The reference is `scale="standard", scale_targets=True` under the
better of the default optimizer and Adam. Defaults are chosen on seeds below 10,000.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import cmlp
from benchmarks.defaults import FIRST_UNSEEN_SEED
from benchmarks.problems import BENDS, UNIX_TIME, Array, log_uniform, pick

TOO_HIGH = 3  # times the reference's error
WIDEST_RATIO = 1000  # in the geometric mean, or one divergence would decide it
OUTPUTS = {"linear": 7, "exp": 2, "softmax": 1}
HIDDEN = {(16,): 1, (32,): 3, (64,): 2, (32, 32): 1, (64, 32): 1}
NEW_ROWS = 1000  # that score a second fit


@dataclass(frozen=True)
class Fit:
    x: Array
    y: Array
    epochs: int | None = None
    rate_share: float = 1  # of the network's rate


@dataclass
class Problem:
    """The `fits` come first. Then the rows `x` are predicted and, if `is_streamed`, learned."""

    sizes: list[int]
    output: str
    x: Array
    y: Array  # (rows, outputs), and one-hot for softmax
    truth: Array  # what y is on average
    is_sound: Array  # rows whose readings are not corrupt
    trouble: str = ""
    place: str = "inputs"  # or "targets", or "sequels"
    fits: list[Fit] = field(default_factory=list)
    is_streamed: bool = True

    def __str__(self) -> str:
        network = f"{'-'.join(map(str, self.sizes))} {self.output}"
        return f"{self.trouble} ({self.place}), {network}, {len(self.x)} rows"

    def error(self, outputs: Array) -> float:
        first = len(self.x) * 2 // 3 if self.is_streamed else 0
        errors = (outputs - self.truth)[first:][self.is_sound[first:]]
        return float(np.mean(errors**2))


class World:
    """Causes of about unit size, sensors that read them in their own units, and their effect."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.output = rng, pick(rng, OUTPUTS)
        self.rows, self.inputs = self.size(3000, 30_000), self.size(2, 16)
        self.column = int(rng.integers(self.inputs))  # where a trouble strikes
        outputs = int(rng.integers(2, 6)) if self.output == "softmax" else 1
        self.sizes = [self.inputs, *pick(rng, HIDDEN), outputs]
        self._memory = rng.choice([0, 0, 0.5, 0.9])
        self._directions = rng.normal(size=(self.inputs, BENDS))
        self._directions /= np.linalg.norm(self._directions, axis=0)
        self._bend, self._phases = pick(rng, {np.tanh: 1, np.abs: 1}), rng.normal(size=BENDS)
        self._mix = rng.normal(size=(2 * BENDS, outputs))
        self._mix[BENDS:] *= rng.uniform(0.3, 3)
        usual = self._signal(rng.normal(size=(1000, self.inputs)))
        self._centre, self._spread = usual.mean(axis=0), usual.std(axis=0)
        self._noise, self._count = self.factor(0.05, 0.5), self.factor(1, 300)
        # For each input and then the target: reading = unit * (cause + level).
        self.units = 10 ** rng.uniform(-3, 4, self.inputs + 1)
        self.levels = rng.choice([0, 3, 10, 100], self.inputs + 1) * rng.uniform(0.5, 1.5)

    def factor(self, low: float, high: float) -> float:
        return log_uniform(self.rng, low, high)

    def size(self, low: float, high: float) -> int:
        return round(self.factor(low, high))

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def causes(self, rows: int | None = None) -> Array:
        """In some worlds each row is much like the one before."""
        causes = self.rng.normal(size=(rows or self.rows, self.inputs))
        for lag in 2 ** np.arange(7):  # an autoregression, by doubling
            causes[lag:] += self._memory**lag * causes[:-lag]
        result: Array = causes * np.sqrt(1 - self._memory**2)
        return result

    def _signal(self, causes: Array) -> Array:
        along = causes @ self._directions
        signal: Array = np.c_[along, self._bend(1.5 * along + self._phases)] @ self._mix
        return signal

    def record(self, causes: Array, push: Array | None = None) -> Problem:
        """`push` adds to the effect, in its spreads. Odds and counts take at most 2 of them."""
        rng, signal = self.rng, (self._signal(causes) - self._centre) / self._spread
        if push is not None:
            signal[:, 0] += push if self.output == "linear" else push / max(1, abs(push).max() / 2)
        if self.output == "linear":
            truth = self.units[-1] * (signal + self.levels[-1])
            y = truth + self.units[-1] * self._noise * rng.normal(size=truth.shape)
        elif self.output == "exp":
            truth = self._count * np.exp(2 * np.tanh(signal / 3))
            y = rng.poisson(truth).astype(np.float64)
        else:
            truth = np.exp(3 * (signal - signal.max(axis=1, keepdims=True)))
            truth /= truth.sum(axis=1, keepdims=True)
            y = np.eye(self.sizes[-1])[(3 * signal + rng.gumbel(size=truth.shape)).argmax(axis=1)]
        x = self.units[:-1] * (causes + self.levels[:-1])
        return Problem(self.sizes, self.output, x, y, truth, np.ones(len(x), bool))

    def strikes_target(self) -> bool:
        return self.output == "linear" and self.chance(0.35)

    def one_sensor(self) -> tuple[Problem, Array]:
        """A sound stream, and a view of the readings to spoil: an input's, or the target's."""
        problem = self.record(self.causes())
        if self.strikes_target():
            problem.place = "targets"
            return problem, problem.y[:, 0]
        return problem, problem.x[:, self.column]

    def after_onset(self) -> Array:
        return np.arange(self.rows) >= self.rows * self.rng.uniform(0.01, 0.75)

    def spells(self, shortest: float, longest: float) -> Array:
        """A mask of 1 to 30 runs of rows, which leave some of the stream's end free."""
        mask, length = np.zeros(self.rows, bool), self.factor(shortest, longest)
        for _ in range(self.size(1, min(30, max(1, self.rows / length / 4)))):
            start = 0 if self.chance(0.03) else self.rng.integers(self.rows * 9 // 10)
            mask[start : start + max(1, round(length * self.rng.uniform(0.5, 1.5)))] = True
        mask[-self.rows // 20 :] = False
        return mask

    def glitches(self, longest: float) -> Array:
        """Spells, or single rows here and there."""
        if self.chance(0.3):
            return self.rng.random(self.rows) < self.factor(0.001, 0.1)
        return self.spells(1, longest)


# ---- Troubles in a stream


def operating_modes(world: World) -> Problem:
    """A column has a level for each mode, and so may the target."""
    rng, count = world.rng, world.size(2, 4)
    changes = rng.random(world.rows) < 1 / world.factor(30, world.rows / 4)
    level = rng.permutation(np.linspace(0, 1, count))[changes.cumsum() % count]
    problem = world.record(world.causes(), level * world.factor(1, 30) * world.chance(0.7))
    problem.x[:, world.column] += world.units[world.column] * world.factor(5, 500) * level
    return problem


def placeholders(world: World) -> Problem:
    problem, readings = world.one_sensor()
    problem.is_sound = ~world.glitches(100)
    readings[~problem.is_sound] = world.rng.choice([-999, -999, -9999, -1, 9999, 65535, 1e9])
    return problem


def silent_column(world: World) -> Problem:
    """Until it wakes, it reads 0 or its usual level, and its cause has no effect."""
    causes, is_silent = world.causes(), ~world.after_onset()
    causes[is_silent, world.column] = 0
    problem = world.record(causes)
    problem.x[is_silent, world.column] *= world.chance(0.3)
    return problem


def rests(world: World) -> Problem:
    """All the causes all but stop, at their means or elsewhere."""
    causes, is_resting = world.causes(), world.spells(100, world.rows * 0.6)
    causes[is_resting] *= world.factor(1e-4, 0.1) * world.chance(0.8)
    causes[is_resting] += world.rng.normal(size=world.inputs) * world.chance(0.5)
    return world.record(causes)


def trend(world: World) -> Problem:
    """A line, a growth or a random walk: in the target, or in an input that it may follow."""
    rng, time = world.rng, np.linspace(0, 1, world.rows)
    walk = rng.normal(size=world.rows).cumsum()
    path = [time, np.exp(rng.uniform(2, 8) * time), walk][rng.integers(3)]
    path = (path - path[0]) / np.ptp(path) * rng.choice([1, 1, -1])
    if world.strikes_target():
        problem = world.record(world.causes(), path * world.factor(3, 300))
        problem.place = "targets"
        return problem
    causes, is_counter = world.causes(), world.chance(0.5)  # such as an odometer or a clock
    causes[:, world.column] *= not is_counter
    problem = world.record(causes, path * world.factor(1, 100) * world.chance(0.6))
    reach = world.factor(100, 1e6) if is_counter else world.factor(3, 100)
    problem.x[:, world.column] += world.units[world.column] * reach * path
    problem.x[:, world.column] += UNIX_TIME * (is_counter and world.chance(0.3))
    return problem


def outages(world: World) -> Problem:
    """One reading, or every input, is 0 or NaN."""
    problem, readings = world.one_sensor()
    problem.is_sound = ~world.glitches(world.rows / 5)
    is_input = problem.place == "inputs"
    lost = problem.x if is_input and world.chance(0.25) else readings
    lost[~problem.is_sound] = np.nan if is_input and world.chance(0.4) else 0
    return problem


def spikes(world: World) -> Problem:
    problem, readings = world.one_sensor()
    hit = world.rng.random(world.rows) < world.factor(3e-4, 0.02)
    heights = world.factor(10, 1e5) * world.rng.lognormal(0, 1, hit.sum())
    signs = world.rng.choice([1, -1 if world.chance(0.5) else 1], hit.sum())
    readings[hit] += readings.std() * heights * signs
    problem.is_sound = ~hit
    return problem


def stuck_sensor(world: World) -> Problem:
    """It repeats its last reading, or sits at the end of its range."""
    problem, readings = world.one_sensor()
    problem.is_sound = ~world.spells(20, world.rows * 0.4)
    last_sound = np.maximum.accumulate(np.arange(world.rows) * problem.is_sound)
    stuck = readings[last_sound] if world.chance(0.7) else readings.max() + np.ptp(readings)
    readings[:] = np.where(problem.is_sound, readings, stuck)
    return problem


def skew(world: World) -> Problem:
    """A log-normal target, which may be mostly 0; or such an input, which may act in proportion."""
    causes, width = world.causes(), world.rng.uniform(1, 2.5)
    if world.strikes_target():
        problem, share = world.record(causes), world.factor(0.005, 1) ** world.chance(0.5)
        signal = problem.truth / world.units[-1] - world.levels[-1]
        problem.truth = world.units[-1] * np.exp(2 * width * np.tanh(signal / 3))
        luck = world.rng.lognormal(-0.125, 0.5, signal.shape)  # whose mean is 1
        problem.y = problem.truth * luck * (world.rng.random(signal.shape) < share) / share
        problem.place = "targets"
        return problem
    amounts = np.exp(width * causes[:, world.column])
    if in_proportion := world.chance(0.5):
        causes[:, world.column] = 0
    problem = world.record(causes, in_proportion * amounts / amounts.std())
    problem.x[:, world.column] = world.units[world.column] * amounts
    return problem


def change_of_unit(world: World) -> Problem:
    problem, readings = world.one_sensor()
    factor, offset = world.rng.choice([1.8, 2.54, 10, 60, 100, 1000]), 0.0
    if world.chance(0.3):  # as from Celsius to Kelvin
        factor, offset = 1.0, readings.std() * world.factor(3, 100)
    later, factor = world.after_onset(), factor ** world.rng.choice([-1, 1])
    for values in [readings, problem.truth] if problem.place == "targets" else [readings]:
        values[later] = factor * values[later] + offset
    return problem


# ---- Sequels to a fit


def _table(world: World, narrowed: bool = False) -> Fit:
    """If `narrowed`, one cause or all keep to a small part of their range."""
    causes = world.causes(world.size(500, 3000))
    if narrowed:
        part = causes if world.chance(0.5) else causes[:, world.column]
        part[:] = part * world.factor(0.01, 0.5) + world.rng.normal(size=part.shape[1:])
    table = world.record(causes)
    return Fit(table.x, table.y)


def _sequel(world: World, fits: list[Fit], streamed_rows: int | None = None) -> Problem:
    problem = world.record(world.causes(streamed_rows or NEW_ROWS))
    problem.fits, problem.place, problem.is_streamed = fits, "sequels", bool(streamed_rows)
    return problem


def fit_on_a_subset(world: World) -> Problem:
    """On one end of a column or on any few rows: in full, or briefly and at a lower rate."""
    first = _table(world)
    keys = first.x[:, world.column] if world.chance(0.7) else world.rng.random(len(first.x))
    rows = np.sort(keys.argsort()[: world.size(10, len(keys) / 2)])
    gently = (world.size(1, 10), world.factor(1e-4, 1)) if world.chance(0.5) else (None, 1)
    return _sequel(world, [first, Fit(first.x[rows], first.y[rows], *gently)])


def fit_on_wider_data(world: World) -> Problem:
    return _sequel(world, [_table(world, narrowed=True), _table(world)])


def stream_after_a_fit(world: World) -> Problem:
    return _sequel(world, [_table(world, narrowed=world.chance(0.5))], world.size(300, 10_000))


TROUBLES: list[Callable[[World], Problem]] = [
    *(operating_modes, placeholders, silent_column, rests, trend, outages, spikes, stuck_sensor),
    *(skew, change_of_unit, fit_on_a_subset, fit_on_wider_data, stream_after_a_fit),
]


def draw(seed: int) -> Problem:
    """The troubles take turns, so `range(k, n, len(TROUBLES))` are the seeds of one."""
    trouble = TROUBLES[seed % len(TROUBLES)]
    problem = trouble(World(np.random.default_rng(seed)))
    problem.trouble = trouble.__name__.replace("_", " ")
    return problem


# ---- Measuring


def late_error(problem: Problem, **settings: Any) -> float:
    """Of a `Network` with these settings. It is infinite if that diverges."""
    missing = bool(np.isnan(problem.x).any())
    net = cmlp.Network(problem.sizes, output=problem.output, missing=missing, **settings)
    try:
        for fit in problem.fits:
            if fit.rate_share != 1:
                net.learning_rate *= fit.rate_share
            net.fit(fit.x, fit.y, epochs=fit.epochs, progress=False)
        if not problem.is_streamed:
            return problem.error(net.predict(problem.x))
        outputs = np.empty(problem.y.shape, net.dtype)
        net.partial_fit(problem.x, problem.y, out=outputs)
    except cmlp.DivergenceError:
        return np.inf
    return problem.error(outputs)


@dataclass(frozen=True)
class Comparison:
    seed: int
    trouble: str
    place: str
    error: float
    reference: float

    @property
    def ratio(self) -> float:
        return self.error / self.reference if np.isfinite(self.error) else np.inf


def compare(seed: int, **settings: Any) -> Comparison:
    """`settings` are those of the network under test."""
    problem = draw(seed)
    named = {"scale": "standard", "scale_targets": problem.output == "linear", "seed": seed}
    reference = min(late_error(problem, optimizer=each, **named) for each in (None, cmlp.Adam()))
    error = late_error(problem, seed=seed, **settings)
    return Comparison(seed, problem.trouble, problem.place, error, reference)


def summarise(comparisons: Sequence[Comparison]) -> tuple[float, float]:
    """The share of the ratios that are too high, and their geometric mean."""
    ratios = np.clip([each.ratio for each in comparisons], 1 / WIDEST_RATIO, WIDEST_RATIO)
    return float(np.mean(ratios > TOO_HIGH)), float(np.exp(np.log(ratios).mean()))


def print_summary(comparisons: Sequence[Comparison], worst: int) -> None:
    groups: dict[str, list[Comparison]] = {}
    for each in comparisons:
        groups.setdefault(each.trouble, []).append(each)
    for each in comparisons:
        groups.setdefault(f"all {each.place}", []).append(each)
    print(f"| Trouble | Problems | Over {TOO_HIGH} times | Geometric mean |\n|---|--:|--:|--:|")
    for name, group in {**groups, "all": comparisons}.items():
        share, mean = summarise(group)
        print(f"| {name} | {len(group)} | {share:.1%} | {mean:.2f} |")
    print("\n| Worst seeds | Problem | Ratio |\n|--:|---|--:|")
    for each in sorted(comparisons, key=lambda each: -each.ratio)[:worst]:
        print(f"| {each.seed} | {draw(each.seed)} | {each.ratio:.3g} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("settings", nargs="?", default="", help='under test, as in "optimizer=Adam(), replay=4"')
    add("--first", type=int, default=FIRST_UNSEEN_SEED, help="the first seed")
    add("--problems", type=int, default=300, help="how many (default: 300)")
    add("--worst", type=int, default=10, help="how many to list (default: 10)")
    arguments = parser.parse_args()
    settings = eval(f"dict({arguments.settings})", {**vars(cmlp)})
    seeds = range(arguments.first, arguments.first + arguments.problems)
    print_summary([compare(seed, **settings) for seed in seeds], arguments.worst)


if __name__ == "__main__":
    main()
