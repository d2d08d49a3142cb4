"""A progress bar that appears only where a person is watching a long run."""

from __future__ import annotations

import sys
import time
from importlib.util import find_spec
from typing import Any

from cmlp._base.checks import flag, require
from cmlp._training.history import History

QUIET_SECONDS = 1.0


def _is_watched() -> bool:
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    return in_terminal or "ipykernel" in sys.modules


class Progress:
    def __init__(self, wanted: bool | None, epochs: int | None) -> None:
        self._epochs = epochs
        self._bar: Any = None
        self._due = time.monotonic() + QUIET_SECONDS if wanted is None else None
        if wanted is not None and flag("progress", wanted):
            self._open(0)

    def _open(self, done: int) -> None:
        self._bar = require("tqdm.auto", "progress").tqdm(
            total=self._epochs, initial=done, unit="epoch"
        )

    def update(self, history: History) -> None:
        if self._bar is not None:
            losses = {name: values[-1] for name, values in history._curves().items()}
            self._bar.set_postfix(losses, refresh=False)
            self._bar.update()
        elif self._due is not None and time.monotonic() > self._due:
            self._due = None
            if _is_watched() and find_spec("tqdm"):
                self._open(len(history.loss))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
