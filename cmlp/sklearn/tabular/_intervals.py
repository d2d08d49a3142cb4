"""How far off a prediction may be."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cmlp.sklearn.tabular._base import Lesson
from cmlp.sklearn.tabular._encoding import Encoded
from cmlp.sklearn.tabular._ensemble import Effort, Recipe, train
from cmlp.sklearn.tabular._folds import FEWEST_FOLDS, Supervision
from cmlp.sklearn.tabular._losses import Scale, mean, squared_error
from cmlp.sklearn.tabular._table import Array

TINY = 1e-30
MOST_ROWS, SAMPLE_ROWS = 25_000, 1000
SMALLEST_ROOT = 0.3  # Relative to the mean root error. It keeps every interval open.
RECIPE = Recipe((16,), {"output": "linear"}, squared_error, mean, most_rounds=12, patience=5)


class Errors:
    """Conformal prediction of the standardised errors, scaled to each row.

    Small networks learn the spread of the held-out errors, by their roots, which outliers sway
    less. The quantiles of error / spread, both held out, then give any interval.
    """

    def __init__(self, lesson: Lesson, scale: Scale, is_random: bool, effort: Effort) -> None:
        """`is_random` says that the folds were dealt by chance, row by row."""
        known, chosen = (
            lesson.known,
            effort.rng.permutation(np.flatnonzero(lesson.seen))[:MOST_ROWS],
        )
        errors = known.targets[chosen] - scale.unlink(lesson.held_out[chosen])
        roots, weights = np.sqrt(abs(errors)), known.weights[chosen] / known.weights[chosen].mean()
        self._scale = Scale.of(roots, weights)
        # These rows may be a single fold's, so they are dealt out anew.
        groups = None if known.groups is None else known.groups[chosen]
        targets, rows = self._scale.standardise(roots), lesson.rows.only(chosen)
        known = Supervision.of(targets, known.outputs, weights, groups, FEWEST_FOLDS, effort.rng)
        self._ensemble, scores = train(rows, known, RECIPE, replace(effort, progress=False))

        spreads = self._spread(scores)
        ratios = errors / spreads
        if is_random:  # Otherwise the networks' differences here say little of those on new rows.
            some = np.arange(len(chosen))[:SAMPLE_ROWS]
            sample = Encoded(rows[some] + rows.encoder.mean, rows.lines(some))
            opinions = scale.unlink(lesson.ensemble.opinions(sample)) / spreads[some]
            ratios *= _gain_from_averaging(ratios[some], opinions)
        order = ratios.argsort(0)
        self._ratios, weights = np.take_along_axis(ratios, order, 0), weights[order]
        # The kth of n ratios exceeds a new one with a chance of k / (n + 1).
        self._chances = weights.cumsum(0) / (weights.sum(0) + weights.mean(0))

    def quantiles(self, rows: Encoded, chances: list[float]) -> Array:
        """(chances, rows, outputs)."""
        outputs = zip(self._chances.T, self._ratios.T, strict=True)
        ratios = np.transpose([np.interp(chances, *output) for output in outputs])
        errors: Array = ratios[:, None] * self._spread(self._ensemble.scores(rows))
        return errors

    def _spread(self, scores: Array) -> Array:
        roots = np.maximum(self._scale.restore(scores), SMALLEST_ROOT * self._scale.mean)
        spread: Array = roots**2 + TINY
        return spread


def _gain_from_averaging(errors: Array, opinions: Array) -> Array:
    """The ensemble's errors, relative to the single networks' `errors`.

    The squared error of a mean is the mean of the squared errors, less the variance.
    """
    share = opinions.var(0).mean(0) / ((errors**2).mean(0) + TINY)
    gain: Array = np.sqrt(np.maximum(1 - share, 1 / len(opinions)))
    return gain
