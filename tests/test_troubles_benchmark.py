"""The generator of troubled streams measures what it says."""

import sys
from pathlib import Path

import numpy as np
import pytest

from cmlp import SGD


@pytest.fixture
def troubles(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path(__file__).parents[1])])
    from benchmarks import troubles

    return troubles


def test_the_targets_of_sound_rows_scatter_around_the_truth(troubles):
    for seed in range(3 * len(troubles.TROUBLES)):
        problem = troubles.draw(seed)
        noise = (problem.y - problem.truth)[problem.is_sound, 0]
        assert abs(noise.mean()) < 5 * noise.std() / np.sqrt(len(noise)), str(problem)
        assert np.isfinite(problem.x[problem.is_sound]).all()
        assert problem.error(problem.truth) == 0 < problem.error(problem.y)
        np.testing.assert_array_equal(problem.x, troubles.draw(seed).x)


def test_a_network_that_does_not_learn_is_found_out(troubles):
    idle = [troubles.compare(seed, optimizer=SGD(0.0)) for seed in range(6)]
    share, mean = troubles.summarise(idle)
    assert share > 0.8
    assert mean > 10


def test_the_defaults_do_little_harm(troubles):
    share, mean = troubles.summarise([troubles.compare(seed) for seed in range(40)])
    assert share <= 0.1
    assert mean < 1
