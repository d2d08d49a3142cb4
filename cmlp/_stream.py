"""Opens the River estimators that 0.1.0 pickled, which name this module.

Their stream kept the recent samples and the features' means itself. Both now belong to the network.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cmlp._core import stream
from cmlp._network import Network


class Stream:
    """What the pickle held. A sample is its target, its weight, then (column, value) pairs."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.columns, _, self.means, self.flags, self.imputes, _, _, self.network = state[:8]
        _, recent, self.replay, _, _, seen, _, self.window = state[8:16]
        oldest = seen % len(recent) if recent else 0
        self.recent = recent[oldest:] + recent[:oldest]

    def migrate(self, scale: str | None, max_features: int) -> stream.Stream:
        """A stream that predicts the same, and keeps the same samples for replay."""
        measurements = list(self.columns.values()) if self.imputes else []
        roles = dict.fromkeys(self.columns.values(), stream.COUNT)
        roles |= {column: k for k, column in enumerate(measurements)}
        migrated = stream.Stream(scale, max_features)
        migrated.__setstate__(
            {
                "scale": scale,
                "max_features": max_features,
                "network": self.network and self._new_network(measurements),
                "numbers": self.columns,
                "roles": [roles.get(column, stream.FLAG) for column in range(len(self.means))],
                "measurements": measurements,
                "flags": [self.flags[column] for column in measurements],
            }
        )
        return migrated

    def _new_network(self, measurements: list[int]) -> Network:
        """Learning the recent samples keeps them, and gives the optimizer its state back."""
        old: Network = self.network
        changes = {
            "missing": True,
            "replay": self.replay,
            "replay_window": self.window if self.replay else None,
            "scale_window": old.settings["scale_window"] and self.window,
        }
        new = Network(old.sizes, **(old.settings | changes))
        new.copy_from(old)
        for sample in self.recent:
            new.step(self._row(sample, measurements), sample[0], sample_weight=sample[1])
        new.copy_from(old)
        self._keep_imputed_means(new, measurements)
        return new

    def _row(self, sample: Any, measurements: list[int]) -> Any:
        row = np.zeros(len(self.means))
        row[measurements] = np.nan
        for column, value in zip(map(int, sample[2::2]), sample[3::2], strict=True):
            row[column] = value
            if self.flags[column] != stream.NO_FLAG:
                row[self.flags[column]] = 1
        return row

    def _keep_imputed_means(self, network: Network, measurements: list[int]) -> None:
        """An unknown value is now the scaler's mean. Its flag makes up for the difference."""
        scaler = network.scaler
        if scaler is None:
            return
        (weights, *later_weights), (biases, *later_biases) = network.weights, network.biases
        weights, biases = weights.copy(), biases.copy()
        for column in measurements:
            flag = self.flags[column]
            if flag != stream.NO_FLAG:
                gap = (self.means[column] - scaler.mean[column]) * scaler.factor[column]
                weights[:, flag] -= gap * weights[:, column] / scaler.factor[flag]
                biases += gap * weights[:, column] * (1 - scaler.shift[flag])
        network.weights, network.biases = [weights, *later_weights], [biases, *later_biases]


def __pyx_unpickle_Stream(kind: type[Stream], checksum: int, state: None) -> Stream:
    return kind()
