"""Splitting rows, as `fit` and the table estimators do."""

import numpy as np
import pytest

from cmlp._training.folds import deal, hold_out

RANDOM = np.random.default_rng(0)
CLASSES = RANDOM.permutation(np.repeat(range(4), [503, 90, 11, 2]))


@pytest.mark.parametrize("count", [0, 1, 61, 202, 605])
def test_each_class_gives_its_share_of_the_held_out_rows(count):
    held = hold_out(CLASSES, count, seed=0)
    assert held.sum() == count
    expected = np.bincount(CLASSES) * count / len(CLASSES)
    assert abs(np.bincount(CLASSES, held) - expected).max() < 1


def test_the_seed_decides_which_rows():
    first, again, other = (hold_out(CLASSES, 100, seed) for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first & other).sum() < 50


def test_a_group_stays_in_one_fold_and_the_folds_are_level():
    groups = 7 * RANDOM.geometric(0.03, len(CLASSES))
    folds = deal(CLASSES, RANDOM, groups) % 5
    assert len({*zip(groups, folds, strict=True)}) == len({*groups})
    assert np.ptp(np.bincount(folds)) <= np.bincount(groups).max()
