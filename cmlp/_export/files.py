"""Writes files so that a failure leaves the old ones whole."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Each is written beside its place, and none takes that place until all are on the disk."""
    with ExitStack() as cleanup:
        drafts = {}
        for path, content in contents.items():
            if is_special(path):
                path.write_bytes(content)
                continue
            target = path.resolve()  # so that a link stays a link
            draft = drafts[target] = target.with_name(f".cmlp-{os.urandom(8).hex()}")
            cleanup.callback(draft.unlink, missing_ok=True)
            try:
                _write(draft, content)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
            if target.exists():
                shutil.copymode(target, draft)
        for target, draft in drafts.items():
            draft.replace(target)


def is_special(path: Path) -> bool:
    """A pipe or a device can be written to, but not replaced."""
    return path.exists() and not path.is_file()


def _write(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
