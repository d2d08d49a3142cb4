"""Which rows each network trains on, and which it is judged by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from cmlp._training.folds import deal
from cmlp.sklearn.tabular._table import Array

FEWEST_FOLDS = 5


class Split(NamedTuple):
    training: Array
    held_out: Array


@dataclass(frozen=True)
class Supervision:
    """What is known of the training rows, apart from their cells."""

    targets: Array  # (rows,) class indices, or (rows, outputs) scaled numbers.
    outputs: int
    weights: Array  # Their mean is 1.
    groups: Array | None
    folds: Array  # An input that is learned from the targets comes from a row's other folds.
    splits: list[Split]  # One for each network.

    @classmethod
    def of(
        cls,
        targets: Array,
        outputs: int,
        weights: Array,
        groups: Array | None,
        networks: int,
        rng: np.random.Generator,
        given: list[Split] | None = None,
    ) -> Supervision:
        """Each network is held out of one fold, unless the splits are `given`."""
        count, keys = max(networks, FEWEST_FOLDS), targets.reshape(len(targets), -1)[:, 0]
        divisible = groups is not None and np.ptp(groups) > 0
        folds = deal(keys, rng, groups if divisible else None) % count
        if given:
            for index, split in enumerate(given):
                folds[split.held_out] = count + index
            folds = np.unique(folds, return_inverse=True)[1]
        rows = np.arange(len(folds))
        masks = [folds == fold for fold in range(min(folds.max() + 1, networks))]
        splits = given or [Split(rows if m.all() else rows[~m], rows[m]) for m in masks]
        splits = [splits[index % len(splits)] for index in range(max(networks, len(splits)))]
        return cls(targets, outputs, weights, groups, folds, splits)

    @property
    def effective_rows(self) -> float:
        """So many rows of equal weight would give as sure a mean."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def evened(self) -> Supervision:
        """With one weight for all rows or, for classes, for each class. Its total stays."""
        labels = self.targets if self.targets.ndim == 1 else np.zeros(len(self.weights), np.intp)
        means = np.bincount(labels, self.weights) / np.bincount(labels).clip(1)
        return replace(self, weights=means[labels])

    def signals(self) -> Iterator[Array]:
        """Each target, or each class's indicator, with mean 0 and variance 1."""
        for output in range(self.outputs):
            values = self.targets[:, output] if self.targets.ndim == 2 else self.targets == output
            values = values - self.weights @ values / len(values)
            yield values / (np.sqrt(self.weights @ values**2 / len(values)) or 1)


def splits_of(cv: Any, X: Any, y: Array, groups: Any, kept: Array, classes: bool) -> list[Split]:
    """A scikit-learn splitter's splits of all the rows, as places among the `kept` ones."""
    if groups is not None and isinstance(cv, int | np.integer):
        cv = GroupKFold(cv)
    places, splits = np.where(kept, kept.cumsum() - 1, -1), []
    for sides in check_cv(cv, y, classifier=classes).split(X, y, groups):
        split = Split(*(rows[rows >= 0] for rows in (places[side] for side in sides)))
        if np.intersect1d(*(split if groups is None else map(groups[kept].take, split))).size:
            shared = "row" if groups is None else "group"
            raise ValueError(f"expected no {shared} on both sides of a split; got one from {cv!r}")
        if len(split.training) and len(split.held_out):
            splits.append(split)
    if not splits:
        raise ValueError(f"expected a split with rows on both sides; got none from {cv!r}")
    return splits
