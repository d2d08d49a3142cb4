"""Reads and edits models by following the tables of docs/format.md, and nothing else."""

import re
import zlib
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PAGE = (Path(__file__).parents[2] / "docs" / "format.md").read_text()
SECTIONS = dict(part.split("\n", 1) for part in PAGE.split("\n## ")[1:])
TYPES = {"u32": "<u4", "u64": "<u8", "f64": "<f8", "name": "S32"}


def fields_of(section):
    """Each field's name, type and shape, where an axis is a sum of numbers and earlier fields."""
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)(?:\[(.*?)\])?` \|", SECTIONS[section], re.MULTILINE)
    return [(name, kind, shape.split(", ") if shape else []) for name, kind, shape in rows]


class ModelFile:
    """Every field is an array that views `content`, so assigning into it edits the model."""

    def __init__(self, content):
        self.content, self.position = bytearray(content), 0
        self.header, self.settings = self._read("Header"), self._read("Settings")
        settings = vars(self.settings)
        self.real = ["<f4", "<f8"][settings["dtype"]]
        self.described = [self._read("Layer settings") for _ in range(settings["layers"])]
        self.progress = self._read("Progress")
        sizes = self.sizes = [int(settings["inputs"]), *(int(d.units) for d in self.described)]
        self.layers = [
            self._read("Layer state", fan_in=fan_in, units=units, **settings)
            for fan_in, units in pairwise(sizes)
        ]
        steps = self.progress.backlog
        self.backlog = self._read("Backlog", backlog=steps, first_units=sizes[1], **settings)
        self.scaler, self.target_scaler = (
            self._read("Scaler", columns=columns) if settings[setting] else None
            for setting, columns in (("scale", sizes[0]), ("scale_targets", sizes[-1]))
        )
        self.checksum = self._read("Checksum")

    def _read(self, section, **known):
        start, values = self.position, {}
        for name, kind, axes in fields_of(section):
            shape = [sum(int(known.get(term, term)) for term in axis.split(" + ")) for axis in axes]
            dtype = self.real if kind == "real" else TYPES[kind]
            values[name] = np.ndarray(shape, dtype, self.content, self.position)
            self.position += values[name].nbytes
        if stated := re.match(r"\s*(\d+) bytes", SECTIONS[section]):
            assert self.position - start == int(stated[1])
        return SimpleNamespace(**values)

    def sealed(self):
        """The bytes, with the checksum made valid."""
        self.checksum.crc[...] = zlib.crc32(self.content[:-4])
        return bytes(self.content)

    def current_rows(self, index):
        """A layer's parameters and first slot, once each row has taken the steps that it missed."""
        layer, settings = self.layers[index], self.settings
        w = layer.values[0].astype(float)
        v = layer.values[1].astype(float) if settings.slots else np.zeros_like(w)
        for step in range(layer.clock):
            g = settings.weight_decay * w
            if index == 0 and self.progress.backlog:
                g[1:] += np.outer(self.backlog.x[step], self.backlog.delta[step])
            behind = np.append(False, layer.stamps <= step)
            v[behind] = (settings.momentum * v + g)[behind]
            direction = g + settings.momentum * v if settings.nesterov else v
            w[behind] -= self.progress.rate_in_use * direction[behind]
        return w, v


def shift_and_spread(scaler, kind):
    low, high, mean = scaler.minimum, scaler.maximum, scaler.mean
    farthest = np.maximum(high - mean, mean - low)
    shift, spread = {
        1: (low, high - low),
        2: (0, np.maximum(high, -low)),
        3: (mean, np.maximum(np.sqrt(scaler.variance), farthest / 16)),
    }[int(kind)]
    return shift, np.where(spread > 1e-30, spread, 1)
