"""Splits rows into folds that are alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from cmlp._base.types import Array


def deal(keys: Array, random: np.random.Generator, groups: Array | None = None) -> Array:
    """Each row's turn, from 0: in the order of `keys` (classes or targets), and else by chance.

    So `deal(...) % k` gives k folds that are alike. The rows of one of the `groups` share a
    turn, and groups go by size first.
    """
    if groups is None:
        return np.lexsort((random.random(len(keys)), keys)).argsort()
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.lexsort((random.random(len(sizes)), np.bincount(groups, keys), -sizes))
    turns: Array = order.argsort()[groups]
    return turns


def hold_out(keys: Array, count: int, seed: int) -> Array:
    """A mask of `count` rows, at even steps through the turns. A seed always gives the same."""
    turns = deal(keys, np.random.default_rng(seed))
    return np.asarray((turns * count + len(keys) // 2) % len(keys) < count)
