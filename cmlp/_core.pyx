# cython: language_level=3, auto_pickle=False, binding=False, autotestdict=False
"""The calls that take data: arrays in, a status out. `Network` is built on `Core`."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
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

from cmlp._arrays import as_real_array, as_sparse_rows, copy_into, is_sparse
from cmlp._checks import DivergenceError, batch_rows

cnp.import_array()

include "_views.pxi"
include "_turns.pxi"
include "_errors.pxi"
include "_config.pxi"
include "_model.pxi"
include "_api.pxi"

# A shorter call keeps the GIL: winning it back from a busy thread would take far longer.
cdef double LONG_CALL = 2 ** 18  # multiply-adds


@cython.final
cdef class Dataset:
    """Checked data, ready for many epochs. `rows` counts those in use."""

    cdef Samples view
    cdef tuple given, owners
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
    cdef inline void release_gil_for(self, Turn turn, size_t rows) noexcept:
        """Until `conclude`, no Python object may be touched."""
        cdef const cmlp_config *config = cmlp_get_config(self.network)
        cdef double cost = 1024 + <double>config.inputs * config.layers[0].units
        cdef size_t i
        for i in range(1, config.layer_count):
            cost += <double>config.layers[i - 1].units * config.layers[i].units
        turn.released = PyEval_SaveThread() if rows * cost >= LONG_CALL else NULL

    cdef inline int conclude(self, Turn turn, cmlp_status status, const cmlp_data *data,
                             tuple given) except -1:
        if turn.released:
            PyEval_RestoreThread(turn.released)
        return raise_for_data(status, self.network, turn, data, given) if status else 0

    cdef inline double train(self, x, y, weights, size_t batch_size, out) except? -1:
        cdef Samples view
        cdef double loss
        cdef void *predictions = NULL
        cdef const cmlp_config *config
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
            self.release_gil_for(turn, view.data.x.rows)
            status = cmlp_train(
                self.network, turn.workspace, &view.data, batch_size, predictions, &loss
            )
            self.conclude(turn, status, &view.data, given)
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
            self.release_gil_for(turn, data.x.rows)
            if output < 0:
                status = cmlp_transform(self.network, turn.workspace, &data.x, depth, result)
            else:
                status = cmlp_input_gradient(self.network, turn.workspace, &data.x, output, result)
            self.conclude(turn, status, &data, given)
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
        cdef Turn turn
        given = dataset.given = X, y, sample_weight
        with self.take_turn(False) as turn:
            dataset.owners = view_samples(
                X, y, sample_weight, cmlp_get_config(self.network).inputs, &dataset.view
            )
            dataset.rows = data.x.rows
            if for_training:
                self.release_gil_for(turn, dataset.rows)
                self.conclude(turn, cmlp_check(self.network, turn.workspace, data), data, given)
                data.checked = True
        return dataset

    def _evaluate(self, Dataset dataset not None, bint with_gradient):
        """The loss, and its flat gradient or None."""
        cdef const cmlp_data *data = &dataset.view.data
        cdef double loss
        cdef void *memory
        cdef cmlp_status status
        cdef Turn turn
        given = dataset.given
        with self.take_turn(False) as turn:
            gradient = self.new_flat() if with_gradient else None
            memory = cnp.PyArray_DATA(gradient) if with_gradient else NULL
            self.release_gil_for(turn, dataset.rows)
            status = cmlp_evaluate(self.network, turn.workspace, data, &loss, memory)
            self.conclude(turn, status, data, given)
            return loss, gradient

    def _fit_epoch(self, Dataset dataset not None, size_t batch, bint shuffle, double multiplier):
        """The rate's multiplier lasts for this turn only, so no other thread can use or save it."""
        cdef const cmlp_data *data = &dataset.view.data
        cdef double loss
        cdef cmlp_status status
        cdef Turn turn
        given = dataset.given
        with self.take_turn(True) as turn:
            check(cmlp_set_rate_multiplier(self.network, multiplier), f"{multiplier} from schedule")
            self.release_gil_for(turn, dataset.rows)
            status = cmlp_fit_epoch(self.network, turn.workspace, data, batch, shuffle, &loss)
            cmlp_set_rate_multiplier(self.network, 1)
            self.conclude(turn, status, data, given)
            return loss

    def _fit_input_scaler(self, X):
        """Checks X, fills the inputs' scaler if it is empty, and returns the number of rows."""
        cdef cmlp_data data
        cdef bint is_sample
        cdef Turn turn
        memset(&data, 0, sizeof(data))
        given = (X,)
        with self.take_turn(True) as turn:
            _owner = view_inputs(X, cmlp_get_config(self.network).inputs, &data.x, &is_sample)
            self.release_gil_for(turn, data.x.rows)
            self.conclude(turn, cmlp_fit_scalers(self.network, turn.workspace, &data), &data, given)
            return data.x.rows
