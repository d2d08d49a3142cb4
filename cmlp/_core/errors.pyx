"""Raises the exception for a status. C's message says what was `expected`; this adds what came."""

from cmlp._core.views cimport is_event
from cmlp.libcmlp cimport *

import os
import reprlib

import numpy as np

from cmlp._base.checks import DivergenceError
from cmlp._base.frames import names_of
from cmlp._core.config import SCALES, optimizer_types

# The settings that each status complains of. Any other is about the sizes.
cdef dict CULPRITS = {
    CMLP_BAD_ACTIVATION: "activations", CMLP_BAD_LOSS: "loss",
    CMLP_UNSUITED_LOSS: "loss activations", CMLP_BAD_RATE: "learning_rate",
    CMLP_BAD_MOMENTUM: "momentum nesterov", CMLP_BAD_ADAM: "beta1 beta2 epsilon",
    CMLP_BAD_DECAY: "weight_decay", CMLP_BAD_DROPOUT: "dropout", CMLP_BAD_CLIP: "clip_norm",
    CMLP_BAD_REPLAY: "replay replay_window", CMLP_BAD_LOSS_PARAMETERS: "loss_parameters sizes",
    CMLP_BAD_SCALE_TARGETS: "activations", CMLP_BAD_SCALE_WINDOW: "scale_window scale",
    CMLP_BAD_EXTENSION: "extensions dtype", CMLP_BAD_DTYPE: "dtype precision",
    CMLP_BAD_KALMAN: "memory delay", CMLP_UNSUITED_KALMAN: "loss sizes weight_decay clip_norm",
}


cdef int fail(cmlp_status status, str expected, object got) except -1:
    if status == CMLP_INTERRUPTED:
        return -1  # the signal's handler has set the exception
    if status == CMLP_OUT_OF_MEMORY:
        raise MemoryError
    raise ValueError(expected if got is None else f"{expected}; got {got}")


cdef int fail_on_settings(cmlp_status status, str expected, dict settings) except -1:
    if status == CMLP_BAD_ISA:
        fail(status, expected, repr(os.environ.get("CMLP_ISA")))
    names = CULPRITS.get(status, "sizes").split()
    if status == CMLP_BAD_OPTIMIZER:
        names = ["optimizer", *optimizer_types(settings["optimizer"])]
    got = ", ".join([f"{name}={reprlib.repr(settings.get(name))}" for name in names])
    return fail(status, expected, got)


cdef int fail_on_file(cmlp_status status, str expected, int cause, object path,
                      const char *missing) except -1:
    """`cause` is errno, and `path` is None for a model in memory."""
    if status == CMLP_IO_ERROR:
        raise OSError(cause, os.strerror(cause), path)
    if status == CMLP_MISSING_EXTENSION:
        name = missing.decode(errors="replace")
        raise ValueError(
            f"{expected}: pass the Activation, Layer, Loss or Optimizer named {name!r}, "
            "as in cmlp.load(path, extensions=[...])"
        )
    if status >= CMLP_NOT_A_MODEL and path is not None:
        raise ValueError(f"{path!r}: {expected}")
    return fail(status, expected, None)


cdef int fail_on_derivative(cmlp_status status, str expected, object extension,
                            cmlp_finding found) except -1:
    is_layer = "forward" in extension._addresses
    noun = "parameter" if found.is_parameter else "input" if is_layer else "unit"
    where = f"row {found.row}" if is_layer else f"{found.at:.4g}"
    wanted = {
        CMLP_WRONG_DERIVATIVE:
            f"have a derivative of {found.measured:.4g} at {found.at:.4g} (row {found.row}, {noun} "
            f"{found.column}), as finite differences give; got {found.claimed:.4g}",
        CMLP_COUPLED_UNITS:
            f"treat each unit alone; unit {found.other} changed with unit {found.column}. For "
            "units that depend on each other, make a cmlp.Layer",
        CMLP_RESULT_NOT_FINITE:
            f"write finite numbers; it did not at {where}. If it is not defined there, pass points "
            "of your own",
        CMLP_WROTE_TOO_MUCH: f"write n numbers of {extension.dtype}; it wrote more",
        CMLP_GRADIENT_OVERWRITTEN: "add to `gradient`, with +=; it overwrites it",
    }.get(status)
    return fail(status, f"expected {extension!r} to {wanted}" if wanted else expected, None)


