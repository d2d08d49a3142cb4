"""A progress bar that appears only where a person is watching a long run."""

from __future__ import annotations

import sys
import time
from importlib.util import find_spec
from typing import Any

from cmlp._base.checks import flag, require

QUIET_SECONDS = 1.0


def _is_watched() -> bool:
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    return in_terminal or "ipykernel" in sys.modules


class Progress:
    """Use it within `contextlib.closing`, and call `update` after each `unit`."""

    def __init__(self, wanted: bool | None, total: int | None, unit: str) -> None:
        self._total, self._unit, self._done = total, unit, 0
        self._bar: Any = None
        self._due = time.monotonic() + QUIET_SECONDS if wanted is None else None
        if wanted is not None and flag("progress", wanted):
            self._open()

    def _open(self) -> None:
        tqdm = require("tqdm.auto", "progress").tqdm
        self._bar = tqdm(total=self._total, initial=self._done, unit=self._unit)

    def update(self, **shown: float) -> None:
        self._done += 1
        if self._bar is not None:
            self._bar.set_postfix(shown, refresh=False)
            self._bar.update()
        elif self._due is not None and time.monotonic() > self._due:
            self._due = None
            if _is_watched() and find_spec("tqdm"):
                self._open()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
