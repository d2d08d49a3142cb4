"""The calls that take data. They reach C through `model`'s tables, as a user's module would."""

cimport cython
cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from libc.stdint cimport uint64_t
from libc.string cimport memset

from cmlp._core cimport views
from cmlp._core.model cimport Model, check, table
from cmlp._core.turns cimport LONG_CALL, Turn
from cmlp.libcmlp cimport *

import numpy as np

from cmlp._base.checks import batch_rows, flag, integer, number
from cmlp._base.frames import by_name, to_frame_order

cnp.import_array()

cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *)


cdef inline bint may_have_names(object x) noexcept:
    return not (cnp.PyArray_CheckExact(x) or type(x) is list or type(x) is dict)


cdef size_t width_at(const cmlp_config *config, size_t depth) except 0:
    """How many numbers one sample has after this many layers."""
    if depth == 0 or depth == config.layer_count:
        return config.layers[depth - 1].units if depth else config.inputs
    cdef bytearray memory = bytearray(config.layer_count * sizeof(cmlp_layer_shape))
    cdef cmlp_layer_shape *shapes = <cmlp_layer_shape *><char *>memory
    check(table.get_shapes(config, shapes))
    return shapes[depth - 1].height * shapes[depth - 1].width * shapes[depth - 1].channels


cdef inline object shaped_like(slopes, given, tuple names, const cmlp_config *config):
    """Flat slopes by the inputs, laid out as the `given` inputs were: as images, or a frame."""
    if names is not None:
        return to_frame_order(slopes, given, names)
    is_image = config.height and not views.is_event(given)
    return slopes.reshape(np.shape(given)) if is_image else slopes


@cython.final
@cython.auto_pickle(False)
cdef class Dataset:
    """Data in C's view, ready for many epochs. `rows` counts those in use."""

    cdef views.Samples view
    cdef tuple owners
    cdef readonly tuple given  # X, y and the weights
    cdef readonly tuple names  # of the inputs, if they came as a data frame
    cdef readonly size_t rows

    def select(self, rows):
        """The same data, limited to these row numbers."""
        cdef Dataset part = Dataset()
        part.view, part.given, part.names = self.view, self.given, self.names
        part.owners = self, views.view_subset(rows, &part.view.data)
        part.rows = part.view.data.subset_size
        return part


