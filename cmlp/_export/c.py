"""Writes a snapshot as one C99 file that needs only standard headers, and a header for it."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from cmlp._export.c_integers import IntegerSource
from cmlp._export.c_source import BANNER, Source
from cmlp._export.files import is_special, replace_files
from cmlp._export.snapshot import Snapshot

if TYPE_CHECKING:
    from cmlp._base.types import Data

KEYWORDS = (
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|"
    "inline|int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|typedef|"
    "union|unsigned|void|volatile|while|_Bool|_Complex|_Imaginary"
)


def export_c(snapshot: Snapshot, path: str, name: str, quantize: Data | None = None) -> None:
    """Write the file and its header, or raise and leave both as they were."""
    if not isinstance(name, str):
        raise TypeError(f"expected name to be a string; got {name!r}")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or re.fullmatch(KEYWORDS, name):
        raise ValueError(f"expected name to be a C identifier, such as 'model'; got {name!r}")
    source = Source(snapshot, name) if quantize is None else IntegerSource(snapshot, name, quantize)
    target = Path(path)
    files = {target: source.text().encode()}
    if not target.suffix.startswith(".h") and not is_special(target):
        header = target.with_suffix(".h")
        if not header.exists() or header.read_bytes().startswith(BANNER.encode()):
            files[header] = source.header().encode()
        else:
            warnings.warn(f"{header} is not cmlp's, so no header was written", stacklevel=3)
    replace_files(files)
