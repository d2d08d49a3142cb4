"""Read Fashion-MNIST: 70,000 grey 28 x 28 pictures of clothing, in ten classes.

The data set is by Zalando Research (Han Xiao, Kashif Rasul and Roland Vollgraf,
arXiv:1708.07747): https://github.com/zalandoresearch/fashion-mnist
"""

from __future__ import annotations

import gzip
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"


def load(folder: str | os.PathLike[str] | None = None) -> tuple[Bytes, Bytes, Bytes, Bytes]:
    """Return `x_train, y_train, x_test, y_test`: pixels as (n, 784) and labels as (n,).

    `folder` holds the four `*-ubyte.gz` files. It defaults to the environment variable
    FASHION_MNIST, or else to the folder of Debian's dataset-fashion-mnist package.
    """
    root = Path(folder or os.environ.get("FASHION_MNIST") or DEBIAN_FOLDER)
    return (*_read_split(root, "train"), *_read_split(root, "t10k"))


def _read_split(root: Path, split: str) -> tuple[Bytes, Bytes]:
    pixels = _read_idx(root / f"{split}-images-idx3-ubyte.gz")
    labels = _read_idx(root / f"{split}-labels-idx1-ubyte.gz")
    return pixels.reshape(len(labels), 28 * 28), labels


def _read_idx(path: Path) -> Bytes:
    """The values of an IDX file, which follow a 4-byte tag and 4 bytes for each dimension."""
    if not path.is_file():
        raise FileNotFoundError(
            f"Fashion-MNIST was not found: there is no {path}. Install Debian's "
            "dataset-fashion-mnist, or download the four .gz files from "
            "https://github.com/zalandoresearch/fashion-mnist and set FASHION_MNIST to "
            "their folder."
        )
    content = gzip.decompress(path.read_bytes())
    dimensions = content[3]
    return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).copy()