cdef int fail_on_data(cmlp_status status, str expected, const cmlp_config *config, cmlp_fault fault,
                      size_t rows, tuple given, tuple names) except -1:
    """`given` is x, y and sample_weight, or as many as the call has. `names` are x's columns'."""
    cdef size_t inputs = config.inputs, outputs = config.layers[config.layer_count - 1].units
    if status == CMLP_DIVERGED or status == CMLP_OVERFLOW:
        raise DivergenceError(f"at row {fault.row}, {expected}", fault.row)
    if given and CMLP_X_SHAPE <= status <= CMLP_WEIGHT_SHAPE:
        if status == CMLP_X_SHAPE and config.height:
            raise ValueError(image_error(config, given[0]))
        raise ValueError(shape_error(status, expected, inputs, outputs, rows, given))
    if status == CMLP_BAD_SPARSE and given and is_event(given[0]):
        raise ValueError(
            f"expected input indices from 0 to {inputs - 1}; got {fault.value:.0f}. "
            "To add inputs, see Network.grow"
        )
    got = f"{fault.value:.9g} in row {fault.row}"
    if status == CMLP_SPARSE_SHIFT:
        got = f"scale={SCALES[config.scale]!r}"
    elif status == CMLP_NO_ROWS:
        got = "none"
    elif status == CMLP_BAD_SPARSE:
        got += f", for {inputs} inputs"
    elif status == CMLP_BAD_CLASS:
        got += f", for {outputs} classes"
    elif status == CMLP_BAD_DISTRIBUTION:
        got = f"a sum of {got}"
    elif status > CMLP_BAD_SPARSE:
        if status != CMLP_X_NOT_FINITE:
            culprit = 2 if status in (CMLP_WEIGHT_NOT_FINITE, CMLP_NEGATIVE_WEIGHT) else 1
            names = names_of(given[culprit]) if culprit < len(given) else ()
        column = names[fault.column] if fault.column < <size_t>len(names) else fault.column
        got += f", column {column!r}"
    else:
        got = None
    return fail(status, expected, got)


cdef str counted(size_t count, str noun):
    return f"{count} {noun}{'s' * (count != 1)}"


cdef str image_error(const cmlp_config *config, object x):
    cdef size_t channels = config.inputs // (config.height * config.width)
    image, got = (config.height, config.width, channels), np.shape(x)
    is_channels_first = got[-3:] == (channels, config.height, config.width)
    return (
        f"expected x to be one or more images of shape {image[:2 + (channels > 1)]}, or flat rows "
        f"of {config.inputs}; got {got}"
        + ". Channels come last: use np.moveaxis(x, -3, -1)" * is_channels_first
    )


cdef str shape_error(cmlp_status status, str expected, size_t inputs, size_t outputs, size_t rows,
                     tuple given):
    shapes = [(inputs,) if is_event(values) else np.shape(values) for values in given]
    if status != CMLP_X_SHAPE:
        name, shape = ("y", shapes[1]) if status == CMLP_Y_SHAPE else ("sample_weight", shapes[2])
        return (
            f"{expected}; got {name} of shape {shape}, for x of shape {shapes[0]} "
            f"({counted(rows, 'sample')}) and {counted(outputs, 'output')}"
        )
    remedy = ""
    if len(shapes[0]) == 1 and inputs == 1:
        remedy = ". A 1-D x is one sample: for many, use x.reshape(-1, 1)"
    elif len(shapes[0]) > 2:
        remedy = ". Flatten each sample, as in x.reshape(len(x), -1)"
    return f"expected x of shape ({inputs},) or (rows, {inputs}); got {shapes[0]}{remedy}"
