# cython: language_level=3, auto_pickle=False, embedsignature=False, binding=False
"""The calls that take data: arrays in, a status out. `Network` is built on `Core`."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.number cimport PyNumber_AsSsize_t
from cpython.pystate cimport PyThreadState
from libc.errno cimport errno
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memset

from cmlp.libcmlp cimport *

import os
import reprlib
from time import sleep

import numpy as np

from cmlp._arrays import as_real_array, as_sparse_rows, is_sparse, shape_of
from cmlp._checks import DivergenceError, batch_rows

cnp.import_array()

include "_views.pxi"
include "_turns.pxi"
include "_errors.pxi"
include "_config.pxi"
include "_model.pxi"
include "_api.pxi"

cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *)

# A shorter call keeps the GIL: winning it back from a busy thread would take far longer.
cdef double LONG_CALL = 2 ** 18  # multiply-adds


@cython.final
cdef class Dataset:
    """Checked data, ready for many epochs. `rows` counts those in use."""

    cdef Samples view
    cdef object given, owners
    cdef readonly size_t rows

    def select(self, rows):
        """The same data, limited to these row numbers."""
        cdef Dataset part = Dataset()
        cdef cnp.ndarray subset = np.ascontiguousarray(rows, np.int64)
        part.view, part.given, part.owners = self.view, self.given, (self, subset)
        part.view.data.subset = <int64_t *>cnp.PyArray_DATA(subset)
        part.rows = part.view.data.subset_size = len(subset)
        return part


cdef class Core(Model):
    cdef inline PyThreadState *release_gil_for(self, size_t rows) noexcept:
        cdef const cmlp_config *config = cmlp_get_config(self.network)
        cdef double cost = 1024 + <double>config.inputs * config.layers[0].units
        cdef size_t i
        for i in range(1, config.layer_count):
            cost += <double>config.layers[i - 1].units * config.layers[i].units
        return PyEval_SaveThread() if rows * cost >= LONG_CALL else NULL

    cdef inline int conclude(self, PyThreadState *released, cmlp_status status, Turn turn,
                             const cmlp_data *data, tuple given) except -1:
        if released:
            PyEval_RestoreThread(released)
        return raise_for_data(status, self.network, turn, data, given) if status else 0

    cdef inline double train(self, x, y, weights, size_t batch_size, out) except? -1:
        cdef Samples view
        cdef double loss
        cdef void *predictions = NULL
        cdef const cmlp_config *config
        cdef PyThreadState *released
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(True)
        try:
            config = cmlp_get_config(self.network)
            owners = view_samples(x, y, weights, config.inputs, &view)
            if out is not None and view.data.x.columns == config.inputs:
                predictions = writable(
                    out, view.data.x.rows, config.layers[config.layer_count - 1].units,
                    view.is_sample, config.dtype, owners,
                )
            given = x, y, weights
            released = self.release_gil_for(view.data.x.rows)
            status = cmlp_train(
                self.network, turn.workspace, &view.data, batch_size, predictions, &loss
            )
            self.conclude(released, status, turn, &view.data, given)
            return loss
        finally:
            self.turns.end(turn)

    def step(self, x, y, *, sample_weight=None, out=None):
        """step($self, x, y, *, sample_weight=None, out=None)\n--\n
        Make one update, and return the loss of its training pass.

        `x` is one sample (1-D, or a sparse `{index: value}`) or one mini-batch (2-D). `out`
        receives what `predict(x)` would have given just before.
        """
        return self.train(x, y, sample_weight, <size_t>-1, out)

    def partial_fit(self, X, y, *, batch_size=1, sample_weight=None, out=None):
        """partial_fit($self, X, y, *, batch_size=1, sample_weight=None, out=None)\n--\n
        Make one pass over the rows in order, and return the mean loss.

        The same as calling `step` on each batch, but looped in C.
        """
        cdef bint plain = type(batch_size) is int and 0 < batch_size < 2 ** 30
        return self.train(X, y, sample_weight, batch_size if plain else batch_rows(batch_size), out)

    cdef inline object infer(self, x, Py_ssize_t depth, Py_ssize_t output, out):
        """The activations at `depth` (-1: the outputs) or, if `output` >= 0, its gradient."""
        cdef cmlp_data data
        cdef bint is_sample
        cdef size_t columns
        cdef void *result = NULL
        cdef const cmlp_config *config
        cdef PyThreadState *released
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(False)
        try:
            config = cmlp_get_config(self.network)
            owner = view_inputs(x, config.inputs, &data.x, &is_sample)
            given = (x,)
            if data.x.columns != config.inputs:
                raise_for_data(CMLP_X_SHAPE, self.network, turn, &data, given)
            if not 0 <= depth <= <Py_ssize_t>config.layer_count:
                depth = config.layer_count
            columns = config.layers[depth - 1].units if depth and output < 0 else config.inputs
            if out is None:
                out = new_result(data.x.rows, columns, is_sample, config.dtype)
                result = cnp.PyArray_DATA(<cnp.ndarray>out)
            else:
                result = writable(out, data.x.rows, columns, is_sample, config.dtype, (owner,))
            released = self.release_gil_for(data.x.rows)
            if output < 0:
                status = cmlp_transform(self.network, turn.workspace, &data.x, depth, result)
            else:
                status = cmlp_input_gradient(self.network, turn.workspace, &data.x, output, result)
            self.conclude(released, status, turn, &data, given)
            return out
        finally:
            self.turns.end(turn)

    def predict(self, X, *, out=None):
        """predict($self, X, *, out=None)\n--\n
        The output activations: `(outputs,)` for one sample, `(rows, outputs)` for many.
        """
        return self.infer(X, -1, -1, out)

    def _transform(self, X, size_t depth):
        return self.infer(X, depth, -1, None)

    def _input_gradient(self, X, size_t output):
        return self.infer(X, -1, output, None)

    def _dataset(self, X, y, sample_weight, bint for_training):
        """Views the data. For training, it is checked here, once for all the epochs."""
        cdef Dataset dataset = Dataset()
        cdef cmlp_data *data = &dataset.view.data
        cdef PyThreadState *released
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(False)
        try:
            dataset.given = X, y, sample_weight
            dataset.owners = view_samples(
                X, y, sample_weight, cmlp_get_config(self.network).inputs, &dataset.view
            )
            dataset.rows = data.x.rows
            if for_training:
                released = self.release_gil_for(dataset.rows)
                status = cmlp_check(self.network, turn.workspace, data)
                self.conclude(released, status, turn, data, dataset.given)
                data.checked = True
            return dataset
        finally:
            self.turns.end(turn)

    def _evaluate(self, Dataset dataset not None, bint with_gradient):
        """The loss, and its flat gradient or None."""
        cdef double loss
        cdef void *memory
        cdef PyThreadState *released
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(False)
        try:
            gradient = self.new_flat() if with_gradient else None
            memory = cnp.PyArray_DATA(gradient) if with_gradient else NULL
            released = self.release_gil_for(dataset.rows)
            status = cmlp_evaluate(self.network, turn.workspace, &dataset.view.data, &loss, memory)
            self.conclude(released, status, turn, &dataset.view.data, dataset.given)
            return loss, gradient
        finally:
            self.turns.end(turn)

    def _fit_epoch(self, Dataset dataset not None, size_t batch_size, bint shuffle):
        cdef double loss
        cdef PyThreadState *released
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(True)
        try:
            released = self.release_gil_for(dataset.rows)
            status = cmlp_fit_epoch(
                self.network, turn.workspace, &dataset.view.data, batch_size, shuffle, &loss
            )
            self.conclude(released, status, turn, &dataset.view.data, dataset.given)
            return loss
        finally:
            self.turns.end(turn)

    def _fit_input_scaler(self, X):
        """Checks X, fills the inputs' scaler if it is empty, and returns the number of rows."""
        cdef cmlp_data data
        cdef bint is_sample
        cdef PyThreadState *released
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(True)
        try:
            memset(&data, 0, sizeof(data))
            _owner = view_inputs(X, cmlp_get_config(self.network).inputs, &data.x, &is_sample)
            given = (X,)
            released = self.release_gil_for(data.x.rows)
            status = cmlp_fit_scalers(self.network, turn.workspace, &data)
            self.conclude(released, status, turn, &data, given)
            return data.x.rows
        finally:
            self.turns.end(turn)
