"""Categories: their codes, and their mean targets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from cmlp._base.frames import LARGEST_EXACT
from cmlp.sklearn.tabular._columns import hashable
from cmlp.sklearn.tabular._folds import Supervision
from cmlp.sklearn.tabular._table import Array, Cells, as_column, as_objects
from cmlp.sklearn.tabular._values import meaning

PRIOR_ROWS = 10  # A level's mean target is drawn to the overall mean as if by this many rows.


class Levels:
    """One column's categories, coded from the commonest on. Unknown ones are -1.

    The commonest are flagged. If that leaves some out, each level also gives its mean target.
    """

    def __init__(self, cells: Cells, name: Hashable, most: int) -> None:
        self.name = name
        counts = Counter(hashable(as_objects(as_column(cells)), name)).most_common()
        repeated = sum(count > 1 for _, count in counts) if len(counts) > 1 else 0
        self.flags, self.has_means = min(repeated, most), repeated > most
        self.levels = len(counts) if self.has_means else repeated
        self.codes = {level: code for code, (level, _) in enumerate(counts[: self.levels])}
        self.index_meanings()
        if self.levels:  # A level that is too rare to keep must not pass for one that is kept.
            rare = (level for level, _ in counts[self.levels :])
            self.codes |= {level: -1 for level in rare if meaning(level) in self._meanings}
        self.means = np.empty((self.levels + 1, 0), np.float32)

    def index_meanings(self) -> None:
        """A spelling that `fit` never saw is taken for the commonest level of its meaning."""
        commonest_last = sorted(self.codes.items(), key=lambda item: -item[1])
        self._meanings = {meaning(level): code for level, code in commonest_last}
        self._has_long_ids = any(
            not isinstance(level, float) and _is_long(meaning(level)) for level in self.codes
        )

    def encode(self, cells: Cells) -> list[Any]:
        if isinstance(cells, np.ndarray):
            cells = as_objects(cells).tolist()
        if self._has_long_ids and any(isinstance(c, float) and _is_long(c) for c in cells):
            raise ValueError(
                f"expected integers or text in column {self.name!r}; got floats, which have lost "
                "the last digits of its ids"
            )
        try:
            codes = list(map(self.codes.get, cells))
        except TypeError:
            hashable(cells, self.name)
            raise
        if None not in codes:
            return codes
        unseen = {cell for cell, code in zip(cells, codes, strict=True) if code is None}
        found = {c: self._meanings.get(meaning(c), -1) for c in hashable(unseen, self.name)}
        return list(map(found.get, cells, codes))

    def learn_means(self, codes: Array, known: Supervision) -> None:
        if self.has_means:
            sums, rows = self._totals(codes, known, known.weights)
            self.means = (sums.sum(0) / (rows.sum(0) + PRIOR_ROWS)).astype(np.float32)

    def unleaked_means(self, codes: Array, known: Supervision, training: Array) -> Array:
        """Each row's means, from the `training` rows (a mask) of the other folds.

        With a row's own target in them, a network would trust them too far. With the held-out
        targets, it could work those out from the differences between the folds.
        """
        sums, rows = self._totals(codes, known, known.weights * training)
        own = known.folds, codes
        sums = sums.sum(0)[codes] - sums[own] * training[:, None]
        rows = rows.sum(0)[codes] - rows[own] * training[:, None]
        means: Array = (sums / (rows + PRIOR_ROWS)).astype(np.float32)
        return means

    def _totals(self, codes: Array, known: Supervision, weights: Array) -> tuple[Array, Array]:
        """Of the signals, (folds, levels, outputs), and of the weights, (folds, levels, 1)."""
        shape = known.folds.max() + 1, self.levels + 1
        bins = known.folds * shape[1] + codes
        centred = (s - weights @ s / weights.sum() for s in known.signals())
        sums = [np.bincount(bins, weights * s, shape[0] * shape[1]) for s in (*centred, 1)]
        totals = np.transpose(sums).reshape(*shape, -1)
        return totals[..., :-1], totals[..., -1:]


def _is_long(value: Any) -> bool:
    return not isinstance(value, str | tuple | None) and abs(value) >= LARGEST_EXACT
