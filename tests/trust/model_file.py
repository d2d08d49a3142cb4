"""Reads and edits models by following the tables of docs/format.md, and nothing else."""

import math
import re
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PAGE = (Path(__file__).parents[2] / "docs" / "format.md").read_text()
PARTS = dict(
    part.replace("`", "", 2 * part.startswith("`")).split("\n", 1)
    for part in PAGE.split("\n## ")[1:]
)
TYPES = {"u32": "<u4", "u64": "<u8", "f64": "<f8", "name": "S32", "tag": "S8"}
ACTIVATIONS = {b"linear": lambda a: a, b"relu": lambda a: np.maximum(a, 0), b"tanh": np.tanh}


def fields_of(part, table):
    """Each field's name, type and shape, where an axis is a sum of numbers and known sizes."""
    text = PARTS[part].split("| Field | Type |")[1 + table]
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)(?:\[(.*?)\])?` \|", text, re.MULTILINE)
    return [(name, kind, shape.split(", ") if shape else []) for name, kind, shape in rows]


def plan(layer, shape):
    """The shape of a layer's outputs, and the sizes of its parameters."""
    units, kernel = int(layer.units), layer.kernel.tolist()
    if layer.kind == b"dense":
        return (1, 1, units), {"fan_in": math.prod(shape), "units": units}
    if layer.kind.item().endswith(b"_pool"):
        return (shape[0] // kernel[0], shape[1] // kernel[1], shape[2]), {"fan_in": 0, "units": 0}
    sides = [
        n if layer.same_padding else (n - k) // max(stride, 1) + 1
        for n, k, stride in zip(shape, kernel, layer.stride.tolist(), strict=False)
    ]
    return (*sides, units), {"fan_in": math.prod(kernel) * shape[2], "units": units}


class ModelFile:
    """Every field is an array that views `content`, so assigning into it edits the model."""

    def __init__(self, content):
        self.content, self.position, self.spans = bytearray(content), 0, {}
        self.header = self._read("Header")
        while self.position < len(content) - 4:
            section = self._read("Sections")
            start, self.position = self.position, self.position + int(section.length)
            self.spans[section.tag.item().decode().strip()] = start, self.position
        self.checksum = self._read("Checksum")
        assert self.position == len(content)

        self.settings = self._section("SETTINGS", self._read_settings)
        self.real = ["<f4", "<f8"][self.settings.dtype]
        self.tuning = self._section("TUNING", lambda: self._read("TUNING", **vars(self.settings)))
        self.layers = self._section("LAYERS", self._read_layers)
        self._section("WEIGHTS", self._read_weights)
        self.scaler, self.target_scaler = self._section("SCALERS", self._read_scalers)
        self.progress = self._section("state", self._read_state)
        self.names = bytes(self.content[slice(*self.spans["names"])])

    def _section(self, tag, read):
        self.position, end = self.spans[tag]
        result = read()
        assert self.position == end
        return result

    def _read(self, part, table=0, into=None, **known):
        start, fields = self.position, SimpleNamespace() if into is None else into
        for name, kind, axes in fields_of(part, table):
            shape = [sum(int(known.get(term, term)) for term in axis.split(" + ")) for axis in axes]
            dtype = self.real if kind == "real" else TYPES[kind]
            setattr(fields, name, np.ndarray(shape, dtype, self.content, self.position))
            self.position += getattr(fields, name).nbytes
        if stated := re.match(r"\s*(\d+) bytes", PARTS[part]):
            assert self.position - start == int(stated[1])
        return fields

    def _read_settings(self):
        settings = self._read("SETTINGS")
        settings.adaptive = 0
        settings.is_kalman = settings.optimizer.item().startswith(b"kalman\0")
        table = 1 if settings.optimizer == b"sgd" else 3 if settings.is_kalman else 2
        return self._read("SETTINGS", table, settings)

    def _read_layers(self):
        height, width = max(int(self.settings.height), 1), max(int(self.settings.width), 1)
        shape = self.shape = height, width, int(self.settings.inputs) // (height * width)
        layers = [self._read("LAYERS") for _ in range(self.settings.layers)]
        for layer in layers:
            shape, layer.sizes = plan(layer, shape)
        return layers

    def _read_weights(self):
        for layer in self.layers:
            self._read("WEIGHTS", into=layer, **layer.sizes)

    def _read_scalers(self):
        scalers = []
        for _ in range(2):
            scalers.append(scaler := self._read("SCALERS"))
            if scaler.kind:
                self._read("SCALERS", 1, scaler)
                scaler.list = [self._read("SCALERS", 2) for _ in range(scaler.listed)]
        return scalers

    def _read_state(self):
        progress = self._read("state")
        for layer in self.layers:
            self._read("state", 1, layer)
            if layer.clock:
                self._read("state", 2, layer, backlog=layer.backlog, **layer.sizes)
            self._read("state", 3, layer, slots=self.settings.slots, **layer.sizes)
            outputs, inputs = layer.units if layer is self.layers[-1] else 0, layer.sizes["fan_in"]
            if self.settings.is_kalman:
                paired = inputs if inputs <= 128 else 0
                self._read("state", 6, layer, outputs=outputs, paired=paired, **layer.sizes)
            elif self.settings.optimizer != b"sgd" and layer.sizes["units"]:
                self._read("state", 4, layer)
            if self.settings.adaptive and layer.sizes["units"]:
                self._read("state", 5, layer, outputs=outputs, **layer.sizes)
        return progress

    def sealed(self):
        """The bytes, with the checksum made valid."""
        self.checksum.crc[...] = zlib.crc32(self.content[:-4])
        return bytes(self.content)

    def predict(self, x):
        shift, factor = scale_of(self.scaler, x.shape[1])
        z = ((x - shift) * factor).reshape(len(x), *self.shape)
        for layer in self.layers:
            z = ACTIVATIONS[layer.activation.item()](run_layer(layer, z))
        shift, factor = scale_of(self.target_scaler, z.shape[-1])
        return z[:, 0, 0] / factor + shift


def scale_of(scaler, columns):
    shift, factor = np.zeros(columns), np.ones(columns)
    for listed in scaler.list if scaler.kind else []:
        own = slice(int(listed.channel), None, int(scaler.channels))
        shift[own], factor[own] = listed.shift, listed.factor
    return shift, factor


def run_layer(layer, z):
    """On (rows, height, width, channels)."""
    if layer.kind == b"dense":
        return layer.biases + z.reshape(len(z), 1, 1, -1) @ layer.weights
    kernel = layer.kernel.tolist()
    down, across = np.maximum(layer.stride, 1).tolist() if layer.kind == b"conv" else kernel
    if layer.same_padding:
        z = np.pad(z, [(0, 0), *(((k - 1) // 2, k // 2) for k in kernel), (0, 0)])
    windows = np.moveaxis(sliding_window_view(z, kernel, (1, 2))[:, ::down, ::across], 3, -1)
    if layer.kind == b"conv":
        return layer.biases + windows.reshape(*windows.shape[:3], -1) @ layer.weights
    return (np.max if layer.kind == b"max_pool" else np.mean)(windows, axis=(3, 4))