@cython.auto_pickle(False)
cdef class Core(Model):
    cdef tuple arrange(self, x):
        """x, with any named columns in the network's order; and then their names, or None."""
        return by_name(x, self.names, table.get_config(self.network).inputs)

    cdef int learn_names(self, tuple names, uint64_t samples_before) except -1:
        """A frame names the inputs once any of it is learned, even if the call then failed."""
        if table.get_info(self.network).samples != samples_before and names != self.names:
            self.set_names(names)
        return 0

    cdef inline void release_gil_for(self, Turn turn, size_t rows) noexcept:
        """Until `regain_gil`, no Python object may be touched."""
        cdef double cost = 1024 + table.get_info(self.network).work
        turn.released = PyEval_SaveThread() if rows * cost >= LONG_CALL else NULL

    cdef inline void regain_gil(self, Turn turn) noexcept:
        if turn.released:
            PyEval_RestoreThread(turn.released)

    cdef inline double train(self, x, y, weights, size_t batch_size, subset, out,
                             size_t delay) except? -1:
        cdef views.Samples view
        cdef double loss
        cdef size_t rows
        cdef uint64_t samples = 0
        cdef tuple names = None
        cdef void *predictions = NULL
        cdef const cmlp_config *config
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(True)
        try:
            config = table.get_config(self.network)
            if may_have_names(x):
                samples = table.get_info(self.network).samples
                x, names = self.arrange(x)
            owners = views.view_samples(x, y, weights, config, &view)
            rows = view.data.x.rows
            if subset is not None:
                subset = views.view_subset(subset, &view.data)
                rows, view.is_sample = view.data.subset_size, False
            if out is not None and view.data.x.columns == config.inputs:
                predictions = views.writable(
                    out, rows, config.layers[config.layer_count - 1].units, view.is_sample,
                    config.dtype, owners,
                )
            self.release_gil_for(turn, rows)
            status = table.train_delayed(
                self.network, turn.workspace, &view.data, batch_size, delay, predictions, &loss
            )
            self.regain_gil(turn)
            if status:
                self.fail_on_data(turn.workspace, status, view.data.x.rows, (x, y, weights), names)
            return loss
        finally:
            try:
                if names is not None:
                    self.learn_names(names, samples)
            finally:
                self.turns.end(turn)

    def step(self, x, y, *, sample_weight=None, out=None):
        """step($self, x, y, *, sample_weight=None, out=None)\n--\n
        Make one update, and return the loss of its training pass.

        `x` is one sample (1-D, or a sparse `{index: value}`) or one mini-batch (2-D). `out`
        receives what `predict(x)` would have given just before.
        """
        return self.train(x, y, sample_weight, <size_t>-1, None, out, 0)

    def partial_fit(self, X, y, *, batch_size=1, sample_weight=None, rows=None, out=None, delay=0):
        """partial_fit($self, X, y, *, batch_size=1, sample_weight=None, rows=None, out=None, \
delay=0)\n--\n
        Make one pass over the rows in order, and return the mean loss.

        The same as calling `step` on each batch, but looped in C. Given an array of row numbers
        as `rows`, it learns from `X[rows]` and `y[rows]`, without copying them. To backtest
        answers that come late, give a `delay`: row `t` of `out` is then predicted when only the
        rows before `t - delay` have been learned.
        """
        cdef bint plain = type(batch_size) is int and 0 < batch_size < 2 ** 30
        cdef size_t batch = batch_size if plain else batch_rows(batch_size)
        cdef size_t late = 0 if type(delay) is int and not delay else integer("delay", delay, 0)
        return self.train(X, y, sample_weight, batch, rows, out, late)

    def backward(self, X, output_gradient, *, update=True):
        """backward($self, X, output_gradient, *, update=True)\n--\n
        Make one update from your own dLoss/dOutput, and return dLoss/dX, shaped like `X`.

        Both are each row's own gradient, and the update follows their mean. An update from a sparse
        `X` returns `None`. With `update=False` nothing changes, and there is no dropout.

        For a linear output, `backward(X, predict(X) - y)` is `step(X, y)`, except that it sees no
        targets and so cannot scale them. If outputs or inputs are far from 1 in size, start with
        some calls of `step`.
        """
        cdef views.Samples view
        cdef const cmlp_matrix *inputs = &view.data.x
        cdef bint updates = update is True or flag("update", update)
        cdef uint64_t samples = 0
        cdef tuple names = None
        cdef void *memory = NULL
        cdef const cmlp_config *config
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(updates)
        try:
            config, x, slopes = table.get_config(self.network), X, None
            if may_have_names(X):
                samples = table.get_info(self.network).samples
                x, names = self.arrange(X)
            _owners = views.view_samples(x, output_gradient, None, config, &view)
            if inputs.columns != config.inputs:
                self.fail_on_data(turn.workspace, CMLP_X_SHAPE, inputs.rows, (x,), names)
            if not (updates and inputs.starts):
                slopes = views.new_result(inputs.rows, config.inputs, view.is_sample, config.dtype)
                memory = cnp.PyArray_DATA(<cnp.ndarray>slopes)
            self.release_gil_for(turn, inputs.rows)
            if updates:
                status = table.backward(self.network, turn.workspace, &view.data, memory)
            else:
                status = table.backpropagate(self.network, turn.workspace, &view.data, memory)
            self.regain_gil(turn)
            if status:
                self.fail_on_gradient(turn, status, inputs.rows, x, output_gradient, names)
            if names is not None:
                self.learn_names(names, samples)
            return None if slopes is None else shaped_like(slopes, X, names, config)
        finally:
            self.turns.end(turn)

    cdef int fail_on_gradient(self, Turn turn, cmlp_status status, size_t rows, x, gradient,
                              tuple names) except -1:
        """C's messages would call it y."""
        if status == CMLP_Y_SHAPE:
            config = table.get_config(self.network)
            raise ValueError(
                "expected output_gradient to be shaped like predict(X), with "
                f"{width_at(config, config.layer_count)} for each of {rows} rows; "
                f"got {np.shape(gradient)}"
            )
        if status == CMLP_Y_NOT_FINITE:
            fault = table.last_fault(self.network, turn.workspace)
            raise ValueError(
                "expected output_gradient to be finite in the network's dtype; "
                f"got {fault.value:.9g} in row {fault.row}, column {fault.column}"
            )
        return self.fail_on_data(turn.workspace, status, rows, (x,), names)

    cdef inline object infer(self, x, Py_ssize_t depth, Py_ssize_t output, out, bint logs=False):
        """The activations at `depth` (-1: the outputs) or, if `output` >= 0, its gradient."""
        cdef cmlp_matrix view
        cdef bint is_sample, is_far = False
        cdef size_t columns
        cdef tuple names = None
        cdef void *result = NULL
        cdef const cmlp_config *config
        cdef cmlp_status status
        cdef Turn turn = self.take_turn(False)
        try:
            config, given = table.get_config(self.network), x
            if may_have_names(x):
                x, names = self.arrange(x)
            owner = views.view_inputs(x, config, &view, &is_sample)
            if view.columns != config.inputs:
                self.fail_on_data(turn.workspace, CMLP_X_SHAPE, view.rows, (x,), names)
            if not 0 <= depth <= <Py_ssize_t>config.layer_count:
                depth = config.layer_count
            columns = width_at(config, depth if output < 0 else 0)
            if out is None:
                is_far = output < 0 and <size_t>depth == config.layer_count and self.predicts_far()
                out = views.new_result(
                    view.rows, columns, is_sample, CMLP_FLOAT64 if is_far else config.dtype
                )
                result = cnp.PyArray_DATA(<cnp.ndarray>out)
            else:
                result = views.writable(out, view.rows, columns, is_sample, config.dtype, (owner,))
            self.release_gil_for(turn, view.rows)
            if is_far:
                status = self.predict_f64(turn.workspace, &view, result)
            elif logs:
                status = table.predict_log_proba(self.network, turn.workspace, &view, result)
            elif output < 0:
                status = table.transform(self.network, turn.workspace, &view, depth, result)
            else:
                status = table.input_gradient(self.network, turn.workspace, &view, output, result)
            self.regain_gil(turn)
            if status:
                self.fail_on_data(turn.workspace, status, view.rows, (x,), names)
            return out if output < 0 else shaped_like(out, given, names, config)
        finally:
            self.turns.end(turn)

    def predict(self, X, *, out=None):
        """predict($self, X, *, out=None)\n--\n
        The output activations: `(outputs,)` for one sample, `(rows, outputs)` for many.

        They are float64 if float32 could not tell the targets apart, as with timestamps.
        """
        return self.infer(X, -1, -1, out)

    def predict_log_proba(self, X):
        """predict_log_proba($self, X)\n--\n
        The logarithm of `predict`, for a softmax or sigmoid output. It does not underflow.
        """
        return self.infer(X, -1, -1, None, True)

    cdef object doubt(self, x, double coverage):
        """The deviations if `coverage` is 0, and else the intervals' two ends."""
        cdef cmlp_matrix view
        cdef bint is_sample
        cdef tuple names = None
        cdef double *low
        cdef double *high
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(False) as turn:
            config = table.get_config(self.network)
            if may_have_names(x):
                x, names = self.arrange(x)
            _owner = views.view_inputs(x, config, &view, &is_sample)
            outputs = width_at(config, config.layer_count)
            lows = views.new_result(view.rows, outputs, is_sample, CMLP_FLOAT64)
            highs = np.empty_like(lows)
            low, high = <double *>cnp.PyArray_DATA(lows), <double *>cnp.PyArray_DATA(highs)
            self.release_gil_for(turn, view.rows * (1 + outputs))
            if coverage:
                status = table.predict_interval(
                    self.network, turn.workspace, &view, coverage, low, high
                )
            else:
                status = table.predict_std(self.network, turn.workspace, &view, low)
            self.regain_gil(turn)
            if status:
                self.fail_on_data(turn.workspace, status, view.rows, (x,), names)
            dtype = "f4" if config.dtype == CMLP_FLOAT32 and not self.predicts_far() else "f8"
            return (lows.astype(dtype), highs.astype(dtype)) if coverage else lows.astype(dtype)

    def predict_std(self, X):
        """predict_std($self, X)\n--\n
        With `Kalman`: how unsure the weights leave each output's sum, shaped like `predict(X)`.

        It is a standard deviation, of a logit under a sigmoid or softmax. It leaves out the noise,
        so it shrinks where there has been data, as bandits and active learning need.
        """
        return self.doubt(X, 0)

    def predict_interval(self, X, coverage=0.9):
        """predict_interval($self, X, coverage=0.9)\n--\n
        With `Kalman` and a linear output: `(low, high)`, each shaped like `predict(X)`.

        They hold about this share of the targets, as judged by the errors of recent training. Until
        there have been about `1 / (1 - coverage)` of those, they are infinite.
        """
        if not 0 < number("coverage", coverage) < 1:
            raise ValueError(f"expected a coverage above 0 and below 1; got {coverage}")
        return self.doubt(X, coverage)

    def _transform(self, X, size_t depth):
        return self.infer(X, depth, -1, None)

    def _input_gradient(self, X, size_t output):
        return self.infer(X, -1, output, None)

    def _dataset(self, X, y, sample_weight, bint for_training, tuple names=None):
        """Views the data. For training, it is checked here, once for all the epochs.

        A frame is matched with `names`, if given, in place of the network's.
        """
        cdef Dataset dataset = Dataset()
        cdef cmlp_data *data = &dataset.view.data
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(False) as turn:
            config = table.get_config(self.network)
            X, names = by_name(X, names or self.names, config.inputs)
            dataset.owners = views.view_samples(X, y, sample_weight, config, &dataset.view)
            dataset.given, dataset.names, dataset.rows = (X, y, sample_weight), names, data.x.rows
            if for_training:
                self.release_gil_for(turn, dataset.rows)
                status = table.check(self.network, turn.workspace, data)
                self.conclude(turn, status, dataset)
                data.checked = True
        return dataset

    cdef int conclude(self, Turn turn, cmlp_status status, Dataset dataset) except -1:
        self.regain_gil(turn)
        if status:
            rows = dataset.view.data.x.rows
            self.fail_on_data(turn.workspace, status, rows, dataset.given, dataset.names)
        return 0

    def _evaluate(self, Dataset dataset not None, bint with_gradient):
        """The loss, and its flat gradient or None."""
        cdef double loss
        cdef void *memory
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(False) as turn:
            info, dtype = table.get_info(self.network), table.get_config(self.network).dtype
            gradient = views.new_flat(info, dtype) if with_gradient else None
            memory = cnp.PyArray_DATA(gradient) if with_gradient else NULL
            self.release_gil_for(turn, dataset.rows)
            status = table.evaluate(self.network, turn.workspace, &dataset.view.data, &loss, memory)
            self.conclude(turn, status, dataset)
            return loss, gradient

    def _row_losses(self, Dataset dataset not None):
        cdef void *memory
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(False) as turn:
            losses = views.new_result(1, dataset.rows, True, table.get_config(self.network).dtype)
            memory = cnp.PyArray_DATA(losses)
            self.release_gil_for(turn, dataset.rows)
            status = table.row_losses(self.network, turn.workspace, &dataset.view.data, memory)
            self.conclude(turn, status, dataset)
            return losses

    def _fit_epoch(self, Dataset dataset not None, size_t batch, bint shuffle, double multiplier,
                   Dataset scaler_rows):
        """First suits the scalers to `scaler_rows`, if given, unless the epoch then learns nothing.

        The rate's multiplier lasts for this turn only, so no other thread can use or save it.
        """
        cdef const cmlp_data *data = &dataset.view.data
        cdef double loss = 0
        cdef bint fits_scalers
        cdef cmlp_status status
        cdef Turn turn
        with self.take_turn(True) as turn:
            samples = table.get_info(self.network).samples
            fits_scalers = scaler_rows is not None and self.has_scaler_to_fit()
            before = self.to_bytes() if fits_scalers else None
            status = table.set_rate_multiplier(self.network, multiplier)
            check(status, f"{multiplier} from schedule")
            self.release_gil_for(turn, dataset.rows)
            if fits_scalers:
                status = table.fit_scalers(self.network, turn.workspace, &scaler_rows.view.data)
            if not status:
                status = table.fit_epoch(self.network, turn.workspace, data, batch, shuffle, &loss)
            table.set_rate_multiplier(self.network, 1)
            try:
                self.conclude(turn, status, dataset)
            finally:
                if fits_scalers and table.get_info(self.network).samples == samples:
                    self.restore(before)
                if dataset.names is not None:
                    self.learn_names(dataset.names, samples)
            return loss

    def _fit_input_scaler(self, X):
        """Checks X, fits the inputs' scaler as `fit` would, and returns the number of rows."""
        cdef cmlp_data data
        cdef bint is_sample
        cdef cmlp_status status
        cdef Turn turn
        memset(&data, 0, sizeof(data))
        with self.take_turn(True) as turn:
            _owner = views.view_inputs(X, table.get_config(self.network), &data.x, &is_sample)
            self.release_gil_for(turn, data.x.rows)
            status = table.fit_scalers(self.network, turn.workspace, &data)
            self.regain_gil(turn)
            if status:
                self.fail_on_data(turn.workspace, status, data.x.rows, (X,), None)
            return data.x.rows
