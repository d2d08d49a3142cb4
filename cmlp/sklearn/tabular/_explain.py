"""Each column's part of a row's scores, by integrated gradients (arXiv:1703.01365)."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from cmlp.sklearn.tabular._encoding import Encoded, Encoder
from cmlp.sklearn.tabular._ensemble import Ensemble
from cmlp.sklearn.tabular._table import Array

STEPS = (np.arange(16) + 0.5) / 16  # Along the way from the mean training row to the row itself.


def baseline(encoder: Encoder, ensemble: Ensemble) -> Array:
    """The scores of the mean training row, (1, outputs)."""
    return ensemble.scores(Encoded(encoder.mean[None], encoder.mean_lines[None]))


def parts_of_scores(encoder: Encoder, ensemble: Ensemble, rows: Encoded) -> Array:
    """(rows, columns, outputs). They add up to the scores less the baseline's."""
    gains, slopes, _ = ensemble.head
    of_inputs, of_lines = (
        _membership(encoder.plan, encoder),
        _membership(encoder.line_plan, encoder),
    )
    way = rows.inputs - encoder.mean
    parts = np.empty((len(rows.inputs), len(encoder.names), len(gains)))
    for output, gain in enumerate(gains):
        gradient = sum(
            network.input_gradient(encoder.mean + step * way, output)
            for network in ensemble.networks
            for step in STEPS
        )
        curved = gain * way * gradient / (len(STEPS) * len(ensemble.networks))
        straight = (rows.lines - encoder.mean_lines) * slopes[:, output]
        parts[..., output] = curved @ of_inputs + straight @ of_lines
    return adding_up_to(parts, ensemble.scores(rows) - baseline(encoder, ensemble))


def adding_up_to(parts: Array, totals: Array) -> Array:
    """What the steps miss of `totals`, (rows, outputs), is shared out by the parts' sizes."""
    sizes = abs(parts).sum(1, keepdims=True)
    missed = totals[:, None] - parts.sum(1, keepdims=True)
    mended: Array = parts + missed * abs(parts) / np.where(sizes, sizes, 1)
    return mended


def _membership(plan: Array, encoder: Encoder) -> csr_array:
    owners = np.take(encoder.owners, plan["source"])
    places = np.arange(len(owners)), owners
    return csr_array((np.ones(len(owners)), places), (len(owners), len(encoder.names)))
