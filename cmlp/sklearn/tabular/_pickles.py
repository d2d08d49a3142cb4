"""Brings what 0.2.0 pickled up to date. It names today's classes, with the attributes of then."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cmlp.sklearn.tabular import _values
from cmlp.sklearn.tabular._calendar import DAY, Cycle, DayOf
from cmlp.sklearn.tabular._columns import Reader
from cmlp.sklearn.tabular._encoding import HARD_LIMIT
from cmlp.sklearn.tabular._ensemble import GROWS_FROM, Ensemble, Head

PARTS = DayOf("Y"), DayOf("M"), DayOf("W"), Cycle(DAY)
READERS = {
    "number": partial(Reader, expected="numbers", parsers=(_values.number, _values.duration)),
    "date": partial(Reader, expected="dates", parsers=(_values.instant,)),
}


def migrated(state: dict[str, Any], is_classifier: bool) -> dict[str, Any]:
    if "cv" in state:
        return state
    state = {
        "cv": None,
        **({} if is_classifier else {"loss": "squared_error", "quantile": None}),
        **state,
    }
    if "_ensemble" not in state:
        return state
    _migrate_encoder(encoder := state["_encoder"])
    lines, gain, bias = len(encoder.mean_lines), state.pop("_trust", 1), state.pop("_offset", 0)
    state["_ensemble"] = _with_head(state["_ensemble"], lines, gain, bias)
    state["_rows_seen"] = GROWS_FROM  # It was not recorded.
    if is_classifier:
        state["_class_weights"] = _class_weights(state)
    else:
        state["_errors"]._ensemble = _with_head(state["_errors"]._ensemble, lines, 1, 0)
    return state


def _class_weights(state: dict[str, Any]) -> Any:
    given = state["class_weight"] if isinstance(state["class_weight"], dict) else {}
    return np.array([given.get(label, 1.0) for label in state["classes_"].tolist()])


def _with_head(ensemble: Ensemble, lines: int, gain: Any, bias: Any) -> Ensemble:
    zeros = np.zeros(ensemble.networks[0].sizes[-1])
    head = Head(zeros + gain, np.zeros((lines, len(zeros))), zeros + bias)
    return Ensemble(ensemble.networks, [head] * len(ensemble.networks))


def _migrate_encoder(encoder: Any) -> None:
    old = dict(vars(encoder))
    vars(encoder).clear()
    columns = {kind: places.tolist() for kind, places in old["_columns"].items()}
    encoder.names, encoder.words, encoder.muted = old["names"], {}, []
    encoder.readers = {c: READERS[kind](old["names"][c]) for kind in READERS for c in columns[kind]}
    instants = range(len(columns["number"]), len(encoder.readers))
    encoder.parts = [(place, part) for part in PARTS for place in instants]
    encoder.levels = dict(zip(columns["category"], old["_levels"], strict=True))
    for levels in old["_levels"]:
        levels.index_meanings()

    old["_numbers"].reach = HARD_LIMIT * old["_numbers"].spread
    encoder.lay_out(old["_numbers"], 0)
    encoder.plan["origin"] = old["_mean"]
    encoder.mean, encoder.mean_lines = np.zeros(encoder.width), np.zeros(encoder.numbers)
